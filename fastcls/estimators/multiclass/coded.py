"""What the output-coding wrappers share: training the members of a code, and decoding them."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, _safe_indexing, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import assert_all_finite, validate_data

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.members import columns_for, confidence, rows_of, run_jobs, takes_what
from fastcls.estimators.common.state import all_or_nothing, continuing, derived, reading
from fastcls.estimators.common.targets import check_sample_weight, check_targets, declare_classes
from fastcls.estimators.common.validation import check_labels, check_queries, is_plain_for
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.multiclass import coding
from fastcls.kernels.stats.model import rule_out
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime import Loop


def _fit_member(
    member: BaseEstimator,
    method: str,
    X: Matrix,
    targets: np.ndarray,
    rows: np.ndarray | None,
    parameters: dict[str, Any],
) -> Any:
    """A fitted member; or, where its rows are all on one side, that side's sign."""
    if rows is not None:
        parameters = {
            name: _safe_indexing(value, rows)
            if np.ndim(value) and len(value) == len(targets)
            else value
            for name, value in parameters.items()
        }
        targets = targets[rows]
    weights = parameters.get("sample_weight")
    seen = targets if weights is None else targets[np.asarray(weights) > 0]
    if method == "partial_fit":
        if len(seen):
            member.partial_fit(
                rows_of(member, X, rows), targets, classes=np.arange(2), **parameters
            )
        return member
    if seen.all() or not seen.any():
        return float(np.sign(2 * seen.sum() - len(seen)))
    member.fit(rows_of(member, X, rows), targets, **parameters)
    return member


def _can_learn_in_parts(wrapper: Any) -> bool:
    return bool(wrapper.estimator.partial_fit)


class Coded(MetaEstimatorMixin, Classifier):
    """A clone of `estimator` for each machine of a code. Subclasses give the code and its rule."""

    estimator: BaseEstimator
    estimators_: list[BaseEstimator]

    # Only the members can ask for weights, so a router must not wait for the wrapper's answer.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    def _make_code(self) -> coding.Code:
        raise NotImplementedError

    def _rule(self) -> str:
        """The checked name of the decoding rule."""
        return "sum"

    def _signs(self, machine: int) -> np.ndarray:
        """Each class's side in training: +1, -1, or 0 to leave it out."""
        return self._code.side_of(machine)

    def _design(self) -> None:
        """Set whatever the code depends on, beyond the classes."""

    @derived
    def _code(self) -> coding.Code:
        return self._make_code()

    def _check_rows(self, X: Matrix, reset: bool) -> Any:
        """Members check the values: X may hold anything that they understand."""
        if not reset and self.pairwise_indices_ is None and is_plain_for(X, self):
            return X
        if get_tags(self).input_tags.pairwise:  # we cut its columns, so we must check it
            X = validate_data(self, X, reset=reset, accept_sparse="csr")
            if reset and X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed matrix must be square, got shape {X.shape}.")
        elif getattr(X, "ndim", 2) == 2 or reset:  # else the members say what is wrong
            validate_data(self, X, reset=reset, skip_check_array=True)
        return indexable(X)[0]

    def _parameters(
        self, method: str, sample_weight: ArrayLike | None, n_rows: int, given: dict[str, Any]
    ) -> dict[str, Any]:
        if sample_weight is not None:
            given = given | {"sample_weight": check_sample_weight(sample_weight, n_rows)}
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, method, **given).estimator[method])
        return given

    def _train(
        self,
        method: str,
        members: list[BaseEstimator],
        X: Matrix,
        problems: Any,
        parameters: dict[str, Any],
    ) -> None:
        """`problems` yields each member's 0/1 targets and its rows, or None for all."""
        jobs = (
            partial(_fit_member, member, method, X, targets, rows, parameters)
            for member, (targets, rows) in zip(members, problems, strict=True)
        )
        with Loop(self._threads()) as loop:
            self.estimators_ = run_jobs(self.estimator, jobs, len(members), loop)

    def _learn(
        self, method: str, members: Any, X: Matrix, labels: np.ndarray, parameters: dict[str, Any]
    ) -> None:
        sides = (self._signs(machine)[labels] for machine in range(self._code.n_machines))
        problems = (((s > 0).astype(int), None if s.all() else np.flatnonzero(s)) for s in sides)
        members = members or [clone(self.estimator) for _ in range(self._code.n_machines)]
        self._train(method, members, X, problems, parameters)
        self.pairwise_indices_ = None
        if get_tags(self).input_tags.pairwise:
            self.pairwise_indices_ = [
                np.flatnonzero(self._signs(m)[labels]) for m in range(len(members))
            ]

    def _check_start(self, X: Matrix, y: ArrayLike, reset: bool = True) -> tuple[Any, np.ndarray]:
        if not hasattr(self.estimator, "fit"):
            raise ValueError(f"estimator must have a fit method, got {self.estimator!r}.")
        self._rule()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        return indexable(self._check_rows(X, reset), check_labels(y))

    @all_or_nothing
    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **fit_params: object
    ) -> Self:
        """Fit the members. Further arguments go to their `fit`, cut to their rows."""
        X, y = self._check_start(X, y)
        labels = check_targets(self, y, sample_weight).labels
        self._design()
        self._learn(
            "fit", None, X, labels, self._parameters("fit", sample_weight, len(y), fit_params)
        )
        return self

    @available_if(_can_learn_in_parts)
    @continuing
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **fit_params: object,
    ) -> Self:
        """Update the members with a batch. The first call must list all `classes`."""
        is_first = "classes_" not in vars(self)
        X, y = self._check_start(X, y, is_first)
        declare_classes(self, classes)
        labels = check_targets(self, y, sample_weight).labels
        if is_first:
            self._design()
        # Copies, as a failure half-way must not leave the members out of step.
        earlier = copy.deepcopy(vars(self).get("estimators_", []))
        members = [
            clone(self.estimator) if isinstance(member, float) else member for member in earlier
        ]
        self._learn(
            "partial_fit",
            members,
            X,
            labels,
            self._parameters("partial_fit", sample_weight, len(y), fit_params),
        )
        return self

    def _as_one_model(self) -> LinearScores | None:
        """The members side by side, if they are all plain linear models of ours."""
        members = self.estimators_
        if not all(
            getattr(type(member), "decision_function", None) is LinearClassifier.decision_function
            and isinstance(member.coef_, np.ndarray)
            and len(member.coef_) == 1
            and not any(member._is_absent_.tolist())
            for member in members
        ):
            return None
        coef = np.concatenate([member.coef_.T for member in members], axis=1).T
        return LinearScores(coef, np.array([member.intercept_ for member in members]).reshape(-1))

    def _confidences(self, X: Matrix) -> np.ndarray:
        # Joining the weights costs as much as one dense row, but far more than a sparse one.
        if not hasattr(X, "tocsr") and (linear := self._as_one_model()) is not None:
            return linear.scores(check_queries(self, X, check_values=False), self._threads())
        return self._ask(X, confidence, float)

    def _ask(
        self, X: Matrix, question: Callable[..., Any], of_sign: Callable[[float], Any]
    ) -> np.ndarray:
        """A column for each member. One that saw a single side is only that side's sign."""
        X = self._check_rows(X, reset=False)
        out = np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), len(self.estimators_)))
        for n, member in enumerate(self.estimators_):
            if isinstance(member, float):
                out[:, n] = of_sign(member)
            elif not self._is_absent_.any() or not self._is_absent_[self._signs(n) != 0].all():
                rows = None if self.pairwise_indices_ is None else self.pairwise_indices_[n]
                out[:, n] = question(member, columns_for(member, X, rows))
        return out

    def _scores(self, X: Matrix) -> np.ndarray:
        return rule_out(self._code_scores(self._confidences(X)), self._is_absent_)

    def _code_scores(self, confidences: np.ndarray) -> np.ndarray:
        if confidences.shape[1] != self._code.n_machines:
            raise ValueError(f"estimators_ must hold {self._code.n_machines} members.")
        return self._code.decode(confidences, self._rule() if confidences.shape[1] > 1 else "sum")

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """Decoded scores, shape (n, n_classes); for two classes (n,), positive for the second."""
        return self._decisions(self._code_scores(self._confidences(X)))

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        winners = self._scores(X).argmax(axis=1)
        return self.classes_[winners]

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        """The softmax of the decoded scores. It agrees with `predict`, but is not calibrated."""
        return self._softmax(self._scores(X))

    def _softmax(self, scores: np.ndarray) -> np.ndarray:
        return softmax(np.where(self._is_absent_, -np.inf, scores), self._threads())

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def get_metadata_routing(self) -> Any:
        methods = (
            MethodMapping()
            .add(caller="fit", callee="fit")
            .add(caller="partial_fit", callee="partial_fit")
        )
        return (
            MetadataRouter(owner=self)
            .add_self_request(self)
            .add(estimator=self.estimator, method_mapping=methods)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = takes_what(super().__sklearn_tags__(), self.estimator)
        tags.input_tags.pairwise = get_tags(self.estimator).input_tags.pairwise
        return tags
