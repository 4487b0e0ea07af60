"""A Gaussian for each class, from covariances that may be singular."""

import numpy as np

from fastcls.kernels.densities import gaussians
from fastcls.kernels.stats.covariance import (
    Covariance,
    average,
    centred_means,
    cholesky,
    floored_variances,
    occupied_axes,
    pooled_shares,
    shortage,
    singular_share,
    supported,
    unit_variances,
)
from fastcls.kernels.stats.scatter import is_factor
from fastcls.runtime import Array


def _projected(own: Covariance, basis: Array) -> Array:
    half = own.spread @ basis.T
    return (half.T if is_factor(own.spread) else basis) @ half + (basis * own.ridge) @ basis.T


def _factor(matrix: Array, least: Array | float, tol: float) -> Array | None:
    """None also if some spread is under `least`, which stands for rounding."""
    lower = cholesky(matrix, tol)
    return lower if lower is not None and (lower.diagonal() > least).all() else None


def _is_regular(own: Covariance, units: Array, tol: float) -> bool:
    if (own.ridge > 1e-20 * units).all():
        return True
    return (
        not is_factor(own.spread) and _factor(own.matrix, 1e-10 * np.sqrt(units), tol) is not None
    )


def class_gaussians(
    covariances: list[Covariance],
    means: Array,
    counts: Array,
    sizes: Array,
    is_raw: bool,
    tol: float,
) -> tuple[Array, gaussians.Gaussians]:
    """A basis, as rows, and the Gaussians in its coordinates; an empty basis is the identity.

    Directions in which no row differs from another are left out: constant and collinear features
    then change nothing. A covariance that is still singular, or is raw and rests on too few
    distinct rows (`sizes`), is `supported` by the pooled one.
    """
    tol = max(tol, 1e-7)
    shares = counts / counts.sum()
    basis = np.empty((0, means.shape[1]))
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
    is_short = is_raw and shortage(sizes.min(), 1, int(np.count_nonzero(within.diagonal))) > 0
    if not (is_short or is_factor(within.spread)):
        lowers = [_factor(own.matrix, 1e-10 * scales, tol) for own in covariances]
        if all(lower is not None for lower in lowers):
            return basis, gaussians.full(means, np.array(lowers))

    values, axes = occupied_axes(within, gaps, scales, tol)
    if not len(axes):
        return np.zeros((1, len(scales))), gaussians.diagonal(
            means[:, :1] * 0, np.ones((len(means), 1))
        )
    values = floored_variances(values, gaps / scales @ axes.T, sizes, tol, is_raw)
    basis = axes / scales / np.sqrt(values)[:, None]
    lowers, pooled = [], np.eye(len(basis))
    borrowed = pooled_shares(sizes, len(basis)) * is_raw
    for own, size, share in zip(covariances, sizes, borrowed, strict=True):
        matrix = _projected(own, basis)
        if _factor(matrix, 1e-5, tol) is None:
            share = max(share, singular_share(size, len(basis)))
        lowers.append(np.linalg.cholesky(supported(matrix, pooled, share)))
    return basis, gaussians.full(means @ basis.T, np.array(lowers))
