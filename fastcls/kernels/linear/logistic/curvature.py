"""Approximate inverses of each output's Hessian, X' diag(curvatures) X + ridge, as preconditioners.

They act on (outputs, weights) arrays: weights on centred columns, the intercept last.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcls.kernels.data.types import Rows
from fastcls.kernels.stats.scatter import Groups, group_scatter
from fastcls.runtime import Array, Threads, frozen

Inverse = Callable[[np.ndarray], np.ndarray]

_FACTOR_ROWS, _MOST_FACTORS = 256, 24


class Blocks(NamedTuple):
    """Some outputs' Hessians on the same columns, each about its curvature-weighted mean.

    About that mean the intercept separates, even where outliers have dragged the centre far off.
    """

    matrices: Array  # without the intercept or a ridge
    shifts: Array  # those means less the centre
    totals: Array  # the intercepts' curvatures

    def on(self, used: Array) -> "Blocks":
        return Blocks(self.matrices[:, used[:, None], used], self.shifts[:, used], self.totals)


def _thinned(curvatures: Array, count: int) -> Array:
    """The same total on about `count` rows, at even steps through it."""
    if curvatures.shape[1] <= count:
        return curvatures
    totals = curvatures.cumsum(axis=1)
    steps = np.maximum(totals[:, -1:] / count, 1e-300)
    return np.diff(np.rint(totals / steps), prepend=0) * steps


def sampled_blocks(
    rows: Rows,
    columns: Array,
    curvatures: Array,
    centre: Array | None,
    count: int,
    threads: Threads,
) -> Blocks:
    """From about `count` rows for each output. No centre means no intercept."""
    weights, size = _thinned(curvatures, count), len(columns)
    used, totals = np.flatnonzero(weights.any(axis=0)), weights.sum(axis=1)
    if not (len(used) and size):
        return Blocks(np.zeros((len(weights), size, size)), np.zeros((len(weights), size)), totals)
    if size < rows.shape[1] or not isinstance(rows, np.ndarray):
        rows, weights = rows[used][:, columns], np.ascontiguousarray(weights[:, used])
        rows = np.ascontiguousarray(rows if isinstance(rows, np.ndarray) else rows.toarray())
    outputs, picks = np.nonzero(weights)
    ends = outputs.searchsorted(np.arange(len(weights) + 1))
    origins = rows[weights.argmax(axis=1)].astype(float)  # they keep a constant column exactly 0
    groups = Groups(picks.copy(), np.stack([ends[:-1], ends[1:]], axis=1), weights, origins)
    _, means, spreads = group_scatter(frozen(rows), groups, False, threads)
    if centre is None:
        moments = totals[:, None, None] * means[:, None] * means[:, :, None]
        return Blocks(np.array(spreads) + moments, 0 * means, totals)
    return Blocks(np.array(spreads), means - centre[columns], totals)


def _inverse(matrix: Array) -> Array:
    """Of a positive definite matrix with a unit diagonal; I, should rounding spoil it."""
    factor, failure = lapack.dpotrf(matrix.T, lower=True)
    if failure:
        return np.eye(len(matrix))
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T


def damp(blocks: Blocks, ridge: float, usual: Array) -> None:
    """Make the matrices safe to invert. `usual` is each column's typical curvature."""
    own = np.einsum("kjj->kj", blocks.matrices)
    # A sample may miss a rare feature altogether, and collinear ones make a block singular.
    floors = np.where(own > 0, 1e-13 * own + 1e-10 * usual, usual)
    own[:] = np.maximum(own + floors + ridge, 1e-150)


def block_inverse(blocks: Blocks, columns: Array, has_intercept: bool) -> Inverse:
    """For damped blocks. All other columns are left as they are."""
    scales = blocks.matrices.diagonal(0, 1, 2) ** -0.5
    scales = scales[:, None] * scales[:, :, None]
    scaled, totals = blocks.matrices * scales, np.maximum(blocks.totals, 1e-150)
    inverses = scales * (
        np.linalg.inv(scaled) if len(columns) < 50 else list(map(_inverse, scaled))
    )

    def apply(vectors: Array) -> Array:
        out = np.zeros(vectors.shape)
        slopes = vectors[:, columns] - blocks.shifts * vectors[:, -1:]
        out[:, columns] = steps = np.matvec(inverses, slopes)
        if has_intercept:
            out[:, -1] = vectors[:, -1] / totals - np.vecdot(blocks.shifts, steps)
        return out

    return apply


def typical_spreads(rows: Rows, spreads: Array) -> Array:
    """Each column's variance as it would be without a few wild values."""
    if rows.shape[1] > 5000 and not isinstance(rows, np.ndarray):
        return spreads
    sample = rows[:: rows.shape[0] // 64 + 1]
    sample = np.sort(sample if isinstance(sample, np.ndarray) else sample.toarray(), axis=0)
    bulk = (sample[-1 - len(sample) // 10].astype(float) - sample[len(sample) // 10]) ** 2
    return np.where((bulk > 0) & (bulk < 1e-4 * spreads), bulk, spreads)


def common_factors(rows: Array, centre: Array, spreads: Array) -> tuple[Array, Array]:
    """The second moments about `centre` as F'F + diag(rest), for a few sampled factors F."""
    deviations = np.sqrt(np.where(spreads > 0, spreads, 1))
    sample = (rows[:: len(rows) // _FACTOR_ROWS + 1] - centre) / deviations
    values, vectors = np.linalg.eigh(sample @ sample.T)
    strong = vectors[:, values > 10 * np.median(values)][:, -_MOST_FACTORS:]
    factors = strong.T @ sample
    rest = ((sample - strong @ factors) ** 2).mean(axis=0)
    is_missed = ~(sample != sample[0]).any(axis=0)
    return factors * deviations / np.sqrt(len(sample)), np.where(
        is_missed, 1, rest + 1e-14
    ) * spreads


def factor_inverse(factors: Array, diagonal_inverse: Array) -> Inverse:
    """Of F'F + a diagonal, for rows of factors F that leave the intercept alone."""
    if not len(factors):
        return lambda vectors: vectors * diagonal_inverse
    roots = np.sqrt(diagonal_inverse)
    _, sizes, axes = np.linalg.svd(np.pad(factors, ((0, 0), (0, 1))) * roots, full_matrices=False)
    cuts = sizes**2 / (1 + sizes**2 * (1 + 1e-13))

    return lambda vectors: (vectors * roots - ((vectors * roots) @ axes.T * cuts) @ axes) * roots
