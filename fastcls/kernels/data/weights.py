"""What a row's weight means where a formula counts rows."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats
from fastcls.kernels.data.parameters import check_choice
from fastcls.runtime import Array


def weight_unit(weights: Array, n_rows: int | None = None) -> float:
    """The weight that counts as one row: 1, or the mean of the positive weights if that is less.

    Weights above 1 are repeats. Weights that sum to 1 must not turn many rows into one.
    With `n_rows`, these are the totals of that many.
    """
    mean = float(weights.sum() / (np.count_nonzero(weights) if n_rows is None else n_rows))
    return mean if mean < 1 - 1e-12 else 1.0


def class_factors(class_weight: ArrayLike | None, totals: Array) -> Array:
    """From None, "balanced" or a factor for each class, whose sample weights sum to `totals`."""
    if class_weight is None:
        return np.ones(len(totals))
    if isinstance(class_weight, str):
        check_choice("class_weight", class_weight, "balanced")
        mean = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean, totals, out=np.zeros(len(totals)), where=totals > 0)
    factors = as_floats(class_weight, "class_weight", len(totals))
    if factors.min() < 0 or not (factors * totals).any():
        raise ValueError("class_weight is negative, or leaves every row with zero weight.")
    return factors
