"""Kernels of data on an even grid of at most 256 values, such as pixels.

With x = origin + step a for bytes a, every kernel here is a function of a.b, |a|^2 and sum(a).
The 8-bit tile finds a.b exactly, at four times the speed of float32.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.pairwise.kernel_functions import (
    ExpandedGaussian,
    Gaussian,
    KernelFunction,
    Linear,
)
from fastcls.runtime import Array, inline
from fastcls.runtime.compiler.target import HAS_BYTE_DOT
from fastcls.runtime.simd.access import element, load, load_rest, store_rest
from fastcls.runtime.simd.integer_dots import add_byte_dot
from fastcls.runtime.simd.lanes import lane_max, lane_numbers, lane_sum
from fastcls.runtime.simd.vectors import (
    Lanes,
    convert,
    fill,
    fma,
    maximum,
    minimum,
    pack_bytes,
    rint,
    where,
)
from fastcls.runtime.tile import Tile, tile, tile_of

_LANES = 16
TOLERANCE = 3e-5  # in steps: float32's rounding of a pixel over 255
_SAMPLE_CELLS = 2**15
_SIGN_BITS = -0x7F7F7F80  # 0x80 in each byte of an int32


def find_grid(rows: Array) -> tuple[float, float] | None:
    """The origin and step that a sample of the values fits, if the 8-bit tile would pay."""
    if not (HAS_BYTE_DOT and 48 <= rows.shape[1] <= 30_000):  # more would overflow int32
        return None
    if len(np.unique(rows[:16])) > 256:
        return None
    values = np.unique(rows[:: max(1, rows.size // _SAMPLE_CELLS)]).astype(float)
    span = values[-1] - values[0]
    if (
        not 1e-100 < span < 1e100
        or (n_steps := round(min(999, span / np.diff(values).min()))) > 255
    ):
        return None
    return float(values[0]), float(span / n_steps)


class GridCoder(NamedTuple):
    """Writes a row as its bytes, |a|^2 and sum(a), in int32; off the grid the sum is -1."""

    origin: float
    step: float

    @inline
    def write(self, row: Array, out: Array) -> None:
        squares = sums = errors = fill(np.float64, 0.0, _LANES)
        for j in range(0, len(row), _LANES):
            exact = (convert(load_rest(row, j, _LANES), sums) - self.origin) * (1 / self.step)
            exact = where(lane_numbers(exact) < len(row) - j, exact, 0.0)
            code = rint(minimum(maximum(exact, 0.0), 255.0))
            squares = fma(code, code, squares)
            sums = sums + code
            errors = maximum(errors, abs(code - exact))
            store_rest(out, j // 4, pack_bytes(convert(code, out)))
        out[len(out) - 2] = lane_sum(squares)
        out[len(out) - 1] = lane_sum(sums) if lane_max(errors) <= TOLERANCE else -1


class OnGrid(NamedTuple):
    """`inner` of dot a.b + t(a) + t(b), for t(a) = square |a|^2 + linear sum(a) + constant."""

    inner: KernelFunction
    dot: float
    square: float
    linear: float
    constant: float
    example: Array  # of the dtype that the values take

    @inline
    def fold(self, total: Lanes, x: Lanes, y: int) -> Lanes:
        return add_byte_dot(total, x ^ _SIGN_BITS, y)  # one side must be signed: a - 128

    @inline
    def _total(self, dots: Lanes, terms: Lanes, row: Array) -> Lanes:
        squares = element(row, len(row) - 2)
        sums = element(row, len(row) - 1)
        term = self.square * squares + self.linear * sums + self.constant if sums >= 0 else np.nan
        return convert(fma(convert(dots + 128 * sums, terms), self.dot, terms + term), self.example)

    @inline
    def totals(self, panel: Array, rows: Array, group: tuple[int, ...]) -> Tile:
        depth = len(panel) - 2
        dots = tile(self, tile_of(fill(panel, 0)), panel, rows, group, 0, depth)
        squares = convert(load(panel, (depth, 0)), np.float64)
        sums = load(panel, (depth + 1, 0))
        terms = squares * self.square + convert(sums, squares) * self.linear + self.constant
        return (
            self._total(dots[0], terms, rows[group[0]]),
            self._total(dots[1], terms, rows[group[1]]),
            self._total(dots[2], terms, rows[group[2]]),
            self._total(dots[3], terms, rows[group[3]]),
            self._total(dots[4], terms, rows[group[4]]),
            self._total(dots[5], terms, rows[group[5]]),
        )

    @inline
    def finish(self, total: Lanes) -> Lanes:
        return self.inner.finish(total)


def on_grid(
    kernel: KernelFunction, n_features: int, origin: float, step: float, dtype: np.dtype
) -> OnGrid:
    example, square = np.empty(0, dtype), step * step
    if isinstance(kernel, Gaussian):
        scale = kernel.gamma * square
        return OnGrid(ExpandedGaussian(*kernel), 2 * scale, -scale, 0.0, 0.0, example)
    if isinstance(kernel, Linear):  # centred on the origin
        origin = 0.0
    return OnGrid(kernel, square, 0.0, step * origin, n_features * origin * origin / 2, example)
