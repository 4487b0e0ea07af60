"""Gaussian mixtures and Parzen windows on plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import (
    as_random_state,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    counts_per_class,
    draw_seed,
    per_class,
)
from fastcls.kernels.data.types import Seed
from fastcls.kernels.densities import em
from fastcls.kernels.densities.bandwidths import (
    common_bandwidths,
    leave_one_out_bandwidths,
    local_scales,
)
from fastcls.kernels.densities.bayes import DensityModel, bayes_domain, class_priors, present_shares
from fastcls.kernels.densities.em import SHAPES, EMOptions, Mixture
from fastcls.kernels.densities.gaussians import Gaussians, mixture_logs
from fastcls.kernels.densities.mixture import search_mixtures
from fastcls.kernels.densities.parzen import Parzen, RoughParzen, precision_for
from fastcls.kernels.densities.support import steadied
from fastcls.kernels.stats.samples import Samples, ordered
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import NOT_RUN, Array, Outcome, Threads, blas_for, cached, frozen

_CODE_SAMPLE = 2000  # rows on which a mixture's shared values are judged
_SCREENED_QUERIES, _SCREENED_ROWS = 100, 250  # from which Parzen's screen pays
_BATCH_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class MixtureModel(DensityModel):
    mixtures: list[Mixture]  # for each class; an absent one's has no components
    variance_floor: Array | None = None
    log_likelihood: float = np.nan  # of the training rows, per unit of weight
    outcome: Outcome = NOT_RUN

    @cached
    def components(self) -> Mixture:
        """Of all classes in turn."""
        weights, means, covariances = (
            np.concatenate(own, dtype=float) for own in zip(*self.mixtures, strict=True)
        )
        if not (np.isfinite(means).all() and np.isfinite(weights).all() and weights.min() > 0):
            raise ValueError("means_ and weights_ must be finite, and weights_ positive.")
        return Mixture(weights, means, covariances)

    @cached
    def _packed(self) -> tuple[Gaussians, Array]:
        starts = np.cumsum([0, *(len(own.weights) for own in self.mixtures)])
        with blas_for(self.domain.n_features, Threads().allowed()):
            return self.components.gaussians().frozen(), starts

    def log_densities_of(self, rows: Array, threads: Threads) -> Array:
        return mixture_logs(*self._packed, rows, threads)

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Rows drawn from the model, and their class numbers."""
        (weights, means, covariances), random = self.components, as_random_state(random_state)
        labels = np.repeat(range(len(self.priors)), [len(own.weights) for own in self.mixtures])
        shares, count = weights * self.priors[labels], check_integer("n_samples", n_samples, 1)
        drawn = random.choice(len(labels), count, p=shares / shares.sum())
        rows = random.standard_normal((count, self.domain.n_features))
        for k in np.unique(drawn):
            noise, own = rows[drawn == k], covariances[k]
            gaps = noise * np.sqrt(own) if own.ndim == 1 else noise @ np.linalg.cholesky(own).T
            rows[drawn == k] = means[k] + gaps
        return rows, labels[drawn]


def fit_mixture(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_components: int | Sequence[int] | str = 3,
    covariance_type: str = "full",
    equal_weights: bool = False,
    priors: ArrayLike | None = None,
    max_components: int = 10,
    reg_covar: float = 1e-6,
    tol: float = 1e-3,
    max_iter: int = 100,
    n_init: int = 1,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> MixtureModel:
    """A Gaussian mixture for each class, as `GaussianMixtureClassifier`."""
    check_choice("covariance_type", covariance_type, *SHAPES)
    options = EMOptions(
        shape=covariance_type,
        equal_weights=check_flag("equal_weights", equal_weights),
        reg_covar=check_real("reg_covar", reg_covar, 0),
        tol=check_real("tol", tol, 0),
        max_iter=check_integer("max_iter", max_iter, 1),
        n_init=check_integer("n_init", n_init, 1),
    )
    if by_bic := isinstance(n_components, str):
        check_choice("n_components", n_components, "bic")
        n_components = check_integer("max_components", max_components, 1)
    data, seed = as_training_set(X, y, sample_weight, n_jobs, verbose), draw_seed(random_state)
    counts = counts_per_class("n_components", n_components, data.n_classes)
    priors, present = class_priors(priors, data.totals), np.flatnonzero(data.totals)
    with data.loop(max_time) as loop, blas_for(data.n_features, loop.threads.allowed()):
        if data.is_in_memory:
            rows, samples, is_whole = data.part.rows, ordered(*data.part[:4], loop.threads), True
        else:
            rows, samples, is_whole = data.preview(10 * data.n_features * sum(counts))
        n_rows = np.diff(samples.starts) * (1 if is_whole else data.n_rows / len(samples.picks))
        # Weights that sum to the distinct rows: repeats are no evidence for more components.
        samples = samples._replace(weights=samples.weights / samples.weights.sum() * n_rows.sum())
        fits, floor = search_mixtures(rows, samples, counts, by_bic, options, seed, loop)
        found, total = [own for fit in fits for own in fit.mixtures], n_rows.sum()
        if not data.is_in_memory:
            fits = [
                em.refine_by_passes(
                    data, dict(zip(present, found, strict=True)), floor, options, loop
                )
            ]
            found, total = fits[0].mixtures, data.totals.sum()
        some = rows[samples.picks[:: len(samples.picks) // _CODE_SAMPLE + 1]]
        found = steadied(found, data.totals[present], n_rows[present], some, floor, covariance_type)
    nothing, following = Mixture(*(part[:0] for part in found[0])), iter(found)
    return MixtureModel(
        domain=bayes_domain(data.n_features, data.totals, priors),
        priors=priors,
        mixtures=[next(following) if weight else nothing for weight in data.totals],
        variance_floor=floor,
        log_likelihood=sum(fit.likelihood for fit in fits) / total,
        outcome=loop.outcome(
            max(fit.n_iter for fit in fits), all(fit.is_converged for fit in fits)
        ),
    )


@dataclass(frozen=True, eq=False)
class ParzenModel(DensityModel):
    rows: Array  # class c has those from starts[c] to starts[c + 1]
    weights: Array
    starts: Array
    widths: Array  # each row's bandwidth
    bandwidth: Array  # each class's; or if they are local, each training row's

    @cached
    def _samples(self) -> Samples:
        places = np.arange(len(self.rows))
        return Samples(places, self.weights, self.starts, places)

    @cached
    def _packings(self) -> dict[type, tuple]:
        return {}

    @cached
    def _precision(self) -> type:
        return precision_for(self.rows, self.widths)

    @cached
    def _screen(self) -> RoughParzen | None:
        if len(self.rows) < _SCREENED_ROWS or np.ptp(self.widths):
            return None
        screen = RoughParzen(self.rows, self._samples, self.widths[0], Threads())
        return screen if screen.is_useful else None

    def log_densities_of(self, rows: Array, threads: Threads) -> Array:
        dtype = self._precision if rows.dtype == np.float32 else np.float64
        if dtype not in self._packings:
            packing = Parzen(frozen(self.rows), self._samples, dtype, threads)
            self._packings[dtype] = packing, packing.windows(self.widths)
        packing, windows = self._packings[dtype]
        return packing.log_densities(windows, rows, threads)

    def winners_of(self, rows: Array, threads: Threads) -> Array:
        if len(rows) < _SCREENED_QUERIES or (screen := self._screen) is None:
            return self.scores_of(rows, threads).argmax(axis=1)

        def decide(part: Array, threads: Threads) -> Array:
            winners = screen.winners(part, self.log_priors, threads)
            if len(doubts := np.flatnonzero(winners < 0)):
                winners[doubts] = self.scores_of(frozen(part[doubts]), threads).argmax(axis=1)
            return winners

        return threads.map_rows(decide, rows, _BATCH_CELLS // max(rows.shape[1], len(self.priors)))


def fit_parzen(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    bandwidth: ArrayLike = "auto",
    n_neighbors: int = 10,
    priors: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> ParzenModel:
    """A round Gaussian on each row, as `ParzenClassifier`."""
    data = as_training_set(X, y, sample_weight, n_jobs)
    (rows, labels, weights), threads = data.whole("Parzen windows"), data.threads
    priors, is_local = class_priors(priors, data.totals), False
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, "auto", "local")
        samples = ordered(rows, labels, weights, data.n_classes, threads)
        samples.moments(rows, threads)  # refuses data whose squares are out of range
        shares = present_shares(priors, data.totals)
        if is_local := bandwidth == "local":
            scales = local_scales(
                rows, samples, check_integer("n_neighbors", n_neighbors, 1), threads
            )
            widths = leave_one_out_bandwidths(rows, samples, shares, scales, threads)[1]
        else:
            widths = common_bandwidths(rows, samples, shares, threads)
    else:
        given = per_class("bandwidth", bandwidth, data.n_classes)
        widths = np.array([check_real("bandwidth", width, 0, strict=True) for width in given])
        if not 1e-150 < widths.min() <= widths.max() < 1e150:
            raise ValueError("The square of bandwidth is outside float64's range.")
        samples = data.part.by_class()
    return ParzenModel(
        domain=bayes_domain(data.n_features, data.totals, priors),
        priors=priors,
        rows=rows[samples.picks],
        weights=samples.weights,
        starts=samples.starts,
        widths=widths if is_local else widths[samples.labels],
        bandwidth=np.append(widths, np.nan)[samples.places] if is_local else widths,
    )
