"""The w that minimises g.d + d'Hd / 2 + |w|_1 for d = w - start: a proximal Newton step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack

from fastcls.kernels.data.design import LANES
from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.vectors import copysign, fma, maximum

_CYCLES = 60


def solve_positive(matrix: Array, right: Array) -> Array:
    """Equilibrated, so that the features' units do not matter, and regular despite rounding."""
    if not len(right):
        return right
    scales = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scaled = matrix * scales * scales[:, None]
    scaled.flat[:: len(right) + 1] += 1e-14
    _, solution, failure = lapack.dposv(scaled.T, right * scales, lower=True)
    return scales * (np.linalg.solve(scaled, right * scales) if failure else solution)


@inline
def best_change(weight: float, slope: float, curvature: float) -> float:
    """Of one weight, with the others held."""
    aim = weight * curvature - slope
    return copysign(maximum(abs(aim) - 1, 0.0), aim) / curvature - weight


@worker
def _cycle(task: int, _: int, hessian: Array, slope: Array, weights: Array, is_done: Array) -> None:
    total = 0.0
    for _round in range(_CYCLES):
        progress = 0.0
        for j in range(len(weights)):
            curvature = maximum(hessian[j, j], 1e-150)
            change = best_change(weights[j], slope[j], curvature)
            if change != 0:
                weights[j] += change
                progress += change * change * curvature
                for at in range(0, len(slope), LANES):
                    line = load_rest(hessian, (j, at), LANES)
                    store_rest(slope, at, fma(line, change, load_rest(slope, at, LANES)))
        total += progress
        if progress <= 1e-10 * total:
            is_done[0] = True
            return


class _Hessian(NamedTuple):
    """What the active-set method needs of it."""

    diagonal: Array
    times: Callable[[Array], Array]
    solve_on: Callable[[Array, Array], Array]  # some features, and a right side


def _settle_support(hessian: _Hessian, gradient: Array, start: Array, weights: Array) -> bool:
    """Go to the optimum for the present signs, dropping each weight that reaches 0 on the way.

    It gives up, and says so, after too many. Coordinate descent mostly finds the signs, but crawls
    along correlated or shifted features.
    """
    for _ in range(30):
        support = np.flatnonzero(weights)
        slope = (gradient + hessian.times(weights - start) + np.sign(weights))[support]
        step = hessian.solve_on(support, -slope)
        crossing = np.flatnonzero(step * weights[support] < -(weights[support] ** 2))
        if not len(crossing):
            weights[support] += step
            return True
        shares = -weights[support[crossing]] / step[crossing]
        weights[support] += shares.min() * step
        weights[support[crossing[shares.argmin()]]] = 0
    return False


def solve_lasso(hessian: Array, gradient: Array, start: Array) -> Array:
    """By coordinate descent where that is quick, and then by an active-set method."""
    hessian, weights, is_done = np.ascontiguousarray(hessian), start.copy(), np.zeros(1, bool)
    Threads(1).run(_cycle, 1, hessian, gradient.copy(), weights, is_done)
    if is_done[0]:
        return weights

    def solve_on(support: Array, right: Array) -> Array:
        return solve_positive(hessian[np.ix_(support, support)], right)

    return _active_set(
        _Hessian(hessian.diagonal(), hessian.dot, solve_on), gradient, start, weights
    )


def solve_factored_lasso(factor: Array, gradient: Array, start: Array) -> Array:
    """For the Hessian F'F, which is too ill-conditioned to form."""

    def solve_on(support: Array, right: Array) -> Array:
        upper = np.linalg.qr(factor[:, support], mode="r")
        return cho_solve((upper, False), right, check_finite=False) if len(right) else right

    hessian = _Hessian((factor**2).sum(axis=0), lambda vector: factor @ vector @ factor, solve_on)
    return _active_set(hessian, gradient, start, start.copy())


def _active_set(hessian: _Hessian, gradient: Array, start: Array, weights: Array) -> Array:
    deviations = np.sqrt(np.maximum(hessian.diagonal, 1e-150))
    if not _settle_support(hessian, gradient, start, weights):
        _settle_support(hessian, gradient, start, weights := start.copy())
    for _ in range(int(np.clip(2e8 / (len(start) + 1) ** 3, 4, 60))):
        slope = gradient + hessian.times(weights - start)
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
