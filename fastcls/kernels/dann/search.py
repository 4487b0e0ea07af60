"""The k rows nearest in each query's own metric.

The rows lie in panels in k-d order. A panel is passed over if its box is too far away even along
the metric's flattest direction. Otherwise the register tile applies the metric's factor in
float32, a group of its rows at a time, until every partial sum is too large. What survives is
measured in float64, which alone decides the answer.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.dann.metric import (
    FULL,
    LANES,
    LocalMetric,
    Neighborhoods,
    Workspace,
    local_metric,
    padded,
    workspaces,
)
from fastcls.kernels.neighbors.heap import Heaps, new_heaps
from fastcls.kernels.neighbors.ordering import kd_order
from fastcls.runtime.access import element, load, store
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import aligned
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import Product, group_from, pack, panel_width, tile, tile_of
from fastcls.runtime.vectors import (
    Lanes,
    bits,
    convert,
    fill,
    fma,
    lane_sum,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
)

_EPSILON_32 = float(np.finfo(np.float32).eps)


class Cells(NamedTuple):
    """Rows as float32 offsets from their panel's centre, each feature in its own unit."""

    order: np.ndarray
    panels: np.ndarray
    centres: np.ndarray
    reaches: np.ndarray  # the half-widths of each panel's box
    units: np.ndarray


def build_cells(rows: np.ndarray, team: Team) -> Cells:
    n_features, width = rows.shape[1], panel_width(np.float32)
    order = kd_order(rows, width, team)
    cells = rows[np.pad(order, (0, -len(rows) % width), "edge")].reshape(-1, width, n_features)
    low, high = (ends.astype(np.float64) / 2 for ends in (cells.min(axis=1), cells.max(axis=1)))
    centres = low + high
    reaches = np.maximum(2 * high - centres, centres - 2 * low)
    units = high.max(axis=0) - low.min(axis=0)
    units[units < 1e-300] = units.max() if units.max() >= 1e-300 else 1.0
    offsets = ((cells - centres[:, None]) / units).astype(np.float32).reshape(-1, n_features)
    spare = 0, padded(n_features) - n_features
    return Cells(
        order,
        pack(offsets, team),
        np.pad(centres, ((0, 0), spare)),
        np.pad(reaches, ((0, 0), spare)),
        np.pad(units, spare, constant_values=1),
    )


class _Screen(NamedTuple):
    """One thread's float32 version of a metric, in the cells' units."""

    factor: np.ndarray
    singles: np.ndarray  # the diagonal less the rounding margin; the panel's centre - the query
    doubles: np.ndarray  # the query; a row's gap from it; the margin's weights; 1 / units
    gaps: np.ndarray  # a panel minus the query

    @inline
    def of(self, thread: int) -> "_Screen":
        return _Screen(
            self.factor[thread], self.singles[thread], self.doubles[thread], self.gaps[thread]
        )


@inline
def _round_metric(metric: LocalMetric, cells: Cells, screen: _Screen) -> float:
    """Fill the screen, and return what it multiplies squared distances by.

    By Cauchy-Schwarz, rounding changes its total by less than the sum of margin_j gap_j^2.
    """
    factor, margins, n_features = metric.factor, screen.doubles[2], len(screen.gaps)
    share = 4 * (n_features + len(factor) + 8) * _EPSILON_32
    largest = 1e-300
    for j in range(n_features):
        squares = 0.0
        for i in range(len(factor)):
            squares += element(factor, (i, j)) * element(factor, (i, j))
        margins[j] = n_features * squares + metric.diagonal[j]
        stretch = cells.units[j] / metric.unit
        largest = maximum(largest, margins[j] * stretch * stretch)
    for j in range(n_features):
        stretch = cells.units[j] / metric.unit / sqrt(largest)
        screen.singles[0, j] = (metric.diagonal[j] - share * margins[j]) * stretch * stretch
        margins[j] *= 16 * _EPSILON_32 * stretch * stretch
        screen.doubles[3, j] = 1 / cells.units[j]
        for i in range(len(factor)):
            screen.factor[i, j] = element(factor, (i, j)) * stretch
        for i in range(len(factor), len(factor) + GROUP):
            screen.factor[i, j] = 0
    return 1 / largest


@inline
def _approach(metric: LocalMetric, cells: Cells, cell: int, screen: _Screen) -> tuple[float, float]:
    """A lower bound on the cell's squared distances, and the margin for its rounded offsets."""
    doubles = screen.doubles
    squares = margin = fill(doubles, 0.0, LANES)
    for j in range(0, doubles.shape[1], LANES):
        shift = load(cells.centres, (cell, j), LANES) - load(doubles, (0, j), LANES)
        reach, scale = load(cells.reaches, (cell, j), LANES), load(doubles, (3, j), LANES)
        gap = maximum(abs(shift) * (1 - 1e-12) - reach, 0.0) * (1 / metric.unit)
        squares = fma(gap, gap, squares)
        margin = fma(reach * scale * load(doubles, (2, j), LANES), reach * scale, margin)
        store(screen.singles, (1, j), convert(shift * scale, np.float32))
    return lane_sum(squares) * metric.least * (1 - 1e-3), lane_sum(margin)


@inline
def _too_far(totals: Lanes, limit: float) -> int:
    return bits((totals > limit) & (totals < np.inf))  # an overflow proves nothing


@inline
def _survivors(
    metric: LocalMetric, is_triangular: bool, panel: np.ndarray, screen: _Screen, limit: float
) -> int:
    """The lanes of a panel that the screen cannot rule out, as bits."""
    gaps, n_rows = screen.gaps, len(metric.factor)
    totals = zeros = fill(panel, 0.0)
    for j in range(len(panel)):
        gap = load(panel, (j, 0)) + element(screen.singles, (1, j))
        store(gaps, (j, 0), gap)
        totals = fma(gap * element(screen.singles, (0, j)), gap, totals)
    every_lane = bits(zeros == 0.0)
    for first in range(0, n_rows, GROUP):
        depth = minimum(first + GROUP, len(panel)) if is_triangular else len(panel)
        group = group_from(first, first + GROUP)
        y = tile(Product(), tile_of(zeros), gaps, screen.factor, group, 0, depth)
        if metric.sign > 0:
            totals = fma(y[0], y[0], fma(y[1], y[1], fma(y[2], y[2], totals)))
            totals = fma(y[3], y[3], fma(y[4], y[4], fma(y[5], y[5], totals)))
            if _too_far(totals, limit) == every_lane:
                return 0
        else:
            for member in range(GROUP):
                sign = -1.0 if first + member < metric.n_inverse else 1.0
                totals = fma(y[member] * sign, y[member], totals)
    return _too_far(totals, limit) ^ every_lane


@inline
def _measure(metric: LocalMetric, row: np.ndarray, screen: _Screen) -> float:
    query, gap = screen.doubles[0], screen.doubles[1]
    for j in range(len(row)):
        gap[j] = (row[j] - query[j]) / metric.unit
    return minimum(sqrt(metric.squared_length(gap)), np.inf)  # NaN, from overflow, is infinite


@worker
def _search_query(
    query: int,
    thread: int,
    hoods: Neighborhoods,
    queries: np.ndarray,
    cells: Cells,
    spaces: Workspace,
    screens: _Screen,
    heaps: Heaps,
) -> None:
    metric, screen = local_metric(hoods, query, spaces.of(thread)), screens.of(thread)
    rows, members, width = hoods.rows, hoods.members[query], cells.panels.shape[2]
    scale = _round_metric(metric, cells, screen)
    for j in range(rows.shape[1]):
        screen.doubles[0, j] = queries[query, j]

    # The nearest of the Euclidean neighbours give a first radius; the scan finds them again.
    heaps.clear(query)
    for row in members[: 3 * heaps.indices.shape[1]]:
        heaps.offer(query, _measure(metric, rows[row], screen), row)
    radius = heaps.radius(query)
    heaps.clear(query)

    for cell in range(len(cells.panels)):
        bound, margin = _approach(metric, cells, cell, screen)
        if bound > radius * radius:
            continue
        limit = radius * radius * scale * (1 + 1e-6) + margin + 1e-30
        lanes = _survivors(metric, hoods.form == FULL, cells.panels[cell], screen, limit)
        while lanes and cell * width + lowest_bit(lanes) < len(rows):
            row = cells.order[cell * width + lowest_bit(lanes)]
            lanes &= lanes - 1
            if heaps.offer(query, _measure(metric, rows[row], screen), row):
                radius = minimum(radius, heaps.radius(query))
    heaps.sort(query)


def nanoseconds_per_query(n_rows: int, n_features: int, n_members: int) -> float:
    return 2000 + (n_rows / 100 + n_members / 10) * n_features * min(n_features, 2 * n_members)


def search(
    hoods: Neighborhoods, n_classes: int, cells: Cells, queries: np.ndarray, k: int, team: Team
) -> Heaps:
    """Distances in each float64 query's metric, and row numbers; ties go to the lower row."""
    n_threads = min(team.size, len(queries))
    spaces, heaps = workspaces(hoods, n_classes, n_threads), new_heaps(len(queries), k)
    _, n_factors, width = spaces.factor.shape
    screens = _Screen(
        aligned((n_threads, n_factors + GROUP, width), np.float32),
        aligned((n_threads, 2, width), np.float32),
        aligned((n_threads, 4, width), np.float64),
        aligned((n_threads, *cells.panels.shape[1:]), np.float32),
    )
    screens.doubles.fill(0)
    total = len(queries) * nanoseconds_per_query(*hoods.rows.shape, hoods.members.shape[1])
    team.run(_search_query, len(queries), total, hoods, queries, cells, spaces, screens, heaps)
    return heaps
