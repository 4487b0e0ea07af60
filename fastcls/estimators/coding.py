"""Many classes from any binary classifier, by output coding."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import expit
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import _safe_indexing, check_random_state, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import assert_all_finite, validate_data

from fastcls.estimators.base import Classifier, all_or_nothing, continuing, derived, rule_out
from fastcls.estimators.members import columns_for, confidence, rows_of, run_jobs
from fastcls.estimators.validation import (
    check_labels,
    check_sample_weight,
    check_targets,
    csr,
    declare_classes,
)
from fastcls.kernels import coding
from fastcls.kernels.checks import check_choice, check_real
from fastcls.kernels.softmax import softmax
from fastcls.runtime.loop import Loop


def _fit_member(
    member: Any,
    method: str,
    X: Any,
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
    if method == "partial_fit":
        if len(targets):
            member.partial_fit(
                rows_of(member, X, rows), targets, classes=np.arange(2), **parameters
            )
        return member
    weights = parameters.get("sample_weight")
    seen = targets if weights is None else targets[np.asarray(weights) > 0]
    if seen.all() or not seen.any():
        return float(np.sign(2 * seen.sum() - len(seen)))
    member.fit(rows_of(member, X, rows), targets, **parameters)
    return member


def _can_learn_in_parts(wrapper: Any) -> bool:
    return hasattr(wrapper.estimator, "partial_fit")


class Coded(MetaEstimatorMixin, Classifier):
    """A clone of `estimator` for each machine of a code. Subclasses give the code and its rule."""

    estimator: Any
    estimators_: list[Any]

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

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """Members check the values: X may hold anything that they understand."""
        if not reset:
            self._require_fit()
        if get_tags(self).input_tags.pairwise:  # we cut its columns, so we must check it
            X = validate_data(self, X, reset=reset, accept_sparse="csr")
            if reset and X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed matrix must be square, got shape {X.shape}.")
        elif getattr(X, "ndim", 2) == 2 or reset:  # else the members say what is wrong
            validate_data(self, X, reset=reset, skip_check_array=True)
        return indexable(X)[0]

    def _parameters(
        self, method: str, sample_weight: Any, n_rows: int, given: dict[str, Any]
    ) -> dict[str, Any]:
        if sample_weight is not None:
            given = given | {"sample_weight": check_sample_weight(sample_weight, n_rows)}
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, method, **given).estimator[method])
        return given

    def _train(
        self, method: str, members: list[Any], X: Any, problems: Any, parameters: dict[str, Any]
    ) -> None:
        """`problems` yields each member's 0/1 targets and its rows, or None for all."""
        jobs = (
            partial(_fit_member, member, method, X, targets, rows, parameters)
            for member, (targets, rows) in zip(members, problems, strict=True)
        )
        with Loop(self._team()) as loop:
            self.estimators_ = run_jobs(self.estimator, jobs, len(members), loop)

    def _learn(
        self, method: str, members: Any, X: Any, labels: np.ndarray, parameters: dict[str, Any]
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

    def _check_start(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, np.ndarray]:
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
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
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **fit_params: Any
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

    def _confidences(self, X: Any) -> np.ndarray:
        X = self._check_rows(X, reset=False)
        out = np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), len(self.estimators_)))
        for n, member in enumerate(self.estimators_):
            if isinstance(member, float):
                out[:, n] = member
            elif not self._is_absent_.any() or not self._is_absent_[self._signs(n) != 0].all():
                rows = None if self.pairwise_indices_ is None else self.pairwise_indices_[n]
                out[:, n] = confidence(member, columns_for(member, X, rows))
        return out

    def _scores(self, X: Any) -> np.ndarray:
        return rule_out(self._code_scores(self._confidences(X)), self._is_absent_)

    def _code_scores(self, confidences: np.ndarray) -> np.ndarray:
        return self._code.decode(confidences, self._rule() if confidences.shape[1] > 1 else "sum")

    def decision_function(self, X: Any) -> np.ndarray:
        """Decoded scores, shape (n, n_classes); for two classes (n,), positive for the second."""
        return self._decisions(self._code_scores(self._confidences(X)))

    def predict(self, X: Any) -> np.ndarray:
        winners = self._scores(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the decoded scores. It agrees with `predict`, but is not calibrated."""
        return self._softmax(self._scores(X))

    def _softmax(self, scores: np.ndarray) -> np.ndarray:
        return softmax(np.where(self._is_absent_, -np.inf, scores), self._team())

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

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        for name in "pairwise", "sparse", "allow_nan", "positive_only":
            setattr(tags.input_tags, name, getattr(inner, name))
        return tags


class OneVsOneClassifier(Coded):
    """A binary classifier for each pair of classes.

    Parameters
    ----------
    estimator : classifier
    decode : {"vote", "sum"}, default="vote"
        Count the pairs' votes, breaking ties by confidence; or add their signed confidences.
    n_jobs : int, optional
        By default all cores.
    verbose : bool, default=False

    Attributes
    ----------
    estimators_, classes_, n_classes_, pairwise_indices_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self, estimator: Any, *, decode: str = "vote", n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.estimator = estimator
        self.decode = decode
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_code(self) -> coding.Code:
        return coding.all_pairs(len(self.classes_))

    def _rule(self) -> str:
        check_choice("decode", self.decode, "vote", "sum")
        return self.decode


class OneVsRestClassifier(Coded):
    """A binary classifier for each class against the rest, or for each column of a multilabel y.

    Parameters
    ----------
    estimator : classifier
    n_jobs : int, optional
        By default all cores.
    verbose : bool, default=False

    Attributes
    ----------
    estimators_, classes_, n_classes_, multilabel_, label_binarizer_, n_features_in_, \
feature_names_in_
        As in scikit-learn.
    """

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_code(self) -> coding.Code:
        return coding.one_against_all(len(self.classes_))

    def _signs(self, machine: int) -> np.ndarray:
        return 2 * (super()._signs(machine) > 0) - 1

    def _design(self) -> None:
        self.multilabel_ = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. `y` may be a 0/1 matrix, dense or sparse, with a column a label."""
        is_matrix = len(getattr(y, "shape", None) or np.asarray(y).shape) == 2
        if is_matrix and type_of_target(y) == "multilabel-indicator":
            return self._fit_labels(X, y, sample_weight, fit_params)
        return super().fit(X, y, sample_weight, **fit_params)

    @all_or_nothing
    def _fit_labels(self, X: Any, y: Any, sample_weight: Any, fit_params: dict[str, Any]) -> Self:
        self.multilabel_, self._is_sparse_y_ = True, scipy.sparse.issparse(y)
        columns = scipy.sparse.csc_array(y if self._is_sparse_y_ else np.asarray(y))
        X, n_labels = indexable(self._check_rows(X, reset=True), columns)[0], columns.shape[1]
        self.classes_, self._is_absent_ = np.arange(n_labels), np.zeros(n_labels, bool)
        self.pairwise_indices_ = None
        problems = (
            ((columns[:, [n]].toarray()[:, 0] > 0).astype(int), None) for n in range(n_labels)
        )
        parameters = self._parameters("fit", sample_weight, columns.shape[0], fit_params)
        self._train(
            "fit", [clone(self.estimator) for _ in range(n_labels)], X, problems, parameters
        )
        return self

    @property
    def label_binarizer_(self) -> LabelBinarizer:
        example = np.eye(2, len(self.classes_), dtype=int) if self.multilabel_ else self.classes_
        return LabelBinarizer(sparse_output=True).fit(example)

    def decision_function(self, X: Any) -> np.ndarray:
        """The members' signed confidences, shape (n, n_classes); for two classes (n,)."""
        self._require_fit()
        return self._confidences(X) if self.multilabel_ else super().decision_function(X)

    def predict(self, X: Any) -> Any:
        self._require_fit()
        if not self.multilabel_:
            return super().predict(X)
        labels = (self._confidences(X) > 0).astype(int)
        return csr(labels) if self._is_sparse_y_ else labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """The members' probabilities, normalised unless y was multilabel.

        Where they are missing or would disagree with `predict`, a row comes from the confidences.
        """
        confidences = self._confidences(X)
        shares = np.zeros_like(confidences)
        if has_own := hasattr(self.estimator, "predict_proba"):
            for n, member in enumerate(self.estimators_):
                shares[:, n] = (
                    member > 0 if isinstance(member, float) else member.predict_proba(X)[:, 1]
                )
        if self.multilabel_:
            return np.where(
                has_own & ((shares > 0.5) == (confidences > 0)), shares, expit(confidences)
            )
        scores = rule_out(self._code_scores(confidences), self._is_absent_)
        shares = (np.c_[1 - shares, shares] if shares.shape[1] == 1 else shares) * ~self._is_absent_
        totals = shares.sum(axis=1, keepdims=True)
        shares /= np.where(totals > 0, totals, 1)
        agrees = has_own & (totals > 0) & (shares.argmax(axis=1) == scores.argmax(axis=1))[:, None]
        return np.where(agrees, shares, self._softmax(scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class OutputCodeClassifier(Coded):
    """A binary classifier for each column of a code book; the best-matching code word wins.

    Parameters
    ----------
    estimator : classifier
    code_size : float, default=1.5
        A random book's columns for each class; there are at least enough to tell the classes apart.
    random_state : int or RandomState, optional
    code_book : array-like of shape (n_classes, n_columns), optional
        Rows in the order of `classes_`. Entries are -1, +1, and 0 to leave a class out; or 0 and 1.
    decode : {"loss", "hamming"}, default="loss"
        The least total loss of the members' margins, or the fewest disagreeing signs with ties
        broken by confidence.
    loss : {"squared", "hinge", "exponential", "logistic"}, default="squared"
        "squared" finds the nearest code word, as scikit-learn does.
    n_jobs : int, optional
        By default all cores.
    verbose : bool, default=False

    Attributes
    ----------
    code_book_ : ndarray of -1, 0 and +1
    estimators_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        code_size: float = 1.5,
        random_state: Any = None,
        code_book: Any = None,
        decode: str = "loss",
        loss: str = "squared",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.code_size = code_size
        self.random_state = random_state
        self.code_book = code_book
        self.decode = decode
        self.loss = loss
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _design(self) -> None:
        n_classes = len(self.classes_)
        if self.code_book is None:
            n_columns = int(n_classes * check_real("code_size", self.code_size, 0, strict=True))
            self.code_book_ = coding.random_book(
                n_classes, n_columns, check_random_state(self.random_state)
            )
        else:
            self.code_book_ = coding.check_book(self.code_book, n_classes)

    def _make_code(self) -> coding.Code:
        return coding.from_book(self.code_book_)

    def _rule(self) -> str:
        check_choice("decode", self.decode, "loss", "hamming")
        check_choice("loss", self.loss, *coding.LOSSES)
        return self.loss if self.decode == "loss" else "vote"
