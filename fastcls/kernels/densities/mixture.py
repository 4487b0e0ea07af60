"""Gaussian mixtures of each class, by EM from k-means (Dempster, Laird and Rubin, 1977).

EM raises the sum of w_i log(sum of pi_k N(x_i; m_k, S_k)). Classes that share one covariance are
fitted together, which is mixture discriminant analysis (Hastie and Tibshirani, 1996).
"""

import functools
import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcls.kernels.covariance import centred_means, cholesky, in_units, supported, unit_variances
from fastcls.kernels.densities import gaussians
from fastcls.kernels.moments import Moments, class_moments
from fastcls.kernels.prototypes.kmeans import kmeans
from fastcls.kernels.prototypes.nearest import nearest_prototypes, packed, scale_for
from fastcls.kernels.samples import Samples, even_sample
from fastcls.kernels.scatter import Groups, group_scatter
from fastcls.runtime.loop import Loop
from fastcls.runtime.memory import aligned, frozen, require_memory
from fastcls.runtime.threads import Team

SHAPES = "full", "tied", "diag", "spherical", "shared"
_EMPTY = 1e-9  # of a class's weight
_KMEANS = 1, 100, 1e-4


class Settings(NamedTuple):
    shape: str
    equal_weights: bool
    reg_covar: float
    tol: float
    max_iter: int
    n_init: int


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray  # a matrix for each component, or a diagonal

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


class _Members(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


class _Start(NamedTuple):
    centres: np.ndarray
    shares: np.ndarray  # (components, rows): how each row's weight is divided


def _diagonal_moments(rows: np.ndarray, shares: np.ndarray, team: Team) -> Moments:
    owners, picks = map(np.ascontiguousarray, np.nonzero(shares))
    starts = np.searchsorted(owners, np.arange(len(shares) + 1))
    return class_moments(rows, picks, shares[owners, picks], starts, team)


def _moments(rows: np.ndarray, start: _Start, shape: str, team: Team) -> Moments:
    """With a matrix of squares for each component, unless the shape needs only diagonals."""
    if shape in ("diag", "spherical"):
        return _diagonal_moments(rows, start.shares, team)
    ranges = np.tile([0, len(rows)], (len(start.shares), 1))
    groups = Groups(np.arange(len(rows)), ranges, start.shares, start.centres)
    counts, means, spreads = group_scatter(rows, groups, False, team)
    return Moments(counts, means, np.array(spreads))


def _revive(rows: np.ndarray, start: _Start, team: Team) -> None:
    """Give each emptied component one side of the widest component."""
    masses = start.shares.sum(axis=1)
    for empty in np.flatnonzero(masses < _EMPTY * masses.sum()):
        moments = _diagonal_moments(rows, start.shares, team)
        donor, feature = np.unravel_index(moments.squares.argmax(), moments.squares.shape)
        given = start.shares[donor] * (rows[:, feature] > moments.means[donor, feature])
        start.shares[donor] -= given
        start.shares[empty] += given
        start.centres[empty] = start.centres[donor]


def _maximise(classes: list[Moments], floor: np.ndarray, settings: Settings) -> list[Mixture]:
    mixtures, total = [], sum(own.counts.sum() for own in classes)
    pooled = sum(own.squares.sum(axis=0) for own in classes) / total
    for counts, means, squares in classes:
        counts = np.maximum(counts, 1e-30 * counts.sum())
        covariances = (squares.T / counts).T.copy()
        if settings.shape in ("tied", "shared"):
            covariances[:] = pooled
        diagonals = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
        diagonals += floor + 1e-12 * diagonals
        if settings.shape == "spherical":
            diagonals[:] = diagonals.mean(axis=1, keepdims=True)
        weights = np.ones(len(counts)) if settings.equal_weights else counts
        mixtures.append(Mixture(weights / weights.sum(), means, covariances))
    return mixtures


def _expect(members: _Members, mixture: Mixture, team: Team) -> tuple[_Start, float]:
    shares = aligned((len(mixture.means), len(members.rows)), float)
    likelihood = gaussians.share_out(mixture.gaussians(), *members, shares, team)
    return _Start(mixture.means.copy(), shares), likelihood


def _iterate(
    classes: list[_Members],
    first: list[tuple[_Start, float]],
    floor: np.ndarray,
    settings: Settings,
    loop: Loop,
) -> Fit:
    """Until the log likelihood per unit of weight moves by less than `tol`."""
    team, total, steps, n_iter = loop.team, sum(own.weights.sum() for own in classes), first, 0
    while True:
        before, moments = sum(likelihood for _, likelihood in steps), []
        for own, (start, _) in zip(classes, steps, strict=True):
            _revive(own.rows, start, team)
            moments.append(_moments(own.rows, start, settings.shape, team))
        mixtures, n_iter = _maximise(moments, floor, settings), n_iter + 1
        steps = [_expect(*pair, team) for pair in zip(classes, mixtures, strict=True)]
        after = sum(likelihood for _, likelihood in steps)
        is_converged = abs(after - before) < settings.tol * total
        if is_converged or n_iter == settings.max_iter or loop.is_overdue:
            return Fit(mixtures, after, n_iter, is_converged)


def _rank(covariance: np.ndarray, floor: np.ndarray) -> int:
    """The number of directions in which there is more variance than the floor's."""
    if covariance.ndim == 1:
        return int(np.sum(covariance > 2 * floor))
    if cholesky(covariance - np.diag(2 * floor), 0) is not None:
        return len(floor)
    return int(np.sum(np.linalg.eigvalsh(in_units(covariance, np.sqrt(floor))) > 2))


def steadied(
    mixtures: list[Mixture], totals: np.ndarray, floor: np.ndarray, shape: str
) -> list[Mixture]:
    """With the pooled covariance's support for each that is singular or rests on too few rows.

    The likelihood favours such components, but they claim no new rows.
    """
    counts = [own.weights * total for own, total in zip(mixtures, totals, strict=True)]
    pooled = (
        sum(np.tensordot(n, own.covariances, 1) for n, own in zip(counts, mixtures, strict=True))
        / totals.sum()
    )
    rank, out = _rank(np.asarray(pooled), floor), []
    extra = rank if shape in ("full", "tied") else 1
    for own, total, sizes in zip(mixtures, totals, counts, strict=True):
        covariances = own.covariances.copy()
        for k, count in enumerate(sizes if shape != "tied" else [total] * len(sizes)):
            if (len(sizes) > 1 and count < 2 * extra) or _rank(covariances[k], floor) < rank:
                covariances[k] = supported(covariances[k], count, np.asarray(pooled), extra)
        out.append(own._replace(covariances=covariances))
    return out


def _bic(fit: Fit, total: float, settings: Settings) -> float:
    count, size = sum(len(own.means) for own in fit.mixtures), fit.mixtures[0].means.shape[1]
    matrix = size * (size + 1) / 2
    shape = {"full": count * matrix, "diag": count * size, "spherical": count}.get(
        settings.shape, matrix
    )
    weights = 0 if settings.equal_weights else count - len(fit.mixtures)
    return (shape + count * size + weights) * math.log(max(total, 2)) - 2 * fit.likelihood


def _search(fit_with: Callable[[int], Fit], most: int, total: float, settings: Settings) -> Fit:
    """The count with the least BIC, giving up three counts past the best so far."""
    fits: list[Fit] = []
    scores: list[float] = []
    while len(fits) < most and (not fits or len(fits) - np.argmin(scores) <= 3):
        fits.append(fit_with(len(fits) + 1))
        scores.append(_bic(fits[-1], total, settings))
    return fits[np.argmin(scores)]


def fit_mixtures(
    rows: np.ndarray,
    samples: Samples,
    counts: list[int],
    by_bic: bool,
    settings: Settings,
    seed: int,
    loop: Loop,
) -> tuple[list[Fit], np.ndarray]:
    """The fits, whose mixtures follow the classes that have rows, and the floor of the variances.

    With `by_bic`, the counts are upper limits. On a large class, k-means and a first run of EM see
    only a sample; EM then goes on with all rows.
    """
    team, size = loop.team, rows.shape[1]
    if settings.shape not in ("diag", "spherical"):
        require_memory(32 * sum(counts) * size**2, f"Full covariances of {size:,} features")
    ranges = {c: ends for c, ends in enumerate(pairwise(samples.starts)) if ends[0] < ends[1]}

    def members(c: int, most: int) -> _Members:
        own = slice(*ranges[c])
        whole = Samples(
            samples.picks[own],
            samples.weights[own],
            np.array([0, own.stop - own.start]),
            samples.places[:0],
        )
        picks, weights, *_ = even_sample(whole, most)
        return _Members(frozen(rows[picks]), weights)

    sampled = {c: members(c, max(4000, 50 * size * counts[c])) for c in ranges}

    @functools.cache
    def clustered(c: int, count: int, attempt: int) -> _Start:
        own, random = sampled[c], np.random.default_rng([seed, c, attempt])
        centres = kmeans(*own, count, _KMEANS, random, loop).centres
        owners = nearest_prototypes(packed(centres, scale_for(centres)), own.rows, team)
        return _Start(centres, (owners == np.arange(len(centres))[:, None]) * own.weights)

    # The floor follows the spread within clusters, which may be far less than that between them.
    whole = samples.moments(rows, team)
    total = whole.counts.sum()
    units = unit_variances(
        whole.squares.sum(axis=0) / total, centred_means(whole.means, whole.counts / total)[1]
    )
    within = (
        sum(
            _diagonal_moments(sampled[c].rows, clustered(c, counts[c], 0).shares, team).squares.sum(
                axis=0
            )
            for c in ranges
        )
        / total
    )
    floor = max(settings.reg_covar, 1e-12) * np.where(within > 1e-20 * units, within, units)

    def fit_with(group: list[int], everyone: list[_Members], most: int) -> Fit:
        some, runs = [sampled[c] for c in group], []
        for attempt in range(settings.n_init):
            starts = [(clustered(c, min(most, counts[c]), attempt), -math.inf) for c in group]
            runs.append(_iterate(some, starts, floor, settings, loop))
        best = max(runs, key=lambda run: run.likelihood)
        if all(len(a.rows) == len(b.rows) for a, b in zip(some, everyone, strict=True)):
            return best
        first = [_expect(*pair, team) for pair in zip(everyone, best.mixtures, strict=True)]
        return _iterate(everyone, first, floor, settings, loop)

    fits = []
    for group in [list(ranges)] if settings.shape == "shared" else [[c] for c in ranges]:
        fit = functools.partial(fit_with, group, [members(c, len(rows)) for c in group])
        most = max(counts[c] for c in group)
        fits.append(
            _search(fit, most, whole.counts[group].sum(), settings) if by_bic else fit(most)
        )
        loop.report(ranges[group[-1]][1] / len(samples.picks))
    return fits, floor
