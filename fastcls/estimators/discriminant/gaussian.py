"""Linear and quadratic discriminant analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from fastcls.estimators.common.bayes import BayesClassifier
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.state import all_or_nothing, continuing, derived, reading, sealed
from fastcls.estimators.common.targets import declare_classes, training_set
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels.data.checks import (
    as_dtype,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_share,
)
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.densities.gaussians import Gaussians, mixture_logs
from fastcls.kernels.discriminant.fisher import coordinates, linear_rule, projection
from fastcls.kernels.discriminant.quadratic import class_gaussians
from fastcls.kernels.stats import covariance
from fastcls.kernels.stats.census import PLENTY, Census
from fastcls.kernels.stats.covariance import Covariance, WithSquares
from fastcls.kernels.stats.scatter import Scatter, is_factor
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.threads import Threads


def count_components(n_components: Any, most: int) -> int:
    if n_components is not None and check_integer("n_components", n_components, 1) > most:
        raise ValueError(
            f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
        )
    return most if n_components is None else n_components


class GaussianDiscriminant(BayesClassifier):
    """Learns from class moments alone, and keeps them so that batches can follow."""

    solver: str
    shrinkage: Any
    store_covariance: bool
    tol: float
    covariance_estimator: Any
    _scatter_: tuple[Any, ...]
    _census_: tuple[Any, ...]
    _origin_: np.ndarray | None  # of the squares that Ledoit-Wolf shrinkage adds to the moments

    _fixed = ("means_",)
    _rows_a_feature = PLENTY  # that are counted

    def _is_pooled(self) -> bool:
        """Whether the sum of the classes' scatters is enough."""
        return False

    def _solve(self, scatter: Scatter, covariances: list[Covariance] | None) -> None:
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_choice("solver", self.solver, "svd", "lsqr", "eigen")
        check_flag("store_covariance", self.store_covariance)
        check_real("tol", self.tol, 0)
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, "auto")
        elif self.shrinkage is not None:
            check_share("shrinkage", self.shrinkage)
        if self.covariance_estimator is not None and self.shrinkage:
            raise ValueError("Only one of covariance_estimator and shrinkage can be set.")

    def _measure(self, data: TrainingSet) -> Scatter:
        """The moments of some rows. The first call fixes their form."""
        if "_origin_" not in vars(self):
            self._origin_ = data.typical_row() if self.shrinkage == "auto" else None
        self._n_rows_: int = vars(self).get("_n_rows_", 0) + data.n_rows
        expand = None if self._origin_ is None else WithSquares(self._origin_)
        scatter = data.scatter(self._is_pooled(), expand)
        if "_census_" in vars(self):
            earlier = Census(*self._census_)
            self._census_ = tuple(earlier.merged(data.census(earlier.most)))
        else:
            self._census_ = tuple(data.census(self._rows_a_feature * (self.n_features_in_ + 1)))
        return scatter

    def _evidence(self, scatter: Scatter) -> tuple[np.ndarray, bool]:
        """Each class's distinct rows, and whether the caller left the covariances as they are."""
        is_raw = (
            not (self.shrinkage or getattr(self, "reg_param", 0))
            and self.covariance_estimator is None
        )
        return Census(*self._census_).sizes(scatter.counts), is_raw

    def _fit_to(self, data: TrainingSet) -> None:
        self._check_settings()
        given = None
        if self.covariance_estimator is not None:
            rows, labels, weights, *_ = data.whole("A covariance_estimator")
            if np.ptp(weights[weights > 0]):
                raise ValueError("A covariance_estimator cannot take unequal sample weights.")
            given = [
                self._estimate(rows[(labels == c) & (weights > 0)]) for c in range(data.n_classes)
            ]
        self._learn(self._measure(data), given)

    def _learn(self, scatter: Scatter, covariances: list[Covariance] | None = None) -> None:
        self._scatter_, scatter = tuple(scatter), scatter.in_rows(self._n_rows_)[0]
        with blas_for(max(map(len, scatter.spreads)), self._threads().allowed()):
            if self._origin_ is not None:
                covariances = covariance.ledoit_wolf(scatter, self._origin_)
                scatter = covariance.without_squares(scatter)
            self.means_ = scatter.means
            self._solve(scatter, covariances)

    def _shrunk(self, own: Covariance) -> Covariance:
        is_fixed = self.shrinkage and self._origin_ is None
        return own.shrunk(self.shrinkage, own.diagonal.mean()) if is_fixed else own

    def _estimate(self, rows: np.ndarray) -> Covariance:
        if not len(rows):
            return covariance.plain(np.zeros((rows.shape[1],) * 2))
        fitted = clone(self.covariance_estimator, safe=False)
        fitted.fit(rows)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
        return covariance.plain(np.atleast_2d(fitted.covariance_).astype(float))

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over X, which is not copied. A row of integer weight counts as that many."""
        self._fit_to(training_set(self, *check_training(self, X, y, unread=True), sample_weight))
        return self

    @continuing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch: the model is the one that `fit` gives on all rows so far."""
        self._check_settings()
        if self.covariance_estimator is not None:
            raise ValueError("partial_fit cannot use a covariance_estimator.")
        rows, y = check_training(self, X, y, unread=True)
        declare_classes(self, classes)
        scatter = self._measure(training_set(self, rows, y, sample_weight))
        if "_scatter_" in vars(self):
            earlier = Scatter(*self._scatter_)
            is_alike = (self._origin_ is not None) == (self.shrinkage == "auto")
            if not is_alike or len(earlier.spreads) != len(scatter.spreads):
                raise ValueError("shrinkage or priors changed since the last batch: call fit.")
            scatter = earlier.merged(scatter)
        self._learn(scatter)
        return self


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier, GaussianDiscriminant
):
    """A Gaussian for each class, with one covariance for all.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        One method serves all three. As in scikit-learn, "lsqr" and "eigen" weigh the classes'
        covariances by the priors, and "svd" by the classes' sizes.
    shrinkage : float or "auto", optional
        The share by which covariances move towards a multiple of I; "auto" is Ledoit and Wolf's.
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    n_components : int, optional
        The number of coordinates that `transform` gives; by default all.
    store_covariance : bool, default=False
    tol : float, default=1e-4
        A combination of the standardised features that spreads less than this is constant.
    covariance_estimator : estimator, optional
        Fitted to each class for its `covariance_`.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, means_, priors_, xbar_, scalings_, explained_variance_ratio_ : ndarray
    covariance_ : ndarray of shape (n_features, n_features)
        With `store_covariance` or a solver other than "svd". It is formed when it is read.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _editable = "xbar_", "scalings_", "explained_variance_ratio_"
    _fixed = ("priors_",)
    _rows_a_feature = 2

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _shows_covariance(self) -> bool:
        return self.store_covariance or self.solver != "svd"

    def _is_pooled(self) -> bool:
        return self.shrinkage != "auto" and (self.priors is None or not self._shows_covariance())

    def _solve(self, scatter: Scatter, covariances: list[Covariance] | None) -> None:
        shares, total = self._set_priors(scatter.counts), scatter.counts.sum()

        def average(weights: np.ndarray) -> Covariance:
            if covariances is None and len(scatter.spreads) == 1:
                return self._shrunk(covariance.plain(scatter.within))
            return self._shrunk(
                covariance.average(covariances or covariance.class_covariances(scatter), weights)
            )

        within = average(scatter.counts / total if self.solver == "svd" else shares)
        if self._shows_covariance():
            self._covariance_ = tuple(
                within if self.solver != "svd" or self.priors is None else average(shares)
            )
        found = coordinates(within, scatter.means, shares, *self._evidence(scatter), self.tol)
        count = count_components(self.n_components, len(found.ratios))
        self.xbar_, self.scalings_ = found.centre, found.scalings
        self.explained_variance_ratio_ = found.ratios[:count] / (found.ratios.sum() or 1)
        coef, intercept = linear_rule(found.centre, found.scalings, found.centroids)
        intercept += np.where(self._is_absent_, 0, self._log_priors)
        self.coef_, self.intercept_ = (
            (coef, intercept) if len(coef) > 2 else (np.diff(coef, axis=0), np.diff(intercept))
        )

    @property
    def covariance_(self) -> np.ndarray:
        if "_covariance_" not in vars(self):
            raise AttributeError("covariance_ needs a fit with store_covariance=True.")
        return sealed(Covariance(*self._covariance_).matrix)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _logits(self, X: Any) -> np.ndarray:
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self._class_logits(self._linear().scores(rows, self._threads()))

    @derived
    def _projection(self) -> LinearScores:
        return LinearScores(*projection(self.xbar_, self.scalings_[:, : self._n_features_out]))

    @reading
    def transform(self, X: Any) -> np.ndarray:
        """The discriminant coordinates, in which the covariance within the classes is I."""
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self._projection.scores(rows, self._threads())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


class QuadraticDiscriminantAnalysis(GaussianDiscriminant):
    """A Gaussian for each class, with its own covariance. Singular ones get a floor.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Has no effect.
    shrinkage : float or "auto", optional
        The share by which covariances move towards a multiple of I; "auto" is Ledoit and Wolf's.
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    reg_param : float, default=0.0
        The share by which covariances move towards I itself.
    store_covariance : bool, default=False
    tol : float, default=1e-4
        A combination of the standardised features that spreads less than this is constant.
    covariance_estimator : estimator, optional
        Fitted to each class for its `covariance_`.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    means_, priors_ : ndarray
    covariance_, rotations_, scalings_ : list of ndarray
        Each class's covariance before any floor (with `store_covariance`), its axes and its
        variances along them. They are formed when they are read.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _solve(self, scatter: Scatter, covariances: list[Covariance] | None) -> None:
        self._set_priors(scatter.counts)
        covariances = [
            self._shrunk(own) for own in covariances or covariance.class_covariances(scatter)
        ]
        if share := check_share("reg_param", self.reg_param):
            covariances = [own.shrunk(share, 1.0) for own in covariances]
        self._covariances_ = list(map(tuple, covariances))
        present = np.flatnonzero(scatter.counts)
        sizes, is_raw = self._evidence(scatter)
        self._basis_, model = class_gaussians(
            [covariances[c] for c in present],
            scatter.means[present],
            scatter.counts[present],
            sizes[present],
            is_raw,
            self.tol,
        )
        # A class without rows borrows a Gaussian, which its prior then rules out.
        places = np.minimum(np.searchsorted(present, range(len(covariances))), len(present) - 1)
        self._gaussians_ = tuple(part[places] for part in model)

    @property
    def covariance_(self) -> list[np.ndarray]:
        if not (self.store_covariance and "_covariances_" in vars(self)):
            raise AttributeError("covariance_ needs a fit with store_covariance=True.")
        return [sealed(Covariance(*own).matrix) for own in self._covariances_]

    @derived
    def _spectra(self) -> list[tuple[np.ndarray, np.ndarray]]:
        spectra = []
        for own in (Covariance(*own) for own in self._covariances_):
            if is_factor(own.spread) and not np.ptp(own.ridge):
                _, sizes, axes = np.linalg.svd(own.spread, full_matrices=False)
                spectra.append((sizes**2 + own.ridge[0], axes.T))
            else:
                values, vectors = np.linalg.eigh(own.matrix)
                spectra.append((np.maximum(values[::-1], 0), vectors[:, ::-1]))
        return sealed(spectra)

    @property
    def scalings_(self) -> list[np.ndarray]:
        return [values for values, _ in self._spectra]

    @property
    def rotations_(self) -> list[np.ndarray]:
        return [axes for _, axes in self._spectra]

    @derived
    def _model(self) -> tuple[LinearScores | None, Gaussians, np.ndarray]:
        basis = (
            LinearScores(self._basis_, np.zeros(len(self._basis_))) if len(self._basis_) else None
        )
        return basis, Gaussians(*self._gaussians_).frozen(), np.arange(len(self.classes_) + 1)

    def _log_densities(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        basis, model, starts = self._model
        if basis is None:
            return mixture_logs(model, starts, rows, threads)

        def score(part: np.ndarray, threads: Threads) -> np.ndarray:
            return mixture_logs(
                model, starts, as_dtype(basis.scores(part, threads), float), threads
            )

        return threads.map_rows(score, rows, model.factors.size / 50, 2**22 // model.means.shape[1])
