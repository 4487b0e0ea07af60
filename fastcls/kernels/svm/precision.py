"""Which kernel values faster than float64 are worth a try, and whether they served.

A row's gradient is off by at most the sum of its problem's |coefficients| times a bound on the
error of that row's kernel values. Where that could matter to the row's KKT condition, the gradient
is computed again in float64. So every row is covered, either by the bound or by the check.
"""

import math
from typing import Any

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.pairwise.embedding import MOST_EXPONENT, Embedding, Form
from fastcls.kernels.pairwise.grid import TOLERANCE, find_grid
from fastcls.kernels.pairwise.kernel_functions import Gaussian, Linear, Lookup, Polynomial, Sigmoid
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.pairwise.numbered import Numbered
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.svm.primal import has_primal
from fastcls.kernels.svm.problems import Problems
from fastcls.kernels.svm.state import Solution
from fastcls.runtime import Array, Threads

EXACT = [Form("float64", expand=True), Form("float64")]
_FINISH_ROUNDINGS = 9  # of exp or tanh, in units of the roundoff
_RANKING_SHARE = 0.01  # of the decision values' spread: more error would reorder them


def shortcuts(function: Any, rows: Array, pooled: Moments, costs: Array, tol: float) -> list[Form]:
    """Forms that may be accurate enough, the fastest first; none for a small job."""
    mean, size = pooled.means[0], pooled.squares.sum() / pooled.counts[0]
    if (
        isinstance(function, Lookup | Numbered)
        or has_primal(function, rows)
        or len(costs) ** 2 * (len(mean) + 30) < 2e8
    ):
        return []
    if not (1e-12 < size < 1e12 and 1e-24 < function.gamma < 1e24):
        return []
    if isinstance(function, Polynomial):  # `size` becomes that of a typical kernel value
        size = min(1e3, function.gamma * (size + mean @ mean) + abs(function.coef0))
        size **= min(function.degree, 50)
    is_bounded = isinstance(function, Gaussian | Sigmoid)
    likely_error = 4e-6 * (1 if is_bounded else size) * min(costs.max(), 100)
    forms = [Form("float32", expand=True), Form("float32")] if likely_error < tol else []
    if tol > 1e-5 and (grid := find_grid(rows)):
        forms.insert(0, Form("float32" if forms and is_bounded else "float64", grid=grid))
    return forms


def value_errors(embedding: Embedding, embedded: Array) -> Array:
    """For each embedded row, a bound on the error of its kernel value with any of the others."""
    kernel, form, size = embedding.kernel, embedding.form, len(embedding.mean)
    roundoff = np.finfo(embedding.dtype).eps / 2
    if form.grid:  # the dot products are exact, but a row may be a little off the grid
        origin, step = 0.0 if isinstance(kernel, Linear) else form.grid[0], form.grid[1]
        lengths = step * np.sqrt(embedded[:, -2]) + abs(origin) * math.sqrt(size)
        shifts = np.full(len(embedded), TOLERANCE * step * math.sqrt(size))
        sum_error = 4 * roundoff
    else:
        lengths = np.sqrt(
            np.einsum("ij,ij->i", embedded[:, :size], embedded[:, :size], dtype=float)
        )
        shifts, sum_error = roundoff * lengths, (size + 4) * roundoff
    if isinstance(kernel, Gaussian):
        finish = _FINISH_ROUNDINGS * roundoff
        if form.expand:  # with s = sqrt(gamma) |x - y|, exp(-s^2) (2 r + s)^2 <= (2 r + 1)^2
            return (sum_error + 2 * roundoff) * (math.sqrt(2) * lengths + 1) ** 2 + finish
        # exp(-s^2) has a slope of at most 0.86, and s^2 exp(-s^2) is at most 0.37.
        moves = math.sqrt(kernel.gamma) * (shifts + shifts.max())
        return 0.86 * moves + 0.37 * sum_error + finish
    dots = (lengths + shifts) * (lengths + shifts).max()
    errors = sum_error * dots + shifts * lengths.max() + (lengths + shifts) * shifts.max()
    if isinstance(kernel, Linear):
        return errors
    bases = kernel.gamma * dots + abs(kernel.coef0)
    errors = kernel.gamma * errors + 3 * roundoff * bases
    if isinstance(kernel, Sigmoid):
        return errors + _FINISH_ROUNDINGS * roundoff
    with np.errstate(over="ignore"):
        slopes = kernel.degree * (bases + errors) ** max(0, kernel.degree - 1)
        return slopes * (errors + roundoff * bases)


def _allowance(problems: Problems, solution: Solution, tol: float) -> float:
    """The error that a gradient may have. The violation then rises by at most `tol`."""
    spreads = []
    for problem in problems.table[:: len(problems.table) // 8 + 1]:
        values = problems.gather(problem, solution.gradients) + problems.signs(problem)
        values = np.sort(values[problems.gather(problem, problems.is_real)])
        spreads.append(
            values[-1 - len(values) // 4] - values[len(values) // 4] if len(values) else 1
        )
    return min(tol / 2, _RANKING_SHARE * float(np.median(spreads)))


def _exact_sums(
    embedding: Embedding,
    rows: Array,
    problems: Problems,
    coefs: Array,
    is_wanted: Array,
    threads: Threads,
) -> Array:
    """Kernel values times coefficients in float64, in the wanted cells of (outputs, rows)."""
    exact, kernel, grid = embedding.in_float64(), embedding.kernel, embedding.form.grid
    if grid and isinstance(kernel, Gaussian):
        is_near = kernel.gamma * (255 * grid[1]) ** 2 * rows.shape[1] <= MOST_EXPONENT[8]
        exact = Embedding(kernel, embedding.mean, Form("float64", expand=is_near))
    sums, blocks, everyone = np.zeros(coefs.shape), problems.blocks, np.arange(coefs.shape[1])
    for block in range(len(problems.starts) - 1):
        is_own = blocks == block
        used = np.flatnonzero(is_own & coefs.any(axis=0))
        owners = np.flatnonzero(is_own & is_wanted.any(axis=0))
        outputs = np.minimum(block - (blocks < block), len(coefs) - 1)  # each row's, against it
        others = np.flatnonzero(~is_own & is_wanted[outputs, everyone])
        if len(used) and len(owners) + len(others):
            terms = problems.picks[used], np.array([0, len(used)]), coefs[:, used]
            queries = as_dtype(rows[problems.picks[np.r_[owners, others]]], rows.dtype)
            found = KernelSums(exact, rows, *terms, threads)(queries, threads)[:, 0]
            sums[:, owners] += found[: len(owners)].T
            against = blocks[others] - (blocks[others] > block)
            sums[outputs[others], others] += found[len(owners) + np.arange(len(others)), against]
    return sums


def is_accurate(
    embedding: Embedding,
    rows: Array,
    errors: Array,
    problems: Problems,
    costs: Array,
    solution: Solution,
    tol: float,
    threads: Threads,
) -> bool:
    """Whether the solution holds in float64. `errors` and `costs` are those of the padded rows."""
    numbers, alphas = problems.numbers(), np.abs(solution.coefs)
    bounds = errors * np.bincount(numbers.ravel(), alphas.ravel())[numbers]
    signs = np.where(problems.labels == problems.table[numbers, 0], 1, -1)
    excess = signs * (solution.gradients + solution.intercepts[numbers])  # the margin, less 1
    slack = np.where(alphas == 0, excess, np.where(alphas == costs, -excess, 0))
    allowance = _allowance(problems, solution, tol)
    is_doubtful = problems.is_real & ~(bounds <= np.maximum(slack, 0) + allowance)
    if not is_doubtful.any():
        return True
    gradients = _exact_sums(embedding, rows, problems, solution.coefs, is_doubtful, threads) - signs
    return bool(np.abs(gradients - solution.gradients)[is_doubtful].max() <= allowance)
