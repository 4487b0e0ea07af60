"""The register tile: every pair of a panel's rows and a group of other rows, in registers.

A panel holds `panel_width` rows feature by feature, so that one vector load gives one feature
of them all. The other operand stays an ordinary row-major matrix. Each step loads one vector
and GROUP scalars and does GROUP vector operations, which keeps the arithmetic units full.

Every total is folded in feature order and in its own lane. Its bits therefore depend on its
two rows alone: not on their neighbours, the batch, the threads or the vector width.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.compiler.target import GROUP, PANEL_BYTES, VECTOR_BYTES
from fastcls.runtime.memory import Array, aligned, frozen
from fastcls.runtime.parallel.pool import SERIAL, PoolHandle
from fastcls.runtime.parallel.tasks import parallel_for, worker
from fastcls.runtime.parallel.threads import Threads
from fastcls.runtime.simd.access import element, load, load_rest, prefetch, store, transpose_square
from fastcls.runtime.simd.lanes import lane_count, register_min
from fastcls.runtime.simd.vectors import Lanes, by_precision, fill, fma, minimum

Tile = tuple[Lanes, ...]  # GROUP vectors, each as wide as a panel

# Rows top..bottom and columns first..stop, and whether a group's worth of rows lies below them.
Block = tuple[int, int, int, int, bool]

_SQUARE_32, _SQUARE_64 = min(8, VECTOR_BYTES // 4), VECTOR_BYTES // 8
OUTER_LANES = min(16, PANEL_BYTES // 8)  # a narrow tile wastes little beside the diagonal


class Product(NamedTuple):
    """The rule for dot products."""

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        return fma(x, y, total)


@inline
def tile(
    rule: Any,
    totals: Tile,
    panel: Array,
    rows: Array,
    group: tuple[int, ...],
    first: int,
    stop: int,
) -> Tile:
    """Fold features first..stop into the totals: rule.fold(total, panel's feature, row's feature).

    `panel` has a row for each of those features, as wide as the totals;
    `group` holds GROUP indices into `rows`.
    """
    t0, t1, t2, t3, t4, t5 = totals
    r0, r1, r2, r3, r4, r5 = group
    for feature in range(first, stop):
        x = load(panel, (feature - first, 0), t0)
        t0 = rule.fold(t0, x, element(rows, (r0, feature)))
        t1 = rule.fold(t1, x, element(rows, (r1, feature)))
        t2 = rule.fold(t2, x, element(rows, (r2, feature)))
        t3 = rule.fold(t3, x, element(rows, (r3, feature)))
        t4 = rule.fold(t4, x, element(rows, (r4, feature)))
        t5 = rule.fold(t5, x, element(rows, (r5, feature)))
    return t0, t1, t2, t3, t4, t5


@inline
def tile_of(start: Lanes) -> Tile:
    return start, start, start, start, start, start


@inline
def group_from(first: int, stop: int) -> tuple[int, ...]:
    """GROUP consecutive indices, repeating the last one before `stop` to fill the group."""
    last = stop - 1
    return (
        first,
        minimum(first + 1, last),
        minimum(first + 2, last),
        minimum(first + 3, last),
        minimum(first + 4, last),
        minimum(first + 5, last),
    )


assert GROUP == 6, "the three functions above spell out the group"


@inline
def _multiply_columns(
    left: Array, block: Block, right: Array, zeros: Lanes, out: Array, add: bool
) -> None:
    top, bottom, first, stop, has_room = block
    for row in range(top, bottom, GROUP):
        # A group that need not be clamped is read through one pointer.
        group = (
            (row, row + 1, row + 2, row + 3, row + 4, row + 5)
            if has_room
            else group_from(row, bottom)
        )
        totals = tile(Product(), tile_of(zeros), right, left, group, first, stop)
        for member in range(GROUP):
            if row + member < bottom:
                at = row - top + member, 0
                store(out, at, totals[member] + load(out, at, zeros) if add else totals[member])


@inline
def multiply(left: Array, block: Block, right: Array, out: Array, add: bool) -> None:
    """Set the corner of `out` to a block of `left` times `right`, or add that.

    `right` is whole registers wide. `left` is passed whole, as a slice would hide its unit stride.
    """
    wide = fill(out, 0.0)
    narrow = register_min(wide)
    whole = right.shape[1] & -lane_count(wide)
    for column in range(0, whole, lane_count(wide)):
        _multiply_columns(left, block, right[:, column:], wide, out[:, column:], add)
    for column in range(whole, right.shape[1], lane_count(narrow)):
        _multiply_columns(left, block, right[:, column:], narrow, out[:, column:], add)


@inline
def add_outer_products(
    rows: Array, count: int, size: int, band: tuple[int, int], total: Array
) -> None:
    """Add to the lower triangle of `total`, and a little beyond it, that of rows[:count]' rows.

    Both are float64 and padded to OUTER_LANES, and `total` has GROUP spare rows. For
    band = (i, n), only every n-th strip of columns from the i-th on is done.
    """
    zeros = fill(total, 0.0, OUTER_LANES)
    for left in range(band[0] * OUTER_LANES, size, band[1] * OUTER_LANES):
        for top in range(left, size, GROUP):
            group = group_from(top, size)
            sums = tile(Product(), tile_of(zeros), rows[:, left:], rows.T, group, 0, count)
            for member in range(GROUP):
                at = top + member, left
                store(total, at, load(total, at, zeros) + sums[member])


@inline
def transpose(
    source: Array,
    corner: tuple[int, int],
    shape: tuple[int, int],
    target: Array,
    target_corner: tuple[int, int],
) -> None:
    """Copy the block of `source` at `corner` into `target` at `target_corner`, transposed."""
    (top, left), (height, width), (target_top, target_left) = corner, shape, target_corner
    size = by_precision(source, _SQUARE_32, _SQUARE_64)
    for j in range(0, width, size):
        for i in range(0, height, size):
            if i + size <= height and j + size <= width:
                into = target_top + j, target_left + i
                transpose_square(source, (top + i, left + j), target, into, size)
                continue
            for b in range(j, minimum(j + size, width)):
                for a in range(i, minimum(i + size, height)):
                    target[target_top + b, target_left + a] = element(source, (top + a, left + b))


def _pack(task: int, thread: int, rows: Array, picks: Array, staging: Array, panels: Array) -> None:
    (_, depth, width), stage, last = panels.shape, staging[thread], len(picks) - 1
    for first in range(0, depth, width):
        for lane in range(width):
            at = task * width + lane
            store(stage, (lane, 0), load_rest(rows, (picks[minimum(at, last)], first)))
            prefetch(rows, (picks[minimum(at + width, last)], first))
        transpose(stage, (0, 0), (width, minimum(width, depth - first)), panels[task], (first, 0))


_pack_shared = parallel_for(_pack)
_pack_panel = worker(_pack)


@inline
def pack_panels(pool: PoolHandle, rows: Array, picks: Array, staging: Array, panels: Array) -> None:
    """`pack` for compiled code. `staging` is (threads, width, width)."""
    helpers = pool if panels.size > 2**15 else SERIAL
    _pack_shared(helpers, len(panels), (rows, picks, staging, panels))


def panel_width(dtype: Any) -> int:
    return PANEL_BYTES // np.dtype(dtype).itemsize


def pack(
    rows: Array, threads: Threads, picks: Array | None = None, depth: int | None = None
) -> Array:
    """rows[picks, :depth] as (panels, features, width). The last row fills the last panel."""
    width = panel_width(rows.dtype)
    picks = np.arange(len(rows)) if picks is None else picks
    panels = aligned((-(-len(picks) // width), depth or rows.shape[1], width), rows.dtype)
    staging = np.empty((threads.size, width, width), rows.dtype)
    threads.run(_pack_panel, len(panels), frozen(rows), picks, staging, panels)
    return panels
