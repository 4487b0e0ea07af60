"""Newton directions d for a loss with gradient g and Hessian X' diag(h) X, under each penalty."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastcls.kernels.data.design import Design, design, padded_width
from fastcls.kernels.data.products import combine, project, scatter
from fastcls.kernels.data.types import Rows
from fastcls.kernels.linear.lasso import (
    best_change,
    solve_factored_lasso,
    solve_lasso,
    solve_positive,
)
from fastcls.runtime import Array, Threads, require_memory, worker

MOST_FACTORED = 1500
_FEW_CELLS = 20_000  # of data whose Hessians are quicker to form afresh


def can_factor(rows: Design) -> bool:
    """Whether a Hessian costs few enough passes over the data to be worth forming."""
    size = rows.n_features + 1
    is_dense_enough = size**2 * rows.n_rows <= 2000 * rows.size
    return size <= 128 or (size <= min(MOST_FACTORED, 2 * rows.n_rows) and is_dense_enough)


class Hessians:
    """Each problem's X' diag(h) X, which follows h through the few rows where it changes."""

    def __init__(self, rows: Design, threads: Threads) -> None:
        self.rows, self.threads = rows, threads
        self.curvatures: Any = None

    def at(self, curvatures: Array) -> Array:
        rows, threads, before = self.rows, self.threads, self.curvatures
        if before is not None and rows.size < _FEW_CELLS:
            self.matrices = scatter(rows, curvatures, threads)
        elif before is None:  # with all rows curved, the problems mostly start alike
            is_alike = (curvatures == curvatures[0]).all()
            self.matrices = scatter(rows, curvatures[:1] if is_alike else curvatures, threads)
            self.matrices = self.matrices.repeat(len(curvatures) if is_alike else 1, axis=0)
            self.peaks = self.matrices.diagonal(0, 1, 2).copy()
        else:
            changes = curvatures - before
            is_stale = np.count_nonzero(changes, axis=1) > np.count_nonzero(curvatures, axis=1)
            changes[is_stale] = 0
            added, removed = np.split(
                scatter(rows, np.concatenate([changes, -changes]), threads), 2
            )
            self.peaks += added.diagonal(0, 1, 2)
            self.matrices += added - removed
            has_lost_digits = self.matrices.diagonal(0, 1, 2) < 0.05 * self.peaks
            is_stale |= has_lost_digits.any(axis=1)
            if is_stale.any():
                self.matrices[is_stale] = scatter(rows, curvatures[is_stale], threads)
                self.peaks[is_stale] = self.matrices[is_stale].diagonal(0, 1, 2)
        self.curvatures = curvatures.copy()
        return self.matrices

    def keep(self, problems: Array) -> None:
        self.curvatures, self.matrices, self.peaks = (
            part[problems] for part in (self.curvatures, self.matrices, self.peaks)
        )


def factored_direction(hessians: Array, gradients: Array) -> Array:
    """Solve (I + Hessian) d = -gradient."""
    directions, size = np.zeros_like(gradients), hessians.shape[1]
    for direction, hessian, gradient in zip(
        directions, hessians + np.eye(size), gradients, strict=True
    ):
        direction[:size] = solve_positive(hessian, -gradient[:size])
    return directions


def conjugate_direction(
    rows: Design, curvatures: Array, gradients: Array, threads: Threads
) -> tuple[Array, Array]:
    """The same roughly, by conjugate gradients; and a bound on what any step could gain.

    The penalty's curvature is 1, so the bound is |gradient|^2 / 2, less the gradient's rounding.
    """
    directions = np.zeros_like(gradients)
    diagonal = 1 + combine(rows, curvatures, threads, squared=True)
    most_gain = (gradients**2 / (1 + 1e-18 * diagonal)).sum(axis=1) / 2
    residual = -gradients
    path = residual / diagonal
    left = first = (residual * path).sum(axis=1, keepdims=True)
    for _ in range(500):
        if (left <= 1e-4 * first).all():
            break
        image = path + combine(rows, curvatures * project(rows, path, threads), threads)
        step = left / np.maximum((path * image).sum(axis=1, keepdims=True), 1e-300)
        directions = directions + step * path
        residual = residual - step * image
        before, left = left, (residual * residual / diagonal).sum(axis=1, keepdims=True)
        path = residual / diagonal + left / np.maximum(before, 1e-300) * path
    return directions, most_gain


@worker
def _descend(
    task: int,
    _: int,
    features: Any,
    gradient: Array,
    norms: Array,
    weights: Array,
    image: Array,
    progress: Array,
) -> None:
    """One cycle of coordinate descent on g.d + |A'd|^2 / 2 + |w + d|_1; `image` is A'd."""
    progress[0] = 0.0
    for j in range(len(weights)):
        change = best_change(weights[j], gradient[j] + features.dot(j, image), norms[j])
        if change != 0:
            features.add_to(j, change, False, image)
            weights[j] += change
            progress[0] += change * change * norms[j]


class Columns(NamedTuple):
    matrix: Rows  # the transposed data, dense or CSR
    large: Array  # those that are collinear: see `rotation`


def lasso_direction(
    columns: Any,
    rows: Design,
    curvatures: Array,
    hessian: Array | None,
    gradient: Array,
    weights: Array,
    threads: Threads,
) -> Array:
    """One problem's proximal Newton step (Yuan, Ho and Lin, JMLR 13, 2012), on a working set."""
    excess = np.where(weights != 0, np.inf, np.abs(gradient) - 1)
    count = min(np.count_nonzero(excess > 0), 2 * np.count_nonzero(weights) + 128)
    direction = np.zeros_like(weights)
    if count == 0:
        return direction
    chosen = np.sort(np.argpartition(-excess, count - 1)[:count])
    if hessian is not None:
        direction[chosen] = _by_hessian(
            hessian[np.ix_(chosen, chosen)], gradient[chosen], weights[chosen]
        )
    else:
        root = _weighted_columns(columns.matrix, rows.bias, chosen, curvatures)
        start = weights[chosen]
        if np.isin(chosen, columns.large).any():
            factor = _factor_of(root, np.isin(chosen, [*columns.large, rows.n_features]))
            direction[chosen] = solve_factored_lasso(factor, gradient[chosen], start) - start
        else:
            direction[chosen] = _by_root(root, gradient[chosen], start, threads)
    return direction


def _by_hessian(hessian: Array, gradient: Array, start: Array) -> Array:
    return solve_lasso(hessian + 1e-12 * np.eye(len(start)), gradient, start) - start


def _factor_of(root: Rows, is_large: Array) -> Array:
    """F with F'F = root root', to the digits that forming this would lose in the large rows."""
    require_memory(64 * len(is_large) ** 2, "An L1 step on collinear columns")
    root = scipy.sparse.csr_array(root)
    basis, upper = np.linalg.qr(root[is_large].toarray().T)
    stacked = scipy.sparse.vstack([root[~is_large], scipy.sparse.csr_array(basis.T)], "csr")
    gram, n_others = (stacked @ stacked.T).toarray(), np.count_nonzero(~is_large)
    parts = np.linalg.cholesky(gram + np.diag(1e-11 * gram.diagonal() + 1e-12)).T
    factor = np.empty((len(parts), len(is_large)))
    factor[:, ~is_large], factor[:, is_large] = parts[:, :n_others], parts[:, n_others:] @ upper
    return np.r_[factor, 1e-6 * np.eye(len(is_large))[is_large]]


def _by_root(root: Rows, gradient: Array, start: Array, threads: Threads) -> Array:
    """The Hessian is root root'. It is formed only if coordinate descent crawls."""
    features = design(root)
    norms = np.maximum(np.asarray((root * root).sum(axis=1)), 1e-12)
    trial = start.copy()
    image = np.zeros(padded_width(features))
    progress = np.zeros(1)
    for _ in range(200):
        threads.run(_descend, 1, features, gradient, norms, trial, image, progress)
        if progress[0] <= 1e-5 * np.einsum("i,i", image, image):
            return trial - start
    is_small = isinstance(root, np.ndarray) and len(start) <= MOST_FACTORED
    return _by_hessian(root @ root.T, gradient, start) if is_small else trial - start


def _weighted_columns(columns: Any, bias: float, chosen: Array, curvatures: Array) -> Any:
    """The chosen features times sqrt(curvature), a feature to a row."""
    features, roots = chosen[chosen < columns.shape[0]], np.sqrt(curvatures)
    constant = np.tile(bias * roots, (len(chosen) - len(features), 1))
    if isinstance(columns, np.ndarray):
        curved = np.flatnonzero(roots)
        weighted = columns[np.ix_(features, curved)] * roots[curved]
        return np.ascontiguousarray(np.vstack([weighted, constant[:, curved]]))
    weighted = columns[features].astype(float, copy=False)
    weighted.data *= roots[weighted.indices]
    weighted.eliminate_zeros()
    return scipy.sparse.vstack([weighted, scipy.sparse.csr_array(constant)], format="csr")
