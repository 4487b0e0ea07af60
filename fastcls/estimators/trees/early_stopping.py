"""Watching gradient boosting's scores on training and validation rows, to end it early."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import check_consistent_length, column_or_1d

from fastcls.estimators.common.targets import row_weights
from fastcls.kernels.data.checks import check_choice, check_flag, check_integer, check_real
from fastcls.kernels.trees.boosting import mean_loss
from fastcls.kernels.trees.predictor import Predictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime.memory import frozen

_SCORED_ROWS = 10_000  # of the training rows, for a scorer; more also turn early stopping on


class Rows(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, picks: Any) -> "Rows":
        return Rows(frozen(self.rows[picks]), self.labels[picks], self.weights[picks])


def _given_rows(model: Any, X_val: Any, y_val: Any, sample_weight_val: Any) -> Rows:
    if X_val is None or y_val is None or model.early_stopping is False:
        raise ValueError("Validation data needs X_val, y_val and early stopping.")
    check_consistent_length(X_val, y_val := column_or_1d(y_val))
    if not np.isin(y_val, model.classes_).all():
        raise ValueError("y_val has labels that y lacks.")
    labels, weights = (
        np.searchsorted(model.classes_, y_val),
        row_weights(sample_weight_val, len(y_val)),
    )
    return Rows(model._check_queries(X_val), labels, weights)


def _draw_held(labels: np.ndarray, usable: np.ndarray, fraction: Any, seed: int) -> np.ndarray:
    """An even share of each class. scikit-learn's split goes through lists, deaf to Ctrl-C."""
    count = math.ceil(check_real("validation_fraction", fraction) * len(usable) - 1e-9)
    if not 0 < count < len(usable):
        raise ValueError(f"validation_fraction would hold out {count} of {len(usable)} rows.")
    order = np.random.default_rng(seed).permutation(usable)
    order = order[np.argsort(labels[order].astype(np.min_scalar_type(labels.max())), kind="stable")]
    return np.sort(order[(2 * np.arange(count) + 1) * len(usable) // (2 * count)])


class Watch:
    """Rows that it holds out of `training` lose their weight there."""

    def __init__(
        self, model: Any, training: Rows, given: tuple[Any, Any, Any], earlier: Any
    ) -> None:
        self.model, self.held_out = model, None
        self.patience = check_integer("n_iter_no_change", model.n_iter_no_change, 1)
        self.tol = check_real("tol", model.tol, 0)
        if isinstance(model.early_stopping, str):
            check_choice("early_stopping", model.early_stopping, "auto")
            self.is_on = len(training.rows) > _SCORED_ROWS
        else:
            self.is_on = check_flag("early_stopping", model.early_stopping)
        if any(part is not None for part in given):
            self.is_on, self.held_out = True, _given_rows(model, *given)
        elif self.is_on and (fraction := model.validation_fraction) is not None:
            usable = np.flatnonzero(training.weights)
            fraction = fraction / len(usable) if isinstance(fraction, Integral) else fraction
            held = _draw_held(training.labels, usable, fraction, model._seed_)
            self.held_out, training.weights[held] = training.take(held), 0
        self.by_loss, used = (
            isinstance(model.scoring, str) and model.scoring == "loss",
            np.flatnonzero(training.weights),
        )
        self.some: Any = slice(None) if self.by_loss else used[:: len(used) // _SCORED_ROWS + 1]
        self.training = training.take(self.some)
        self.train_scores = list(earlier.train_score_) if earlier else []
        self.validation_scores = list(earlier.validation_score_) if earlier else []

    def _rate(self, own: Rows, scores: np.ndarray) -> float:
        model = self.model
        if self.by_loss:
            return -mean_loss(
                np.ascontiguousarray(scores.T), own.labels, own.weights, model._threads()
            )
        model._derived_["watched"] = own.rows, scores
        extra = {"sample_weight": own.weights} if np.ptp(own.weights) else {}
        return check_scoring(model, model.scoring)(
            model, own.rows, model.classes_[own.labels], **extra
        )

    def _record(self, scores: np.ndarray) -> None:
        self.train_scores.append(self._rate(self.training, scores[:, self.some].T))
        if self.held_out:
            self.validation_scores.append(self._rate(self.held_out, self.held_scores))

    def start(self, scores: np.ndarray) -> None:
        """`scores` are the booster's, here and below."""
        if self.held_out:
            self.held_scores = self.model._scores_of(self.held_out.rows)
        if self.is_on and not self.train_scores:
            self._record(scores)

    def has_stalled(self, trees: list[Tree], scores: np.ndarray) -> bool:
        """Take in a round."""
        if not self.is_on:
            return False
        if self.held_out:
            Predictor(trees).add_to(
                self.held_scores, self.held_out.rows, self.model._threads().quiet()
            )
        self._record(scores)
        history, count = (
            self.validation_scores if self.held_out else self.train_scores,
            self.patience,
        )
        return len(history) > count and not max(history[-count:]) > history[-count - 1] + self.tol
