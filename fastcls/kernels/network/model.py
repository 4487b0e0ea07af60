"""A trained network."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from fastcls.kernels.data.checks import as_dense_or_sparse, float_dtype
from fastcls.kernels.data.design import design
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import Layout, layout
from fastcls.kernels.stats.model import ProbabilityModel
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime import NOT_RUN, Array, Outcome, Threads, cached


class History(NamedTuple):
    """What training has recorded, and needs in order to go on."""

    loss_curve: tuple[float, ...] = ()
    validation_scores: tuple[float, ...] = ()
    best_loss: float = np.inf
    n_seen: int = 0  # rows, in all epochs
    n_idle: int = 0  # epochs without progress
    moments: tuple | None = None  # the steps, the rate, the velocities and Adam's squares
    random: tuple | None = None  # the state of the stream


@dataclass(frozen=True, eq=False)
class NetworkModel(ProbabilityModel):
    """Weights as in `MLPClassifier`. A multilabel one predicts a 0/1 matrix."""

    coefs: list[Array]
    intercepts: list[Array]
    activation: str
    is_multilabel: bool
    history: History = field(default_factory=History)
    outcome: Outcome = NOT_RUN

    @property
    def is_softmax(self) -> bool:
        return len(self.domain.is_absent) > 2 and not self.is_multilabel

    def layout(self, is_sparse: bool = False) -> Layout:
        sizes = [self.domain.n_features, *map(len, self.intercepts)]
        n_classes = len(self.domain.is_absent)
        n_outputs = n_classes if self.is_softmax or self.is_multilabel else 1
        if list(map(np.shape, self.coefs)) != list(pairwise(sizes)) or sizes[-1] != n_outputs:
            raise ValueError("coefs_ and intercepts_ do not lead from the features to the outputs.")
        dtype = float_dtype(np.asarray(self.coefs[0]).dtype)
        return layout(sizes, self.activation, self.is_softmax, dtype, is_sparse=is_sparse)

    @cached
    def packed(self) -> tuple[Layout, Array]:
        net = self.layout()
        return net, net.packed(self.coefs, self.intercepts)

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        return as_dense_or_sparse(X, self.domain.n_features, threads)

    def scores_of(self, rows: Rows, threads: Threads, only_winners: bool = False) -> Array:
        net, flat = self.packed
        if not isinstance(rows, np.ndarray):
            net, rows = self.layout(is_sparse=True), design(rows)
        return batch.outputs(net, flat, rows, threads, None, only_winners)

    def winners_of(self, rows: Rows, threads: Threads) -> Array:
        if self.is_multilabel:
            return (self.scores_of(rows, threads) > 0).astype(int)
        if self.is_softmax and not self.domain.is_absent.any():
            return self.scores_of(rows, threads, only_winners=True)
        return super().winners_of(rows, threads)

    def probabilities_of(self, rows: Rows, threads: Threads, take_log: bool = False) -> Array:
        if self.is_multilabel:
            return (log_expit if take_log else expit)(self.scores_of(rows, threads))
        return softmax(self.logits_of(rows, threads), threads, take_log)
