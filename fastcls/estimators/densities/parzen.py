"""Parzen windows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.bayes import DensityClassifier
from fastcls.estimators.common.parameters import in_class_order, warn_if_set, with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import ParzenModel, fit_parzen
from fastcls.kernels.data.types import Matrix


@with_parameters
class ParzenClassifier(DensityClassifier):
    """Bayes' rule on densities that put a round Gaussian on each training row.

    Parameters
    ----------
    bandwidth : "auto", "local", float, sequence or dict, default="auto"
        The Gaussians' standard deviation, in the data's units, for every class or for each.
        "auto" chooses by leave-one-out: one for all classes, or wider ones for rare classes.
        "local" gives each row a multiple, chosen in the same way, of its distance to the
        `n_neighbors`-th row of its class.
    n_neighbors : int, default=10
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar when predicting.

    Attributes
    ----------
    bandwidth_ : float or ndarray
        One number, one for each class, or for "local" one for each training row (NaN if it had no
        weight).
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    bandwidth: ArrayLike | Mapping = "auto"
    _: KW_ONLY
    n_neighbors: int = 10
    priors: ArrayLike | Mapping | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _fixed = ("bandwidth_",)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        data, is_named = training_set(self, X, y, sample_weight), isinstance(self.bandwidth, str)
        if not (is_local := is_named and self.bandwidth == "local"):
            warn_if_set(self, ["n_neighbors"], "a bandwidth other than 'local'")
        given = in_class_order("bandwidth", self.bandwidth, self.classes_)
        model = self._backend(fit_parzen, data, bandwidth=given)
        varies = is_local or (np.ptp(model.bandwidth) if is_named else np.iterable(given))
        self.bandwidth_ = model.bandwidth if varies else float(model.bandwidth[0])
        self._rows_, self._weights_ = model.rows, model.weights
        self._starts_, self._bandwidths_ = model.starts, model.widths
        return self

    @derived
    def _model(self) -> ParzenModel:
        return ParzenModel(
            domain=self._domain,
            priors=self.priors_,
            rows=self._rows_,
            weights=self._weights_,
            starts=self._starts_,
            widths=self._bandwidths_,
            bandwidth=np.atleast_1d(self.bandwidth_),
        )

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        rows = check_queries(self, X)
        return self.classes_[self._model.winners_of(rows, self._threads())]
