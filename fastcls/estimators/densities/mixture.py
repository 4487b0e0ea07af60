"""A Gaussian mixture for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.bayes import DensityClassifier
from fastcls.estimators.common.parameters import in_class_order, warn_if_set, with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived_from, reading
from fastcls.estimators.common.targets import training_set
from fastcls.kernels import MixtureModel, fit_mixture
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.densities.em import Mixture


@with_parameters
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

    n_components: int | Sequence[int] | Mapping | str = 3
    _: KW_ONLY
    covariance_type: str = "full"
    equal_weights: bool = False
    priors: ArrayLike | Mapping | None = None
    max_components: int = 10
    reg_covar: float = 1e-6
    tol: float = 1e-3
    max_iter: int = 100
    n_init: int = 1
    random_state: Seed = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _editable = "weights_", "means_"
    _fixed = ("n_components_",)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        data = training_set(self, X, y, sample_weight)
        if not isinstance(self.n_components, str):
            warn_if_set(self, ["max_components"], "n_components other than 'bic'")
        counts = in_class_order("n_components", self.n_components, self.classes_)
        model = self._backend(fit_mixture, data, n_components=counts)
        self.weights_, self.means_, self._covariances_ = map(
            list, zip(*model.mixtures, strict=True)
        )
        self._shape_, self.variance_floor_ = self.covariance_type, model.variance_floor
        self.n_components_ = np.array(list(map(len, self.weights_)))
        self.log_likelihood_, self.n_iter_ = model.log_likelihood, model.outcome.n_iter
        self._conclude(model.outcome, "Raise {budget} or tol.")
        return self

    @property
    def covariances_(self) -> list[np.ndarray]:
        if self._shape_ in ("tied", "shared"):
            return [own[0] if len(own) else own for own in self._covariances_]
        return [own[:, 0] if self._shape_ == "spherical" else own for own in self._covariances_]

    @derived_from(lambda self: [*self.weights_, *self.means_])
    def _model(self) -> MixtureModel:
        for name, tail in ("weights_", ()), ("means_", (self.n_features_in_,)):
            if list(map(np.shape, getattr(self, name))) != [(n, *tail) for n in self.n_components_]:
                raise ValueError(f"{name} must have an entry for each of n_components_.")
        mixtures = list(map(Mixture, self.weights_, self.means_, self._covariances_))
        return MixtureModel(self._domain, self.priors_, mixtures)

    @reading
    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn from the model, and their labels; by default with its own `random_state`."""
        rows, labels = self._model.sample(
            n_samples, self.random_state if random_state is None else random_state
        )
        return rows, self.classes_[labels]
