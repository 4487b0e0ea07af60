"""Logistic regression on plain arrays."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dense_or_sparse, as_floats, as_indices, as_weights
from fastcls.kernels.data.parameters import (
    check_flag,
    check_integer,
    check_real,
    check_share,
    check_start,
)
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.linear.logistic import solver
from fastcls.kernels.linear.logistic.loss import Passes, log_loss
from fastcls.kernels.linear.logistic.solver import LogisticOptions
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.multiclass.coding import positive_classes
from fastcls.kernels.stats.model import ProbabilityModel
from fastcls.kernels.stats.training_set import Data, Part, as_training_set
from fastcls.runtime import Array, Threads


class LogisticModel(LinearModel, ProbabilityModel):
    """A `LinearModel` whose scores are log-odds."""


def fit_logistic(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    C: float = 1.0,
    l1_ratio: float = 0.0,
    fit_intercept: bool = True,
    tol: float = 1e-4,
    max_iter: int = 100,
    start: LinearModel | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LogisticModel:
    """As `LogisticRegression`; X may be sparse. `start` is a model to begin from."""
    strength = 0.0 if math.inf == C else 1 / check_real("C", C, 0, strict=True)
    options = LogisticOptions(
        l1=strength * check_share("l1_ratio", l1_ratio),
        l2=strength * (1 - float(l1_ratio)),
        has_intercept=check_flag("fit_intercept", fit_intercept),
        tol=check_real("tol", tol, 0),
        max_iter=check_integer("max_iter", max_iter, 0),
    )
    check_start(start, LinearModel)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse", start=start)
    present, size = np.flatnonzero(data.totals), data.n_features
    if data.is_in_memory:
        (rows, labels, weights), whole = data.part[:3], None
    else:
        rows, sample, _ = data.preview(8 * size)
        labels, weights, whole = sample.labels, sample.weights, Passes(data, present)
    # A column for each class, in which a pair's single column belongs to its second.
    table = np.zeros((size + 1, data.n_classes))
    columns = present[1:] if len(present) == 2 else present
    own, first = positive_classes(data.n_classes), None
    if start is not None:
        coef = as_floats(start.coef, "start", len(own), size)
        table[:, own] = np.c_[coef, as_floats(start.intercept, "start", len(own))].T
        first, table = table[:, columns], np.zeros_like(table)
    n_iter, is_converged = 0, True
    with data.loop(max_time) as loop:
        if not options.max_iter:
            table[:, columns], is_converged = 0 if first is None else first, False
        elif len(present) > 1:
            labels = np.minimum(np.searchsorted(present, labels), len(present) - 1)
            found = solver.train(
                Part(rows, labels, weights, len(present)), first, options, loop, whole
            )
            table[:, columns], n_iter, is_converged = found
    coef, intercept = table[:-1, own].T.copy(), table[-1, own]
    return LogisticModel(data.domain(), coef, intercept, loop.outcome(n_iter, is_converged))


def logistic_gradient(
    X: Matrix,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[float, Array, Array]:
    """The summed multinomial log loss, and its gradients in (classes, d) `coef` and `intercept`."""
    rows = as_dense_or_sparse(X, None, Threads(n_jobs))
    (n_rows, n_features), coef = rows.shape, as_floats(coef, "coef", None, rows.shape[1])
    labels, weights = as_indices(y, "y", len(coef), n_rows), as_weights(sample_weight, n_rows)
    loss = log_loss(Part(rows, labels, weights, len(coef)), np.zeros(n_features), Threads(n_jobs))
    value, gradient = loss(np.c_[coef, as_floats(intercept, "intercept", len(coef))].T)
    return value, gradient[:-1].T, gradient[-1]
