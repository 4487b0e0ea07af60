"""The linear SVM's loss over the rows, as a function of their margins m = y x.w.

Row i pulls with alpha_i = clip(base_i + stiffness C_i (1 - m_i), 0, cap C_i), which is the
loss's negative slope.

The squared hinge has stiffness 2, no base and no cap. A base, and a cap of 1, give the hinge's
augmented Lagrangian (Hestenes, 1969): a smooth loss whose optimum is the next base.
"""

from typing import NamedTuple

import numpy as np

from fastcls.runtime.access import load_rest, store_rest
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.vectors import fill, fma, lane_sum, maximum, minimum, where

_LANES = 16
_PER_TASK = 2**13


class Margins(NamedTuple):
    """The arrays are (problems, rows), unless marked."""

    costs: np.ndarray  # y C
    scores: np.ndarray  # x.w
    bases: np.ndarray  # with no columns for the squared hinge
    stiffness: np.ndarray  # (problems,)
    pulls: np.ndarray  # y alpha
    curvatures: np.ndarray


class Totals(NamedTuple):
    """One value for each problem."""

    slope: np.ndarray  # of the loss, along the change in scores
    curvature: np.ndarray
    loss: np.ndarray  # the plain or squared hinge
    slackness: np.ndarray  # the hinge less alpha (1 - m): what the loss adds to the duality gap


@worker
def _move(
    task: int,
    _: int,
    margins: Margins,
    changes: np.ndarray,
    steps: np.ndarray,
    commit: bool,
    out: np.ndarray,
) -> None:
    problem, block = divmod(task, out.shape[2])
    is_hinge = margins.bases.shape[1] > 0
    slope = curvature = loss = slackness = zeros = fill(steps, 0.0, _LANES)
    for row in range(block * _PER_TASK, minimum((block + 1) * _PER_TASK, changes.shape[1]), _LANES):
        at = problem, row
        signed, change = load_rest(margins.costs, at, _LANES), load_rest(changes, at, _LANES)
        cost, sign = abs(signed), where(signed < 0.0, zeros - 1.0, 1.0)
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
            store_rest(margins.pulls, at, sign * alpha)
            store_rest(margins.curvatures, at, bend)
    out[0, problem, block], out[1, problem, block] = lane_sum(slope), lane_sum(curvature)
    out[2, problem, block], out[3, problem, block] = lane_sum(loss), lane_sum(slackness)


def move(
    margins: Margins, changes: np.ndarray, steps: np.ndarray, commit: bool, team: Team
) -> Totals:
    """The totals at scores + steps changes; `commit` also goes there."""
    out = np.empty((4, len(steps), -(-changes.shape[1] // _PER_TASK)))
    team.run(_move, out[0].size, 2 * changes.size, margins, changes, steps, commit, out)
    return Totals(*out.sum(axis=2))
