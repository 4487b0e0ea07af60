"""The softmax of rows of scores."""

import numpy as np

from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.simd.access import load, load_rest, store, store_rest
from fastcls.runtime.simd.lanes import lane_count, lane_max, lane_numbers, lane_sum
from fastcls.runtime.simd.maths import exp, log
from fastcls.runtime.simd.vectors import Lanes, fill, maximum, minimum, where
from fastcls.runtime.tile import transpose

_PER_TASK, _LANES = 1024, 32
_LEAST = 1e-300  # only a class that is ruled out has probability 0
_NEARLY_ONE = 1 - 2.0**-51


@inline
def _scores(row: Array, at: int, count: int, like: Lanes) -> Lanes:
    return where(lane_numbers(like) < count - at, load_rest(row, at, like), -np.inf)


@inline
def _power(gaps: Lanes) -> Lanes:
    """Rounding must not tie a lower score with the highest: the arg-max has to survive."""
    return minimum(where(gaps < 0.0, fill(gaps, _NEARLY_ONE), 1.0), exp(gaps))


@inline
def exponentiate(row: Array, count: int, like: Lanes) -> tuple[float, float]:
    """Replace the first `count` scores by exp(score - highest), and the rest of the row by 0.

    Returns the highest and the sum. `like` sets the vector width.
    """
    lanes, highest, totals = lane_count(like), fill(like, -np.inf), fill(like, 0.0)
    for at in range(0, count, lanes):
        highest = maximum(highest, _scores(row, at, count, like))
    top = lane_max(highest)
    for at in range(0, len(row), lanes):
        powers = _power(_scores(row, at, count, like) - top)
        store_rest(row, at, powers)
        totals += powers
    return top, lane_sum(totals)


@inline
def softmax_lanes(scores: Array, powers: Array, least: Lanes) -> tuple[Lanes, Lanes]:
    """For a line a class and a lane a row: the highest score, and the sum of the `powers`.

    Those get exp(score - highest), or `least` for a finite score, and may be the scores' lines.
    """
    top, total = fill(least, -np.inf), fill(least, 0.0)
    for c in range(len(scores)):
        top = maximum(load(scores, (c, 0), least), top)
    for c in range(len(scores)):
        gaps = load(scores, (c, 0), least) - top
        power = where(gaps > -np.inf, maximum(_power(gaps), least), 0.0)
        store(powers, (c, 0), power)
        total += power
    return top, total


@worker
def _normalise(task: int, thread: int, scores: Array, take_log: bool, scratch: Array) -> None:
    """A lane for each row, so that few classes still fill the vectors."""
    columns, powers = scratch[thread, 0], scratch[thread, int(take_log)]
    stop = minimum((task + 1) * _PER_TASK, len(scores))
    for first in range(task * _PER_TASK, stop, _LANES):
        count = minimum(_LANES, stop - first)
        transpose(scores, (first, 0), (count, len(columns)), columns, (0, 0))
        top, total = softmax_lanes(columns, powers, fill(scores, _LEAST, _LANES))
        factor = log(total) if take_log else 1.0 / total
        for c in range(len(columns)):
            values = load(columns, (c, 0), _LANES)
            store(columns, (c, 0), values - top - factor if take_log else values * factor)
        transpose(columns, (0, 0), (len(columns), count), scores, (first, 0))


def softmax(scores: Array, threads: Threads, take_log: bool = False) -> Array:
    """Probabilities, or their logs, with the scores' arg-max. May overwrite `scores`."""
    scores = scores if scores.flags.carray and scores.dtype == float else scores.astype(float, "C")
    n_tasks = -(-len(scores) // _PER_TASK)
    scratch = np.zeros((min(threads.size, n_tasks), 1 + take_log, scores.shape[1], _LANES))
    threads.run(_normalise, n_tasks, scores, take_log, scratch)
    return scores
