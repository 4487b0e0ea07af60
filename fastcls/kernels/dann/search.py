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
    column_squares,
    combine,
    local_metric,
    padded,
    workspaces,
)
from fastcls.kernels.neighbors.ordering import kd_order
from fastcls.kernels.neighbors.shortlists import Heaps, Neighbors, SortedLists, new_shortlists
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, worker
from fastcls.runtime.simd.access import element, load, load_rest, own, reload, store
from fastcls.runtime.simd.lanes import (
    bits,
    count_bits,
    lane_max,
    lane_numbers,
    lane_sum,
    lowest_bit,
)
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum, sqrt, where
from fastcls.runtime.tile import Product, group_from, pack, panel_width, tile, tile_of

_EPSILON_32 = float(np.finfo(np.float32).eps)


class Cells(NamedTuple):
    """Rows as float32 offsets from their panel's centre, each feature in its own unit."""

    order: Array
    panels: Array
    centres: Array
    reaches: Array  # the half-widths of each panel's box
    units: Array


def build_cells(rows: Array, threads: Threads) -> Cells:
    n_features, width = rows.shape[1], panel_width(np.float32)
    order = kd_order(rows, width, threads)
    members = np.pad(order, (0, -len(rows) % width), "edge").reshape(-1, width)
    most = 1 + 2**20 // (width * n_features)

    def halved_ends(some: Array, _: Threads) -> Array:
        cells = rows[some]
        return np.stack([cells.min(axis=1), cells.max(axis=1)], axis=1, dtype=np.float64) / 2

    low, high = threads.map_rows(halved_ends, members, most).transpose(1, 0, 2)
    centres = low + high
    reaches = np.maximum(2 * high - centres, centres - 2 * low)
    units = high.max(axis=0) - low.min(axis=0)
    units[units < 1e-300] = units.max() if units.max() >= 1e-300 else 1.0
    offsets = np.empty((*members.shape, n_features), np.float32)
    for some in threads.batches(len(members), most):
        offsets[some] = (rows[members[some]] - centres[some, None]) / units
    spare = 0, padded(n_features) - n_features
    return Cells(
        order=order,
        panels=pack(offsets.reshape(-1, n_features), threads),
        centres=np.pad(centres, ((0, 0), spare)),
        reaches=np.pad(reaches, ((0, 0), spare)),
        units=np.pad(units, spare, "edge"),
    )


class _Screen(NamedTuple):
    """One thread's forms of a metric: in float32 and the cells' units, and for measuring."""

    factor: Array
    singles: Array  # the diagonal less the rounding margin; the panel's centre - the query
    gaps: Array  # a panel minus the query
    totals: Array
    doubles: Array  # the query; a row's gap from it; the margin's weights; 1 / units
    columns: Array  # the float64 factor, transposed


@inline
def _prepare(metric: LocalMetric, cells: Cells, screen: _Screen) -> float:
    """Fill the screen, and return what its float32 form multiplies squared distances by.

    By Cauchy-Schwarz, rounding changes its total by less than the sum of margin_j gap_j^2.
    """
    factor, margins, n_features = metric.factor, screen.doubles[2], len(screen.gaps)
    for j in range(n_features):
        for i in range(len(factor)):
            screen.columns[j, i] = element(factor, (i, j))
    column_squares(factor, margins)
    largest = fill(margins, 1e-300, LANES)
    for j in range(0, len(margins), LANES):
        margin = fma(load(margins, j, LANES), n_features, load(metric.diagonal, j, LANES))
        stretch = load(cells.units, j, LANES) / metric.unit
        store(margins, j, margin)
        largest = maximum(largest, margin * stretch * stretch)
    scale = 1 / lane_max(largest)
    share = 4 * (n_features + len(factor) + 8) * _EPSILON_32
    for j in range(0, len(margins), LANES):
        units, margin = load(cells.units, j, LANES), load(margins, j, LANES)
        stretch = units / metric.unit * sqrt(scale)
        diagonal = (load(metric.diagonal, j, LANES) - margin * share) * stretch * stretch
        store(screen.singles, (0, j), convert(diagonal, np.float32))
        store(margins, j, margin * stretch * stretch * (16 * _EPSILON_32))
        store(screen.doubles, (3, j), 1.0 / units)
        for i in range(len(factor) + GROUP):
            part = load(factor, (i, j), LANES) * stretch if i < len(factor) else fill(units, 0.0)
            store(screen.factor, (i, j), convert(part, np.float32))
    return scale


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
def _survivors(
    metric: LocalMetric, is_triangular: bool, panel: Array, screen: _Screen, limit: float
) -> int:
    """The lanes of a panel that the screen cannot rule out, as bits."""
    gaps, n_rows, n_features = screen.gaps, len(metric.factor), len(panel)
    zeros, depth = fill(panel, 0.0), 0
    every_lane = lanes = bits(zeros == 0.0)
    store(screen.totals, 0, zeros)  # kept in memory, as the tile needs the registers
    for first in range(0, maximum(n_rows, 1), GROUP):
        known, depth = depth, minimum(first + GROUP, n_features) if is_triangular else n_features
        totals = load(screen.totals, 0)
        for j in range(known, depth):
            gap = load(panel, (j, 0)) + element(screen.singles, (1, j))
            store(gaps, (j, 0), gap)
            totals = fma(gap * element(screen.singles, (0, j)), gap, totals)
        store(screen.totals, 0, totals)
        group = group_from(first, first + GROUP)
        y = tile(Product(), tile_of(zeros), gaps, screen.factor, group, 0, depth)
        totals = reload(screen.totals, 0)
        if metric.sign > 0:
            totals = fma(y[0], y[0], fma(y[1], y[1], fma(y[2], y[2], totals)))
            totals = fma(y[3], y[3], fma(y[4], y[4], fma(y[5], y[5], totals)))
        else:
            for member in range(GROUP):
                sign = -1.0 if first + member < metric.n_inverse else 1.0
                totals = fma(y[member] * sign, y[member], totals)
        store(screen.totals, 0, totals)
        lanes = every_lane ^ bits((totals > limit) & (totals < np.inf))  # overflow proves nothing
        # Stop once measuring the survivors takes fewer cycles than the remaining groups.
        to_measure = count_bits(lanes) * (n_rows * n_features // 8 + 300)
        if metric.sign > 0 and to_measure <= 3 * (n_rows - first - GROUP) * n_features:
            break
    return lanes


@inline
def _measure(metric: LocalMetric, row: Array, screen: _Screen) -> float:
    query, gaps = screen.doubles[0], screen.doubles[1]
    totals = fill(gaps, 0.0, LANES)
    for j in range(0, len(gaps), LANES):
        gap = (convert(load_rest(row, j, LANES), gaps) - load(query, j, LANES)) * (1 / metric.unit)
        store(gaps, j, gap)
        totals = fma(gap * load(metric.diagonal, j, LANES), gap, totals)
    for i in range(0, len(metric.factor), LANES):
        along = combine(screen.columns, i, gaps)
        at = lane_numbers(along) + i
        along = where(at < len(metric.factor), along, 0.0)
        totals = fma(where(at < metric.n_inverse, along * metric.sign, along), along, totals)
    return minimum(sqrt(maximum(0.0, lane_sum(totals))), np.inf)  # NaN, from overflow, is infinite


@worker
def _search_query(
    query: int,
    thread: int,
    neighborhoods: Neighborhoods,
    queries: Array,
    cells: Cells,
    spaces: Workspace,
    screens: _Screen,
    best: SortedLists | Heaps,
) -> None:
    metric, screen = local_metric(neighborhoods, query, own(spaces, thread)), own(screens, thread)
    rows, members, width = neighborhoods.rows, neighborhoods.members[query], cells.panels.shape[2]
    scale = _prepare(metric, cells, screen)
    for j in range(rows.shape[1]):
        screen.doubles[0, j] = queries[query, j]

    # The nearest of the Euclidean neighbours give a first radius; the scan finds them again.
    best.clear(query)
    for row in members[: 3 * best.k]:
        best.offer(query, _measure(metric, rows[row], screen), row)
    radius = best.radius(query)
    best.clear(query)

    for cell in range(len(cells.panels)):
        bound, margin = _approach(metric, cells, cell, screen)
        if bound > radius * radius:
            continue
        limit = radius * radius * scale * (1 + 1e-6) + margin + 1e-30
        lanes = _survivors(metric, neighborhoods.form == FULL, cells.panels[cell], screen, limit)
        while lanes and cell * width + lowest_bit(lanes) < len(rows):
            row = cells.order[cell * width + lowest_bit(lanes)]
            lanes &= lanes - 1
            if best.offer(query, _measure(metric, rows[row], screen), row):
                radius = minimum(radius, best.radius(query))
    best.finish(query)


def search(
    neighborhoods: Neighborhoods,
    n_classes: int,
    cells: Cells,
    queries: Array,
    k: int,
    threads: Threads,
) -> Neighbors:
    """Distances in each float64 query's metric, and row numbers; ties go to the lower row."""
    n_threads = min(threads.size, len(queries))
    spaces, best = workspaces(neighborhoods, n_classes, n_threads), new_shortlists(len(queries), k)
    _, n_factors, width = spaces.factor.shape
    screens = _Screen(
        factor=aligned((n_threads, n_factors + GROUP, width), np.float32),
        singles=aligned((n_threads, 2, width), np.float32),
        gaps=aligned((n_threads, *cells.panels.shape[1:]), np.float32),
        totals=aligned((n_threads, cells.panels.shape[2]), np.float32),
        doubles=aligned((n_threads, 4, width), float, zeroed=True),
        columns=aligned((n_threads, cells.panels.shape[1], padded(n_factors)), float, zeroed=True),
    )
    threads.run(_search_query, len(queries), neighborhoods, queries, cells, spaces, screens, best)
    return best.merged()
