"""The public function for class moments."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_indices, as_rows, as_weights
from fastcls.kernels.data.parameters import check_flag, check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.scatter import matrix_of
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import Threads, require_memory


def class_moments(
    X: Matrix,
    y: ArrayLike,
    n_classes: int | None = None,
    *,
    sample_weight: ArrayLike | None = None,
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
        48 * count * (rows.shape[1] + 16) ** (2 if check_flag("full", full) else 1),
        f"Moments of {count:,} classes",
    )
    data = TrainingSet(rows, labels, as_weights(sample_weight, len(rows)), count, Threads(n_jobs))
    if not full:
        return data.moments()
    counts, means, spreads = data.scatter(pooled=False)
    return Moments(counts, means, np.array(list(map(matrix_of, spreads))))
