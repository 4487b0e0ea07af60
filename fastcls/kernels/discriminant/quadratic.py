"""A Gaussian for each class, from covariances that may be singular."""

import numpy as np

from fastcls.kernels.covariance import (
    Covariance,
    average,
    centred_means,
    cholesky,
    floored_variances,
    occupied_axes,
    supported,
    unit_variances,
)
from fastcls.kernels.densities import gaussians
from fastcls.kernels.scatter import is_factor


def _projected(own: Covariance, basis: np.ndarray) -> np.ndarray:
    half = own.spread @ basis.T
    return (half.T if is_factor(own.spread) else basis) @ half + (basis * own.ridge) @ basis.T


def _factor(matrix: np.ndarray, least: np.ndarray | float, tol: float) -> np.ndarray | None:
    """None also if some spread is under `least`, which stands for rounding."""
    lower = cholesky(matrix, tol)
    return lower if lower is not None and (lower.diagonal() > least).all() else None


def _is_regular(own: Covariance, units: np.ndarray, tol: float) -> bool:
    if (own.ridge > 1e-20 * units).all():
        return True
    return (
        not is_factor(own.spread) and _factor(own.matrix, 1e-10 * np.sqrt(units), tol) is not None
    )


def class_gaussians(
    covariances: list[Covariance], means: np.ndarray, counts: np.ndarray, tol: float
) -> tuple[np.ndarray, gaussians.Gaussians]:
    """A basis, as rows, and the Gaussians in its coordinates; an empty basis is the identity.

    Directions in which no row differs from another are left out: constant and collinear features
    then change nothing. A covariance that is still singular is `supported` by the pooled one.
    """
    tol, shares, basis = max(tol, 1e-7), counts / counts.sum(), np.empty((0, means.shape[1]))
    gaps, within = centred_means(means, shares)[1], average(covariances, shares)
    units = unit_variances(within.diagonal, gaps)
    if within.ridge.any():  # shrinkage, which leaves a class of one or two rows without a ridge
        covariances = [
            own if _is_regular(own, units, tol) else own._replace(ridge=units)
            for own in covariances
        ]
        if all(is_factor(own.spread) for own in covariances):
            spreads, ridges = zip(*covariances, strict=True)
            return basis, gaussians.low_rank(means, list(spreads), np.array(ridges))

    scales = np.sqrt(units)
    if not is_factor(within.spread):
        lowers = [_factor(own.matrix, 1e-10 * scales, tol) for own in covariances]
        if all(lower is not None for lower in lowers):
            return basis, gaussians.full(means, np.array(lowers))

    values, axes = occupied_axes(within, gaps, scales, tol)
    if not len(axes):
        return np.zeros((1, len(scales))), gaussians.diagonal(
            means[:, :1] * 0, np.ones((len(means), 1))
        )
    n_varied = int(np.count_nonzero(within.diagonal))
    is_short = counts.sum() - np.count_nonzero(counts) < n_varied
    values, is_wide = floored_variances(values, gaps / scales @ axes.T, is_short, tol)
    basis = axes / scales / np.sqrt(values)[:, None]
    lowers, pooled = [], np.eye(len(basis))
    for own, count in zip(covariances, counts, strict=True):
        matrix = _projected(own, basis)
        if (lower := _factor(matrix, 1e-5, tol)) is None:
            lower = np.linalg.cholesky(
                supported(matrix, count, pooled, n_varied if is_wide else len(basis))
            )
        lowers.append(lower)
    return basis, gaussians.full(means @ basis.T, np.array(lowers))
