"""A Gaussian mixture for each class."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.bayes import DensityClassifier
from fastcls.estimators.common.parameters import draw_seed, per_class, warn_if_set
from fastcls.estimators.common.state import all_or_nothing, derived_from, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.checks import check_choice, check_flag, check_integer, check_real
from fastcls.kernels.densities import em, mixture
from fastcls.kernels.densities.gaussians import Gaussians, mixture_logs
from fastcls.kernels.stats.samples import Samples, ordered
from fastcls.kernels.stats.training_set import PREVIEW_CELLS, TrainingSet
from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.threads import Threads


def _counting_once(samples: Samples, n_rows: float) -> Samples:
    """With weights that sum to the distinct rows: repeats are no evidence for more components."""
    return samples._replace(weights=samples.weights / samples.weights.sum() * n_rows)


class GaussianMixtureClassifier(DensityClassifier, Iterative):
    """Bayes' rule on a Gaussian mixture for each class, fitted by EM from k-means.

    Parameters
    ----------
    n_components : int, sequence, dict or "bic", default=3
        For every class, for each, or chosen by BIC. A class with fewer distinct rows gets fewer.
    covariance_type : {"full", "tied", "diag", "spherical", "shared"}, default="full"
        "tied" is one matrix for each class, and "shared" one for all classes.
    equal_weights : bool, default=False
        Give a class's components equal weights rather than fitted ones.
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    max_components : int, default=10
        The most that BIC may choose.
    reg_covar : float, default=1e-6
        Added to each variance, as a share of the feature's variance within the k-means clusters.
        Up to 1e-6 it gives way where features differ by less, as two timestamps do.
    tol : float, default=1e-3
        EM stops when the mean log likelihood moves by less.
    max_iter : int, default=100
    n_init : int, default=1
        The number of starts; the likeliest fit is kept.
    random_state : int or RandomState, optional
    max_time : float, optional
        Seconds after which each run of EM stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_, means_, covariances_ : list of ndarray
        For each class, in the shapes of scikit-learn's `GaussianMixture`.
    n_components_ : ndarray of shape (n_classes,)
    variance_floor_ : ndarray of shape (n_features,)
    log_likelihood_ : float
        Of the training rows given their classes, per unit of weight.
    n_iter_ : int
        The most that any class took on all its rows.
    converged_ : bool
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _editable = "weights_", "means_"
    _fixed = ("n_components_",)

    def __init__(
        self,
        n_components: Any = 3,
        *,
        covariance_type: str = "full",
        equal_weights: bool = False,
        priors: Any = None,
        max_components: int = 10,
        reg_covar: float = 1e-6,
        tol: float = 1e-3,
        max_iter: int = 100,
        n_init: int = 1,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.equal_weights = equal_weights
        self.priors = priors
        self.max_components = max_components
        self.reg_covar = reg_covar
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> em.Settings:
        check_choice("covariance_type", self.covariance_type, *em.SHAPES)
        return em.Settings(
            self.covariance_type,
            check_flag("equal_weights", self.equal_weights),
            check_real("reg_covar", self.reg_covar, 0),
            check_real("tol", self.tol, 0),
            check_integer("max_iter", self.max_iter, 1),
            check_integer("n_init", self.n_init, 1),
        )

    def _counts(self) -> tuple[list[int], bool]:
        """For each class, and whether they are only BIC's limits."""
        if isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, "bic")
            return [check_integer("max_components", self.max_components, 1)] * len(
                self.classes_
            ), True
        warn_if_set(self, ["max_components"], "n_components other than 'bic'")
        counts = per_class("n_components", self.n_components, self.classes_)
        return [check_integer("n_components", count, 1) for count in counts], False

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        settings, loop = self._settings(), self._loop()
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        with loop, blas_for(rows.shape[1], loop.threads.allowed()):
            samples = ordered(rows, labels, weights, len(self.classes_), loop.threads)
            samples = _counting_once(samples, len(samples.picks))
            fits, self.variance_floor_ = mixture.fit_mixtures(
                rows, samples, *self._counts(), settings, draw_seed(self.random_state), loop
            )
            self._adopt(fits, rows, samples, np.diff(samples.starts))
        self._conclude(all(fit.is_converged for fit in fits), loop, "Raise {budget} or tol.")
        return self

    def _fit_by_passes(self, data: TrainingSet) -> None:
        """From the mixtures of a sample."""
        settings, (counts, by_bic), size = self._settings(), self._counts(), self.n_features_in_
        rows, sample = data.sample(most := max(PREVIEW_CELLS // size, 10 * size * sum(counts)))
        is_whole = len(sample.picks) < 0.9 * most
        n_rows = np.diff(sample.starts) * (1 if is_whole else data.n_rows / len(sample.picks))
        total, sample = sample.weights.sum(), _counting_once(sample, n_rows.sum())
        with self._loop() as loop, blas_for(size, loop.threads.allowed()):
            fits, self.variance_floor_ = mixture.fit_mixtures(
                rows, sample, counts, by_bic, settings, draw_seed(self.random_state), loop
            )
            start = dict(
                zip(
                    np.flatnonzero(n_rows),
                    (own for fit in fits for own in fit.mixtures),
                    strict=True,
                )
            )
            whole = em.refine_by_passes(data, start, self.variance_floor_, settings, loop)
            likelihood = whole.likelihood * sample.weights.sum() / total
            self._adopt([whole._replace(likelihood=likelihood)], rows, sample, n_rows)
        self._conclude(whole.is_converged, loop, "Raise {budget} or tol.")

    def _adopt(
        self, fits: list[em.Fit], rows: np.ndarray, samples: Samples, n_rows: np.ndarray
    ) -> None:
        self._set_priors(totals := np.bincount(samples.labels, samples.weights, len(n_rows)))
        found = [own for fit in fits for own in fit.mixtures]
        is_present = totals > 0
        found = mixture.steadied(
            found,
            totals[is_present],
            n_rows[is_present],
            rows[samples.picks[:: len(samples.picks) // 2000 + 1]],
            self.variance_floor_,
            self.covariance_type,
        )
        nothing, following = tuple(part[:0] for part in found[0]), iter(found)
        self._shape_ = self.covariance_type
        self.weights_, self.means_, self._covariances_ = map(
            list, zip(*(next(following) if total else nothing for total in totals), strict=True)
        )
        self.n_components_ = np.array(list(map(len, self.weights_)))
        self.log_likelihood_ = sum(fit.likelihood for fit in fits) / totals.sum()
        self.n_iter_ = max(fit.n_iter for fit in fits)

    @property
    def covariances_(self) -> list[np.ndarray]:
        if self._shape_ in ("tied", "shared"):
            return [own[0] if len(own) else own for own in self._covariances_]
        return [own[:, 0] if self._shape_ == "spherical" else own for own in self._covariances_]

    @property
    def _components(self) -> em.Mixture:
        for name, tail in ("weights_", ()), ("means_", (self.n_features_in_,)):
            if [np.shape(own) for own in getattr(self, name)] != [
                (n, *tail) for n in self.n_components_
            ]:
                raise ValueError(f"{name} must have an entry for each of n_components_.")
        weights, means = (np.concatenate(own, dtype=float) for own in (self.weights_, self.means_))
        if not (np.isfinite(means).all() and np.isfinite(weights).all() and weights.min() > 0):
            raise ValueError("means_ and weights_ must be finite, and weights_ positive.")
        return em.Mixture(weights, means, np.concatenate(self._covariances_))

    @derived_from(lambda self: [*self.weights_, *self.means_])
    def _model(self) -> tuple[Gaussians, np.ndarray]:
        with blas_for(self.n_features_in_, self._threads().allowed()):
            return self._components.gaussians().frozen(), np.append(0, self.n_components_.cumsum())

    def _log_densities(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        model, starts = self._model
        return mixture_logs(model, starts, rows, threads)

    @reading
    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn from the model, and their labels; by default with its own `random_state`."""
        random = check_random_state(self.random_state if random_state is None else random_state)
        weights, means, covariances = self._components
        labels = np.repeat(np.arange(len(self.classes_)), self.n_components_)
        probabilities = weights * self.priors_[labels]
        drawn = random.choice(
            len(labels),
            check_integer("n_samples", n_samples, 1),
            p=probabilities / probabilities.sum(),
        )
        rows = random.standard_normal((n_samples, self.n_features_in_))
        for k in np.unique(drawn):
            noise, own = rows[drawn == k], covariances[k]
            rows[drawn == k] = means[k] + (
                noise * np.sqrt(own) if own.ndim == 1 else noise @ np.linalg.cholesky(own).T
            )
        return rows, self.classes_[labels[drawn]]
