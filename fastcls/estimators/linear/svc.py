"""The linear support vector classifier."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.checks import check_choice, check_flag, check_integer, check_real
from fastcls.kernels.linear.svm import solver as svm


class LinearSVC(LinearClassifier, Iterative):
    """The linear support vector classifier, for dense or sparse data with very many rows.

    For each class against the rest it minimises penalty(w) + C sum of loss(1 - y x.w). As in
    scikit-learn, the intercept is the weight of a constant feature, and is penalised too.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge needs the "l2" penalty.
    dual : "auto" or bool, default="auto"
        Accepted as in scikit-learn. The solver is chosen from the data's shape.
    tol : float, default=1e-4
    C : float, default=1.0
    multi_class : "ovr"
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The constant feature's value.
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Orders the rows for wide data.
    max_iter : int, default=1000
        Newton steps or passes over the rows.
    max_time : float, optional
        Seconds after which the solver stops.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_ : bool
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _settings(self) -> svm.Settings:
        check_choice("penalty", self.penalty, "l2", "l1")
        check_choice("loss", self.loss, "squared_hinge", "hinge")
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError(
                "penalty='l1' is not supported with loss='hinge': use 'squared_hinge'."
            )
        check_choice("dual", self.dual, "auto", True, False)
        check_choice("multi_class", self.multi_class, "ovr")
        bias = check_real("intercept_scaling", self.intercept_scaling, 0, strict=True)
        return svm.Settings(
            self.penalty == "l1",
            self.loss == "hinge",
            bias * check_flag("fit_intercept", self.fit_intercept),
            check_real("tol", self.tol, 0, strict=True),
            check_integer("max_iter", self.max_iter, 0),
            0 if self.random_state is None else draw_seed(self.random_state),
        )

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        C, settings, loop = check_real("C", self.C, 0, strict=True), self._settings(), self._loop()
        rows, y = check_training(self, X, y, sparse=True)
        labels, weights, factors = check_targets(self, y, sample_weight, self.class_weight)
        n_classes = len(self.classes_)

        def costs(positive: int) -> np.ndarray:
            """As in liblinear, a class's weight counts in its own problem only."""
            own = (
                factors
                if n_classes == 2
                else np.where(np.arange(n_classes) == positive, factors, 1)
            )
            return (C * own)[labels] * weights

        with loop:
            fit = svm.train(
                rows, labels, np.arange(n_classes == 2, n_classes), costs, settings, loop
            )
        self.coef_, self.intercept_ = fit.weights[:, : rows.shape[1]].copy(), 0.0
        if self.fit_intercept:
            self.intercept_ = settings.bias * fit.weights[:, rows.shape[1]]
        self.n_iter_ = int(fit.n_iter.max())
        self._conclude(fit.is_converged.all(), loop)
        return self
