"""Linear and quadratic discriminant analysis."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from fastcls.estimators.common.bayes import BayesClassifier
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, continuing, derived, reading, sealed
from fastcls.estimators.common.targets import next_batch, training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import LDAModel, QDAModel, fit_lda, fit_qda
from fastcls.kernels.data.parameters import check_choice, check_flag
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.densities.gaussians import Gaussians
from fastcls.kernels.discriminant.fisher import count_components, projection
from fastcls.kernels.discriminant.gaussian import Summary
from fastcls.kernels.stats.census import Census
from fastcls.kernels.stats.covariance import Covariance
from fastcls.kernels.stats.scatter import Scatter
from fastcls.kernels.stats.training_set import TrainingSet


class GaussianDiscriminant(BayesClassifier):
    """Learns from class moments alone, and keeps them so that batches can follow."""

    solver: str
    shrinkage: float | str | None
    store_covariance: bool
    covariance_estimator: BaseEstimator | None
    _scatter_: tuple
    _census_: tuple
    _origin_: np.ndarray | None
    _n_rows_: int
    _fixed = ("means_",)

    def _solve(self, data: TrainingSet, **given: object) -> LDAModel | QDAModel:
        raise NotImplementedError

    def _learn(self, data: TrainingSet, **given: object) -> None:
        check_choice("solver", self.solver, "svd", "lsqr", "eigen")
        check_flag("store_covariance", self.store_covariance)
        model = self._solve(data, **given)
        scatter, census, self._origin_, self._n_rows_ = model.summary
        self._scatter_, self._census_, self.means_ = tuple(scatter), tuple(census), model.means

    @property
    def _summary(self) -> Summary:
        return Summary(
            Scatter(*self._scatter_), Census(*self._census_), self._origin_, self._n_rows_
        )

    def _estimate(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((rows.shape[1],) * 2)
        fitted = clone(self.covariance_estimator, safe=False)
        fitted.fit(rows)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
        return np.atleast_2d(fitted.covariance_)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """One pass over X, which is not copied. A row of integer weight counts as that many."""
        data, covariances = training_set(self, X, y, sample_weight, unread=True), None
        if self.covariance_estimator is not None:
            if self.shrinkage:
                raise ValueError("Only one of covariance_estimator and shrinkage can be set.")
            rows, labels, weights = data.whole("A covariance_estimator")
            if np.ptp(weights[weights > 0]):
                raise ValueError("A covariance_estimator cannot take unequal sample weights.")
            classes = (rows[(labels == c) & (weights > 0)] for c in range(data.n_classes))
            covariances = list(map(self._estimate, classes))
        self._learn(data, covariances=covariances)
        return self

    @continuing
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch: the model is the one that `fit` gives on all rows so far."""
        if self.covariance_estimator is not None:
            raise ValueError("partial_fit cannot use a covariance_estimator.")
        data = next_batch(self, X, y, sample_weight, classes, unread=True)
        self._learn(data, start=self._summary if "_scatter_" in vars(self) else None)
        return self


@with_parameters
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

    solver: str = "svd"
    shrinkage: float | str | None = None
    priors: ArrayLike | Mapping | None = None
    n_components: int | None = None
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: bool = False

    _editable = "xbar_", "scalings_", "explained_variance_ratio_"
    _fixed = ("priors_",)

    def _solve(self, data: TrainingSet, **given: object) -> LDAModel:
        model = self._backend(fit_lda, data, pools_by_priors=self.solver != "svd", **given)
        self.xbar_, self.scalings_, ratios, _ = model.coordinates
        count = count_components(self.n_components, len(ratios))
        self.explained_variance_ratio_ = ratios[:count] / (ratios.sum() or 1)
        self.coef_, self.intercept_ = model.coef, model.intercept
        self._match_precision(data)
        if model.covariance:
            self._covariance_ = tuple(model.covariance)
        return model

    @property
    def covariance_(self) -> np.ndarray:
        if "_covariance_" not in vars(self):
            raise AttributeError("covariance_ needs a fit with store_covariance=True.")
        return sealed(Covariance(*self._covariance_).matrix)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _logits(self, X: Matrix) -> np.ndarray:
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self._class_logits(self._linear().scores(rows, self._threads()))

    @derived
    def _projection(self) -> LinearScores:
        return LinearScores(*projection(self.xbar_, self.scalings_[:, : self._n_features_out]))

    @reading
    def transform(self, X: Matrix) -> np.ndarray:
        """The discriminant coordinates, in which the covariance within the classes is I."""
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self._projection.scores(rows, self._threads())

    def _takes_sparse(self) -> bool:
        return False


@with_parameters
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

    _: KW_ONLY
    solver: str = "svd"
    shrinkage: float | str | None = None
    priors: ArrayLike | Mapping | None = None
    reg_param: float = 0.0
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: BaseEstimator | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def _solve(self, data: TrainingSet, **given: object) -> QDAModel:
        model = self._backend(fit_qda, data, **given)
        self._covariances_ = list(map(tuple, model.covariances))
        self._basis_, self._gaussians_ = model.basis, tuple(model.gaussians)
        return model

    @property
    def covariance_(self) -> list[np.ndarray]:
        if not (self.store_covariance and "_covariances_" in vars(self)):
            raise AttributeError("covariance_ needs a fit with store_covariance=True.")
        return [sealed(Covariance(*own).matrix) for own in self._covariances_]

    @derived
    def _spectra(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return sealed([Covariance(*own).spectrum() for own in self._covariances_])

    @property
    def scalings_(self) -> list[np.ndarray]:
        return [values for values, _ in self._spectra]

    @property
    def rotations_(self) -> list[np.ndarray]:
        return [axes for _, axes in self._spectra]

    @derived
    def _model(self) -> QDAModel:
        return QDAModel(
            domain=self._domain,
            priors=self.priors_,
            means=self.means_,
            covariances=[Covariance(*own) for own in self._covariances_],
            basis=self._basis_,
            gaussians=Gaussians(*self._gaussians_),
            summary=self._summary,
        )
