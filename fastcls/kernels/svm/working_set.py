"""Choosing a working set, and SMO within it."""

import numpy as np

from fastcls.kernels.data.sorting import ROW, entry, select
from fastcls.kernels.pairwise.kernel_functions import TileRule, write_values
from fastcls.kernels.svm.state import ALIGN, COEF, GRADIENT, LANES, LOWER, UPPER, WorkingSet
from fastcls.runtime import GROUP, Array, inline, parallel_for
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.lanes import (
    bits,
    count_bits,
    lane_max,
    lane_min,
    lane_numbers,
    lowest_bit,
)
from fastcls.runtime.simd.vectors import Lanes, by_precision, fill, fma, maximum, minimum, where
from fastcls.runtime.tile import group_from

# The rows of `WorkingSet.rough`. A barrier is 0 where a row may move that way, else infinite.
_SLOPE, _RISE_BARRIER, _FALL_BARRIER, _DIAGONAL = range(4)


@inline
def movable_gradients(vectors: Array, at: int) -> tuple[Lanes, Lanes]:
    """The gradients of the rows that can rise, else +inf; of those that can fall, else -inf."""
    coef, gradient = load(vectors, (COEF, at), LANES), load(vectors, (GRADIENT, at), LANES)
    return (
        where(coef < load(vectors, (UPPER, at), LANES), gradient, np.inf),
        where(coef > load(vectors, (LOWER, at), LANES), gradient, -np.inf),
    )


@inline
def extremes(vectors: Array, size: int) -> tuple[float, float]:
    """The gradients of the most violating pair."""
    lowest, highest = fill(vectors, np.inf, LANES), fill(vectors, -np.inf, LANES)
    for at in range(0, size, LANES):
        rising, falling = movable_gradients(vectors, at)
        lowest, highest = minimum(lowest, rising), maximum(highest, falling)
    return lane_min(lowest), lane_max(highest)


@inline
def _within(vectors: Array, at: int, sign: float, cutoff: float) -> int:
    rising, falling = movable_gradients(vectors, at)
    return bits((rising if sign > 0 else -falling) < cutoff)


@inline
def choose(work: WorkingSet, count: int, vectors: Array, size: int, low: float, high: float) -> int:
    """Keep the newest useful half of the last set, and add the worst violators of each side."""
    places, entries, is_chosen, room = work.places, work.entries, work.is_chosen, len(work.places)
    kept = 0
    for slot in range(count - 1, -1, -1):
        at = places[slot]
        coef, gradient = vectors[COEF, at], vectors[GRADIENT, at]
        rises = (coef < vectors[UPPER, at]) & (gradient < high)
        falls = (coef > vectors[LOWER, at]) & (gradient > low)
        if (rises | falls) & (kept < room // 2):
            entries[kept], is_chosen[at] = at, True
            kept += 1
    for slot in range(kept):
        places[slot] = entries[kept - 1 - slot]
    count = kept
    for side in range(2):
        sign = 1.0 - 2 * side
        wanted = (room - count) // (2 - side)
        worst = low if side == 0 else -high
        reach = (high - low) / 16
        while reach < high - low:  # cheap vector passes leave few candidates for the selection
            found = 0
            for first in range(0, size, LANES):
                found += count_bits(_within(vectors, first, sign, worst + reach))
            if found >= 2 * wanted:
                break
            reach *= 2
        found = 0
        for first in range(0, size, LANES):
            lanes = _within(vectors, first, sign, worst + reach)
            while lanes:
                at = first + lowest_bit(lanes)
                lanes &= lanes - 1
                entries[found] = entry((sign * vectors[GRADIENT, at] - worst) / reach, at)
                found += 1 - is_chosen[at]
        select(entries[:found], wanted)
        for n in range(minimum(found, wanted)):
            places[count] = entries[n] & ROW
            is_chosen[places[count]] = True
            count += 1
    for slot in range(count):
        is_chosen[places[slot]] = False
    return count


@parallel_for
def fill_gram(
    task: int,
    _: int,
    function: TileRule,
    rows: Array,
    ids: Array,
    slots: Array,
    panels: Array,
    gram: Array,
) -> None:
    """One group of the set's `slots` against them all."""
    picks = group_from(task * GROUP, len(slots))
    stride = len(panels) * panels.shape[2]
    a, b, c = slots[picks[0]], slots[picks[1]], slots[picks[2]]
    d, e, f = slots[picks[3]], slots[picks[4]], slots[picks[5]]
    group = ids[a], ids[b], ids[c], ids[d], ids[e], ids[f]
    addresses = a * stride, b * stride, c * stride, d * stride, e * stride, f * stride
    write_values(function, panels, rows, group, gram, addresses)


@inline
def padded(count: int) -> int:
    return (count + ALIGN - 1) & -ALIGN


@inline
def _set_barriers(work: WorkingSet, slot: int) -> None:
    coef = work.exact[COEF, slot]
    work.rough[_RISE_BARRIER, slot] = 0.0 if coef < work.exact[UPPER, slot] else np.inf
    work.rough[_FALL_BARRIER, slot] = 0.0 if coef > work.exact[LOWER, slot] else np.inf


@inline
def _first_least(values: Lanes, slots: Lanes) -> int:
    return int(lane_min(where(values == lane_min(values), slots, float(2**20))))


@inline
def solve(
    work: WorkingSet, count: int, vectors: Array, middle: float, goal: float, budget: int
) -> int:
    """Step until the set's violation is under `goal`; the coefficients end in `work.exact`."""
    exact, rough, gram, stride = work.exact, work.rough, work.gram, padded(count)
    end = (count + LANES - 1) & -LANES
    for slot in range(end):
        at = work.places[minimum(slot, count - 1)]
        exact[COEF, slot] = vectors[COEF, at]
        exact[LOWER, slot] = vectors[LOWER if slot < count else COEF, at]
        exact[UPPER, slot] = vectors[UPPER if slot < count else COEF, at]
        rough[_SLOPE, slot] = vectors[GRADIENT, at] - middle  # rounding is then relative to the gap
        rough[_DIAGONAL, slot] = gram[minimum(slot, count - 1) * (stride + 1)]
        _set_barriers(work, slot)
    epsilon, tiny = by_precision(rough, (5e-7, 1e-20), (1e-15, 1e-150))
    zeros = fill(rough, 0.0, LANES)
    i = j = 0
    step = 0.0
    for iteration in range(budget):
        # Apply the last step, and find the row that most wants to rise.
        least, slots = zeros + np.inf, zeros
        for at in range(0, end, LANES):
            change = load(gram, i * stride + at, LANES) - load(gram, j * stride + at, LANES)
            slope = fma(change, step, load(rough, (_SLOPE, at), LANES))
            store(rough, (_SLOPE, at), slope)
            slope += load(rough, (_RISE_BARRIER, at), LANES)
            least, slots = minimum(slope, least), where(slope < least, at, slots)
        i = _first_least(least, slots + lane_numbers(zeros))
        low = lane_min(least)
        own = element(rough, (_DIAGONAL, minimum(i, count - 1)))
        if i >= count:
            return iteration

        # Pair it with the row that gives the most descent. A floor on the curvature keeps the step
        # safe where the kernel is not positive definite, or rounding makes it seem so.
        least, slots, widest = zeros, zeros, zeros
        floor = epsilon * abs(own) + tiny
        for at in range(0, end, LANES):
            gap = load(rough, (_SLOPE, at), LANES) - low - load(rough, (_FALL_BARRIER, at), LANES)
            gap = maximum(gap, 0.0)
            curvature = fma(
                load(gram, i * stride + at, LANES), -2.0, load(rough, (_DIAGONAL, at), LANES) + own
            )
            loss = gap * -gap / maximum(curvature, floor)
            least, slots = minimum(loss, least), where(loss < least, at, slots)
            widest = maximum(widest, gap)
        if not (lane_max(widest) >= goal and lane_min(least) < 0):
            return iteration
        j = _first_least(least, slots + lane_numbers(zeros))

        bend = maximum(own + rough[_DIAGONAL, j] - 2.0 * gram[i * stride + j], floor)
        rise, fall = exact[UPPER, i] - exact[COEF, i], exact[COEF, j] - exact[LOWER, j]
        step = minimum((rough[_SLOPE, j] - low) / bend, minimum(rise, fall))
        exact[COEF, i] = exact[UPPER, i] if step == rise else exact[COEF, i] + step
        exact[COEF, j] = exact[LOWER, j] if step == fall else exact[COEF, j] - step
        _set_barriers(work, i)
        _set_barriers(work, j)
    return budget
