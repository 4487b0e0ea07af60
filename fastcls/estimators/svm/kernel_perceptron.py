"""The kernel perceptron."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.svm.kernel_machine import KernelMachine
from fastcls.kernels import fit_kernel_perceptron
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.svm.prediction import KernelModel


@with_parameters
class KernelPerceptron(KernelMachine):
    """The model b0 + sum of b_i K(x_i, x). A misclassified row i adds y_i to b_i and to b0.

    More than two classes get one model each against the rest.

    Parameters
    ----------
    kernel, degree, gamma, coef0
        As in `SVC`.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        Epochs.
    tol : float or None, default=1e-3
        Stop when the share of mistakes has not fallen by this for `n_iter_no_change` epochs. With
        None, run until an epoch makes no mistake.
    n_iter_no_change : int, default=5
    shuffle : bool, default=True
        Draw the order of the rows, which all epochs share.
    random_state : int or RandomState, default=0
    class_weight : dict or "balanced", optional
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    support_, support_vectors_ : ndarray
        The rows that were ever misclassified.
    dual_coef_ : ndarray of shape (n_classes or 1, n_support)
    intercept_ : ndarray of shape (n_classes or 1,)
    gamma_ : float
    n_iter_ : int
    converged_ : bool
        Whether the data was separated.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _: KW_ONLY
    kernel: str | Callable = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    shuffle: bool = True
    random_state: Seed = 0
    class_weight: ClassWeight = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _editable = ("dual_coef_",)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row's weight multiplies its updates."""
        model, _ = self._fit_machines(fit_kernel_perceptron, X, y, sample_weight)
        self.n_iter_, self.converged_ = model.outcome.n_iter, model.is_separated
        if not model.outcome.converged:
            self._conclude(
                model.outcome, "The classes may not be separable: set tol, or raise {budget}."
            )
        return self

    @derived
    def _model(self) -> KernelModel:
        return KernelModel(**self._model_fields())

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """Shape (n, n_classes); for two classes (n,), positive for the second."""
        return self._decisions(self._model.scores_of(self._queries(X), self._threads()))

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._label(self.decision_function(X))
