"""Support from the pooled covariance for a mixture's components that rest on too few rows."""

import numpy as np

from fastcls.kernels.densities.em import Mixture
from fastcls.kernels.stats.covariance import (
    cholesky,
    common_shortage,
    in_units,
    pooled_shares,
    sampling_floor,
    shortage,
    singular_share,
    supported,
)
from fastcls.runtime import Array

_CODE_ROWS, _CODE_SHARE = 4, 0.02  # of a component, and of all rows


def _rank(covariance: Array, floor: Array) -> int:
    """The number of directions in which there is more variance than the floor's."""
    if covariance.ndim == 1:
        return int(np.sum(covariance > 2 * floor))
    if cholesky(covariance - np.diag(2 * floor), 0) is not None:
        return len(floor)
    return int(np.sum(np.linalg.eigvalsh(in_units(covariance, np.sqrt(floor))) > 2))


def _floored(pooled: Array, sizes: Array, floor: Array, is_target: bool) -> Array:
    """A pooled covariance, with LDA's floor if it rests on too few rows."""
    is_varied = pooled.diagonal() > 2 * floor
    n_rows, n_means = (sizes.min(), 1) if is_target else (sizes.sum(), len(sizes))
    if not (is_varied.any() and shortage(n_rows, n_means, int(is_varied.sum()))):
        return pooled
    block, pooled = np.ix_(is_varied, is_varied), pooled.copy()
    scales = np.sqrt(pooled.diagonal()[is_varied])
    values, axes = np.linalg.eigh(in_units((pooled - np.diag(floor))[block], scales))
    is_real = values > (1e-12 if sizes.sum() - len(sizes) > len(values) else 1e-8)
    raised = np.maximum(sampling_floor(values * is_real, sizes, is_target) - values, 0)
    pooled[block] += (axes * raised) @ axes.T * scales * scales[:, None]
    return pooled


def _codes(own: Mixture, sizes: Array, rows: Array, floor: Array) -> Array:
    """For each component, the features in which its rows share a value too rare for chance."""
    variances = own.covariances if own.covariances.ndim == 2 else own.covariances.diagonal(0, 1, 2)
    is_code = (variances <= 2 * floor) & (sizes[:, None] >= _CODE_ROWS)
    for k in np.flatnonzero(is_code.any(axis=1)):
        is_near = np.abs(rows[:, is_code[k]] - own.means[k, is_code[k]]) <= floor[is_code[k]] ** 0.5
        is_code[k, is_code[k]] = is_near.mean(axis=0) < _CODE_SHARE
    return is_code


def _drawn_in(own: Mixture, sizes: Array, is_code: Array, variances: Array, lack: float) -> Mixture:
    """With each mean moved towards its class's by as much of the gap as noise would explain.

    In many dimensions, the mean of few rows is mostly noise (James and Stein, 1961).
    """
    gaps = (own.means - own.weights @ own.means) * ~is_code
    noise = (
        np.isfinite(variances).sum()
        * (1 - own.weights)
        / sizes
        * sizes.sum()
        / max(1, sizes.sum() - len(sizes))
    )
    shrinkages = lack * noise / np.maximum((gaps**2 / variances).sum(axis=1), noise + 1e-300)
    return own._replace(means=own.means - shrinkages[:, None] * gaps)


def _leaning(
    covariances: Array,
    targets: Array,
    sizes: Array,
    codes: Array,
    rank: int,
    floor: Array,
    are_classes: bool,
) -> Array:
    """Each moved towards its target if it is singular or rests on few rows, codes aside.

    `rank` is that of the pooled covariance.
    """
    out, is_full = np.empty_like(covariances), covariances.ndim == 3
    extent = rank if is_full else 1
    # Among strong components a weak one does no harm, but a blurred one would.
    need = 1 if are_classes else common_shortage(sizes, extent)
    for k, share in enumerate(need * pooled_shares(sizes, extent)):
        own, is_code = covariances[k], codes[k]
        if _rank(own, floor) < rank - is_code.sum():
            share = max(share, singular_share(sizes[k], extent))
        is_held = is_code | is_code[:, None] if is_full else is_code
        out[k] = supported(own, np.where(is_held, own, targets[k]), share)
    return out


def steadied(
    mixtures: list[Mixture], totals: Array, n_rows: Array, rows: Array, floor: Array, shape: str
) -> list[Mixture]:
    """With the pooled covariance's support for each that is singular or rests on too few rows.

    The likelihood favours such components, but they claim no new rows. `totals` and `n_rows` are
    each class's weight and distinct rows, and `rows` is a sample of all classes.
    """
    shares = [
        own.weights * total / totals.sum() for own, total in zip(mixtures, totals, strict=True)
    ]
    sizes = [own.weights * count for own, count in zip(mixtures, n_rows, strict=True)]
    pooled = np.asarray(
        sum(np.tensordot(s, own.covariances, 1) for s, own in zip(shares, mixtures, strict=True))
    )
    variances = pooled.diagonal() if pooled.ndim == 2 else pooled
    variances = np.where(is_varied := variances > 2 * floor, variances, np.inf)
    is_free = shape in ("full", "diag")
    codes = [_codes(*pair, rows, floor) & is_free for pair in zip(mixtures, sizes, strict=True)]
    if lack := shortage(np.concatenate(sizes).min(), 1, int(is_varied.sum())):
        mixtures = [
            _drawn_in(*own, variances, lack) for own in zip(mixtures, sizes, codes, strict=True)
        ]
    if pooled.ndim == 2:
        pooled = _floored(pooled, np.concatenate(sizes), floor, shape != "shared")
    if shape == "shared":
        return [
            own._replace(covariances=np.tile(pooled, (len(own.means), 1, 1))) for own in mixtures
        ]
    # A class leans on all classes, and a component on its class, whose shape is nearer its own.
    averages = np.array([np.tensordot(own.weights, own.covariances, 1) for own in mixtures])
    counts, rank = [len(own.means) for own in mixtures], _rank(pooled, floor)
    is_shared = np.array([is_code.all(axis=0) for is_code in codes])
    by_class = _leaning(
        averages, np.array([pooled] * len(counts)), n_rows, is_shared, rank, floor, True
    )
    covariances = by_class.repeat(counts, axis=0)
    if shape != "tied":
        own = np.concatenate([own.covariances for own in mixtures])
        covariances = _leaning(
            own, covariances, np.concatenate(sizes), np.concatenate(codes), rank, floor, False
        )
    parts = np.split(covariances, np.cumsum(counts)[:-1])
    return [own._replace(covariances=part) for own, part in zip(mixtures, parts, strict=True)]
