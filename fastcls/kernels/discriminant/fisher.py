"""Fisher's discriminant coordinates: the eigenvectors of W^-1 B, scaled so that W becomes I.

With a covariance W shared by the classes, the Gaussian log density of a class is minus half the
squared distance to its centroid in these coordinates, up to a term that all classes share.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.stats.covariance import (
    Covariance,
    centred_means,
    cholesky,
    floored_variances,
    occupied_axes,
    principal_axes,
    shortage,
    unit_variances,
)
from fastcls.kernels.stats.scatter import is_factor
from fastcls.runtime import Array, require_memory


class Coordinates(NamedTuple):
    centre: Array
    scalings: Array  # (features, coordinates)
    ratios: Array  # of the variance between the classes to that within, descending
    centroids: Array  # (classes, coordinates)

    def leading(self, count: int) -> "Coordinates":
        return Coordinates(
            self.centre, self.scalings[:, :count], self.ratios[:count], self.centroids[:, :count]
        )


def projection(centre: Array, scalings: Array) -> tuple[Array, Array]:
    """Each coordinate as weights on the features and an intercept."""
    return scalings.T, -np.einsum("jc,j->c", scalings, centre)


def linear_rule(centre: Array, scalings: Array, centroids: Array) -> tuple[Array, Array]:
    """The same for each class's log density."""
    coef, intercept = projection(centre, np.einsum("kc,jc->jk", centroids, scalings))
    return np.ascontiguousarray(coef), intercept - (centroids**2).sum(axis=1) / 2


def _signed(centre: Array, scalings: Array, ratios: Array, gaps: Array) -> Coordinates:
    """An eigenvector's sign is arbitrary: put the first class that is off the centre below it."""
    centroids = gaps @ scalings
    firsts = (np.abs(centroids) > 1e-3 * np.abs(centroids).max(axis=0)).argmax(axis=0)
    signs = np.where(centroids[firsts, range(len(ratios))] > 0, -1, 1)
    return Coordinates(centre, scalings * signs, ratios, centroids * signs)


def _solve(within: Covariance, gaps: Array, sizes: Array, is_raw: bool, tol: float) -> Array:
    """gaps W^-1, with floors where W is singular, or is raw and rests on too few rows."""
    units = unit_variances(within.diagonal, gaps)
    scales = np.sqrt(units)
    filled = Covariance(within.spread, within.ridge + (units - within.diagonal))
    if is_factor(within.spread) and (filled.ridge > tol**2 * units).all():
        roots = np.sqrt(filled.ridge)
        values, axes = principal_axes(within.spread / roots, 0)
        along = gaps / roots @ axes.T
        rest = gaps / roots - along @ axes
        return (rest - rest @ axes.T @ axes + along / (1 + values) @ axes) / roots
    n_varied, n_groups = np.count_nonzero(within.diagonal), np.count_nonzero(sizes)
    is_short = is_raw and shortage(sizes.sum(), int(n_groups), int(n_varied)) > 0
    if (
        not (is_short or is_factor(within.spread))
        and (lower := cholesky(filled.matrix, tol)) is not None
    ):
        return cho_solve((lower.T, False), gaps.T, check_finite=False).T
    values, axes = occupied_axes(within, gaps, scales, tol)
    along = gaps / scales @ axes.T
    return along / floored_variances(values, along, sizes, tol) @ axes / scales


def coordinates(
    within: Covariance, means: Array, shares: Array, sizes: Array, is_raw: bool, tol: float
) -> Coordinates:
    """B weighs the class means by `shares`. There is one coordinate fewer than there are classes,
    and at most one for each feature; those along which the means do not differ are 0.

    `sizes` are the classes' distinct rows, and `is_raw` says that W has no shrinkage or penalty.
    """
    centre, gaps = centred_means(means, shares)
    solved, roots = _solve(within, gaps, sizes, is_raw, max(tol, 1e-7)), np.sqrt(shares)[:, None]
    count = min(len(means) - 1, means.shape[1])
    if (
        len(means) > 2 * means.shape[1]
    ):  # the eigenvectors lie in the span of the columns of the gaps
        span, upper = np.linalg.qr(gaps * roots)
        ratios, vectors = np.linalg.eigh(span.T @ (solved * roots) @ upper.T)
        vectors = span @ vectors
    else:
        ratios, vectors = np.linalg.eigh((solved * roots) @ (gaps * roots).T)
    ratios, vectors = ratios[::-1][:count], vectors[:, ::-1][:, :count]
    is_real = ratios > 1e-14 * ratios[0]
    scalings = solved.T @ (roots * vectors * is_real / np.sqrt(np.where(is_real, ratios, 1)))
    return _signed(centre, scalings, ratios * is_real, gaps)


def class_scores(counts: Array) -> Array:
    """(classes, classes - 1): scores that have mean 0 and covariance I over the rows."""
    require_memory(48 * len(counts) ** 2, f"Scoring {len(counts):,} classes")
    roots = np.sqrt(counts / counts.sum())[:, None]
    contrasts = np.linalg.qr(roots, "complete")[0][:, 1:]
    return np.divide(contrasts, roots, out=np.zeros_like(contrasts), where=roots > 0)


def scored_coordinates(scores: Array, means: Array, shares: Array) -> Coordinates:
    """From the class `means` of any regression's fits to `class_scores`, by optimal scoring."""
    centre, gaps = centred_means(means, shares)
    agreement = (scores.T * shares) @ gaps
    values, vectors = np.linalg.eigh((agreement + agreement.T) / 2)
    is_real, values = values[::-1] > 1e-12, np.clip(values[::-1], 1e-12, 1 - 1e-6)
    scalings = vectors[:, ::-1] * is_real / np.sqrt(values * (1 - values))
    return _signed(centre, scalings, values / (1 - values) * is_real, gaps)


def count_components(n_components: int | None, most: int) -> int:
    if n_components is not None and check_integer("n_components", n_components, 1) > most:
        raise ValueError(
            f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
        )
    return most if n_components is None else n_components
