"""The Minkowski distances, as rules for vector code and as the exact float64 measure."""

import math
from typing import NamedTuple

import numpy as np

from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import load
from fastcls.runtime.simd.lanes import evens_and_odds, lane_sum
from fastcls.runtime.simd.maths import exp, integer_power, log
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, maximum, sqrt


class Norm(NamedTuple):
    """A total grows by `add` for each gap; `root` makes it a distance, and `power` undoes that."""

    p: float

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        return self.add(total, x - y)

    @inline
    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        return total + abs(gap)

    @inline
    def join(self, total: Lanes, other: Lanes) -> Lanes:
        return total + other

    @inline
    def root(self, total: float) -> float:
        return total

    @inline
    def power(self, distance: float) -> float:
        return distance


class Manhattan(Norm):
    pass


class Euclidean(Norm):
    @inline
    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        return fma(gap, gap, total)

    @inline
    def root(self, total: float) -> float:
        return sqrt(total)

    @inline
    def power(self, distance: float) -> float:
        return distance * distance


class Chebyshev(Norm):
    @inline
    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        return maximum(total, abs(gap))

    @inline
    def join(self, total: Lanes, other: Lanes) -> Lanes:
        return maximum(total, other)


class Minkowski(Norm):
    @inline
    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        return total + exp(log(abs(gap)) * self.p)

    @inline
    def root(self, total: float) -> float:
        return total ** (1 / self.p)

    @inline
    def power(self, distance: float) -> float:
        return distance**self.p


class WholeMinkowski(Minkowski):
    """A whole p multiplies, which is faster and keeps ties on integer data exact."""

    @inline
    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        return total + integer_power(abs(gap), int(self.p))


def norm(p: float) -> Norm:
    general = WholeMinkowski if p.is_integer() and p < 2**31 else Minkowski
    return {1.0: Manhattan, 2.0: Euclidean, math.inf: Chebyshev}.get(p, general)(p)


@inline
def _join_pairs(metric: Norm, totals: Lanes) -> Lanes:
    evens, odds = evens_and_odds(totals)
    return metric.join(evens, odds)


@inline
def _total(metric: Norm, row: Array, query: Array, unit: float) -> float:
    """Sums in eight strands and then the rest: NumPy's order, up to 128 features."""
    whole = len(query) & -8
    totals = nothing = fill(query, -0.0, 8)
    for j in range(0, whole, 8):
        gaps = (convert(load(row, j, 8), query) - load(query, j, 8)) / unit
        totals = metric.join(totals, metric.add(nothing, gaps))
    total = _join_pairs(metric, _join_pairs(metric, _join_pairs(metric, totals)))
    for j in range(whole, len(query)):
        gap = (convert(load(row, j, 1), query) - load(query, j, 1)) / unit
        total = metric.join(total, metric.add(fill(gap, -0.0), gap))
    return lane_sum(total)


@inline
def distance(metric: Norm, row: Array, query: Array) -> float:
    """The distance from a float64 query, by direct subtraction in float64."""
    total = _total(metric, row, query, 1.0)
    if 1e-280 < total < 1e300 or total != total:
        return metric.root(total)
    # The powers left float64's range: measure in units of the largest gap.
    unit = _total(Chebyshev(np.inf), row, query, 1.0)
    if unit == 0 or unit == np.inf:
        return unit
    if metric.p < 256:
        unit = math.ldexp(0.5, math.frexp(unit)[1])  # a power of two keeps ties exact
    return unit * metric.root(_total(metric, row, query, unit))


class Rounded(NamedTuple):
    """Queries in the rows' precision, and how far a total computed in it can be off."""

    queries: Array
    slack: Array  # at least each query's distance from its rounded self
    tolerance: float  # on a total, relative
    tiny: float  # on a total, absolute

    @inline
    def limit(self, metric: Norm, query: int, radius: float) -> float:
        """The largest total that a row within `radius` can show."""
        slack = self.slack[query]
        reach = metric.power(radius + slack)
        if metric.p < 1:  # the triangle inequality then holds for totals, not for distances
            reach = metric.power(radius) + metric.power(slack)
        return reach * (1 + self.tolerance) + self.tiny


def round_queries(metric: Norm, queries: Array, dtype: np.dtype) -> Rounded:
    n_queries, n_features = queries.shape
    rounded, slack = queries, np.zeros(n_queries)
    if dtype != queries.dtype:
        with np.errstate(over="ignore"):
            rounded = queries.astype(dtype)
            if not (rounded == queries).all():
                spread = min(np.float64(n_features) ** (1 / metric.p), 1e300)
                slack = np.abs(queries - rounded).max(axis=1) * spread
        rounded.setflags(write=False)
    precision = np.finfo(dtype)
    # One rounding a feature; the rest covers a gap's power, taken through exp and log.
    roundings = n_features + (8 * metric.p + 4000 if isinstance(metric, Minkowski) else 8)
    tolerance = math.expm1(min(700, 2 * roundings * float(precision.eps)))
    return Rounded(rounded, slack, tolerance, float(precision.tiny))
