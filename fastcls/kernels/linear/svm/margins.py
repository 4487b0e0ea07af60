"""The linear SVM's loss over the rows, as a function of their margins m = y x.w.

Row i has the multiplier alpha_i = clip(base_i + stiffness C_i (1 - m_i), 0, cap C_i), which is the
loss's negative slope.

The squared hinge has stiffness 2, no base and no cap. A base, and a cap of 1, give the hinge's
augmented Lagrangian (Hestenes, 1969): a smooth loss whose optimum is the next base.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime import SERIAL, Array, PoolHandle, Threads, driver, inline, parallel_for
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma, maximum, minimum, sqrt, where

_LANES = 16
_PER_TASK = 2**13


class Margins(NamedTuple):
    """The arrays are (problems, rows), unless marked."""

    costs: Array  # y C
    scores: Array  # x.w
    bases: Array  # with no columns for the squared hinge
    stiffness: Array  # (problems,)
    signed_alphas: Array  # y alpha
    curvatures: Array


class Totals(NamedTuple):
    """One value for each problem."""

    loss: Array  # the plain or squared hinge
    slackness: Array  # the hinge less alpha (1 - m): what the loss adds to the duality gap


@parallel_for
def _move(
    task: int,
    _: int,
    margins: Margins,
    changes: Array,
    steps: Array,
    problems: Array,
    commit: bool,
    out: Array,
) -> None:
    problem, block = problems[task // out.shape[2]], task % out.shape[2]
    is_hinge = margins.bases.shape[1] > 0
    slope = curvature = loss = slackness = zeros = fill(steps, 0.0, _LANES)
    for row in range(block * _PER_TASK, minimum((block + 1) * _PER_TASK, changes.shape[1]), _LANES):
        at = problem, row
        signed, change = load_rest(margins.costs, at, _LANES), load_rest(changes, at, _LANES)
        cost = abs(signed)
        sign = where(signed < 0.0, zeros - 1.0, 1.0)
        score = fma(change, steps[problem], load_rest(margins.scores, at, _LANES))
        lack, stiffness = 1.0 - sign * score, cost * margins.stiffness[problem]
        free = fma(stiffness, lack, load_rest(margins.bases, at, _LANES) if is_hinge else zeros)
        alpha = minimum(maximum(free, 0.0), cost if is_hinge else zeros + np.inf)
        bend = where((free > 0.0) & (free == alpha), stiffness, 0.0)
        hinge = cost * maximum(lack, 0.0)
        slope -= sign * alpha * change
        curvature = fma(bend * change, change, curvature)
        loss += hinge if is_hinge else hinge * lack
        slackness += hinge - alpha * lack
        if commit:
            store_rest(margins.scores, at, score)
            store_rest(margins.signed_alphas, at, sign * alpha)
            store_rest(margins.curvatures, at, bend)
    out[0, problem, block], out[1, problem, block] = lane_sum(slope), lane_sum(curvature)
    out[2, problem, block], out[3, problem, block] = lane_sum(loss), lane_sum(slackness)


@inline
def _penalty_slope(
    weights: Array, direction: Array, step: float, is_l1: bool
) -> tuple[float, float]:
    """And the penalty's curvature. At a weight of 0, the L1 slope is the one from before it."""
    slope = bend = fill(weights, 0.0, _LANES)
    for j in range(0, len(weights), _LANES):
        along = load_rest(direction, j, _LANES)
        there = along * step + load_rest(weights, j, _LANES)
        if is_l1:
            slope += where(there == 0.0, -abs(along), where(there < 0.0, -along, along))
        else:
            slope, bend = fma(there, along, slope), fma(along, along, bend)
    return lane_sum(slope), lane_sum(bend)


@driver
def _search(
    _: int,
    __: int,
    pool: PoolHandle,
    margins: Margins,
    changes: Array,
    line: tuple[Array, Array, bool],
    brackets: Array,
    problems: Array,
    out: Array,
) -> bool:
    """`brackets` is the steps and their bounds. Without weights in `line`, it only commits them."""
    (weights, directions, is_l1), steps, n_open = line, brackets[0], len(problems)
    for _round in range(60):
        arguments = margins, changes, steps, problems, len(weights) == 0, out
        _move(pool if changes.size > 2 * _PER_TASK else SERIAL, n_open * out.shape[2], arguments)
        if len(weights) == 0:
            break
        n_tried, n_open = n_open, 0
        for problem in problems[:n_tried]:
            step, low, high = steps[problem], brackets[1, problem], brackets[2, problem]
            slope, curvature = _penalty_slope(weights[problem], directions[problem], step, is_l1)
            for block in range(out.shape[2]):
                slope = slope + out[0, problem, block]
                curvature = curvature + out[1, problem, block]
            low = step if slope <= 0 else low
            high = step if slope > 0 else high
            if abs(slope) > 1e-3 * step * curvature and high - low > 1e-3 * step:
                guess = step - slope / maximum(curvature, 1e-150)
                # With no row on a curved stretch, the direction can be far too long.
                middle = sqrt(low * minimum(high, 1e4 * step)) if low > 0 else high / 100
                steps[problem] = guess if low < guess < high else middle
                brackets[1, problem], brackets[2, problem], problems[n_open] = low, high, problem
                n_open += 1
        if n_open == 0:
            break
    return True


def _run(margins: Margins, changes: Array, line: Any, brackets: Array, threads: Threads) -> Array:
    out = np.empty((4, len(changes), -(-changes.shape[1] // _PER_TASK)))
    threads.run_driver(_search, margins, changes, line, brackets, np.arange(len(changes)), out)
    return out


def line_search(
    margins: Margins,
    changes: Array,
    weights: Array,
    directions: Array,
    is_l1: bool,
    threads: Threads,
) -> Array:
    """The root of the objective's slope along each direction, by safeguarded Newton steps.

    `changes` is what a whole step adds to the scores.
    """
    brackets = np.array([[1.0], [0.0], [1.0 if is_l1 else np.inf]]).repeat(len(weights), axis=1)
    _run(margins, changes, (weights, directions, is_l1), brackets, threads)
    return brackets[0]


def move(margins: Margins, changes: Array, steps: Array, threads: Threads) -> Totals:
    """Add steps times changes to the scores."""
    nothing = np.empty((0, 0))
    return Totals(
        *_run(margins, changes, (nothing, nothing, False), steps[None], threads)[2:].sum(axis=2)
    )
