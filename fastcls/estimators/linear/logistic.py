"""Logistic regression."""

import math
import warnings
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.targets import ClassWeight, training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import fit_logistic
from fastcls.kernels.data.parameters import check_choice, check_real, check_share
from fastcls.kernels.data.sparse_rows import dense
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.multiclass.coding import positive_classes
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime import NOT_RUN

_ADVICE = "Raise {budget} or tol, or lower C."
_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)


@with_parameters
class LogisticRegression(LinearClassifier, Iterative):
    """Multinomial logistic regression, which reaches its optimum on raw columns too.

    It minimises C (the weighted sum of -log P(y | x)) + l1_ratio |W|_1 + (1 - l1_ratio) |W|^2 / 2.
    The intercepts are not penalised.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        By default it follows from `l1_ratio` and `C`.
    C : float, default=1.0
        Infinity means no penalty.
    alpha : float, default=1.0
        1 / C, as scikit-learn 1.10 spells it. Set only one of the two.
    l1_ratio : float, default=0.0
    tol : float, default=1e-4
        Stop when a step would gain less than its square, as a share of the objective.
    max_iter : int, default=100
        Rounds of up to 32 preconditioned L-BFGS steps.
    fit_intercept, class_weight, warm_start
        As in scikit-learn.
    solver, dual, intercept_scaling, random_state
        Accepted as in scikit-learn. There is one solver, and it is deterministic.
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_ : bool
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    alpha: float = 1.0
    C: float | str = 1.0
    l1_ratio: float | None = 0.0
    dual: bool | str = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float | str = 1
    class_weight: ClassWeight = None
    random_state: Seed = None
    solver: str = "lbfgs"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None
    max_time: float | None = None

    def _penalty(self) -> dict[str, float]:
        """`C` and `l1_ratio`, as `alpha` and the older `penalty` may set them."""
        check_choice("penalty", self.penalty, "deprecated", "l2", "l1", "elasticnet", None)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given with penalty='elasticnet'.")
        share = check_share("l1_ratio", self.l1_ratio or 0)
        if self.penalty in ("l1", "l2") and share not in (0, self.penalty == "l1"):
            message = f"Inconsistent values: penalty={self.penalty} with l1_ratio={share}."
            warnings.warn(f"{message} The penalty decides.", stacklevel=6)
        alpha, C = check_real("alpha", self.alpha, 0), self.C
        if C in (1, "deprecated"):
            C = 1 / alpha if alpha else math.inf
        elif alpha != 1:
            warnings.warn("Both C and alpha are set, and C decides.", stacklevel=6)
        C = C if math.inf == C else check_real("C", C, 0, strict=True)
        if self.penalty is None and C not in (1, math.inf):
            warnings.warn("Setting penalty=None will ignore the C and alpha.", stacklevel=6)
        share = {"l1": 1.0, "l2": 0.0}.get(str(self.penalty), share)
        return {"C": math.inf if self.penalty is None else float(C), "l1_ratio": share}

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        check_choice("solver", self.solver, *_SOLVERS)
        check_choice("dual", self.dual, True, False, "deprecated")
        if self.intercept_scaling != "deprecated":
            check_real("intercept_scaling", self.intercept_scaling, 0, strict=True)
        data = training_set(self, X, y, sample_weight, self.class_weight, sparse=True)
        earlier, start = self._earlier(self.warm_start), None
        shape = len(positive_classes(data.n_classes)), data.n_features
        if earlier is not None and np.shape(earlier.coef_) == shape:
            start = LinearModel(self._domain, dense(earlier.coef_), earlier.intercept_, NOT_RUN)
        model = self._backend(fit_logistic, data, start=start, **self._penalty())
        self.coef_, self.intercept_ = model.coef, model.intercept
        if self.solver != "liblinear":  # whose weights are always float64
            self._match_precision(data)
        self.n_iter_ = np.array([model.outcome.n_iter], np.int32)
        self.solver_ = "lbfgs" if self.solver == "auto" else self.solver
        self._conclude(model.outcome, _ADVICE)
        return self

    def _logits(self, X: Matrix) -> np.ndarray:
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self._class_logits(self._linear().scores(rows, self._threads()))

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return softmax(self._logits(X), self._threads())

    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        return softmax(self._logits(X), self._threads(), take_log=True)

    @reading
    def log_odds(self, X: Matrix, reference: Any = None) -> np.ndarray:
        """log(P(class | x) / P(reference | x)) for each class; by default against the last."""
        logits = self._logits(X)
        place = np.flatnonzero(
            self.classes_ == (self.classes_[-1] if reference is None else reference)
        )
        if not len(place) or self._is_absent_[place[0]]:
            raise ValueError(f"reference={reference!r} is not a class that was trained on.")
        return logits - logits[:, place]
