"""What bagging and forests share: members on resampled rows, averaged, and out-of-bag scores."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin

from fastcls.estimators.common.base import ProbabilityClassifier
from fastcls.estimators.common.state import derived_from, states_of
from fastcls.estimators.common.targets import Targets, class_weight_array
from fastcls.estimators.trees.tree import checked_model, trees_of
from fastcls.kernels import ForestModel, TreeModel, fit_forest
from fastcls.kernels.data.parameters import check_flag, check_integer
from fastcls.kernels.data.types import Seed
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.kernels.trees.bootstrap import Draws, each_count, out_of_bag
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime import require_memory


def _accuracy(
    truths: np.ndarray, winners: np.ndarray, sample_weight: np.ndarray | None = None
) -> float:
    is_right = (truths == winners).reshape(len(truths), -1).all(axis=1)
    return float(np.average(is_right, weights=sample_weight))


def _takes_weights(score: Callable[..., float]) -> bool:
    return "sample_weight" in inspect.signature(score).parameters


class Ensemble(MetaEstimatorMixin, ProbabilityClassifier):
    n_estimators: int
    max_samples: float | None
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    warm_start: bool
    random_state: Seed
    estimator_: Any
    estimators_: list[BaseEstimator]
    _draws_: list[tuple]

    _least_classes = 1

    def _keep_members(self) -> None:
        """Take over the members of a warm start."""
        wanted = check_integer("n_estimators", self.n_estimators, 1)
        earlier = self._kept(self.warm_start)
        self.estimators_ = list(earlier.estimators_) if earlier else []
        self._draws_ = list(earlier._draws_) if earlier else []
        if wanted < len(self):
            raise ValueError(
                f"n_estimators must be at least the {len(self)} that warm_start keeps."
            )
        if wanted == len(self):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=4)
        if not check_flag("bootstrap", self.bootstrap) and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        if not callable(self.oob_score):
            check_flag("oob_score", self.oob_score)

    def _grow(self, data: TrainingSet, classes: Any, **given: object) -> ForestModel:
        """The new trees, as `estimator_` describes them. They know `classes`."""
        template = self.estimator_
        class_weight = class_weight_array(template.class_weight, classes)
        model = self._backend(
            fit_forest,
            data,
            first=len(self),
            class_weight=class_weight,
            **template._options(),
            **given,
        )
        if model.draws:
            self._draws_.append(tuple(model.draws))
        return model

    @property
    def _n_samples_bootstrap(self) -> int:
        """This and the next are scikit-learn's names, which tools for out-of-bag errors read."""
        return Draws(*self._draws_[-1]).size

    @property
    def _sample_weight(self) -> np.ndarray:
        draws = Draws(*self._draws_[-1])
        return np.ones(draws.n_rows) if draws.weights is None else draws.weights

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, ascending. They are drawn again when this is read."""
        batches = list(map(Draws._make, self._draws_))
        require_memory(8 * sum(len(own.seeds) * own.size for own in batches), "estimators_samples_")
        return [
            np.arange(len(own), dtype=np.int32).repeat(own.astype(int))
            for own in each_count(batches)
        ]

    def _score_out_of_bag(
        self, targets: Targets, vote: Callable[[int, np.ndarray], np.ndarray]
    ) -> None:
        """vote(member, rows) gives a member's probabilities. Rows count by their sample weights."""
        labels, weights = targets.labels, targets.weights
        shape = len(labels), len(targets.totals)
        sums = out_of_bag(map(Draws._make, self._draws_), vote, shape)
        is_scored = sums.any(axis=1)
        if labels.ndim == 1:
            self.oob_decision_function_ = sums
            truths, winners = self.classes_[labels], self._label(sums)
        else:
            if len({*map(len, self.classes_)}) > 1:
                raise ValueError("oob_score needs as many classes in each output as in the others.")
            shares: Any = np.hsplit(sums * labels.shape[1], labels.shape[1])
            self.oob_decision_function_ = np.stack(shares, axis=2)
            truths, winners = np.concatenate(self.classes_)[labels], self._label(shares)
        if not is_scored.all():
            warnings.warn(
                "Some inputs do not have OOB scores, and are left out: raise n_estimators.",
                stacklevel=4,
            )
        rated = np.flatnonzero(is_scored & (weights > 0))
        score = self.oob_score if callable(self.oob_score) else _accuracy
        is_weighed = np.ptp(weights[weights > 0]) and _takes_weights(score)
        extra = {"sample_weight": weights[rated]} if is_weighed else {}
        self.oob_score_ = score(truths[rated], winners[rated], **extra) if len(rated) else np.nan

    def _trees(self) -> list[Tree]:
        """The members, with the ensemble's feature numbers."""
        return trees_of(self.estimators_)

    def _parts(self) -> list[Any]:
        return states_of(self.estimators_)

    @derived_from(lambda self: self._parts())
    def _model(self) -> TreeModel:
        return checked_model(self, self._trees())

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]
