"""The sweep's screen of last resort: differences in the rows' own precision.

Its error is relative to the distance itself, so offsets and outliers cannot blunt it.
"""

from typing import NamedTuple

from fastcls.kernels.neighbors.metrics import Norm, Rounded, round_queries
from fastcls.kernels.neighbors.sweep import scattered
from fastcls.runtime import Array, Threads, inline
from fastcls.runtime.simd.vectors import fill
from fastcls.runtime.tile import Tile, pack, tile, tile_of


class FloatScreen(NamedTuple):
    panels: Array
    rounded: Rounded

    @inline
    def scores(self, metric: Norm, panel: int, group: tuple[int, ...]) -> Tile:
        zeros, depth = tile_of(fill(self.panels, 0.0)), self.panels.shape[1]
        return tile(metric, zeros, self.panels[panel], self.rounded.queries, group, 0, depth)

    @inline
    def limit(self, metric: Norm, query: int, radius: float) -> float:
        return self.rounded.limit(metric, query, radius)


class PackedRows:
    """Training rows in panels."""

    def __init__(self, metric: Norm, rows: Array, threads: Threads) -> None:
        self.metric, self.panels = metric, pack(rows, threads, scattered(len(rows)))

    def screen(self, queries: Array) -> FloatScreen:
        return FloatScreen(self.panels, round_queries(self.metric, queries, self.panels.dtype))
