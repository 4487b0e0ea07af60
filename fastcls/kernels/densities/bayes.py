"""Bayes' rule: priors p_k and densities h_k give the posterior p_k h_k(x) / sum of p_i h_i(x)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats
from fastcls.kernels.data.parameters import per_class
from fastcls.kernels.stats.model import Domain, ProbabilityModel
from fastcls.runtime import Array, Threads, cached

_FAR = -1e9  # a log density


def class_priors(priors: ArrayLike | None, totals: Array) -> Array:
    """Those given, checked and normalised; by default the classes' shares of the weight."""
    if priors is None:
        return totals / totals.sum()
    given = as_floats(per_class("priors", priors, len(totals)), "priors", len(totals))
    if given.min() < 0:
        raise ValueError(f"priors must be non-negative numbers, got {priors!r}.")
    if not given[totals > 0].any():
        raise ValueError("priors are zero for every class that has rows.")
    return given / given.sum()


def present_shares(priors: Array, totals: Array) -> Array:
    """The priors among the classes that have rows."""
    return priors * (totals > 0) / priors[totals > 0].sum()


def bayes_domain(n_features: int, totals: Array, priors: Array) -> Domain:
    return Domain(n_features, (totals == 0) | (priors == 0))


@dataclass(frozen=True, eq=False)
class BayesModel(ProbabilityModel):
    priors: Array

    def log_densities_of(self, rows: Array, threads: Threads) -> Array:
        """(rows, classes), up to a term that a row's classes share."""
        raise NotImplementedError

    @cached
    def log_priors(self) -> Array:
        is_possible = ~self.domain.is_absent & (self.priors > 0)
        if self.priors.min() < 0 or not is_possible.any():
            raise ValueError("priors_ must not be negative, nor all zero.")
        return np.log(self.priors, out=np.full(len(self.priors), -np.inf), where=is_possible)

    def scores_of(self, rows: Array, threads: Threads) -> Array:
        logs = self.log_densities_of(rows, threads)
        logs += self.log_priors
        return logs


class DensityModel(BayesModel):
    """One whose log densities are whole, and may be -inf."""

    def scores_of(self, rows: Array, threads: Threads) -> Array:
        logs = self.log_densities_of(rows, threads)
        # Far from every class the priors would be lost to rounding; where none can be, they decide.
        if logs.min() < _FAR:
            tops = logs[:, ~self.domain.is_absent].max(axis=1)
            logs[tops == -np.inf] = 0
            logs -= np.where((-np.inf < tops) & (tops < _FAR), tops, 0)[:, None]
        logs += self.log_priors
        return logs
