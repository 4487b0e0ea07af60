"""The linear perceptron. A thread takes its share of the one-against-all problems through one pass.

Penalties act as in stochastic gradient descent: L2 by a running scale on the weights, and L1 by
cumulative truncation (Tsuruoka, Tsujii and Ananiadou, 2009), so that a step touches only its row.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.design import Design
from fastcls.runtime import Array, PoolHandle, Threads, aligned, driver, inline
from fastcls.runtime.simd.access import element, prefetch
from fastcls.runtime.simd.vectors import maximum, minimum

# The columns of `Perceptrons.scalars`: a cache line or two for each problem.
INTERCEPT, SCALE, TRUNCATION, LOSS, MISTAKES, INTERCEPT_LAG, RUN, BEST_RUN, POCKET_INTERCEPT = (
    range(9)
)
N_SCALARS = 16
_AHEAD = 8
_ROWS_A_POLL = 256


class Perceptrons(NamedTuple):
    """A row for each problem. The last three have no columns unless their variant is on."""

    scalars: Array
    weights: Array  # padded as for `design`, and to be multiplied by SCALE
    truncated: Array  # the L1 shrinkage that each weight has had
    lags: Array  # the sum of each update times its step number, for the average
    pockets: Array  # the weights with the longest run of right answers


class Problems(NamedTuple):
    labels: Array
    rates: Array  # each row's learning rate
    positives: Array  # each problem's positive label,
    factors: Array  # and the weights of its negative and positive sides
    bias: float  # 1, or 0 for no intercept
    decay: float  # L2's factor on the weights at each step
    l1_step: float


def new_perceptrons(count: int, width: int, l1: bool, average: bool, pocket: bool) -> Perceptrons:
    # Rows start on cache lines, as neighbouring problems may belong to different threads.
    widths = N_SCALARS, *(width if is_on else 0 for is_on in (True, l1, average, pocket))
    models = Perceptrons(*(aligned((count, columns), float, zeroed=True) for columns in widths))
    models.scalars[:, SCALE] = 1
    return models


@inline
def _penalise(
    rows: Design, row: int, problems: Problems, scalars: Array, weights: Array, truncated: Array
) -> None:
    scalars[TRUNCATION] += problems.l1_step
    for at in rows.entries(row):
        j = rows.column(at)
        old = weights[j] * scalars[SCALE]
        new = old
        if old > 0:
            new = maximum(0.0, old - (scalars[TRUNCATION] + truncated[j]))
        elif old < 0:
            new = minimum(0.0, old + (scalars[TRUNCATION] - truncated[j]))
        weights[j], truncated[j] = new / scalars[SCALE], truncated[j] + new - old


@driver
def _present(
    share: int,
    _: int,
    pool: PoolHandle,
    rows: Design,
    problems: Problems,
    shares: Array,
    order: Array,
    step: int,
    models: Perceptrons,
    n_done: Array,
) -> bool:
    for n in range(n_done[share], len(order)):
        if n % _ROWS_A_POLL == 0 and n > n_done[share] and pool.is_due():
            n_done[share] = n
            return False
        row = element(order, n)
        ahead = element(order, minimum(n + _AHEAD, len(order) - 1))
        rows.fetch(ahead)
        prefetch(problems.labels, ahead)
        prefetch(problems.rates, ahead)
        for problem in shares[share]:
            if problem < 0:
                break
            scalars, weights = models.scalars[np.uintp(problem)], models.weights[np.uintp(problem)]
            is_positive = element(problems.labels, row) == element(problems.positives, problem)
            sign = 1.0 if is_positive else -1.0
            margin = sign * (rows.dot(row, weights) * scalars[SCALE] + scalars[INTERCEPT])
            if margin <= 0 and scalars[RUN] > scalars[BEST_RUN] and models.pockets.shape[1]:
                scalars[BEST_RUN], scalars[POCKET_INTERCEPT] = scalars[RUN], scalars[INTERCEPT]
                for j in range(len(weights)):
                    models.pockets[problem, j] = weights[j] * scalars[SCALE]
            if problems.decay < 1:
                scalars[SCALE] *= problems.decay
                if scalars[SCALE] < 1e-9:
                    for j in range(len(weights)):
                        weights[j] *= scalars[SCALE]
                    scalars[SCALE] = 1.0
            scalars[RUN] += 1
            if margin <= 0:
                update = sign * problems.rates[row] * problems.factors[problem, int(is_positive)]
                scalars[INTERCEPT] += update * problems.bias
                scalars[INTERCEPT_LAG] += update * problems.bias * (step + n)
                scalars[LOSS], scalars[RUN] = scalars[LOSS] - margin, 0.0
                scalars[MISTAKES] += update != 0
                rows.add_to(row, update / scalars[SCALE], False, weights)
                if models.lags.shape[1]:
                    rows.add_to(row, update * (step + n), False, models.lags[problem])
            if problems.l1_step:
                _penalise(rows, row, problems, scalars, weights, models.truncated[problem])
    return True


def epoch(
    rows: Design,
    problems: Problems,
    live: Array,
    order: Array,
    step: int,
    models: Perceptrons,
    threads: Threads,
) -> None:
    """Present rows[order] to the `live` problems, from step number `step`. `rows` has no bias."""
    models.scalars[live, LOSS] = models.scalars[live, MISTAKES] = 0
    schedule = threads.schedule(min(threads.size, len(live)), is_divisible=False)
    shares = np.full((schedule.n_problems, -(-len(live) // schedule.n_problems)), -1)
    shares.flat[: len(live)] = live
    n_done = np.zeros(len(shares), np.intp)
    arguments = rows, problems, shares, order, step, models, n_done
    threads.run_driver(_present, *arguments, schedule=schedule)
    models.weights[live] *= models.scalars[live, SCALE, None]
    models.scalars[live, SCALE] = 1
    if not (np.isfinite(models.weights).all() and np.isfinite(models.scalars).all()):
        raise ValueError("The perceptron's weights overflow float64: scale the features.")


def current(models: Perceptrons, n_steps: Array, n_features: int) -> Array:
    """A row of weights, then the intercept, for each problem: averaged, if the lags are kept."""
    table = np.c_[models.weights[:, :n_features], models.scalars[:, INTERCEPT]]
    if models.lags.shape[1]:
        lags = np.c_[models.lags[:, :n_features], models.scalars[:, INTERCEPT_LAG]]
        table -= lags / np.maximum(n_steps, 1)[:, None]
    return table
