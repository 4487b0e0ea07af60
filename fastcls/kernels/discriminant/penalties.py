"""Penalties b' Omega b on coefficients, and their weight alpha.

In the basis that makes both the total scatter T and Omega diagonal (Demmler and Reinsch, 1975),
a regression with any alpha only damps each coordinate. That gives the degrees of freedom and the
generalised cross-validation score of every alpha from one decomposition.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import scipy.sparse

from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.data.parameters import check_choice, check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.stats.covariance import (
    Covariance,
    centred_means,
    cholesky,
    in_units,
    principal_axes,
)
from fastcls.kernels.stats.scatter import (
    Scatter,
    diagonal_of,
    is_factor,
    matrix_of,
    spread_of,
    weighted_sum,
)
from fastcls.runtime import Array, require_memory

_LEAST_FREE = 0.1  # of the distinct rows: nearer to interpolation, the score is mostly noise


def _differences(size: int, order: int) -> scipy.sparse.sparray:
    operator = scipy.sparse.eye_array(size, format="csr")
    for _ in range(min(order, size)):
        operator = operator[1:] - operator[:-1]
    return operator.T @ operator


def _dense(penalty: scipy.sparse.sparray) -> Array:
    require_memory(64 * penalty.shape[0] ** 2, f"A penalty on {penalty.shape[0]:,} features")
    return penalty.toarray()


def second_difference(size: int) -> Array:
    return _dense(_differences(size, 2))


def laplacian(shape: tuple[int, ...]) -> Array:
    """The squared discrete Laplacian of an image whose edges reflect. Only constants are free."""
    operator = _differences(shape[0], 1)
    for size in shape[1:]:
        operator = scipy.sparse.kronsum(_differences(size, 1), operator)
    return _dense(operator @ operator)


def checked(penalty: Matrix, size: int) -> Array:
    """A user's matrix."""
    matrix = as_rows(_dense(penalty) if hasattr(penalty, "toarray") else penalty, "penalty").astype(
        float
    )
    if matrix.shape != (size, size):
        raise ValueError(f"penalty must have shape {size, size}, got {matrix.shape}.")
    slack = 1e-6 * np.abs(matrix).max() + 1e-300
    if (
        np.abs(matrix - matrix.T).max() > slack
        or cholesky(matrix + slack * np.eye(size), 0) is None
    ):
        raise ValueError("penalty must be symmetric and positive semi-definite.")
    return (matrix + matrix.T) / 2


def standardised_ridge(scatter: Scatter) -> Array:
    """The diagonal of the penalty that is I on standardised features."""
    shares = scatter.counts / scatter.counts.sum()
    variances = diagonal_of(scatter.within) + shares @ centred_means(scatter.means, shares)[1] ** 2
    return np.where(variances > 0, variances, 1)


def penalised(scatter: Scatter, penalty: Array, alpha: float) -> Covariance:
    """(W + alpha Omega) / N. A penalty is a matrix, or the diagonal of one."""
    within, share = scatter.within, alpha / scatter.counts.sum()
    if penalty.ndim == 1:
        return Covariance(within, share * penalty)
    return Covariance(
        matrix_of(within) + share * penalty if alpha else within, np.zeros(len(penalty))
    )


class Spectrum(NamedTuple):
    roughness: Array  # of each coordinate: its penalty over its total scatter
    signal: Array  # its share of the class indicators' scatter, summed over the contrasts
    n_contrasts: int
    n_rows: float  # distinct ones

    def df(self, alpha: float) -> float:
        """The trace of the smoother, without the intercept."""
        return float((1 / (1 + alpha * self.roughness)).sum())

    def _range(self) -> tuple[float, float]:
        """The logs of two alphas between which all the damping happens."""
        rough = self.roughness[self.roughness > 0]
        return (np.log(1e-6 / rough.max()), np.log(1e6 / rough.min())) if len(rough) else (0, 0)

    def alpha_for(self, df: float) -> float:
        low, high = self._range()
        free = np.sum(self.roughness == 0)
        rank = len(self.roughness)
        if not free < df <= rank:
            raise ValueError(f"df must be above {free} and at most {rank} for this data, got {df}.")
        if df > self.df(np.exp(low - 10)):
            return 0.0
        return float(
            np.exp(scipy.optimize.brentq(lambda x: self.df(np.exp(x)) - df, low - 10, high + 40))
        )

    def best_alpha(self) -> float:
        """The least of residual / (1 - (1 + df) / N)^2, among fits that leave enough of N free."""
        low, high = self._range()
        alphas = np.exp(np.linspace(low + 7, high - 7, 2 + int(5 * (high - low))))
        kept = 1 / (1 + alphas[:, None] * self.roughness)
        residuals = self.n_contrasts - np.einsum("ac,c->a", kept * (2 - kept), self.signal)
        free = 1 - (1 + kept.sum(axis=1)) / self.n_rows
        if not (is_allowed := free > _LEAST_FREE).any():
            return float(alphas[-1])
        scores = np.maximum(residuals, 1e-12)[is_allowed] / free[is_allowed] ** 2
        return float(alphas[is_allowed][scores <= scores.min() * (1 + 1e-7)][-1])  # ties: smoothest


def spectrum(scatter: Scatter, penalty: Array, n_rows: float) -> Spectrum:
    total = scatter.counts.sum()
    gaps = (
        centred_means(scatter.means, scatter.counts / total)[1] * np.sqrt(scatter.counts)[:, None]
    )
    whole = weighted_sum([*scatter.spreads, spread_of(gaps)], [1] * (1 + len(scatter.spreads)))
    sizes = diagonal_of(whole)
    ratios = (sizes / penalty)[sizes > 0] if penalty.ndim == 1 else None
    if ratios is not None and (
        is_factor(whole) or ratios.max(initial=0) < 1e8 * ratios.min(initial=np.inf)
    ):
        values, axes = principal_axes(in_units(whole, np.sqrt(penalty)), 0)
        roughness = 1 / values
        directions = axes / np.sqrt(penalty) / np.sqrt(values)[:, None]
    else:
        # T + c Omega is well conditioned where either of them is.
        penalty = np.diag(penalty) if penalty.ndim == 1 else penalty
        is_set = (sizes > 0) & (penalty.diagonal() > 0)
        balance = np.median(sizes[is_set] / penalty.diagonal()[is_set]) / 100 if is_set.any() else 1
        both = matrix_of(whole) + balance * penalty
        scales = np.sqrt(np.where(both.diagonal() > 0, both.diagonal(), 1))
        values, axes = principal_axes(in_units(both, scales), 1e-11)
        whitening = axes / scales / np.sqrt(values)[:, None]
        rough, vectors = np.linalg.eigh(balance * (whitening @ penalty @ whitening.T))
        is_seen = rough < 1 - 1e-9
        rough, vectors = np.where(rough > 1e-13, rough, 0)[is_seen], vectors.T[is_seen]
        roughness = rough / (1 - rough) / balance
        directions = vectors @ whitening / np.sqrt(1 - rough)[:, None]
    signal = ((directions @ gaps.T) ** 2).sum(axis=1)
    return Spectrum(roughness, signal, int(np.count_nonzero(scatter.counts)) - 1, n_rows)


def named_penalty(penalty: Matrix, size: int, image_shape: Sequence[int] | None) -> Array:
    """Omega or its diagonal, from a name or a user's matrix."""
    if not isinstance(penalty, str):
        return checked(penalty, size)
    check_choice("penalty", penalty, "ridge", "second_difference", "laplacian")
    if penalty != "laplacian":
        return np.ones(size) if penalty == "ridge" else second_difference(size)
    sides = (round(size**0.5),) * 2 if image_shape is None else np.ravel(image_shape)
    shape = tuple(check_integer("image_shape", side, 1) for side in sides)
    if np.prod(shape) != size:
        raise ValueError(f"An image of shape {shape} does not have {size} pixels: set image_shape.")
    return laplacian(shape)
