"""The sweep's screen of last resort: differences in the rows' own precision.

Its error is relative to the distance itself, so offsets and outliers cannot blunt it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Rounded
from fastcls.runtime.jit import inline
from fastcls.runtime.tile import Tile, tile, tile_of
from fastcls.runtime.vectors import fill


class FloatScreen(NamedTuple):
    panels: np.ndarray
    rounded: Rounded

    @inline
    def scores(self, metric: Any, panel: int, group: tuple[int, ...]) -> Tile:
        zeros, depth = tile_of(fill(self.panels, 0.0)), self.panels.shape[1]
        return tile(metric, zeros, self.panels[panel], self.rounded.queries, group, 0, depth)

    @inline
    def limit(self, metric: Any, query: int, radius: float) -> float:
        return self.rounded.limit(metric, query, radius)
