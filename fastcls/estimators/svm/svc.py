"""The kernel support vector classifier."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.common.validation import csr
from fastcls.estimators.svm.kernel_machine import KernelMachine
from fastcls.kernels import SVMModel, fit_svm
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.sparse_rows import dense
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import Result


@with_parameters
class SVC(KernelMachine):
    """The soft-margin support vector classifier, solved by SMO on all cores.

    Parameters
    ----------
    C : float, default=1.0
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable maps two sets of rows to their kernel matrix.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features X.var()), with the sample weights; "auto" is 1 / n_features.
    coef0 : float, default=0.0
    shrinking : bool, default=True
    probability : bool, default=False
        Fit `predict_proba` by five-fold Platt scaling. `predict` is then its arg-max, unless
        `class_weight` is uneven: probabilities follow the true rates, and labels the weights.
    tol : float, default=1e-3
        The KKT conditions hold within twice this, when rechecked in float64.
    cache_size : float, default=200
        Megabytes for kernel values. It changes the speed, never the model.
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
    max_iter : int, default=-1
        SMO steps for each binary problem; -1 is 30 million plus 1,000 a row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair.
    break_ties : bool, default=True
        Break tied votes by confidence, rather than for the first class.
    random_state : int or RandomState, optional
        Draws the folds for `probability`.
    multiclass : {"ovo", "ovr"}, default="ovo"
        A machine for each pair of classes, or for each class against the rest.
    decode : {"vote", "sum"}, default="vote"
        For pairs: count their votes, or add their signed confidences.
    warm_start : bool, default=False
        Start from the last fit's coefficients, if it had the same number of rows and classes.
    max_time : float, optional
        Seconds after which the solver stops.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_
        As in scikit-learn.
    class_weight_, n_iter_, fit_status_, shape_fit_, probA_, probB_, n_features_in_
        As in scikit-learn. With ``multiclass="ovr"``, `dual_coef_` has a row for each class.
    gamma_ : float
    converged_ : bool
    """

    _: KW_ONLY
    C: float = 1.0
    kernel: str | Callable = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool | str = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: ClassWeight = None
    verbose: bool = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: Seed = None
    multiclass: str = "ovo"
    decode: str = "vote"
    warm_start: bool = False
    max_time: float | None = None
    n_jobs: int | None = None

    _numbers_rows = True

    _editable = "coef_", "probA_", "probB_"
    _fixed = "dual_coef_", "n_support_"

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the dual problems. A row of integer weight counts as that many repeats."""
        shapes = ("ovr", "ovo") if self.multiclass == "ovo" else ("ovr",)
        check_choice("decision_function_shape", self.decision_function_shape, *shapes)
        probability = False if self.probability == "deprecated" else self.probability
        model, targets = self._fit_machines(fit_svm, X, y, sample_weight, probability=probability)
        self.support_ = model.support.astype(np.int32 if len(targets.labels) < 2**31 else np.intp)
        counts = np.bincount(targets.labels[model.support], minlength=len(self.classes_))
        self.n_support_, self.class_weight_ = counts.astype(np.int32), targets.factors
        self._distinct_ = model.distinct
        self._starts_ = model.starts
        self._coefs_ = model.distinct_coef
        self._C_, self._by_pairs_, self.n_iter_ = model.C, model.by_pairs, model.n_steps
        self.probA_, self.probB_ = model.sigmoids
        self._follows_probabilities_ = model.follows_probabilities
        if model.coef is not None:
            self.coef_ = csr(model.coef) if "_is_sparse_" in vars(self) else model.coef
        self._conclude(model.outcome)
        self.fit_status_ = int(not self.converged_)
        return self

    def _backend(self, fit: Callable[..., Result], data: TrainingSet, **given: object) -> Result:
        earlier, start = self._earlier(self.warm_start), None
        shape = (
            data.n_classes - (self.multiclass == "ovo" or data.n_classes == 2),
            self.shape_fit_[0],
        )
        if earlier is not None and (earlier.dual_coef_.shape[0], earlier.shape_fit_[0]) == shape:
            start = replace(earlier._model, support=earlier.support_)
        return super()._backend(fit, data, start=start, **given)

    @derived
    def _model(self) -> SVMModel:
        return SVMModel(
            **self._model_fields(),
            coef=dense(self.coef_) if self._kernel_[0] == "linear" else None,
            by_pairs=self._by_pairs_,
            distinct=self._distinct_,
            starts=self._starts_,
            distinct_coef=self._coefs_,
            sigmoids=np.array([self.probA_, self.probB_]),
            follows_probabilities=self._follows_probabilities_,
            decode=self.decode,
            break_ties=self.break_ties,
            C=self._C_,
            n_steps=np.empty(0, np.intp),
        )

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """For two classes, shape (n,), positive for the second; else a column a class or a pair."""
        rows, threads = self._queries(X), self._threads()
        if len(self.classes_) == 2:
            return self._model.scores_of(rows, threads)[:, 0]
        if self.decision_function_shape == "ovr":
            return self._model.scores_of(rows, threads)
        return self._model.apply(np.asarray, rows, threads)

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        rows = self._queries(X)
        return self.classes_[self._model.winners_of(rows, self._threads())]

    def _has_probabilities(self) -> bool:
        if self.probability == "deprecated" or not self.probability:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Calibrated probabilities, shape (n, n_classes)."""
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False."
            )
        return self._model.probabilities_of(self._queries(X), self._threads())

    @available_if(_has_probabilities)
    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
