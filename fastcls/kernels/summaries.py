"""Public kernels that summarise labelled rows: class moments, DANN's metric, kernel sums."""

from typing import Any

import numpy as np

from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.dann.shrinkage import choose_shrinkage
from fastcls.kernels.data.checks import (
    as_floats,
    as_indices,
    as_rows,
    as_weights,
    check_flag,
    check_integer,
    check_out,
    check_real,
)
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import kernel_function, overflow
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.scatter import matrix_of
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.threads import Threads


def class_moments(
    X: Any,
    y: Any,
    n_classes: int | None = None,
    *,
    sample_weight: Any = None,
    full: bool = False,
    n_jobs: int | None = None,
) -> Moments:
    """Each class's weight, mean, and sum of squared deviations, in one pass.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
        Class numbers from 0.
    n_classes : int, optional
        By default one more than the largest. Pass it if results are to be merged.
    sample_weight : array-like of shape (n,), optional
    full : bool
        Whether `squares` has a d x d matrix for each class, rather than its diagonal.
    n_jobs : int, optional

    Returns
    -------
    Moments
        `counts`, `means` and `squares`; ``a.merged(b)`` gives those of both sets of rows.
    """
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    labels = as_indices(
        y, "y", 2**31 if n_classes is None else check_integer("n_classes", n_classes, 1), len(rows)
    )
    count = int(labels.max()) + 1 if n_classes is None else int(n_classes)
    require_memory(
        48 * count * (rows.shape[1] + 16) ** (1 + check_flag("full", full)),
        f"Moments of {count:,} classes",
    )
    data = TrainingSet(rows, labels, as_weights(sample_weight, len(rows)), count, Threads(n_jobs))
    if not full:
        return data.moments()
    counts, means, spreads = data.scatter(pooled=False)
    return Moments(counts, means, np.array(list(map(matrix_of, spreads))))


def dann_metric(
    X: Any,
    y: Any,
    queries: Any,
    neighborhood_size: int = 50,
    epsilon: float = 1.0,
    shrinkage: float | None = None,
    *,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """DANN's matrix at each query, shape (m, d, d), as `DANNClassifier.local_metric` gives it.

    `y` holds class numbers from 0, and no `shrinkage` means the best for five voters.
    """
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    labels = np.unique(as_indices(y, "y", 2**31, len(rows)), return_inverse=True)[1]
    queries = as_rows(queries, "queries", rows.shape[1])
    size = min(len(rows), check_integer("neighborhood_size", neighborhood_size, 1))
    options = MetricOptions(size, check_real("epsilon", epsilon, 0), shrinkage=0.0)
    if shrinkage is None:
        shrinkage = choose_shrinkage(rows, labels, None, 5, options, Threads(n_jobs))
    options = options._replace(shrinkage=check_real("shrinkage", shrinkage, 0))
    index = AdaptiveIndex(rows, labels, None, options)
    out = check_out(out, (*queries.shape, rows.shape[1]), float, rows, queries)
    return index.metrics(queries, Threads(n_jobs), out)


def kernel_product(
    X: Any,
    coef: Any,
    queries: Any,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> np.ndarray:
    """``gram_matrix(queries, X, ...) @ coef`` in float64, without storing the matrix.

    `coef` has shape (n,) or (n, outputs), and the result (m,) or (m, outputs).
    """
    rows, threads = as_rows(X, "X"), Threads(n_jobs)
    coefs = as_floats(coef, "coef", len(rows), *[None] * (np.ndim(coef) > 1))
    queries = as_rows(queries, "queries", rows.shape[1])
    function = kernel_function(kernel, 1 / rows.shape[1] if gamma is None else gamma, degree, coef0)
    if not len(queries):
        return np.empty((0, *coefs.shape[1:]))
    embedding = Embedding(function, np.zeros(rows.shape[1]), Form("float64"))
    ends = np.array([0, len(rows)])
    sums = KernelSums(
        embedding, rows, np.arange(len(rows)), ends, coefs.reshape(len(rows), -1).T, threads
    )(queries, threads)
    if not np.isfinite(sums).all():
        raise overflow(function, np.float64)
    return sums.reshape(len(queries), *coefs.shape[1:])
