"""Where a network's numbers lie.

Layer l has a weight matrix of (fan-in + 1, padded fan-out), whose last row is the bias, in one flat
array. Its inputs, then a constant 1, lie beside all other layers' in a row of activations.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastcls.runtime import Array, aligned, inline
from fastcls.runtime.memory import CACHE_LINE
from fastcls.runtime.simd.vectors import Lanes, by_precision, fill

ACTIVATIONS = "identity", "logistic", "tanh", "relu"
IDENTITY, LOGISTIC, TANH, RELU = range(4)


@inline
def line_of(array: Array) -> Lanes:
    """A cache line of zeros: the unit of every padded width."""
    return by_precision(array, fill(array, 0.0, 16), fill(array, 0.0, 8))


class Layout(NamedTuple):
    sizes: Array  # the units in each layer, the inputs first
    widths: Array  # those and the constant, padded
    columns: Array  # where each layer starts in a row of activations; then the row's length
    starts: Array  # where each matrix starts; then the total
    mirror_starts: Array  # the same for the transposed copies, which the first matrix lacks
    activation: int
    is_softmax: bool  # else each output is a logistic unit of its own
    centre: Array  # subtracted from the inputs; its dtype is the network's

    @inline
    def matrix(self, layer: int) -> tuple[int, int, int]:
        """Its place, for `as_matrix`."""
        return self.starts[layer], self.sizes[layer] + 1, self.widths[layer + 1]

    @inline
    def mirror(self, layer: int) -> tuple[int, int, int]:
        return self.mirror_starts[layer], self.sizes[layer + 1], self.widths[layer]

    def zeros(self, *shape: int) -> Array:
        array = aligned(shape, self.centre.dtype)
        array.fill(0)
        return array

    def views(self, flat: Array) -> list[Array]:
        """Each layer's matrix, with its bias row and without padding."""
        parts = zip(pairwise(self.starts), self.widths[1:], self.sizes[1:], strict=True)
        return [
            flat[start:stop].reshape(-1, width)[:, :size] for (start, stop), width, size in parts
        ]

    def packed(self, coefs: list[Any], intercepts: list[Any]) -> Array:
        flat = self.zeros(self.starts[-1])
        for view, coef, intercept in zip(self.views(flat), coefs, intercepts, strict=True):
            view[:-1], view[-1] = coef, intercept
        return flat

    def unpacked(self, flat: Array) -> tuple[list[Array], list[Array]]:
        views = self.views(flat)
        return [view[:-1].copy() for view in views], [view[-1].copy() for view in views]

    def mirrored(self, flat: Array) -> Array:
        mirrors = self.zeros(self.mirror_starts[-1])
        for layer, view in enumerate(self.views(flat)[1:], 1):
            start, stop = self.mirror_starts[layer : layer + 2]
            mirrors[start:stop].reshape(self.sizes[layer + 1], -1)[:, : self.sizes[layer]] = view[
                :-1
            ].T
        return mirrors


def layout(
    sizes: list[int],
    activation: str,
    is_softmax: bool,
    dtype: DTypeLike,
    centre: Any = 0,
    is_sparse: bool = False,
) -> Layout:
    units, lanes = np.array(sizes), CACHE_LINE // np.dtype(dtype).itemsize
    widths = -(-(units + (np.arange(len(units)) < len(units) - 1)) // lanes) * lanes
    if is_sparse:
        widths[0] = 0
    columns = np.append(0, widths.cumsum())
    columns[-1] += lanes * (columns[-1] // lanes % 2 == 0)  # an odd stride avoids cache conflicts
    padded = np.zeros(widths[0], dtype)
    padded[: sizes[0]] = centre
    return Layout(
        sizes=units,
        widths=widths,
        columns=columns,
        starts=np.append(0, ((units[:-1] + 1) * widths[1:]).cumsum()),
        mirror_starts=np.append([0, 0], (units[2:] * widths[1:-1]).cumsum()),
        activation=ACTIVATIONS.index(activation),
        is_softmax=is_softmax,
        centre=padded,
    )
