"""Which kernel values faster than float64 are worth a try, and whether they served."""

from typing import Any

import numpy as np

from fastcls.kernels.checks import as_dtype
from fastcls.kernels.embedding import Embedding, Form
from fastcls.kernels.grid import find_grid
from fastcls.kernels.kernel_functions import Gaussian, Lookup, Polynomial, Sigmoid
from fastcls.kernels.kernel_sums import KernelSums
from fastcls.kernels.moments import Moments
from fastcls.kernels.numbered import Numbered
from fastcls.kernels.svm.primal import has_primal
from fastcls.kernels.svm.problems import Problems
from fastcls.kernels.svm.state import Solution
from fastcls.runtime.threads import Team

EXACT = [Form("float64", expand=True), Form("float64")]
_FAR_ROWS, _OTHER_ROWS = 24, 72  # whose gradients are checked


def shortcuts(
    function: Any, rows: np.ndarray, pooled: Moments, costs: np.ndarray, tol: float
) -> list[Form]:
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


def gradient_error(
    embedding: Embedding,
    rows: np.ndarray,
    embedded: np.ndarray,
    problems: Problems,
    solution: Solution,
    team: Team,
) -> float:
    """The largest error in a sample of the gradients, against float64 kernel values.

    `embedded` has the samples, padded or not.
    """
    sizes = embedded[:, -2] if embedding.form.grid else np.einsum("ij,ij->i", embedded, embedded)
    sizes = sizes if len(sizes) == len(problems.places) else sizes[problems.places]
    farthest = np.argpartition(-sizes * problems.is_real, _FAR_ROWS)[:_FAR_ROWS]
    checked = np.append(farthest, np.linspace(0, len(sizes) - 1, _OTHER_ROWS).astype(int))
    used = np.flatnonzero(solution.coefs.any(axis=0))
    terms = problems.picks[used], np.searchsorted(used, problems.starts), solution.coefs[:, used]
    queries = as_dtype(rows[problems.picks[checked]], rows.dtype)
    sums = KernelSums(embedding.in_float64(), rows, *terms, team)(queries, team)
    labels, outputs = problems.labels[checked, None], np.arange(problems.n_outputs)
    if len(problems.starts) == 2:
        gradients = sums[:, 0] - np.where(labels == outputs, 1, -1)
    else:
        others, each = outputs + (outputs >= labels), np.arange(len(checked))[:, None]
        gradients = sums[each, labels, outputs] + sums[each, others, labels - (labels > others)]
        gradients -= np.where(labels < others, 1, -1)
    return np.abs(gradients - solution.gradients[:, checked].T).max()
