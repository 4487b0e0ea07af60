"""The sweep's fast screen for Euclidean distance: dot products of 8- and 16-bit codes.

Rows and queries are clipped to a box and rounded to one grid with the same step in every feature.
Clipping never lengthens a distance, and rounding moves a point by a residual that is measured.
So for codes a and b, in steps,

    |a - b| <= distance + residual(a) + residual(b),

and |a - b|^2 is exact in int32. Outliers cost nothing, as they are clipped. Features that span at
most 256 steps take a byte, four to an instruction; wider ones take a 16-bit word.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Norm
from fastcls.kernels.neighbors.sweep import scattered
from fastcls.runtime import Array, Threads, aligned, frozen, inline, task_range, worker
from fastcls.runtime.compiler.target import HAS_BYTE_DOT
from fastcls.runtime.simd.access import gather, load, store
from fastcls.runtime.simd.integer_dots import add_byte_dot, add_word_dot
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, maximum, minimum, rint, sqrt
from fastcls.runtime.tile import Tile, pack, tile, tile_of

MOST_FEATURES = 60_000  # so that byte codes cannot overflow a score
_MOST_SQUARES = 1.4e9  # of a code: a score, at most 1.5 times this, then fits int32
_LANES = 8
_SAMPLE_CELLS = 2**17
_ROWS_PER_TASK = 256


class Grid(NamedTuple):
    """Slots are features in code order: bytes, then words, each padded to whole vectors."""

    features: Array
    centres: Array
    reaches: Array  # the box's half-width in steps; 0 for padding
    scale: float  # steps in a unit of the data
    byte_slots: int
    byte_depth: int  # the int32 values in a code that hold bytes
    depth: int  # all its int32 values


def choose_grids(rows: Array) -> list[Grid]:
    """Grids to try in turn, the fastest first, fitted to the bulk of a sample of rows."""
    count = min(len(rows), max(128, min(1024, len(rows) // 16, _SAMPLE_CELLS // rows.shape[1])))
    picks = np.arange(count) * (len(rows) - 1) // max(1, count - 1)
    sample = np.sort(rows[picks].T.copy(), axis=1)
    trim = (count + 128) // 256
    low, high = (sample[:, end].astype(np.float64) / 2 for end in (trim, -1 - trim))
    centres, spans = low + high, high - low
    widest = spans.max()
    if not 1e-290 < widest < 1e290:
        return []
    spans /= widest
    # Leave the narrow features as much room as the budget allows, for their tails.
    boxes = np.maximum(1.25 * spans, np.sqrt(np.mean(spans**2)))
    finest = min(32767 / boxes.max(), np.sqrt(_MOST_SQUARES / (boxes @ boxes)))
    grids = [_grid(centres, finest / widest, boxes * finest, np.zeros(len(spans), bool))]
    is_byte = spans <= 1.3 * np.sqrt(np.mean(spans**2))
    coarse = 127 / max(spans[is_byte].max(), 1e-9)
    reaches = np.where(is_byte, 127, boxes * coarse)
    if HAS_BYTE_DOT and reaches.max() <= 32767 and reaches @ reaches <= _MOST_SQUARES:
        grids.insert(0, _grid(centres, coarse / widest, reaches, is_byte))
    return grids


def _grid(centres: Array, scale: float, reaches: Array, is_byte: Array) -> Grid:
    narrow, wide = np.flatnonzero(is_byte), np.flatnonzero(~is_byte)
    padding = [np.full(-len(part) % _LANES, -1) for part in (narrow, wide)]
    slots = np.concatenate([narrow, padding[0], wide, padding[1]])
    features, byte_depth = np.maximum(slots, 0), -(-len(narrow) // 4)
    return Grid(
        features,
        centres[features],
        np.where(slots < 0, 0, np.floor(reaches[features])),
        float(scale),
        len(narrow) + len(padding[0]),
        byte_depth,
        byte_depth + -(-len(wide) // 2),
    )


class _Codes(NamedTuple):
    octets: Array  # two views of the same rows of codes
    words: Array
    constants: Array  # a row's share of its scores; a query's |b|^2
    residuals: Array


@worker
def _encode_rows(
    task: int, _: int, grid: Grid, rows: Array, as_queries: bool, codes: _Codes
) -> None:
    """Queries are stored as 127 - b in unsigned bytes and as -b in words.

    A row's constant is |a|^2 / 2 - 127 sum(its bytes), so that a score is |a|^2 / 2 - a.b.
    """
    sign, bias = (-1.0, 127.0) if as_queries else (1.0, 0.0)
    for row in task_range(task, _ROWS_PER_TASK, len(rows)):
        squares = errors = byte_sums = fill(grid.centres, 0.0, _LANES)
        for slot in range(0, len(grid.features), _LANES):
            values = convert(gather(rows, (row, 0), load(grid.features, slot, _LANES)), squares)
            reach = load(grid.reaches, slot, _LANES)
            exact = (values - load(grid.centres, slot, _LANES)) * grid.scale
            clipped = minimum(maximum(exact, -reach), reach)
            code = rint(clipped)
            squares = fma(code, code, squares)
            errors = fma(code - clipped, code - clipped, errors)
            if slot < grid.byte_slots:
                byte_sums += code
                whole = convert(fma(code, sign, bias), np.int32)
                store(codes.octets, (row, slot), convert(whole, np.int8))
            else:
                at = 2 * grid.byte_depth + slot - grid.byte_slots
                store(codes.words, (row, at), convert(convert(code * sign, np.int32), np.int16))
        square = int(lane_sum(squares))
        codes.constants[row] = (
            square if as_queries else square // 2 - 127 * int(lane_sum(byte_sums))
        )
        codes.residuals[row] = sqrt(lane_sum(errors))


def _encode(
    grid: Grid, rows: Array, as_queries: bool, threads: Threads
) -> tuple[Array, Array, Array]:
    """Codes as rows of int32, with spare columns for the padding; constants; residuals."""
    packed = np.empty((len(rows), grid.depth + _LANES // 2), np.int32)
    constants = np.empty(len(rows), np.int32)
    residuals = np.empty(len(rows))
    codes = _Codes(packed.view(np.int8), packed.view(np.int16), constants, residuals)
    n_tasks = -(-len(rows) // _ROWS_PER_TASK)
    threads.run(_encode_rows, n_tasks, grid, rows, as_queries, codes)
    return packed, constants, residuals


class ByteProduct(NamedTuple):
    @inline
    def fold(self, total: Lanes, x: Lanes, y: int) -> Lanes:
        return add_byte_dot(total, x, y)


class WordProduct(NamedTuple):
    @inline
    def fold(self, total: Lanes, x: Lanes, y: int) -> Lanes:
        return add_word_dot(total, x, y)


class IntegerScreen(NamedTuple):
    panels: Array
    constants: Array  # (panels, width)
    queries: Array
    squares: Array
    slack: Array  # a query's residual plus the largest of the rows'
    scale: float
    byte_depth: int

    @inline
    def scores(self, metric: Norm, panel: int, group: tuple[int, ...]) -> Tile:
        totals, codes = tile_of(load(self.constants, (panel, 0))), self.panels[panel]
        if HAS_BYTE_DOT:
            totals = tile(ByteProduct(), totals, codes, self.queries, group, 0, self.byte_depth)
        return tile(
            WordProduct(),
            totals,
            codes[self.byte_depth :],
            self.queries,
            group,
            self.byte_depth,
            len(codes),
        )

    @inline
    def limit(self, metric: Norm, query: int, radius: float) -> int:
        reach = radius * self.scale + self.slack[query]
        return int(minimum((reach * reach - self.squares[query]) / 2 + 1, 2.0**31 - 1))


class CodedRows:
    """Training rows on one grid."""

    def __init__(self, grid: Grid, rows: Array, threads: Threads) -> None:
        codes, constants, residuals = _encode(grid, rows, False, threads)
        order = scattered(len(rows))
        self.grid, self.panels = grid, pack(codes, threads, order, grid.depth)
        self.constants = aligned(self.panels.shape[::2], np.int32)
        flat = self.constants.reshape(-1)
        flat[: len(rows)], flat[len(rows) :] = constants[order], constants[order[-1]]
        self.residual = residuals.max() + 1e-6  # the margin covers float64's own rounding

    def screen(self, queries: Array, threads: Threads) -> IntegerScreen:
        grid = self.grid
        codes, squares, residuals = _encode(grid, queries, True, threads)
        slack = residuals + self.residual
        return IntegerScreen(
            self.panels, self.constants, frozen(codes), squares, slack, grid.scale, grid.byte_depth
        )
