"""A trained support vector classifier: from its machines' values to classes and probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastcls.kernels.data.types import Rows
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.multiclass.coding import Code, all_pairs
from fastcls.kernels.stats.model import ProbabilityModel, rule_out
from fastcls.kernels.svm.calibration import couple, normalise
from fastcls.kernels.svm.prediction import KernelModel
from fastcls.runtime import Array, Threads, cached


@dataclass(frozen=True, eq=False)
class SVMModel(KernelModel, ProbabilityModel):
    """`dual_coef`, `intercept` and `coef` are as in scikit-learn.

    A machine's value is positive for a pair's first class.
    """

    coef: Array | None  # for the linear kernel
    by_pairs: bool
    distinct: Array  # the support vectors without their copies,
    starts: Array  # class by class,
    distinct_coef: Array  # and their coefficients, as in `Machines`
    sigmoids: Array  # (2, machines or 0): Platt's A and B
    follows_probabilities: bool
    decode: str
    break_ties: bool
    C: float
    n_steps: Array  # of each machine

    def _terms(self) -> tuple[Array, Array, Array, Array]:
        return self.distinct, self.starts, self.distinct_coef, self._sign * self.intercept

    @property
    def _sign(self) -> float:
        return public_sign(len(self.domain.is_absent))

    def _prepared(self) -> Callable[[Rows, Threads], Array]:
        if self.coef is None:
            return super()._prepared()
        return LinearScores(self._sign * self.coef, self._sign * self.intercept).scores

    @cached
    def _code(self) -> Code:
        return all_pairs(len(self.domain.is_absent))

    def decoded(self, values: Array, ties_stay: bool = False) -> Array:
        if self.by_pairs:
            rule = "count" if ties_stay and self.decode == "vote" else self.decode
            values = self._code.decode(-values, rule)
        return rule_out(values, self.domain.is_absent)

    def _probabilities(self, values: Array) -> Array:
        logits, present = -(values * self.sigmoids[0] + self.sigmoids[1]), ~self.domain.is_absent
        shares = np.zeros((len(values), len(present)))
        if self.by_pairs:
            first, second = np.triu_indices(len(present), 1)
            shares[:, present] = couple(logits[:, present[first] & present[second]], present.sum())
        else:
            shares[:, present] = normalise(logits[:, present])
        return shares

    def _winners(self, values: Array) -> Array:
        if self.follows_probabilities:
            return self._probabilities(values).argmax(axis=1)
        if len(self.domain.is_absent) == 2:
            return (values[:, 0] < 0).view(np.int8)
        return self.decoded(values, not self.break_ties).argmax(axis=1)

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        return self.apply(np.negative if self._sign < 0 else self.decoded, rows, threads)

    def winners_of(self, rows: Rows, threads: Threads) -> Array:
        return self.apply(self._winners, rows, threads)

    def probabilities_of(self, rows: Rows, threads: Threads) -> Array:
        if not self.sigmoids.size:
            raise ValueError("Probabilities need a fit with probability=True.")
        return self.apply(self._probabilities, rows, threads)


def public_sign(n_classes: int) -> float:
    """scikit-learn's values are positive for a pair's first class, but the second of just two."""
    return -1.0 if n_classes == 2 else 1.0
