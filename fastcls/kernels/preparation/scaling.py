"""Mapping each column's range onto one range."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats, as_rows, require_finite
from fastcls.kernels.data.parameters import check_flag, check_real, check_start
from fastcls.kernels.data.ranges import rows_to_fold
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.stats.training_set import Data, widest, without_labels
from fastcls.runtime import Array, Threads, aligned, cached, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum

_LANES, _TASK_CELLS = 8, 2**18


class Stretch(NamedTuple):
    """(x - start) / span * width + low, held between `least` and `most`, in float64.

    Dividing, rather than multiplying by an inverse, takes the ends of a range exactly to the ends.
    """

    starts: Array
    spans: Array
    widths: Array
    lows: Array
    least: float = -np.inf
    most: float = np.inf


@worker
def _stretch(
    task: int, _: int, cells: Array, rule: Stretch, length: int, out: Array, probes: Array
) -> None:
    period, probe = len(rule.starts), fill(cells, 0.0, _LANES)
    for first in range(task * length, minimum((task + 1) * length, len(cells)), period):
        own = out[: first + period]
        for j in range(0, minimum(period, len(cells) - first), _LANES):
            values = load_rest(cells, first + j, _LANES)
            share = (convert(values, rule.starts) - load_rest(rule.starts, j, _LANES)) / load_rest(
                rule.spans, j, _LANES
            )
            result = fma(share, load_rest(rule.widths, j, _LANES), load_rest(rule.lows, j, _LANES))
            store_rest(
                own, first + j, convert(minimum(maximum(result, rule.least), rule.most), out)
            )
            probe = fma(values, 0.0, probe)
    probes[task] = lane_sum(probe)


def stretch(rows: Array, rule: Stretch, threads: Threads) -> Array:
    """In the rows' dtype. It finds NaN and infinity itself."""
    if (fold := rows_to_fold(rows)) > 1:
        rule = Stretch._make([*np.tile(rule[:4], fold), *rule[4:]])
    out = aligned(rows.shape, rows.dtype)
    length = len(rule.starts) * (1 + _TASK_CELLS // len(rule.starts))
    probes = np.empty(-(-rows.size // length))
    threads.run(_stretch, len(probes), rows.reshape(-1), rule, length, out.reshape(-1), probes)
    if probes.any():
        require_finite(rows)
    return out


@dataclass(frozen=True, eq=False)
class RangeModel:
    """Takes each feature's range to that from `low` to `high`, and a constant one to the middle."""

    starts: Array
    spans: Array
    ends: Array
    low: float
    high: float
    clip: bool

    @cached
    def maps(self) -> tuple[Stretch, Stretch]:
        """There and back."""
        starts, spans, low, high = np.array(self.starts), np.array(self.spans), self.low, self.high
        is_flat = spans <= 4 * np.spacing(np.abs(starts))
        widths = np.full(len(spans), high - low)
        lows = np.where(is_flat, low / 2 + high / 2, low)
        limits = (low, high) if self.clip else (-np.inf, np.inf)
        return Stretch(starts, spans + is_flat, widths * ~is_flat, lows, *limits), Stretch(
            lows, widths, spans, starts
        )

    def transform(self, X: Matrix, *, inverse: bool = False, n_jobs: int | None = None) -> Array:
        rows = as_rows(X, "X", len(self.starts))
        return stretch(rows, self.maps[check_flag("inverse", inverse)], Threads(n_jobs))


def fit_range_scaler(
    X: Data,
    *,
    sample_weight: ArrayLike | None = None,
    feature_range: tuple[float, float] = (-1, 1),
    clip: bool = False,
    start: RangeModel | None = None,
    n_jobs: int | None = None,
) -> RangeModel:
    """As `RangeScaler`. With `start`, the ranges include that model's."""
    if np.shape(feature_range) != (2,):
        raise ValueError(f"feature_range must be two numbers, got {feature_range!r}.")
    low = check_real("feature_range", feature_range[0])
    high = check_real("The top of feature_range", feature_range[1], low, strict=True)
    bounds = without_labels(X, sample_weight, n_jobs).ranges()
    check_start(start, RangeModel)
    if start is not None:
        bounds = widest(bounds, as_floats([start.starts, start.ends], "start", *bounds.shape))
    if (bounds[1] / 2 - bounds[0] / 2).max() > 8e307:
        raise ValueError("The range of X is outside float64's.")
    return RangeModel(
        bounds[0], bounds[1] - bounds[0], bounds[1], low, high, check_flag("clip", clip)
    )
