"""Many classes from any binary classifier, by output coding."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags, check_random_state, indexable
from sklearn.utils.multiclass import type_of_target

from fastcls.estimators.common.parameters import warn_if_set, with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.validation import csr
from fastcls.estimators.multiclass.coded import Coded
from fastcls.kernels.data.parameters import check_choice, check_real
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.multiclass import coding
from fastcls.kernels.stats.model import rule_out


@with_parameters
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

    estimator: BaseEstimator
    _: KW_ONLY
    decode: str = "vote"
    n_jobs: int | None = None
    verbose: int = 0

    def _make_code(self) -> coding.Code:
        return coding.all_pairs(len(self.classes_))

    def _rule(self) -> str:
        check_choice("decode", self.decode, "vote", "sum")
        return self.decode


@with_parameters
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

    estimator: BaseEstimator
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: int = 0

    _fixed = ("multilabel_",)
    _least_classes, _least_columns = 1, 2

    def _make_code(self) -> coding.Code:
        return coding.one_against_all(len(self._is_absent_))

    def _signs(self, machine: int) -> np.ndarray:
        return 2 * (super()._signs(machine) > 0) - 1

    def _design(self) -> None:
        self.multilabel_ = False

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **fit_params: object
    ) -> Self:
        """Fit the members. `y` may be a 0/1 matrix, dense or sparse, with a column a label."""
        is_matrix = len(getattr(y, "shape", None) or np.asarray(y).shape) == 2
        if is_matrix and type_of_target(y) == "multilabel-indicator":
            return self._fit_labels(X, y, sample_weight, fit_params)
        return super().fit(X, y, sample_weight, **fit_params)

    @all_or_nothing
    def _fit_labels(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, fit_params: dict[str, Any]
    ) -> Self:
        self.multilabel_, self._is_sparse_y_ = True, scipy.sparse.issparse(y)
        columns = scipy.sparse.csc_array(y if self._is_sparse_y_ else np.asarray(y))
        if not np.isin(columns.data, [-1, 0, 1]).all():
            raise ValueError(
                "A multilabel y must hold 1 where a label applies, and 0 or -1 elsewhere."
            )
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

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """The members' signed confidences, shape (n, n_classes); for two classes (n,)."""
        return self._confidences(X) if self.multilabel_ else super().decision_function(X)

    @reading
    def predict(self, X: Matrix) -> Any:
        if not self.multilabel_:
            return super().predict(X)
        labels = (self._confidences(X) > 0).astype(int)
        return csr(labels) if self._is_sparse_y_ else labels

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        """The members' probabilities, normalised unless y was multilabel.

        Where they are missing or would disagree with `predict`, a row comes from the confidences.
        """
        if has_own := hasattr(self.estimator, "predict_proba"):
            shares = self._ask(
                X, lambda member, rows: member.predict_proba(rows)[:, 1], lambda sign: sign > 0
            )
        is_all_there_is = has_own and not hasattr(self.estimator, "decision_function")
        confidences = 2 * shares - 1 if is_all_there_is else self._confidences(X)
        shares = shares if has_own else np.zeros_like(confidences)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@with_parameters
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

    estimator: BaseEstimator
    _: KW_ONLY
    code_size: float = 1.5
    random_state: Seed = None
    code_book: ArrayLike | None = None
    decode: str = "loss"
    loss: str = "squared"
    n_jobs: int | None = None
    verbose: int = 0

    _fixed = ("code_book_",)

    def _design(self) -> None:
        n_classes = len(self.classes_)
        if self.decode == "hamming":
            warn_if_set(self, ["loss"], "decode='hamming'")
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
