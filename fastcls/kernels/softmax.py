"""The softmax of rows of scores."""

import numpy as np

from fastcls.runtime.access import load_rest, store_rest
from fastcls.runtime.jit import inline
from fastcls.runtime.maths import exp, log
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.vectors import (
    Lanes,
    fill,
    lane_count,
    lane_max,
    lane_numbers,
    lane_sum,
    maximum,
    minimum,
    where,
)

_PER_TASK = 2048
_LEAST = 1e-300  # only a class that is ruled out has probability 0
_NEARLY_ONE = 1 - 2.0**-51


@inline
def _scores(row: np.ndarray, at: int, count: int, like: Lanes) -> Lanes:
    return where(lane_numbers(like) < count - at, load_rest(row, at, like), -np.inf)


@inline
def exponentiate(row: np.ndarray, count: int, like: Lanes) -> tuple[float, float]:
    """Replace the first `count` scores by exp(score - highest), and the rest of the row by 0.

    Returns the highest and the sum. `like` sets the vector width.
    """
    lanes, highest, totals = lane_count(like), fill(like, -np.inf), fill(like, 0.0)
    for at in range(0, count, lanes):
        highest = maximum(highest, _scores(row, at, count, like))
    top = lane_max(highest)
    for at in range(0, len(row), lanes):
        gaps = _scores(row, at, count, like) - top
        # Rounding must not tie a lower score with the highest: the arg-max has to survive.
        powers = minimum(where(gaps < 0.0, fill(like, _NEARLY_ONE), 1.0), exp(gaps))
        store_rest(row, at, powers)
        totals += powers
    return top, lane_sum(totals)


@worker
def _normalise(
    task: int, thread: int, scores: np.ndarray, take_log: bool, scratch: np.ndarray
) -> None:
    like, powers, count = fill(scores, 0.0, 8), scratch[thread, :-8], scores.shape[1]
    for row in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, len(scores))):
        for at in range(0, count, 8):
            store_rest(powers, at, load_rest(scores, (row, at), 8))
        top, total = exponentiate(powers, count, like)
        for at in range(0, count, 8):
            if take_log:
                store_rest(
                    scores, (row, at), load_rest(scores, (row, at), 8) - top - log(like + total)
                )
            else:
                least = where(load_rest(scores, (row, at), 8) > -np.inf, like + _LEAST, 0.0)
                store_rest(
                    scores, (row, at), maximum(least, load_rest(powers, at, 8) * (1 / total))
                )


def softmax(scores: np.ndarray, team: Team, take_log: bool = False) -> np.ndarray:
    """Probabilities, or their logs, with the scores' arg-max. May overwrite `scores`."""
    scores = np.require(scores, float, ["C", "W"])
    scratch = np.empty((team.size, -(-scores.shape[1] // 8) * 8 + 8))
    team.run(
        _normalise,
        -(-len(scores) // _PER_TASK),
        3 * scores.size + 10 * len(scores),
        scores,
        take_log,
        scratch,
    )
    return scores
