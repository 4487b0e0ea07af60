"""Covariance estimates, and what is done where they are singular."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.stats.scatter import (
    Scatter,
    diagonal_of,
    is_factor,
    matrix_of,
    spread_of,
    weighted_sum,
)
from fastcls.runtime import Array, Threads

# The least variance within the classes, over the squared gaps between them. Under it, one
# direction's scores would drown all the others' in rounding.
LEAST_SHARE = 1e-8
_MOST_POOLED = 0.9  # of a class's covariance, so that it keeps some shape of its own
_MOST_RAISED = 0.8  # the quantile of the eigenvalues to which those below it are raised


class Covariance(NamedTuple):
    """A spread, as in `scatter`, plus a diagonal."""

    spread: Array
    ridge: Array

    @property
    def diagonal(self) -> Array:
        return diagonal_of(self.spread) + self.ridge

    @property
    def matrix(self) -> Array:
        matrix = matrix_of(self.spread).copy()
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def spectrum(self) -> tuple[Array, Array]:
        """The variances, descending, and their axes as columns."""
        if is_factor(self.spread) and not np.ptp(self.ridge):
            _, sizes, axes = np.linalg.svd(self.spread, full_matrices=False)
            return sizes**2 + self.ridge[0], axes.T
        values, vectors = np.linalg.eigh(self.matrix)
        return np.maximum(values[::-1], 0), vectors[:, ::-1]

    def shrunk(self, share: float, target: Array | float) -> "Covariance":
        """Moved by `share` of the way towards a diagonal."""
        ridge = self.ridge * (1 - share) + share * target
        return Covariance(weighted_sum([self.spread], [1 - share]), ridge)


def plain(spread: Array) -> Covariance:
    return Covariance(spread, np.zeros(spread.shape[1]))


def average(covariances: list[Covariance], shares: Array) -> Covariance:
    spreads, ridges = zip(*covariances, strict=True)
    return Covariance(weighted_sum(list(spreads), shares), np.einsum("k,kj->j", shares, ridges))


def class_covariances(scatter: Scatter) -> list[Covariance]:
    counts = np.where(scatter.counts > 0, scatter.counts, 1)
    return [plain(weighted_sum([s], [1 / n])) for s, n in zip(scatter.spreads, counts, strict=True)]


def centred_means(means: Array, shares: Array) -> tuple[Array, Array]:
    """The overall mean, and the gap to it of each class with a share: 0 for a constant feature."""
    origin = means[shares.argmax()]
    gaps = (means - origin) * (shares > 0)[:, None]
    shift = np.einsum("k,kj->j", shares, gaps)
    return origin + shift, (gaps - shift) * (shares > 0)[:, None]


def unit_variances(within: Array, gaps: Array) -> Array:
    """What floors and tolerances are relative to: positive, even for a constant feature."""
    units = np.maximum(within, LEAST_SHARE * (gaps**2).max(axis=0))
    return np.where(units > 0, units, units[units > 0].min() if units.any() else 1)


def shortage(n_rows: float, n_means: int, rank: int) -> float:
    """How far distinct rows fall short of pinning down a covariance about so many means.

    It is 1 at one row a dimension, and falls to 0 at two: slowly at first, as the estimate is poor
    for most of the way.
    """
    if rank == 0:
        return float(n_rows <= n_means)
    return float(np.clip(max(2 - n_rows / rank, 3 - 2 * (n_rows - n_means) / rank), 0, 1) ** 0.5)


def common_shortage(sizes: Array, rank: int) -> float:
    """How far groups of these sizes are small on the whole. It ends at three rows a dimension."""
    return shortage(sizes.mean() / 1.5, 1, rank)


def pooled_shares(sizes: Array, rank: int) -> Array:
    """How much of the pooled covariance each group of so many distinct rows takes.

    Groups compete, and one that alone was steadied would claim the others' rows. So the smallest
    sets the strength for all, as far as the groups are small on the whole, and a group feels it the
    less the more rows it has.
    """
    common = shortage(sizes.min(), 1, rank) * common_shortage(sizes, rank)
    lacks = np.maximum(common, [shortage(size, 1, rank) for size in sizes])
    return _MOST_POOLED * lacks * np.minimum(1, max(rank, 1) / sizes)


def supported(own: Array, pooled: Array, share: float) -> Array:
    return (1 - share) * own + share * pooled


def singular_share(n_rows: float, rank: int) -> float:
    """A singular covariance is joined by at least a row a dimension that has the pooled one."""
    return min(max(rank / (n_rows + rank), 1e-8), _MOST_POOLED)


def cholesky(matrix: Array, tol: float) -> Array | None:
    """The lower factor; None if some feature is within `tol` of a combination of the others."""
    try:
        lower = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    return lower if (lower.diagonal() ** 2 > tol**2 * matrix.diagonal()).all() else None


def principal_axes(spread: Array, least: float) -> tuple[Array, Array]:
    """The eigenvalues above `least`, ascending, and their axes as rows."""
    if is_factor(spread) and (sizes := diagonal_of(spread)).max() > 1e6 * np.median(sizes):
        _, roots, axes = np.linalg.svd(spread, full_matrices=False)  # squaring would lose the small
        is_kept = roots**2 > max(least, 1e-28 * roots.max(initial=0) ** 2)
        return roots[is_kept][::-1] ** 2, axes[is_kept][::-1]
    values, vectors = np.linalg.eigh(spread @ spread.T if is_factor(spread) else spread)
    is_kept = values > max(least, 1e-14 * values.max(initial=0))
    values, axes = values[is_kept], vectors.T[is_kept]
    return values, (axes / np.sqrt(values)[:, None]) @ spread if is_factor(spread) else axes


def in_units(spread: Array, scales: Array) -> Array:
    return spread / scales if is_factor(spread) else spread / scales / scales[:, None]


def occupied_axes(
    within: Covariance, gaps: Array, scales: Array, tol: float
) -> tuple[Array, Array]:
    """The axes, in units of `scales`, along which the rows vary; and their variances in a class.

    Along the last ones the variance is 0, and only the class means differ.
    """
    spread = within.matrix if within.ridge.any() else within.spread
    values, axes = principal_axes(in_units(spread, scales), tol**2)
    rest = gaps / scales
    for _ in range(2):  # the second round removes the rounding of the first
        rest = rest - rest @ axes.T @ axes
    _, sizes, others = np.linalg.svd(rest, full_matrices=False)
    others = others[sizes > tol + 1e-10 * np.abs(gaps / scales).max()]
    return np.r_[values, np.zeros(len(others))], np.r_[axes, others]


def sampling_floor(values: Array, sizes: Array, is_target: bool = False) -> Array:
    """For the eigenvalues of pooled correlations, from groups of these numbers of distinct rows.

    Few rows spread the eigenvalues apart, and the least ones, which decide most, fall towards 0. So
    those are raised to the level of the ones above them, the more the fewer the rows. As the
    target of `pooled_shares`, they are also raised while only some group is short of rows.
    """
    seen = values[values > 0]
    n_means = int(np.count_nonzero(sizes))
    lack = own_lack = shortage(sizes.sum(), n_means, len(seen))
    if is_target:
        lack = max(lack, shortage(sizes.min(), 1, len(seen)) * min(1, 2 * len(seen) / sizes.sum()))
    if lack == 0 or not len(seen):
        return np.full(len(values), lack)
    # Wide data crowds all its variance into the few directions seen. The others have less: 1 if
    # the features are independent, and more in effect, as they seldom are.
    filled = len(seen) / max(1, round(sizes.sum()) - n_means)
    level = min(seen.mean() ** (0.55 if filled >= 1 else 1), np.quantile(seen, _MOST_RAISED * lack))
    if filled >= 1:
        return np.full(len(values), level)
    # Sampling lowers none by more than this (Marchenko and Pastur, 1967): a thinner one is real.
    limits = np.minimum(level, 2 * values / (1 - filled**0.5) ** 2)
    return np.where((values == 0) & (own_lack > 0), level, limits)


def floored_variances(
    values: Array, gaps: Array, sizes: Array, tol: float, is_target: bool = False
) -> Array:
    """Along the `occupied_axes`, as are the `gaps`.

    Given enough rows, a direction without variance is real, and its floor is tiny.
    """
    least = np.maximum(sampling_floor(values, sizes, is_target), tol**2)
    return np.maximum(values, np.maximum(least, LEAST_SHARE * (gaps**2).max(axis=0, initial=0)))


class WithSquares(NamedTuple):
    """The expansion whose scatter holds the fourth moments for `ledoit_wolf`, and still merges."""

    origin: Array

    def __call__(self, rows: Array, threads: Threads) -> Array:
        size = rows.shape[1]
        out = np.empty((len(rows), 2 * size))
        out[:, :size] = rows
        with np.errstate(over="ignore", invalid="ignore"):
            # Past this they are refused, but not as if the rows held infinity.
            np.minimum(np.square(rows - self.origin), 1e200, out=out[:, size:])
        return out


def without_squares(scatter: Scatter) -> Scatter:
    size = scatter.means.shape[1] // 2
    spreads = [spread_of(s[:, :size]) if is_factor(s) else s[:size, :size] for s in scatter.spreads]
    return Scatter(scatter.counts, scatter.means[:, :size], spreads)


def ledoit_wolf(expanded: Scatter, origin: Array) -> list[Covariance]:
    """Each class's correlations shrunk towards none (Ledoit and Wolf, 2004).

    With z a standardised row and R the correlations, the share is
    (mean |z|^4 - |R|^2) / (n |R - mu I|^2), at most 1; mu is the mean of R's diagonal.
    """
    scatter, shrunk = without_squares(expanded), []
    gaps = centred_means(scatter.means, scatter.counts / scatter.counts.sum())[1]
    units = unit_variances(diagonal_of(scatter.within), gaps)
    for own, count, mean, whole in zip(
        class_covariances(scatter), scatter.counts, scatter.means, expanded.spreads, strict=True
    ):
        is_varied = own.diagonal > 0
        variances, trace = np.where(is_varied, own.diagonal, units), is_varied.sum()
        scaled, mu = in_units(own.spread, np.sqrt(variances)), is_varied.mean()
        squared_norm = ((scaled @ scaled.T if is_factor(scaled) else scaled) ** 2).sum()
        # Up to a constant, |z|^2 is this combination of the expanded features.
        mix = np.r_[2 * (origin - mean) * is_varied / variances, is_varied / variances]
        variation = ((whole @ mix) ** 2).sum() if is_factor(whole) else mix @ whole @ mix
        noise = (variation / count + trace**2 - squared_norm) / count if count else 0
        distance = squared_norm - mu * trace
        share = min(1, noise / distance) if noise > 1e-9 * distance > 0 else 0
        shrunk.append(own.shrunk(share, mu * variances))
    return shrunk
