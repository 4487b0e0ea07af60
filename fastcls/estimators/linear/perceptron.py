"""Rosenblatt's perceptron."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, continuing
from fastcls.estimators.common.targets import ClassWeight, check_targets, declare_classes
from fastcls.estimators.common.validation import check_training
from fastcls.kernels import PerceptronModel, fit_perceptron
from fastcls.kernels.data.sparse_rows import dense
from fastcls.kernels.data.types import Matrix, Rows, Seed
from fastcls.kernels.linear.perceptron.epochs import Perceptrons
from fastcls.runtime import NOT_RUN, Outcome


@with_parameters
class Perceptron(LinearClassifier, Iterative):
    """On each misclassified row, (intercept, coef) += eta0 y (1, x); one problem for each class.

    Parameters
    ----------
    penalty : {None, "l2", "l1", "elasticnet"}, default=None
    alpha, l1_ratio, fit_intercept, shuffle, eta0, random_state, class_weight, warm_start
        As in scikit-learn.
    max_iter : int, default=1000
        Epochs.
    tol : float or None, default=1e-3
        Stop when the loss has not improved by this for `n_iter_no_change` epochs. With None, run
        until an epoch makes no mistake.
    early_stopping, validation_fraction, n_iter_no_change
        Watch the accuracy on held-out rows instead of the loss, as in scikit-learn.
    average : bool, default=False
        Predict with the mean of the weights over all steps. Needs ``penalty=None``.
    pocket : bool, default=False
        Predict with the weights that had the least training error, among those at the end of each
        epoch and those with the longest runs of right answers.
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, t_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_ : bool
        Whether the data was separated: every problem's last epoch made no mistake.
    """

    _: KW_ONLY
    penalty: str | None = None
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    eta0: float = 1.0
    n_jobs: int | None = None
    random_state: Seed = 0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    class_weight: ClassWeight = None
    warm_start: bool = False
    average: bool = False
    pocket: bool = False
    max_time: float | None = None

    def _learn(
        self, rows: Rows, y: np.ndarray, sample_weight: ArrayLike | None, **given: object
    ) -> Outcome:
        targets = check_targets(self, y, sample_weight, self.class_weight)
        data = targets.with_rows(rows, self._threads())
        model = self._backend(fit_perceptron, data, class_weight=targets.factors, **given)
        self.coef_, self.intercept_ = model.coef, model.intercept
        self._state_, self._steps_, self._seed_ = tuple(model.state), model.n_steps, model.seed
        self.n_iter_, self.t_ = model.outcome.n_iter, int(model.n_steps.max()) + 1.0
        self.converged_ = model.is_separated
        return model.outcome

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A row's weight multiplies its updates."""
        if (earlier := self._earlier(self.warm_start)) is not None:
            coef_init = earlier.coef_ if coef_init is None else coef_init
            intercept_init = earlier.intercept_ if intercept_init is None else intercept_init
        start = {"coef_init": dense(coef_init), "intercept_init": intercept_init}
        outcome = self._learn(*check_training(self, X, y, sparse=True), sample_weight, **start)
        if not outcome.converged:
            self._conclude(outcome, "The classes may not be separable: set tol, or raise {budget}.")
        return self

    @continuing
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on a batch. The first call must list all `classes`."""
        if self.early_stopping or self.pocket:
            raise ValueError("early_stopping and pocket need all the rows: use fit.")
        rows, labels = check_training(self, X, y, sparse=True)
        declare_classes(self, classes)
        start = self._as_start() if "_state_" in vars(self) else None
        self._learn(rows, labels, sample_weight, start=start, max_iter=1)
        return self

    def _as_start(self) -> PerceptronModel:
        return PerceptronModel(
            domain=self._domain,
            coef=dense(self.coef_),
            intercept=self.intercept_,
            outcome=NOT_RUN,
            is_separated=self.converged_,
            state=Perceptrons(*self._state_),
            n_steps=self._steps_,
            seed=self._seed_,
        )
