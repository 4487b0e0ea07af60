"""Keeping wild values out of a basis, where one row's square could outweigh all the other rows."""

from itertools import pairwise

import numpy as np

from fastcls.kernels.stats.samples import Samples
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import Array, frozen

_SUSPECT = 6  # standard deviations from the mean: a column within them is not looked at
_BULK = np.array([0.05, 0.95])  # of each class
_FENCE = 1.5  # times the span of all the classes' bulks, beyond which a value is wild
_SAMPLE_ROWS = 20_000


def _fences(rows: Array, sample: Samples) -> tuple[Array, Array]:
    """A rare class may lie far from the others, so each class has its own bulk."""
    classes = (slice(first, stop) for first, stop in pairwise(sample.starts) if first < stop)
    groups = (
        sample._replace(picks=sample.picks[own], weights=sample.weights[own]) for own in classes
    )
    bulks = np.array([group.quantiles(rows, _BULK) for group in groups])
    low, high = bulks[:, :, 0].min(axis=0), bulks[:, :, 1].max(axis=0)
    reach = np.where(low < high, _FENCE * (high - low), np.inf)  # a mostly constant column has none
    return low - reach, high + reach


def tame_columns(data: TrainingSet) -> tuple[Array | None, Array, Array]:
    """Bounds to clip the columns to, (2, features), or None; and their means and deviations then.

    On a side that has wild values, the bound is the last value that is not wild.
    """
    pooled, ranges = data.moments().pooled(), data.ranges()
    means, deviations = pooled.means[0].copy(), np.sqrt(pooled.squares[0] / pooled.counts[0])
    if not len(
        columns := np.flatnonzero((np.abs(ranges - means) > _SUSPECT * deviations).any(axis=0))
    ):
        return None, means, deviations
    rows, sample = data.sample(_SAMPLE_ROWS)
    values = rows[:, columns].astype(float)
    bounds = np.repeat([[-np.inf], [np.inf]], len(means), axis=1)
    low, high = _fences(values, sample)
    least = values.min(0, where=values >= low, initial=np.inf)
    most = values.max(0, where=values <= high, initial=-np.inf)
    bounds[0, columns] = np.where(ranges[0, columns] < low, least, -np.inf)
    bounds[1, columns] = np.where(ranges[1, columns] > high, most, np.inf)
    if not len(columns := np.flatnonzero(np.isfinite(bounds).any(axis=0))):
        return None, means, deviations
    values = np.clip(rows[:, columns], *bounds[:, columns])
    means[columns] = np.average(values, axis=0, weights=sample.weights)
    deviations[columns] = (
        np.average((values - means[columns]) ** 2, axis=0, weights=sample.weights) ** 0.5
    )
    return bounds, means, deviations


def clipped(rows: Array, bounds: Array | None) -> Array:
    return rows if bounds is None else frozen(np.clip(rows, *bounds))
