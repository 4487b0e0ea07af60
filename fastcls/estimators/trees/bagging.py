"""Bagging of any classifier (Breiman, 1996)."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.members import check_for_members, run_jobs, seeded, takes_what
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.estimators.trees.base import too_fine_for_float32
from fastcls.estimators.trees.ensemble import Ensemble
from fastcls.estimators.trees.tree import DecisionTreeClassifier, is_plain_tree
from fastcls.kernels.data.checks import as_indices
from fastcls.kernels.data.parameters import check_flag, count_of
from fastcls.kernels.data.types import Matrix, Rows, Seed
from fastcls.kernels.stats.model import rule_out
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.kernels.trees.bootstrap import MOST_DRAWS_A_ROW, Draws, draw_features, plan_draws
from fastcls.kernels.trees.tree import FEATURE, Tree
from fastcls.runtime import Loop, Threads


def _columns(X: Rows, features: np.ndarray) -> Any:
    return X if np.array_equal(features, np.arange(X.shape[1])) else X[:, features]


def _without_weights_for(member: BaseEstimator, missed: list[Any]) -> Any:
    """scikit-learn refuses a `class_weight` that names a class which it does not see."""
    for name, value in member.get_params().items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(value, dict):
            member.set_params(**{name: {c: w for c, w in value.items() if c not in missed}})
    return member


def _fit_member(
    member: BaseEstimator,
    X: Rows,
    y: np.ndarray,
    draws: Draws,
    at: int,
    features: np.ndarray,
    parameters: dict[str, Any],
) -> Any:
    """Only fastcls's own estimators are shown a class that the draw has missed."""
    (weights,) = draws.row_weights(slice(at, at + 1), Threads(1))
    takes_weights, seen = has_fit_parameter(member, "sample_weight"), np.unique(y[weights > 0])
    missed = np.setdiff1d(y, seen).tolist()
    if takes_weights and len(seen) > 1 and (isinstance(member, Estimator) or not missed):
        member.fit(_columns(X, features), y, sample_weight=weights, **parameters)
        return member
    rows = np.flatnonzero(weights)
    constant = DummyClassifier().fit(np.empty((1, len(features))), seen[:1])
    if takes_weights and len(seen) == 1:
        return constant
    if takes_weights:
        parameters = parameters | {"sample_weight": weights}
    elif draws.replaces:
        thinning = min(1, MOST_DRAWS_A_ROW * len(y) / draws.size)
        rows = np.repeat(rows, np.ceil(weights[rows] * thinning).astype(int))
    elif np.ptp(weights[rows]):
        raise ValueError(
            f"{type(member).__name__} cannot take unequal sample weights without bootstrap."
        )
    own = {
        name: _safe_indexing(value, rows) if np.shape(value)[:1] == y.shape else value
        for name, value in parameters.items()
    }
    try:
        _without_weights_for(member, missed).fit(_columns(X[rows], features), y[rows], **own)
    except ValueError:
        if len(seen) > 1:
            raise
        return constant  # it needs two classes
    return member


def _renumbered(tree: Tree, numbers: np.ndarray) -> Tree:
    links = tree.links.copy()
    links[:, FEATURE] = np.where(
        tree.feature >= 0, numbers[np.maximum(tree.feature, 0)], tree.feature
    )
    return tree._replace(links=links)


@with_parameters
class BaggingClassifier(Ensemble):
    """The mean of classifiers that are fitted to random rows and features.

    Parameters
    ----------
    estimator : classifier, optional
        By default a `DecisionTreeClassifier`. Our trees share one binning of X. Any member that
        takes weights gets its sample as weights, not as a copy.
    n_estimators : int, default=10
    max_samples : int or float, optional
        The number of draws, or their share of the total weight; by default the number of rows.
    max_features : int or float, default=1.0
        The number or share of the features that each member gets.
    bootstrap, bootstrap_features : bool, default=True and False
        Draw the rows, and the features, with replacement.
    oob_score : bool or callable, default=False
        Score each row by the members that did not draw it: by accuracy, or by f(y, predictions).
    warm_start : bool, default=False
        Keep the members so far, and add more.
    n_jobs : int, optional
        The number of threads or processes; by default all cores.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimator_, estimators_, estimators_samples_, estimators_features_, oob_score_, \\
oob_decision_function_, n_classes_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    estimator: BaseEstimator | None = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    _editable = ("estimators_features_",)
    __metadata_request__fit: ClassVar = {"sample_weight": False}  # unless a member asks for it

    def _template(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _add_trees(self, data: TrainingSet, classes: np.ndarray) -> np.ndarray:
        """Returns the new members' features, as does `_add_members`."""
        count_of("max_features", self.max_features, data.n_features)
        signs = self.estimator_.monotonic_cst
        model = self._grow(data, classes, tree_features=self.max_features, monotonic_cst=signs)
        features = np.asarray(model.features)
        for tree, seed, own in zip(model.trees, model.seeds, features, strict=True):
            local = _renumbered(tree, np.searchsorted(own, np.arange(data.n_features)))
            self.estimators_.append(self.estimator_._grown(local, classes, len(own), seed))
        return features

    def _add_members(
        self, X: Rows, y: np.ndarray, weights: np.ndarray, parameters: dict[str, object]
    ) -> np.ndarray:
        draws = plan_draws(
            weights,
            self.n_estimators,
            len(self),
            self.max_samples,
            bool(self.bootstrap),
            self.random_state,
        )
        self._draws_.append(tuple(draws))
        replaces = check_flag("bootstrap_features", self.bootstrap_features)
        features = draw_features(draws.seeds, X.shape[1], self.max_features, replaces)
        jobs = (
            partial(
                _fit_member,
                seeded(self.estimator_, seed),
                X,
                y,
                draws,
                at,
                features[at],
                parameters,
            )
            for at, seed in enumerate(draws.seeds)
        )
        if len(features):
            with Loop(self._threads()) as loop:
                self.estimators_ += run_jobs(self.estimator_, jobs, len(features), loop)
        return features

    @all_or_nothing
    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **fit_params: object
    ) -> Self:
        """Further arguments go to the members' `fit`."""
        self.estimator_ = template = self._template()
        is_ours = is_plain_tree(template) and not fit_params
        X, y = (
            check_training(self, X, y, sparse=True, allow="nan")
            if is_ours
            else check_for_members(self, X, y)
        )
        targets, earlier = check_targets(self, y, sample_weight), self._earlier(self.warm_start)
        self._keep_members()
        classes = self._member_classes_ = earlier._member_classes_ if earlier else self.classes_
        if get_config()["enable_metadata_routing"]:
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit)
        if is_ours:
            features = self._add_trees(targets.with_rows(X, self._threads()), classes)
            self._fine_features_ = too_fine_for_float32(X)
        else:
            features = self._add_members(X, classes[targets.labels], targets.weights, fit_params)
        self.estimators_features_ = [*(earlier.estimators_features_ if earlier else []), *features]
        self._are_trees_ = all(map(is_plain_tree, self.estimators_))
        if self.oob_score:
            self._score_out_of_bag(targets, lambda n, picks: self._vote(n, X[picks]))
        return self

    def _parts(self) -> list[Any]:
        return [*super()._parts(), *self.estimators_features_]

    def _trees(self) -> list[Tree]:
        size = self.n_features_in_
        features = [
            as_indices(own, "estimators_features_", size) for own in self.estimators_features_
        ]
        return [
            _renumbered(*pair) for pair in zip(super()._trees(), features[: len(self)], strict=True)
        ]

    def _vote(self, n: int, X: Rows, **params: object) -> np.ndarray:
        """A member's probabilities, or 1 for the class that it predicts."""
        member, own = self.estimators_[n], _columns(X, self.estimators_features_[n])
        votes = np.zeros((X.shape[0], len(self.classes_)))
        params = {} if isinstance(member, DummyClassifier) else params
        if hasattr(member, "predict_proba"):
            votes[:, self._places(member.classes_)] = member.predict_proba(own, **params)
        else:
            votes[np.arange(len(votes)), self._places(member.predict(own, **params))] = 1
        return votes

    def _places(self, labels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._member_classes_, labels)

    def _decide(self, n: int, X: Rows, **params: object) -> np.ndarray:
        """A member's decision function, in which the classes that it missed lose to all others."""
        member, n_classes = self.estimators_[n], len(self.classes_)
        own, places = _columns(X, self.estimators_features_[n]), self._places(member.classes_)
        values = member.decision_function(own, **params) if len(places) > 1 else np.ones(X.shape[0])
        if len(places) == n_classes:
            return values
        is_missed = ~np.isin(range(n_classes), places)
        if n_classes == 2:
            return values if is_missed[0] else -values
        if getattr(self.estimator_, "decision_function_shape", None) == "ovo":
            first, second = (is_missed[side] for side in np.triu_indices(n_classes, 1))
            pairs = np.tile(1.0 * second - first, (len(values), 1))  # positive for the first
            if len(places) > 1:
                pairs[:, ~(first | second)] = values if values.ndim == 2 else -values[:, None]
            return pairs
        scores = np.zeros((len(values), n_classes))
        scores[:, places] = (
            values if values.ndim == 2 else np.c_[-values, values][:, -len(places) :]
        )
        return rule_out(scores, is_missed)

    def _callee(self) -> str:
        return "predict_proba" if hasattr(self._template(), "predict_proba") else "predict"

    def _routed(self, caller: str, callee: str, params: dict[str, object]) -> dict[str, object]:
        is_routed = params and get_config()["enable_metadata_routing"]
        return process_routing(self, caller, **params).estimator[callee] if is_routed else params

    def _shares(self, X: Matrix, caller: str, params: dict[str, object]) -> np.ndarray:
        if self._are_trees_ and not params:
            rows = check_queries(self, X, sparse=True, check_values=False, allow="nan")
            return self._model.probabilities_of(rows, self._threads())
        X, params = check_for_members(self, X), self._routed(caller, self._callee(), params)
        return np.asarray(sum(self._vote(n, X, **params) for n in range(len(self)))) / len(self)

    @reading
    def predict_proba(self, X: Matrix, **params: object) -> np.ndarray:
        """The mean of the members' probabilities, or of their votes if they have none."""
        return self._shares(X, "predict_proba", params)

    @reading
    def predict_log_proba(self, X: Matrix, **params: object) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._shares(X, "predict_log_proba", params))

    @reading
    def predict(self, X: Matrix, **params: object) -> np.ndarray:
        return self._label(self._shares(X, "predict", params))

    @available_if(lambda self: hasattr(self._template(), "decision_function"))
    @reading
    def decision_function(self, X: Matrix, **params: object) -> np.ndarray:
        """The mean of the members' own. `predict` follows `predict_proba`, not this."""
        X = check_for_members(self, X)
        params = self._routed("decision_function", "decision_function", params)
        return np.asarray(sum(self._decide(n, X, **params) for n in range(len(self)))) / len(self)

    def get_metadata_routing(self) -> Any:
        """The weights are the ensemble's own, and all further arguments the members'."""
        methods = MethodMapping().add(caller="fit", callee="fit")
        methods.add(caller="decision_function", callee="decision_function")
        for caller in "predict", "predict_proba", "predict_log_proba":
            methods.add(caller=caller, callee=self._callee())
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template(), method_mapping=methods)

    def __sklearn_tags__(self) -> Tags:
        return takes_what(super().__sklearn_tags__(), self._template())
