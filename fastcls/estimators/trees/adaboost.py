"""AdaBoost by SAMME (Zhu, Zou, Rosset and Hastie, 2009)."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from fastcls.estimators.common.base import Classifier, Iterative, rule_out
from fastcls.estimators.common.members import check_for_members, seeded, takes_what
from fastcls.estimators.common.state import all_or_nothing, derived_from, reading, states_of
from fastcls.estimators.common.targets import check_targets, class_factors
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.estimators.trees.tree import DecisionTreeClassifier, checked_predictor, trees_of
from fastcls.kernels.data.checks import check_integer, check_real
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.trees.bins import bin_rows
from fastcls.kernels.trees.classes import ClassGrower
from fastcls.kernels.trees.predictor import Predictor
from fastcls.kernels.trees.tree import VALUES
from fastcls.runtime.parallel.threads import Threads

# From the rows' weights and a seed: a fitted member, and the mask of the rows that it gets wrong.
Learner = Callable[[np.ndarray, int], tuple[Any, np.ndarray]]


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

    _fixed = ("n_classes_",)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _template(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _tree_learner(
        self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, threads: Threads
    ) -> Learner:
        template, classes = self.estimator_, self.classes_
        bins, settings = bin_rows(rows, weights, threads), template._settings(*rows.shape)
        grower = ClassGrower(rows, bins, labels, len(classes), settings, 1, threads)

        def learn(weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
            factors = class_factors(template.class_weight, classes, labels, weights)
            (tree,) = grower.grow(
                (weights if factors is None else weights * factors[labels])[None], np.array([seed])
            )
            winners = tree.value[:, 0].argmax(axis=1)[Predictor([tree]).leaves(rows, threads)[:, 0]]
            return template._grown(tree, classes, rows.shape[1], seed), winners != labels

        return learn

    def _any_learner(self, X: Any, y: np.ndarray) -> Learner:
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise ValueError(f"{type(self.estimator_).__name__} doesn't support sample_weight.")

        def learn(weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
            member = seeded(self.estimator_, seed).fit(X, y, sample_weight=weights)
            return member, member.predict(X) != y

        return learn

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Members get weights that sum to 1."""
        count, loop = check_integer("n_estimators", self.n_estimators, 1), self._loop()
        rate = check_real("learning_rate", self.learning_rate, 0, strict=True)
        random = check_random_state(self.random_state)
        self.estimator_ = self._template()
        is_ours = type(self.estimator_) is DecisionTreeClassifier
        X, y = (
            check_training(self, X, y, allow_nan=True) if is_ours else check_for_members(self, X, y)
        )
        labels, weights, _ = check_targets(self, y, sample_weight)
        learn = (
            self._tree_learner(X, labels, weights, loop.threads.quiet())
            if is_ours
            else self._any_learner(X, y)
        )
        weights, n_rivals = weights / weights.sum(), max(1, int(np.sum(~self._is_absent_)) - 1)
        floors, is_stopped = weights * np.finfo(float).eps, False
        self.estimators_: list[Any] = []
        self.estimator_weights_, self.estimator_errors_ = np.zeros(count), np.ones(count)
        with loop:
            while (n := len(self.estimators_)) < count and not (
                is_stopped := n > 0 and loop.is_overdue
            ):
                member, is_wrong = learn(weights, random.randint(2**31 - 1))
                error = float(np.einsum("r,r", weights, is_wrong.astype(float)))
                if error >= n_rivals / (n_rivals + 1) and n == 0:
                    raise ValueError(
                        "The first member is no better than random: the ensemble cannot be fit."
                    )
                if error >= n_rivals / (n_rivals + 1):
                    break
                say = rate * math.log(n_rivals * (1 - error) / error) if error > 0 else 1.0
                self.estimators_.append(member)
                self.estimator_weights_[n], self.estimator_errors_[n] = say, error
                if error == 0:
                    break
                # Lowering the others' weights, rather than raising these, cannot overflow.
                weights = weights * np.array([math.exp(-say), 1]).take(is_wrong)
                weights = np.maximum(weights / weights.sum(), floors)
                loop.report(n / count)
        self.n_iter_, self.n_classes_ = len(self.estimators_), len(self.classes_)
        self._conclude(not is_stopped, loop, "Raise max_time.")
        return self

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self.estimator_weights_[: self.n_iter_])

    @derived_from(lambda self: [*states_of(self.estimators_), self.estimator_weights_])
    def _voting_trees(self) -> Predictor:
        """With each leaf's vote as its values."""
        trees = []
        for tree, say in zip(trees_of(self.estimators_), self.estimator_weights_, strict=False):
            numbers = tree.numbers.copy()
            numbers[:, VALUES:] = say * (
                numbers[:, VALUES:].argmax(axis=1)[:, None] == range(numbers.shape[1] - VALUES)
            )
            trees.append(tree._replace(numbers=numbers))
        return checked_predictor(self, trees)

    def _staged_votes(self, X: Any) -> Iterator[np.ndarray]:
        X = check_for_members(self, X)
        votes = np.zeros((X.shape[0], self.n_classes_))
        for member, say in zip(self.estimators_, self.estimator_weights_, strict=False):
            votes[np.arange(len(votes)), np.searchsorted(member.classes_, member.predict(X))] += say
            yield votes

    def _votes(self, X: Any) -> np.ndarray:
        if type(self.estimator_) is not DecisionTreeClassifier:
            return list(self._staged_votes(X))[-1]
        rows = check_queries(self, X, check_values=False, allow_nan=True)
        return self._voting_trees.sums(rows, np.zeros(self.n_classes_), self._threads())

    def _margins(self, votes: np.ndarray) -> np.ndarray:
        """A vote counts 1 for its class, and -1 / (n_classes - 1) for each other."""
        return (votes / votes.sum(axis=1, keepdims=True) * self.n_classes_ - 1) / (
            self.n_classes_ - 1
        )

    def _decide(self, votes: np.ndarray) -> np.ndarray:
        margins = rule_out(self._margins(votes), self._is_absent_)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _probabilities(self, votes: np.ndarray, take_log: bool = False) -> np.ndarray:
        return softmax(
            self._class_logits(self._margins(votes) / (self.n_classes_ - 1)),
            self._threads(),
            take_log,
        )

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        return self._decide(self._votes(X))

    @reading
    def predict(self, X: Any) -> np.ndarray:
        return self._label(self._margins(self._votes(X)))

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(self._votes(X))

    @reading
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(self._votes(X), take_log=True)

    @reading
    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """After each member, as are the other staged methods."""
        return map(self._decide, self._staged_votes(X))

    @reading
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self._label(self._margins(votes)) for votes in self._staged_votes(X))

    @reading
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._probabilities, self._staged_votes(X))

    @reading
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        return (
            accuracy_score(y, labels, sample_weight=sample_weight)
            for labels in self.staged_predict(X)
        )

    def __sklearn_tags__(self) -> Any:
        return takes_what(super().__sklearn_tags__(), self._template())
