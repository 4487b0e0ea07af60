"""Newton directions d for a loss with gradient g and Hessian X' diag(h) X, under each penalty."""

from typing import Any

import numpy as np

from fastcls.kernels.linear.design import design, padded_width
from fastcls.kernels.linear.products import combine, project, scatter
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.vectors import copysign, maximum

_MOST_FACTORED = 1500


def can_factor(rows: Any) -> bool:
    """Whether a Hessian costs few enough passes over the data to be worth forming."""
    size = rows.n_features + 1
    is_dense_enough = size**2 * rows.n_rows <= 2000 * rows.size
    return size <= 128 or (size <= min(_MOST_FACTORED, 2 * rows.n_rows) and is_dense_enough)


def _solve(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Equilibrated, so that the features' units do not matter, and regular despite rounding."""
    scales = 1 / np.sqrt(np.maximum(np.diagonal(matrices, 0, -2, -1), 1e-300))
    scaled = matrices * scales[..., None, :] * scales[..., None] + 1e-14 * np.eye(right.shape[-1])
    return np.linalg.solve(scaled, (right * scales)[..., None])[..., 0] * scales


def ridge_direction(
    rows: Any, curvatures: np.ndarray, gradients: np.ndarray, team: Team
) -> np.ndarray:
    """Solve (I + Hessian) d = -gradient: directly, or by scaled conjugate gradients."""
    directions, size = np.zeros_like(gradients), rows.n_features + 1
    if can_factor(rows):
        hessians = scatter(rows, curvatures, team) + np.eye(size)
        directions[:, :size] = _solve(hessians, -gradients[:, :size])
        return directions
    diagonal = 1 + combine(rows, curvatures, team, squared=True)
    residual = -gradients
    path = residual / diagonal
    left = first = (residual * path).sum(axis=1, keepdims=True)
    for _ in range(500):
        if (left <= 1e-4 * first).all():
            break
        image = path + combine(rows, curvatures * project(rows, path, team), team)
        step = left / np.maximum((path * image).sum(axis=1, keepdims=True), 1e-300)
        directions, residual = directions + step * path, residual - step * image
        before, left = left, (residual * residual / diagonal).sum(axis=1, keepdims=True)
        path = residual / diagonal + left / np.maximum(before, 1e-300) * path
    return directions


@worker
def _descend(
    task: int,
    _: int,
    features: Any,
    gradient: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    image: np.ndarray,
    progress: np.ndarray,
) -> None:
    """One cycle of coordinate descent on g.d + |A'd|^2 / 2 + |w + d|_1; `image` is A'd."""
    progress[0] = 0.0
    for j in range(len(weights)):
        aim = weights[j] * norms[j] - gradient[j] - features.dot(j, image)
        change = copysign(maximum(abs(aim) - 1, 0.0), aim) / norms[j] - weights[j]
        if change != 0:
            features.add_to(j, change, False, image)
            weights[j] += change
            progress[0] += change * change * norms[j]


def _settle_support(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, weights: np.ndarray
) -> None:
    """Go to the optimum for the present signs, dropping each weight that reaches 0 on the way.

    Coordinate descent finds the signs, but crawls along correlated or shifted features.
    """
    for _ in range(30):
        support = np.flatnonzero(weights)
        slope = (gradient + hessian @ (weights - start) + np.sign(weights))[support]
        step = _solve(hessian[np.ix_(support, support)], -slope)
        crossing = np.flatnonzero(step * weights[support] < -(weights[support] ** 2))
        if not len(crossing):
            weights[support] += step
            return
        shares = -weights[support[crossing]] / step[crossing]
        weights[support] += shares.min() * step
        weights[support[crossing[shares.argmin()]]] = 0


def solve_lasso(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The w that minimises g.d + d'Hd / 2 + |w|_1 for d = w - start, by an active-set method."""
    weights, deviations = start.copy(), np.sqrt(hessian.diagonal())
    _settle_support(hessian, gradient, start, weights)
    for _ in range(int(np.clip(2e8 / (len(start) + 1) ** 3, 4, 60))):
        slope = gradient + hessian @ (weights - start)
        excess = (np.abs(slope) - 1) * (weights == 0)
        entering = np.argsort(-excess / deviations)[
            : 1 + min(15, int(np.count_nonzero(weights)) // 4)
        ]
        if not len(entering := entering[excess[entering] > 1e-9]):
            break
        weights[entering] = (
            -np.sign(slope[entering]) * 1e-12 * excess[entering] / deviations[entering] ** 2
        )
        _settle_support(hessian, gradient, start, weights)
    return weights


def lasso_direction(
    matrix: Any,
    rows: Any,
    curvatures: np.ndarray,
    gradient: np.ndarray,
    weights: np.ndarray,
    team: Team,
) -> np.ndarray:
    """One problem's proximal Newton step (Yuan, Ho and Lin, JMLR 13, 2012), on a working set."""
    excess = np.where(weights != 0, np.inf, np.abs(gradient) - 1)
    count = min(np.count_nonzero(excess > 0), 2 * np.count_nonzero(weights) + 128)
    direction, hessian = np.zeros_like(weights), None
    if count == 0:
        return direction
    chosen = np.sort(np.argpartition(-excess, count - 1)[:count])
    if can_factor(rows):
        hessian = scatter(rows, curvatures[None], team)[0][np.ix_(chosen, chosen)]
        scales = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(hessian / scales / scales[:, None])
        root = np.ascontiguousarray(scales[:, None] * vectors * np.sqrt(np.maximum(values, 1e-14)))
    else:
        root = _weighted_columns(matrix, rows.bias, chosen, curvatures)
    features, start = design(root), weights[chosen]
    norms = np.maximum(np.asarray((root * root).sum(axis=1)), 1e-12)
    trial, image, progress = start.copy(), np.zeros(padded_width(features)), np.zeros(1)
    for cycle in range(200):
        team.run(
            _descend, 1, features.size, features, gradient[chosen], norms, trial, image, progress
        )
        if progress[0] <= 1e-5 * np.einsum("i,i", image, image):
            break
        if hessian is not None and cycle % 10 == 9:
            _settle_support(hessian, gradient[chosen], start, trial)
            image[: len(chosen)] = (trial - start) @ root
    if hessian is not None:
        _settle_support(hessian, gradient[chosen], start, trial)
    direction[chosen] = trial - start
    return direction


def _weighted_columns(matrix: Any, bias: float, chosen: np.ndarray, curvatures: np.ndarray) -> Any:
    """The chosen features of the curved rows, times sqrt(curvature), a feature to a row."""
    import scipy.sparse  # slow to import, and needed only here

    curved, features = np.flatnonzero(curvatures), chosen[chosen < matrix.shape[1]]
    roots = np.sqrt(curvatures[curved])
    constant = np.tile(bias * roots, (len(chosen) - len(features), 1))
    if isinstance(matrix, np.ndarray):
        return np.ascontiguousarray(
            np.vstack([matrix[np.ix_(curved, features)].T * roots, constant])
        )
    columns = matrix[:, features][curved].T.tocsr().astype(float)
    columns.data *= roots[columns.indices]
    return scipy.sparse.vstack([columns, scipy.sparse.csr_array(constant)], format="csr")
