"""Approximate inverses of one output's Hessian, X' diag(curvatures) X + ridge, as preconditioners.

Each acts on a vector of weights on centred columns, the intercept last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcls.kernels.linear.design import design
from fastcls.kernels.linear.products import scatter
from fastcls.runtime.threads import Team

Inverse = Callable[[np.ndarray], np.ndarray]

_FACTOR_ROWS, _MOST_FACTORS = 256, 24


class Block(NamedTuple):
    """The Hessian on some columns, about their own curvature-weighted mean.

    About that mean the intercept separates, even where outliers have dragged the centre far off.
    """

    matrix: np.ndarray  # without the intercept or a ridge
    shift: np.ndarray  # that mean less the centre
    total: float  # the intercept's curvature


def sampled_block(
    rows: Any,
    columns: np.ndarray,
    curvatures: np.ndarray,
    centre: np.ndarray | None,
    count: int,
    team: Team,
) -> Block:
    """From `count` rows at even steps through the curvature. No centre means no intercept."""
    if np.count_nonzero(curvatures) > count:
        totals = curvatures.cumsum()
        drawn = np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
        curvatures = np.bincount(drawn) * (totals[-1] / count)
    picks = np.flatnonzero(curvatures)
    weights, shift = curvatures[picks], np.zeros(len(columns))
    if not (len(picks) and len(columns)):
        return Block(np.zeros((len(columns),) * 2), shift, weights.sum())
    sample = rows[picks] if len(columns) == rows.shape[1] else rows[picks][:, columns]
    sample = np.array(
        sample if isinstance(sample, np.ndarray) else sample.toarray(), float, order="C"
    )
    if centre is not None:
        origin = sample[weights.argmax()].copy()  # keeps a constant column exactly 0
        sample -= origin
        mean = np.einsum("r,rj->j", weights / weights.sum(), sample)
        sample -= mean
        shift = (origin - centre[columns]) + mean
    return Block(scatter(design(sample), weights[None], team)[0, :-1, :-1], shift, weights.sum())


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix with a unit diagonal; I, should rounding spoil it."""
    if len(matrix) < 100:  # LAPACK's Cholesky routines would wake threads that spin against ours
        return np.linalg.inv(matrix)
    factor, failure = lapack.dpotrf(matrix.T, lower=True)
    if failure:
        return np.eye(len(matrix))
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T


def damped(block: Block, ridge: float, usual: np.ndarray) -> np.ndarray:
    """The block's matrix made safe to invert. `usual` is each column's typical curvature."""
    own, matrix = block.matrix.diagonal(), block.matrix.copy()
    # A sample may miss a rare feature altogether, and collinear ones make the block singular.
    floors = np.where(own > 0, 1e-13 * own + 1e-10 * usual, usual)
    np.fill_diagonal(matrix, np.maximum(own + floors + ridge, 1e-150))
    return matrix


def block_inverse(block: Block, columns: np.ndarray, has_intercept: bool) -> Inverse:
    """For a damped block. All other columns are left as they are."""
    scales = np.outer(*[block.matrix.diagonal() ** -0.5] * 2)
    inverse = _inverse(block.matrix * scales) * scales

    def apply(vector: np.ndarray) -> np.ndarray:
        out = np.zeros_like(vector)
        out[columns] = np.einsum("ij,j->i", inverse, vector[columns] - block.shift * vector[-1])
        if has_intercept:
            out[-1] = vector[-1] / max(block.total, 1e-150) - (block.shift * out[columns]).sum()
        return out

    return apply


def typical_spreads(rows: Any, spreads: np.ndarray) -> np.ndarray:
    """Each column's variance as it would be without a few wild values."""
    if rows.shape[1] > 5000 and not isinstance(rows, np.ndarray):
        return spreads
    sample = rows[:: rows.shape[0] // 64 + 1]
    sample = np.sort(sample if isinstance(sample, np.ndarray) else sample.toarray(), axis=0)
    bulk = (sample[-1 - len(sample) // 10].astype(float) - sample[len(sample) // 10]) ** 2
    return np.where((bulk > 0) & (bulk < 1e-4 * spreads), bulk, spreads)


def common_factors(
    rows: np.ndarray, centre: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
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


def factor_inverse(factors: np.ndarray, diagonal_inverse: np.ndarray) -> Inverse:
    """Of F'F + a diagonal, for rows of factors F that leave the intercept alone."""
    if not len(factors):
        return lambda vector: vector * diagonal_inverse
    roots = np.sqrt(diagonal_inverse)
    _, sizes, axes = np.linalg.svd(np.pad(factors, ((0, 0), (0, 1))) * roots, full_matrices=False)
    cuts = sizes**2 / (1 + sizes**2 * (1 + 1e-13))

    def apply(vector: np.ndarray) -> np.ndarray:
        along = np.einsum("fj,j->f", axes, vector * roots) * cuts
        return (vector * roots - np.einsum("fj,f->j", axes, along)) * roots

    return apply
