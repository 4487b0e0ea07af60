"""What bagging and forests share: members on resampled rows, averaged, and out-of-bag scores."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import check_random_state

from fastcls.estimators.common.base import ProbabilityClassifier
from fastcls.estimators.common.parameters import count_of
from fastcls.estimators.common.state import derived_from, reading, states_of
from fastcls.estimators.common.targets import Targets, class_factors
from fastcls.estimators.common.validation import check_queries
from fastcls.estimators.trees.tree import DecisionTreeClassifier, checked_predictor, trees_of
from fastcls.kernels.data.checks import check_flag, check_integer
from fastcls.kernels.trees.bins import bin_rows
from fastcls.kernels.trees.bootstrap import Draws, plan_draws
from fastcls.kernels.trees.classes import ClassGrower
from fastcls.kernels.trees.predictor import Predictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads


def _accuracy(truths: np.ndarray, winners: np.ndarray, sample_weight: Any = None) -> float:
    return float(np.average(truths == winners, weights=sample_weight))


def _takes_weights(score: Callable[..., float]) -> bool:
    return "sample_weight" in inspect.signature(score).parameters


class Ensemble(MetaEstimatorMixin, ProbabilityClassifier):
    n_estimators: int
    max_samples: Any
    bootstrap: bool
    oob_score: Any
    warm_start: bool
    random_state: Any
    estimator_: Any
    estimators_: list[Any]
    _draws_: list[tuple[Any, ...]]

    def _plan(self, n_rows: int, weights: np.ndarray) -> Draws:
        """Take over the members of a warm start, and say how to draw rows for the rest."""
        wanted = check_integer("n_estimators", self.n_estimators, 1)
        earlier = self._kept(self.warm_start)
        self.estimators_, self._draws_ = (
            (list(earlier.estimators_), list(earlier._draws_)) if earlier is not None else ([], [])
        )
        if wanted < len(self.estimators_):
            raise ValueError(
                f"n_estimators must be at least the {len(self)} that warm_start keeps."
            )
        if wanted == len(self.estimators_):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
        if not check_flag("bootstrap", self.bootstrap) and self.oob_score:
            raise ValueError("Out of bag estimation is only available if bootstrap=True.")
        if not callable(self.oob_score):
            check_flag("oob_score", self.oob_score)
        total = max(weights.sum(), n_rows * (weights.mean() < 1)) if self.bootstrap else n_rows
        share = self.max_samples
        if self.bootstrap and isinstance(share, float) and 1 < share < np.inf:
            share, total = 1.0, share * total
        count = n_rows if share is None else count_of("max_samples", share, total)
        if not self.bootstrap and count > n_rows:
            raise ValueError(f"max_samples={count} must be at most {n_rows} without replacement.")
        seeds, first = (
            check_random_state(self.random_state).randint(2**31 - 1, size=wanted),
            len(self),
        )
        draws = plan_draws(seeds[first:], first, count, weights, bool(self.bootstrap))
        self._draws_.append(tuple(draws))
        return draws

    def _grow(
        self,
        template: DecisionTreeClassifier,
        rows: np.ndarray,
        classes: np.ndarray,
        labels: np.ndarray,
        draws: Draws,
        features: np.ndarray | None,
        loop: Loop,
    ) -> Iterator[tuple[Tree, int]]:
        """Each new tree and its seed, from rows that are binned once. Trees know `classes`."""
        threads, n_trees = loop.threads, len(draws.seeds)
        settings = template._settings(
            len(rows), rows.shape[1] if features is None else features.shape[1]
        )
        bins = bin_rows(
            rows, np.ones(len(rows)) if draws.weights is None else draws.weights, threads
        )
        grower = ClassGrower(rows, bins, labels, len(classes), settings, max(1, n_trees), threads)
        for at in range(0, n_trees, grower.batch_size):
            own = slice(at, at + grower.batch_size)
            weights = draws.row_weights(own, threads)
            for line in weights if template.class_weight is not None else ():
                line *= np.asarray(class_factors(template.class_weight, classes, labels, line))[
                    labels
                ]
                if not line.any():
                    raise ValueError("class_weight leaves a tree's rows with zero weight.")
            trees = grower.grow(
                weights, draws.seeds[own], None if features is None else features[own]
            )
            yield from zip(trees, draws.seeds[own], strict=True)
            loop.report(own.stop / n_trees)

    def _each_count(self) -> Iterator[np.ndarray]:
        for draws in (Draws(*fields) for fields in self._draws_):
            for at in range(len(draws.seeds)):
                yield draws.counts(slice(at, at + 1), Threads(1))[0]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, ascending. They are drawn again when this is read."""
        n_draws = sum(len(own.seeds) * own.size for own in map(Draws._make, self._draws_))
        require_memory(8 * n_draws, "estimators_samples_")
        return [
            np.repeat(np.arange(len(counts)), counts.astype(int)) for counts in self._each_count()
        ]

    def _score_out_of_bag(
        self, targets: Targets, vote: Callable[[int, np.ndarray], np.ndarray]
    ) -> None:
        """vote(member, rows) gives a member's probabilities. Rows count by their sample weights."""
        labels, weights, _ = targets
        sums = np.zeros((len(labels), len(self.classes_)))
        for member, counts in enumerate(self._each_count()):
            if len(counts) != len(labels):
                raise ValueError("oob_score needs the same rows in every warm start.")
            if len(unseen := np.flatnonzero(counts == 0)):
                sums[unseen] += vote(member, unseen)
        is_scored = sums.any(axis=1)
        if not is_scored.all():
            warnings.warn(
                "Some inputs do not have OOB scores, and are left out: raise n_estimators.",
                stacklevel=4,
            )
        self.oob_decision_function_ = sums / np.where(is_scored, sums.sum(axis=1), 1)[:, None]
        rated = np.flatnonzero(is_scored & (weights > 0))
        truths, winners = self.classes_[labels[rated]], self.classes_[sums.argmax(axis=1)[rated]]
        score = self.oob_score if callable(self.oob_score) else _accuracy
        is_weighed = np.ptp(weights[weights > 0]) and _takes_weights(score)
        extra = {"sample_weight": weights[rated]} if is_weighed else {}
        self.oob_score_ = score(truths, winners, **extra) if len(rated) else np.nan

    def _trees(self) -> list[Tree]:
        """The members, with the ensemble's feature numbers."""
        return trees_of(self.estimators_)

    def _parts(self) -> list[Any]:
        return states_of(self.estimators_)

    @derived_from(lambda self: self._parts())
    def _predictor(self) -> Predictor:
        return checked_predictor(self, self._trees())

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean of the members' probabilities."""
        rows = check_queries(self, X, check_values=False, allow_nan=True)
        predictor = self._predictor
        return predictor.sums(rows, np.zeros(len(self.classes_)), self._threads()) / len(
            predictor.forks.roots
        )

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]
