"""The linear support vector classifier."""

from dataclasses import KW_ONLY
from typing import Self

from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing
from fastcls.estimators.common.targets import ClassWeight, check_targets
from fastcls.estimators.common.validation import check_training
from fastcls.kernels import fit_linear_svm
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.types import Matrix, Seed


@with_parameters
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

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: ClassWeight = None
    verbose: int = 0
    random_state: Seed = None
    max_iter: int = 1000
    max_time: float | None = None
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        check_choice("dual", self.dual, "auto", True, False)
        check_choice("multi_class", self.multi_class, "ovr")
        rows, labels = check_training(self, X, y, sparse=True)
        targets = check_targets(self, labels, sample_weight, self.class_weight)
        data = targets.with_rows(rows, self._threads())
        model = self._backend(fit_linear_svm, data, class_weight=targets.factors)
        self.coef_, self.intercept_ = model.coef, model.intercept if self.fit_intercept else 0.0
        self.n_iter_ = model.outcome.n_iter
        self._conclude(model.outcome)
        return self
