"""Keeping the perceptron's best weights, for classes that no plane separates."""

import numpy as np

from fastcls.kernels.data.types import Rows
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.linear.perceptron.epochs import (
    BEST_RUN,
    INTERCEPT,
    POCKET_INTERCEPT,
    Perceptrons,
    Problems,
)
from fastcls.runtime import Array, Threads


class ErrorRate:
    """Weighted error rates on some rows; `picks` says which of the problems' rows they are."""

    def __init__(
        self, matrix: Rows, problems: Problems, picks: Array | None, threads: Threads
    ) -> None:
        chosen = slice(None) if picks is None else picks
        self.matrix, self.threads = matrix, threads
        self.is_positive = problems.labels[chosen, None] == problems.positives
        self.weights = problems.rates[chosen] / problems.rates[chosen].sum()

    def errors(self, table: Array) -> Array:
        scores = LinearScores(table[:, :-1], table[:, -1]).scores(self.matrix, self.threads)
        return np.einsum("r,rp->p", self.weights, (scores > 0) != self.is_positive)


class Pocket:
    """Gallant's pocket with a ratchet (1990), which is consulted after each epoch."""

    def __init__(self, error_rate: ErrorRate, n_features: int) -> None:
        count = error_rate.is_positive.shape[1]
        self.error_rate = error_rate
        self.table = np.zeros((count, n_features + 1))
        self.errors = np.full(count, np.inf)

    def review(self, models: Perceptrons) -> None:
        size = self.table.shape[1] - 1
        for weights, column in (models.weights, INTERCEPT), (models.pockets, POCKET_INTERCEPT):
            candidates = np.c_[weights[:, :size], models.scalars[:, column]]
            is_better = (errors := self.error_rate.errors(candidates)) < self.errors
            self.table[is_better], self.errors[is_better] = candidates[is_better], errors[is_better]
        models.scalars[:, BEST_RUN] = 0
