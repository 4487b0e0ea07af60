"""Covariance estimates, and what is done where they are singular."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.scatter import (
    Scatter,
    diagonal_of,
    is_factor,
    matrix_of,
    spread_of,
    weighted_sum,
)
from fastcls.runtime.threads import Team

# The least variance within the classes, over the squared gaps between them. Under it, one
# direction's scores would drown all the others' in rounding.
LEAST_SHARE = 1e-8


class Covariance(NamedTuple):
    """A spread, as in `scatter`, plus a diagonal."""

    spread: np.ndarray
    ridge: np.ndarray

    @property
    def diagonal(self) -> np.ndarray:
        return diagonal_of(self.spread) + self.ridge

    @property
    def matrix(self) -> np.ndarray:
        matrix = matrix_of(self.spread).copy()
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def shrunk(self, share: float, target: np.ndarray | float) -> "Covariance":
        """Moved by `share` of the way towards a diagonal."""
        ridge = self.ridge * (1 - share) + share * target
        return Covariance(weighted_sum([self.spread], [1 - share]), ridge)


def plain(spread: np.ndarray) -> Covariance:
    return Covariance(spread, np.zeros(spread.shape[1]))


def average(covariances: list[Covariance], shares: np.ndarray) -> Covariance:
    spreads, ridges = zip(*covariances, strict=True)
    return Covariance(weighted_sum(list(spreads), shares), np.einsum("k,kj->j", shares, ridges))


def class_covariances(scatter: Scatter) -> list[Covariance]:
    counts = np.where(scatter.counts > 0, scatter.counts, 1)
    return [plain(weighted_sum([s], [1 / n])) for s, n in zip(scatter.spreads, counts, strict=True)]


def centred_means(means: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The overall mean, and the gap to it of each class with a share: 0 for a constant feature."""
    origin = means[shares.argmax()]
    gaps = (means - origin) * (shares > 0)[:, None]
    shift = np.einsum("k,kj->j", shares, gaps)
    return origin + shift, (gaps - shift) * (shares > 0)[:, None]


def unit_variances(within: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """What floors and tolerances are relative to: positive, even for a constant feature."""
    units = np.maximum(within, LEAST_SHARE * (gaps**2).max(axis=0))
    return np.where(units > 0, units, units[units > 0].min() if units.any() else 1)


def supported(own: np.ndarray, count: float, pooled: np.ndarray, extra: float) -> np.ndarray:
    """The covariance of `count` rows, joined by `extra` more that have the pooled one."""
    share = max(1e-8, extra / (count + extra))
    return (1 - share) * own + share * pooled


def cholesky(matrix: np.ndarray, tol: float) -> np.ndarray | None:
    """The lower factor; None if some feature is within `tol` of a combination of the others."""
    try:
        lower = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    return lower if (lower.diagonal() ** 2 > tol**2 * matrix.diagonal()).all() else None


def principal_axes(spread: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues above `least`, ascending, and their axes as rows."""
    if is_factor(spread) and (sizes := diagonal_of(spread)).max() > 1e6 * np.median(sizes):
        _, roots, axes = np.linalg.svd(spread, full_matrices=False)  # squaring would lose the small
        is_kept = roots**2 > max(least, 1e-28 * roots.max(initial=0) ** 2)
        return roots[is_kept][::-1] ** 2, axes[is_kept][::-1]
    values, vectors = np.linalg.eigh(spread @ spread.T if is_factor(spread) else spread)
    is_kept = values > max(least, 1e-14 * values.max(initial=0))
    values, axes = values[is_kept], vectors.T[is_kept]
    return values, (axes / np.sqrt(values)[:, None]) @ spread if is_factor(spread) else axes


def in_units(spread: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return spread / scales if is_factor(spread) else spread / scales / scales[:, None]


def occupied_axes(
    within: Covariance, gaps: np.ndarray, scales: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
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


def floored_variances(
    values: np.ndarray, gaps: np.ndarray, is_short: bool, tol: float
) -> tuple[np.ndarray, bool]:
    """Along the `occupied_axes`, and whether they were too few rows' doing. `gaps` are along them.

    Given enough rows, a direction without variance is real and its floor is tiny. If the rows are
    fewer than the features, it is one that they missed, and gets the mean variance: 1.
    """
    is_wide = is_short and not values.all()
    least = np.maximum(1 if is_wide else tol**2, LEAST_SHARE * (gaps**2).max(axis=0, initial=0))
    return np.maximum(values, least), is_wide


class WithSquares(NamedTuple):
    """The expansion whose scatter holds the fourth moments for `ledoit_wolf`, and still merges."""

    origin: np.ndarray

    def __call__(self, rows: np.ndarray, team: Team) -> np.ndarray:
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


def ledoit_wolf(expanded: Scatter, origin: np.ndarray) -> list[Covariance]:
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
