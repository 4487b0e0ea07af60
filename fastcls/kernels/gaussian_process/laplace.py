"""Laplace's approximation for a Gaussian process with a logistic likelihood.

The mode f = K a maximises the sum of w_i log p(y_i | f_i), less a'f / 2. With W the likelihood's
curvature there, each Newton step solves with B = I + W^1/2 K W^1/2 (Rasmussen and Williams, 2006,
chapters 3 and 5). All of BLAS and LAPACK is SciPy's here, so that only one pool of threads runs.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack
from scipy.special import erf, expit, log_expit

from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.densities.gaussians import Gaussians, mixture_logs
from fastcls.runtime import Array, Loop, Threads, blas_for, cached, frozen, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_numbers
from fastcls.runtime.simd.vectors import fma, where

# The logistic function as a sum of five error functions (Williams and Barber, 1998).
_RATES = np.array([0.41, 0.4, 0.37, 0.44, 0.39])
_AMOUNTS = np.array([-1854.8214151, 3516.89893646, 221.29346712, 128.12323805, -2010.49422654])
_BLOCK_CELLS = 2**20
_DIRECT_ROWS = 300


class Mode(NamedTuple):
    coefs: Array  # a
    probabilities: Array
    sqrt_curvatures: Array  # of W
    factor: Array  # the prior's Cholesky factor at the mode
    evidence: float  # the log marginal likelihood
    n_iter: int
    is_converged: bool


def _cholesky(matrix: Array) -> Array:
    """The lower factor of a C-ordered matrix's lower triangle, in its place."""
    upper, failure = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failure:
        raise ValueError(
            "The kernel matrix is not positive semi-definite: scale the data, or change the kernel."
        )
    return upper.T


def _solve(lower: Array, vector: Array) -> Array:
    return blas.dtrsv(lower.T, blas.dtrsv(lower.T, vector, trans=1))


class Induced:
    """K as F F' + D: through inducing points, but for its diagonal (Snelson and Ghahramani)."""

    def __init__(self, own: Array, cross: Array, diagonal: Array) -> None:
        """`own` is the kernel among the points; `cross`, which is overwritten, with the rows."""
        # Jitter to cover rounding: more would swamp a kernel with a large constant part.
        self.lower = _cholesky(own + np.diag(1e-15 * (10 + len(own)) * own.diagonal() + 1e-300))
        self.features = blas.dtrsm(1.0, self.lower.T, cross.T, trans_a=1, overwrite_b=True).T
        self.rest = np.maximum(0, diagonal - np.einsum("ij,ij->i", self.features, self.features))

    def _gather(self, vector: Array) -> Array:
        return blas.dgemv(1.0, self.features.T, vector)

    def _spread(self, vector: Array) -> Array:
        return blas.dgemv(1.0, self.features.T, vector, trans=1)

    def times(self, vector: Array) -> Array:
        return self._spread(self._gather(vector)) + self.rest * vector

    def factorise(self, sqrt_curvatures: Array) -> float:
        """Woodbury's identity leaves I + F' (1 / W + D)^-1 F to factorise."""
        size, damping = self.features.shape[1], 1 + sqrt_curvatures**2 * self.rest
        matrix = np.eye(size, order="F")
        scales = sqrt_curvatures / np.sqrt(damping)
        step = 1 + _BLOCK_CELLS // size
        for at in range(0, len(sqrt_curvatures), step):
            block = self.features[at : at + step] * scales[at : at + step, None]
            matrix = blas.dsyrk(1.0, block.T, 1.0, matrix, overwrite_c=True)
        self.factor = _cholesky(matrix.T)
        return float(np.log(self.factor.diagonal()).sum() + np.log(damping).sum() / 2)

    def invert(self, left: Array, right: Array, vector: Array) -> Array:
        """(I + diag(left) K diag(right))^-1 vector, after `factorise` with W = left right."""
        damping = 1 + left * right * self.rest
        inner = _solve(self.factor, self._gather(right * vector / damping))
        return (vector - left * self._spread(inner)) / damping

    def newton_step(self, sqrt_curvatures: Array, residual: Array) -> Array:
        self.factorise(sqrt_curvatures)
        return self.invert(sqrt_curvatures**2, np.ones(len(sqrt_curvatures)), residual)

    def summary(self, mode: Mode) -> tuple[Array, Array]:
        """The coefficients and the shrinker of a `Posterior` on the inducing points."""
        size = len(self.lower)
        values, vectors = linalg.eigh(
            np.eye(size) - linalg.cho_solve((mode.factor, True), np.eye(size))
        )
        root = linalg.solve_triangular(
            self.lower, vectors * np.sqrt(np.maximum(values, 0)), trans=1, lower=True
        )
        return blas.dtrsv(self.lower.T, self._gather(mode.coefs)), np.ascontiguousarray(
            linalg.rq(root)[0].T
        )


class Exact:
    """The prior K itself. While they are quick, steps use conjugate gradients, preconditioned by
    the same prior through a few of its rows."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.rough, step = matrix, None, max(12, len(matrix) // 400)
        if len(matrix) > _DIRECT_ROWS:
            with contextlib.suppress(ValueError):  # rounding may spoil it where B is still fine
                self.rough = Induced(
                    matrix[::step, ::step], matrix[:, ::step].copy(), matrix.diagonal()
                )

    def times(self, vector: Array) -> Array:
        return blas.dsymv(1.0, self.matrix.T, vector)

    def factorise(self, sqrt_curvatures: Array) -> float:
        """Returns half of log det B."""
        matrix = self.matrix * sqrt_curvatures
        matrix *= sqrt_curvatures[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        self.factor = _cholesky(matrix)
        return float(np.log(self.factor.diagonal()).sum())

    def _iterate(self, rough: Induced, sqrt_curvatures: Array, target: Array) -> Array | None:
        solution, residual, direction, before = np.zeros(len(target)), target, 0 * target, 1.0
        rough.factorise(sqrt_curvatures)
        for _ in range(len(target) // 30):  # then a factorisation would have been quicker
            eased = rough.invert(sqrt_curvatures, sqrt_curvatures, residual)
            size = blas.ddot(residual, eased)
            direction, before = eased + size / before * direction, size
            image = direction + sqrt_curvatures * self.times(sqrt_curvatures * direction)
            step = size / (blas.ddot(direction, image) or 1)
            solution = solution + step * direction
            residual = residual - step * image
            if blas.dnrm2(residual) <= 1e-3 * min(blas.dnrm2(target), blas.dnrm2(solution)):
                return solution
        return None

    def newton_step(self, sqrt_curvatures: Array, residual: Array) -> Array:
        """(I + W K)^-1 residual."""
        target = sqrt_curvatures * self.times(residual)
        if (
            self.rough is None
            or (solution := self._iterate(self.rough, sqrt_curvatures, target)) is None
        ):
            self.rough = None
            self.factorise(sqrt_curvatures)
            solution = _solve(self.factor, target)
        return residual - sqrt_curvatures * solution


def find_mode(
    prior: Exact | Induced, labels: Array, weights: Array, max_iter: int, start: Mode | None
) -> Mode:
    signs = 2.0 * labels - 1

    def height(coefs: Array, latent: Array) -> float:
        return blas.ddot(weights, log_expit(signs * latent)) - blas.ddot(coefs, latent) / 2

    coefs = latent = np.zeros(len(labels))
    if start is not None and height(start.coefs, guess := prior.times(start.coefs)) > height(
        coefs, latent
    ):
        coefs, latent = start.coefs, guess

    def curvature_roots() -> Array:
        return np.sqrt(weights * expit(latent) * expit(-latent))

    for n_iter in Loop(Threads(1)).rounds(max_iter):  # noqa: B007
        residual = weights * signs * expit(-signs * latent) - coefs
        step = prior.newton_step(curvature_roots(), residual)
        move, before, length = prior.times(step), height(coefs, latent), 1.0
        while (
            height(coefs + length * step, latent + length * move) < before - 1e-11 * abs(before)
            and length > 1e-9
        ):
            length /= 2
        coefs = coefs + length * step
        latent = latent + length * move
        is_converged = np.abs(move).max() < 1e-5 * max(1, 1e-2 * np.abs(latent).max())
        if is_converged or length < 1e-9:
            break
    sqrt_curvatures = curvature_roots()
    evidence = height(coefs, latent) - prior.factorise(sqrt_curvatures)
    return Mode(
        coefs, expit(latent), sqrt_curvatures, prior.factor, evidence, n_iter, bool(is_converged)
    )


@worker
def _fill_sensitivities(row: int, _: int, vectors: Array, out: Array) -> None:
    """From B^-1 in the lower triangle, and the lines W^1/2, a and u."""
    for j in range(0, row + 1, 16):
        sqrt_curvatures = load_rest(vectors, (0, j), 16)
        coefs = load_rest(vectors, (1, j), 16)
        adjoint = load_rest(vectors, (2, j), 16)
        value = fma(coefs, vectors[1, row] + vectors[2, row], adjoint * vectors[1, row])
        value = fma(load_rest(out, (row, j), 16), sqrt_curvatures * -vectors[0, row], value) * 0.5
        lanes = lane_numbers(value)
        store_rest(
            out, (row, j), where(lanes < row - j, value, where(lanes == row - j, value * 0.5, 0.0))
        )


def sensitivities(prior: Exact, mode: Mode) -> Array:
    """The log marginal likelihood's derivative in each entry of K, the mode's shift included."""
    inverse, sqrt_curvatures = lapack.dpotri(mode.factor.T)[0].T, mode.sqrt_curvatures
    skews = (inverse.diagonal() - 1) * (1 - 2 * mode.probabilities) / 2
    adjoint = skews - sqrt_curvatures * _solve(mode.factor, sqrt_curvatures * prior.times(skews))
    Threads(1).run(
        _fill_sensitivities, len(inverse), np.array([sqrt_curvatures, mode.coefs, adjoint]), inverse
    )
    return inverse + inverse.T


def exact_shrinker(factor: Array, sqrt_curvatures: Array, n_threads: int) -> Array:
    with blas_for(len(sqrt_curvatures), n_threads):
        return lapack.dtrtri(factor.T)[0].T * sqrt_curvatures


class Posterior:
    """For a query's kernel values k, the mean is coefs . k, and the variance falls by |S k|^2.

    The shrinker S is lower triangular, and is made on first use.
    """

    def __init__(self, coefs: Array, shrinker: Callable[[], Array]) -> None:
        self.means, self._shrinker = LinearScores(coefs[None], np.zeros(1)).scores, shrinker

    @cached
    def _form(self) -> Gaussians:
        shrinker = self._shrinker()
        return Gaussians(
            np.zeros((1, len(shrinker))), np.empty((1, 0)), shrinker[None], np.zeros(1)
        ).frozen()

    def explained(self, values: Array, threads: Threads) -> Array:
        return -2 * mixture_logs(self._form, np.arange(2), frozen(values), threads)[:, 0]


def mean_probabilities(means: Array, variances: Array) -> Array:
    """The two classes' probabilities, averaged over Gaussian log-odds."""
    terms = erf(np.abs(means)[:, None] * _RATES / np.sqrt(1 + 2 * variances[:, None] * _RATES**2))
    # Rounding must not hide the mean's sign, which decides the label.
    lead = np.clip((terms * _AMOUNTS).sum(axis=1) / 2, 2.0**-53, 0.5 - 1e-12) * np.sign(means)
    return 0.5 + lead[:, None] * [-1, 1]
