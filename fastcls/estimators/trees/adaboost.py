"""AdaBoost, of our trees or of any classifier."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import has_fit_parameter

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.members import check_for_members, seeded, takes_what
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived_from, reading, states_of
from fastcls.estimators.common.targets import check_targets, class_weight_array
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.estimators.trees.base import too_fine_for_float32
from fastcls.estimators.trees.tree import (
    DecisionTreeClassifier,
    checked_model,
    is_plain_tree,
    trees_of,
)
from fastcls.kernels import fit_adaboost
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.stats.model import rule_out
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.kernels.trees.adaboost import samme, vote_margins, voting_trees
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.runtime import Outcome


@with_parameters
class AdaBoostClassifier(MetaEstimatorMixin, Classifier, Iterative):
    """A weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    Parameters
    ----------
    estimator : classifier, optional
        It must take `sample_weight`. By default a tree of depth 1. Our trees share one binning.
    n_estimators : int, default=50
        The most members. Boosting ends at one that is perfect, or no better than chance.
    learning_rate : float, default=1.0
    random_state : int or RandomState, optional
    max_time : float, optional
        Seconds after which no member is added.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_iter_ : int
        The number of members.
    converged_ : bool
        False if `max_time` ended the fit.
    estimator_, estimators_, estimator_weights_, estimator_errors_, feature_importances_, \\
n_classes_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Seed = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _fixed = ("n_classes_",)
    _least_classes = 1

    def _template(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _boost_trees(self, data: TrainingSet) -> tuple[list, np.ndarray, np.ndarray, Outcome]:
        template, classes = self.estimator_, self.classes_
        class_weight = class_weight_array(template.class_weight, classes)
        options = template._options() | {"monotonic_cst": template.monotonic_cst}
        model = self._backend(fit_adaboost, data, class_weight=class_weight, **options)
        self._fine_features_ = too_fine_for_float32(data.part.rows)
        pairs = zip(model.trees, model.seeds, strict=True)
        members = [template._grown(tree, classes, data.n_features, seed) for tree, seed in pairs]
        return members, model.alphas, model.errors, model.outcome

    def _boost_any(self, data: TrainingSet) -> tuple[list, np.ndarray, np.ndarray, Outcome]:
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise ValueError(f"{type(self.estimator_).__name__} doesn't support sample_weight.")
        X, y = data.part.rows, self.classes_[data.part.labels]

        def learn(weights: np.ndarray, seed: int) -> tuple[BaseEstimator, np.ndarray]:
            member = seeded(self.estimator_, seed).fit(X, y, sample_weight=weights)
            return member, member.predict(X) != y

        return samme(learn, data, **self._parameters_for(samme))

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Members get weights that sum to 1."""
        self.estimator_ = self._template()
        is_ours = is_plain_tree(self.estimator_)
        X, y = (
            check_training(self, X, y, sparse=True, allow="nan")
            if is_ours
            else check_for_members(self, X, y)
        )
        data = check_targets(self, y, sample_weight).with_rows(X, self._threads())
        self.estimators_, alphas, errors, outcome = (
            self._boost_trees if is_ours else self._boost_any
        )(data)
        unused = 0, self.n_estimators - len(alphas)
        self.estimator_weights_ = np.pad(alphas, unused)
        self.estimator_errors_ = np.pad(errors, unused, constant_values=1)
        self.n_iter_, self.n_classes_ = outcome.n_iter, len(self.classes_)
        self._conclude(outcome, "Raise max_time.")
        return self

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self.estimator_weights_[: self.n_iter_])

    @derived_from(lambda self: [*states_of(self.estimators_), self.estimator_weights_])
    def _voting_trees(self) -> TreePredictor:
        trees = voting_trees(trees_of(self.estimators_), self.estimator_weights_)
        return checked_model(self, trees).predictor

    def _staged_votes(self, X: Matrix) -> Iterator[np.ndarray]:
        X = check_for_members(self, X)
        votes = np.zeros((X.shape[0], self.n_classes_))
        for member, alpha in zip(self.estimators_, self.estimator_weights_, strict=False):
            votes[np.arange(len(votes)), np.searchsorted(member.classes_, member.predict(X))] += (
                alpha
            )
            yield votes

    def _votes(self, X: Matrix) -> np.ndarray:
        if not is_plain_tree(self.estimator_):
            return list(self._staged_votes(X))[-1]
        rows = check_queries(self, X, sparse=True, check_values=False, allow="nan")
        return self._voting_trees.sums(rows, np.zeros(self.n_classes_), self._threads())

    def _decide(self, votes: np.ndarray) -> np.ndarray:
        margins = rule_out(vote_margins(votes), self._is_absent_)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _probabilities(self, votes: np.ndarray, take_log: bool = False) -> np.ndarray:
        return softmax(
            np.where(self._is_absent_, -np.inf, vote_margins(votes) / max(1, self.n_classes_ - 1)),
            self._threads(),
            take_log,
        )

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        return self._decide(self._votes(X))

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._label(vote_margins(self._votes(X)))

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self._probabilities(self._votes(X))

    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        return self._probabilities(self._votes(X), take_log=True)

    @reading
    def staged_decision_function(self, X: Matrix) -> Iterator[np.ndarray]:
        """After each member, as are the other staged methods."""
        return map(self._decide, self._staged_votes(X))

    @reading
    def staged_predict(self, X: Matrix) -> Iterator[np.ndarray]:
        return (self._label(vote_margins(votes)) for votes in self._staged_votes(X))

    @reading
    def staged_predict_proba(self, X: Matrix) -> Iterator[np.ndarray]:
        return map(self._probabilities, self._staged_votes(X))

    @reading
    def staged_score(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        return (
            accuracy_score(y, labels, sample_weight=sample_weight)
            for labels in self.staged_predict(X)
        )

    def __sklearn_tags__(self) -> Tags:
        return takes_what(super().__sklearn_tags__(), self._template())
