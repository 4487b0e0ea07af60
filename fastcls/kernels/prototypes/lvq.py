"""Learning vector quantisation: each row in turn moves the prototypes nearest to it.

- LVQ1 (Kohonen, 1990): the nearest, m, moves by e (x - m) if its class is the row's, else by the
  opposite.
- OLVQ1: each prototype has its own rate, e <- e / (1 + e) or e / (1 - e), capped at its first.
- GLVQ (Sato and Yamada, 1995): with squared distances a to the nearest of the row's class and b to
  the nearest of any other, they move by s b / (a + b) and -s a / (a + b) times e (x - m), where s
  is the slope of a sigmoid in (a - b) / (a + b), scaled to peak at 1.

Where classes overlap heavily, pushes outnumber pulls and would drive every prototype off. So each
has a credit, at most 1: a push spends its rate, or is skipped if it cannot, and a pull earns
part of its rate. Nor does a prototype leave the box round the data.

Distances are found for a group of rows at once; after a move, only that block is measured again.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.ranges import column_ranges
from fastcls.kernels.prototypes.nearest import (
    LANES,
    Prototypes,
    Scratch,
    least,
    measure,
    packed,
    scale_for,
    scratch_for,
    stage,
)
from fastcls.runtime import GROUP, Array, Threads, frozen, inline, worker
from fastcls.runtime.simd.access import element, load, own, prefetch, store
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.lanes import lane_numbers
from fastcls.runtime.simd.vectors import fill, fma, maximum, minimum, where

RULES = "lvq1", "olvq1", "glvq"
_OLVQ1, _GLVQ = 1, 2
_EARNINGS = 0.75, 0.75, 0.9  # of a pull, by rule; GLVQ's pushes and pulls nearly balance
_STEEPNESS = 5.0  # of GLVQ's sigmoid
_PER_TASK = 256 * GROUP


class _Codebook(NamedTuple):
    prototypes: Prototypes
    labels: Array  # as floats; -1 in spare lanes
    rates_and_credits: Array  # (prototypes, 2): OLVQ1's rate, and the credit
    box: Array  # (2, features), scaled
    masked: Array


@inline
def _nearest_of(book: _Codebook, squares: Array, label: int, is_same: bool) -> tuple[int, float]:
    for at in range(0, len(squares), LANES):
        values, matches = load(squares, at, LANES), load(book.labels, at, LANES) == label
        store(
            book.masked,
            at,
            where(matches, values, np.inf) if is_same else where(matches, np.inf, values),
        )
    return least(book.masked)


@inline
def _move(
    book: _Codebook, prototype: int, amount: float, scratch: Scratch, member: int, count: int
) -> None:
    number = prototype // LANES
    block = book.prototypes.blocks[number]
    is_moved = lane_numbers(fill(block, 0.0, LANES)) == prototype - number * LANES
    for j in range(len(block)):
        old = load(block, (j, 0), LANES)
        new = fma(element(scratch.rows, (member, j)) - old, amount, old)
        new = minimum(maximum(new, element(book.box, (0, j))), element(book.box, (1, j)))
        store(block, (j, 0), where(is_moved, new, old))
    if member + 1 < count:
        measure(book.prototypes.blocks, number, number + 1, scratch, count)


@worker
def _present(
    task: int,
    _: int,
    book: _Codebook,
    rows: Array,
    labels: Array,
    order: Array,
    schedule: tuple[int, float, float],
    scratches: Scratch,
) -> None:
    (rule, first_rate, decline), scratch = schedule, own(scratches, 0)
    stop = minimum((task + 1) * _PER_TASK, len(order))
    for first in range(task * _PER_TASK, stop, GROUP):
        count = minimum(GROUP, stop - first)
        for member in range(count):
            stage(rows, order[first + member], book.prototypes.scale, scratch, member)
            ahead = order[minimum(first + member + 2 * GROUP, len(order) - 1)]
            prefetch_row(rows, ahead)
            prefetch(labels, ahead)
        measure(book.prototypes.blocks, 0, len(book.prototypes.blocks), scratch, count)
        for member in range(count):
            squares, label = scratch.squares[member], labels[order[first + member]]
            rate = first_rate - decline * (first + member)
            if rule == _GLVQ:
                right, a = _nearest_of(book, squares, label, True)
                wrong, b = _nearest_of(book, squares, label, False)
                if not 0 < a + b < np.inf:
                    continue
                rate /= (a + b) * math.cosh(_STEEPNESS / 2 * (a - b) / (a + b)) ** 2
                moved, amounts = (right, wrong), (rate * b, -rate * a)
            else:
                nearest = least(squares)[0]
                sign = 1.0 if book.labels[nearest] == label else -1.0
                if rule == _OLVQ1:
                    rate = book.rates_and_credits[nearest, 0]
                    book.rates_and_credits[nearest, 0] = minimum(
                        rate / (1 + sign * rate), first_rate
                    )
                moved, amounts = (nearest, nearest), (sign * rate, 0.0)
            for n in range(2 if rule == _GLVQ else 1):
                credit = book.rates_and_credits[moved[n], 1] + amounts[n] * (
                    _EARNINGS[rule] if amounts[n] > 0 else 1
                )
                if credit >= 0:
                    book.rates_and_credits[moved[n], 1] = minimum(credit, 1.0)
                    _move(book, moved[n], amounts[n], scratch, member, count)


def present(
    rule: str,
    prototypes: Array,
    prototype_labels: Array,
    rates_and_credits: Array,
    box: Array,
    data: tuple[Array, Array, Array],
    schedule: tuple[float, float],
) -> Array:
    """The prototypes after seeing rows[order], for `data` = (rows, labels, order).

    The rate falls evenly from schedule[0] towards schedule[1]. `rates_and_credits` is updated.
    """
    (rows, labels, order), scale = data, scale_for(box)
    blocks = packed(prototypes, scale)
    scratch = scratch_for(rows.shape[1], len(prototypes), 1)
    spare = scratch.squares.shape[2] - len(prototypes)
    tags = np.pad(prototype_labels.astype(float), (0, spare), constant_values=-1)
    book = _Codebook(blocks, tags, rates_and_credits, box * scale, np.empty(len(tags)))
    plan = RULES.index(rule), float(schedule[0]), (schedule[0] - schedule[1]) / max(1, len(order))
    Threads(1).run(_present, -(-len(order) // _PER_TASK), book, rows, labels, order, plan, scratch)
    return blocks.unpacked(len(prototypes))


def first_rates_and_credits(count: int, rate: float) -> Array:
    return np.tile([rate, 1.0], (count, 1))


def draw_rows(weights: Array, random: np.random.Generator) -> Array:
    """As many rows as have weight, with replacement, in proportion to their weights."""
    if weights.min() == weights.max():
        return random.integers(len(weights), size=len(weights))
    counts = random.multinomial(np.count_nonzero(weights), weights / weights.sum()) * (weights > 0)
    return random.permutation(np.repeat(np.arange(len(weights)), counts))


def bounding_box(rows: Array, weights: Array, others: Array) -> Array:
    """The least and greatest of each feature, among the rows of positive weight and `others`."""
    ranges = column_ranges(rows if weights.all() else frozen(rows[weights > 0]), Threads())
    corners = np.r_[ranges, others]
    return np.array([corners.min(axis=0), corners.max(axis=0)])
