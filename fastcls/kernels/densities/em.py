"""EM for a Gaussian mixture of each class (Dempster, Laird and Rubin, 1977).

EM raises the sum of w_i log(sum of pi_k N(x_i; m_k, S_k)). Classes that share one covariance are
fitted together, which is mixture discriminant analysis (Hastie and Tibshirani, 1996).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcls.kernels.densities import gaussians
from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.kernels.stats.scatter import Groups, group_scatter
from fastcls.kernels.stats.training_set import Part, TrainingSet
from fastcls.runtime import Array, Loop, Threads, aligned, frozen

SHAPES = "full", "tied", "diag", "spherical", "shared"
_EMPTY = 1e-9  # of a class's weight


class EMOptions(NamedTuple):
    shape: str
    equal_weights: bool
    reg_covar: float
    tol: float
    max_iter: int
    n_init: int


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covariances: Array  # a matrix for each component, or a diagonal

    def gaussians(self) -> gaussians.Gaussians:
        if self.covariances.ndim == 2:
            model = gaussians.diagonal(self.means, self.covariances)
        elif (self.covariances == self.covariances[0]).all():
            one = gaussians.full(self.means[:1], np.linalg.cholesky(self.covariances[:1]))
            model = gaussians.Gaussians(
                self.means, *(part.repeat(len(self.means), 0) for part in one[1:])
            )
        else:
            model = gaussians.full(self.means, np.linalg.cholesky(self.covariances))
        return model._replace(offsets=model.offsets + np.log(self.weights))


class Fit(NamedTuple):
    """Of one class, or of all that share a covariance."""

    mixtures: list[Mixture]
    likelihood: float
    n_iter: int
    is_converged: bool


class Step(NamedTuple):
    """The result of an E step."""

    likelihood: float
    moments: Callable[[], list[Moments]]  # that an M step would need; the last one's are not needed


class Members(NamedTuple):
    rows: Array
    weights: Array


class Start(NamedTuple):
    centres: Array
    shares: Array  # (components, rows): how each row's weight is divided


def diagonal_moments(rows: Array, shares: Array, threads: Threads) -> Moments:
    owners, picks = map(np.ascontiguousarray, np.nonzero(shares))
    starts = np.searchsorted(owners, np.arange(len(shares) + 1))
    return class_moments(rows, picks, shares[owners, picks], starts, threads)


def _moments(rows: Array, start: Start, shape: str, threads: Threads) -> Moments:
    """With a matrix of squares for each component, unless the shape needs only diagonals."""
    if shape in ("diag", "spherical"):
        return diagonal_moments(rows, start.shares, threads)
    ranges = np.tile([0, len(rows)], (len(start.shares), 1))
    groups = Groups(np.arange(len(rows)), ranges, start.shares, start.centres)
    counts, means, spreads = group_scatter(rows, groups, False, threads)
    return Moments(counts, means, np.array(spreads))


def _revive(rows: Array, start: Start, threads: Threads) -> None:
    """Give each emptied component one side of the widest component."""
    masses = start.shares.sum(axis=1)
    for empty in np.flatnonzero(masses < _EMPTY * masses.sum()):
        moments = diagonal_moments(rows, start.shares, threads)
        donor, feature = np.unravel_index(moments.squares.argmax(), moments.squares.shape)
        given = start.shares[donor] * (rows[:, feature] > moments.means[donor, feature])
        start.shares[donor] -= given
        start.shares[empty] += given
        start.centres[empty] = start.centres[donor]


def _maximise(classes: list[Moments], floor: Array, options: EMOptions) -> list[Mixture]:
    mixtures, total = [], sum(own.counts.sum() for own in classes)
    pooled = sum(own.squares.sum(axis=0) for own in classes) / total
    for counts, means, squares in classes:
        counts = np.maximum(counts, 1e-30 * counts.sum())
        covariances = (squares.T / counts).T.copy()
        if options.shape == "tied":
            covariances[:] = squares.sum(axis=0) / counts.sum()
        elif options.shape == "shared":
            covariances[:] = pooled
        diagonals = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
        diagonals += floor + 1e-12 * diagonals
        if options.shape == "spherical":
            diagonals[:] = diagonals.mean(axis=1, keepdims=True)
        weights = np.ones(len(counts)) if options.equal_weights else counts
        mixtures.append(Mixture(weights / weights.sum(), means, covariances))
    return mixtures


def _expect(members: Members, mixture: Mixture, threads: Threads) -> tuple[Start, float]:
    shares = aligned((len(mixture.means), len(members.rows)), float)
    likelihood = gaussians.share_out(mixture.gaussians(), *members, shares, threads)
    return Start(mixture.means.copy(), shares), likelihood


def gather(
    classes: list[Members], starts: list[Start], shape: str, threads: Threads
) -> list[Moments]:
    for own, start in zip(classes, starts, strict=True):
        _revive(own.rows, start, threads)
    return [
        _moments(own.rows, start, shape, threads)
        for own, start in zip(classes, starts, strict=True)
    ]


def sweep(classes: list[Members], shape: str, threads: Threads, mixtures: list[Mixture]) -> Step:
    starts, likelihoods = zip(
        *(_expect(*pair, threads) for pair in zip(classes, mixtures, strict=True)), strict=True
    )
    return Step(sum(likelihoods), lambda: gather(classes, list(starts), shape, threads))


def iterate(
    step: Step,
    next_step: Callable[[list[Mixture]], Step],
    floor: Array,
    options: EMOptions,
    loop: Loop,
) -> Fit:
    """Until the log likelihood per unit of weight moves by less than `tol`."""
    for n_iter in loop.rounds(options.max_iter):
        before, moments = step.likelihood, step.moments()
        step = next_step(mixtures := _maximise(moments, floor, options))
        if abs(step.likelihood - before) < options.tol * sum(own.counts.sum() for own in moments):
            return Fit(mixtures, step.likelihood, n_iter, True)
    return Fit(mixtures, step.likelihood, n_iter, False)


def _sweep_part(
    part: Part, threads: Threads, mixtures: dict[int, Mixture], shape: str
) -> tuple[float, list[Moments]]:
    likelihood, found = 0.0, []
    for label, mixture in mixtures.items():
        picks = np.flatnonzero((part.labels == label) & (part.weights > 0))
        own = Members(frozen(part.rows[picks]), part.weights[picks])
        if len(picks):
            start, added = _expect(own, mixture, threads)
            likelihood += added
            found.append(_moments(own.rows, start, shape, threads))
        else:
            found.append(Moments._make(map(np.zeros_like, mixture)))
    return likelihood, found


def _join(first: tuple, second: tuple) -> tuple[float, list[Moments]]:
    return first[0] + second[0], list(map(Moments.merged, first[1], second[1]))


def refine_by_passes(
    data: TrainingSet, start: dict[int, Mixture], floor: Array, options: EMOptions, loop: Loop
) -> Fit:
    """EM for all classes at once, a pass over the parts for each step."""

    def next_step(mixtures: list[Mixture]) -> Step:
        likelihood, moments = data.merged(
            _join, _sweep_part, dict(zip(start, mixtures, strict=True)), options.shape
        )
        return Step(likelihood, lambda: moments)

    return iterate(next_step(list(start.values())), next_step, floor, options, loop)
