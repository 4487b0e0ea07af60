"""What every fit returns: a frozen record of arrays that can predict."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime import Array, Threads, with_n_jobs


class Domain(NamedTuple):
    """What a model was trained on."""

    n_features: int
    is_absent: Array  # the classes that had no weight, and are never predicted


def rule_out(scores: Array, is_absent: Array) -> Array:
    """Put the absent classes below all others, in place. The scores stay finite."""
    if is_absent.any():
        scores[:, is_absent] = scores[:, ~is_absent].min(axis=1, keepdims=True)
        scores[:, is_absent] -= 1 + np.abs(scores[:, is_absent])
    return scores


def class_logits(scores: Array, is_absent: Array) -> Array:
    """A column for every class, -inf for absent ones. It may overwrite `scores`."""
    if scores.shape[1] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
    if is_absent.any():
        scores[:, is_absent] = -np.inf
    return scores


@dataclass(frozen=True, eq=False)
class Model:
    """A subclass adds its arrays and `scores_of`. The `_of` methods trust their rows.

    The first prediction may prepare something from the arrays, so they must not be written to:
    `dataclasses.replace` gives a changed model.
    """

    domain: Domain

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        """(rows, classes); or for two classes (rows, 1), positive for the second."""
        raise NotImplementedError

    def winners_of(self, rows: Rows, threads: Threads) -> Array:
        return self.logits_of(rows, threads).argmax(axis=1)

    def logits_of(self, rows: Rows, threads: Threads) -> Array:
        return class_logits(self.scores_of(rows, threads), self.domain.is_absent)

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        return as_rows(X, "X", self.domain.n_features, threads)

    def _answer(self, method: Callable[..., Array], X: Matrix, n_jobs: int | None) -> Array:
        threads = Threads(n_jobs)
        if (rows := self.checked(X, threads)).shape[0] == 0:
            raise ValueError("X has no rows.")
        return with_n_jobs(n_jobs, method, rows, threads)

    def decision_function(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """A score for each row and class, shape (n, n_classes). The highest wins."""
        return self._answer(self.logits_of, X, n_jobs)

    def predict(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """Each row's class number."""
        return self._answer(self.winners_of, X, n_jobs).astype(np.intp, copy=False)

    def __getstate__(self) -> dict[str, object]:
        """Without what was prepared, which may suit only this CPU."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class ProbabilityModel(Model):
    """One whose scores are log probabilities, unless it replaces `probabilities_of`."""

    def probabilities_of(self, rows: Rows, threads: Threads) -> Array:
        return softmax(self.logits_of(rows, threads), threads)

    def predict_proba(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """Shape (n, n_classes)."""
        return self._answer(self.probabilities_of, X, n_jobs)
