"""Dual coordinate descent for the L2 linear SVM (Hsieh et al., ICML 2008), a problem to a task.

    minimise |sum of y_i alpha_i x_i|^2 / 2 + sum of (D_i alpha_i^2 / 2 - alpha_i)
    subject to 0 <= alpha_i <= U_i

The hinge has D = 0 and U = C; the squared hinge has D = 1 / (2 C) and no U. A step touches one
row, which suits wide, sparse data.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.design import Design, padded_width
from fastcls.runtime import Array, Loop, PoolHandle, driver, task_range, worker
from fastcls.runtime.random import shuffle
from fastcls.runtime.simd.vectors import maximum, minimum

_PER_TASK = 1024
_PROGRESS = np.dtype(
    [
        ("epochs", np.intp),
        ("n_active", np.intp),
        ("is_converged", np.intp),
        ("highest", np.float64),  # the last epoch's projected gradients; beyond them a row at a
        ("lowest", np.float64),  # bound is set aside
    ]
)


class Descent(NamedTuple):
    """A row of each array for each problem."""

    weights: Array
    alphas: Array
    active: Array
    progress: Array


@worker
def _measure_rows(task: int, _: int, rows: Design, norms: Array) -> None:
    for row in task_range(task, _PER_TASK, rows.n_rows):
        norms[row] = rows.squared_norm(row)


@driver
def _run_epochs(
    problem: int,
    _: int,
    pool: PoolHandle,
    rows: Design,
    costs: Array,
    norms: Array,
    options: tuple[bool, float, int, int],
    descent: Descent,
) -> bool:
    is_hinge, tol, seed, most_epochs = options
    weights = descent.weights[problem]
    alphas = descent.alphas[problem]
    active = descent.active[problem]
    progress = descent.progress[problem]
    while progress.epochs < most_epochs and not progress.is_converged:
        count, kept, highest, lowest = progress.n_active, 0, 0.0, 0.0
        shuffle(active[:count], seed + progress.epochs)
        for at in range(count):
            row = active[at]
            rows.fetch(active[minimum(at + 2, count - 1)])
            cost, alpha = abs(costs[problem, row]), alphas[row]
            if cost == 0:
                continue
            sign = -1.0 if costs[problem, row] < 0 else 1.0
            ridge, cap = (0.0, cost) if is_hinge else (0.5 / cost, np.inf)
            slope = sign * rows.dot(row, weights) - 1 + ridge * alpha
            if (alpha == 0 and slope > progress.highest) or (
                alpha == cap and slope < progress.lowest
            ):
                continue
            active[at], active[kept] = active[kept], row
            kept += 1
            if (alpha == 0 and slope >= 0) or (alpha == cap and slope <= 0):
                continue
            highest, lowest = maximum(highest, slope), minimum(lowest, slope)
            alphas[row] = minimum(maximum(alpha - slope / (norms[row] + ridge), 0.0), cap)
            rows.add_to(row, sign * (alphas[row] - alpha), False, weights)
        progress.epochs += 1
        is_calm = highest - lowest <= tol
        progress.is_converged = is_calm and count == len(active)
        progress.n_active = len(active) if is_calm else kept
        progress.highest = highest if highest > 0 and not is_calm else np.inf
        progress.lowest = lowest if lowest < 0 and not is_calm else -np.inf
        if pool.is_due():
            return False
    return True


def descend(
    rows: Design, costs: Array, is_hinge: bool, tol: float, most_epochs: int, seed: int, loop: Loop
) -> Descent:
    """`costs` is y C, shape (problems, rows)."""
    n_problems, n_rows = costs.shape
    norms, width = np.empty(n_rows), padded_width(rows)
    loop.threads.run(_measure_rows, -(-n_rows // _PER_TASK), rows, norms)
    progress = np.array([(0, n_rows, 0, np.inf, -np.inf)] * n_problems, _PROGRESS)
    active = np.tile(np.arange(n_rows), (n_problems, 1))
    descent = Descent(np.zeros((n_problems, width)), np.zeros(costs.shape), active, progress)
    schedule = loop.threads.schedule(n_problems, is_divisible=False)
    # Against the clock it goes in stages that double, so that all problems come about equally far.
    first_stage = 1 if loop.has_deadline else most_epochs
    for stage in loop.inner().rounds(most_epochs.bit_length() + 1):
        options = is_hinge, tol, seed, min(most_epochs, first_stage * 2 ** (stage - 1))
        loop.solve(_run_epochs, rows, costs, norms, options, descent, schedule=schedule)
        if (progress["is_converged"] | (progress["epochs"] == most_epochs)).all():
            break
    return descent
