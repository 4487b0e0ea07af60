"""Rows in the form that a kernel function works on, and the choice among those forms."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.pairwise.grid import GridCoder, on_grid
from fastcls.kernels.pairwise.kernel_functions import ExpandedGaussian, Gaussian, Linear
from fastcls.runtime import Array, Threads, aligned, frozen, inline, task_range, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum

_LANES = 16
_PER_TASK = 32
MOST_EXPONENT = {4: 64, 8: 2048}  # of gamma |x - centre|^2, by the bytes in a float
_MOST_ROUNDED_EXPONENT = 64**2  # farther out, float32 would move a row by a visible distance
_FAR = 1e6  # an expanded row this far out has a kernel value of 0 with all that pass that test


class Form(NamedTuple):
    """The choices behind an `Embedding`, in plain values that a model can store."""

    dtype: str  # of the kernel's values
    expand: bool = False  # take a Gaussian as a dot product
    grid: tuple[float, float] | None = None  # the origin and step of data that fits in bytes


class FloatCoder(NamedTuple):
    """Centres, scales and rounds; a longer output row also gets -|row|^2 / 2."""

    centre: Array
    scale: float

    @inline
    def write(self, row: Array, out: Array) -> None:
        centre, is_expanded = self.centre, len(out) > len(row)
        reach, squares = _FAR if is_expanded else np.inf, fill(centre, 0.0, _LANES)
        for j in range(0, len(row), _LANES):
            gap = convert(load_rest(row, j, _LANES), centre) - load_rest(centre, j, _LANES)
            rounded = convert(minimum(maximum(gap * self.scale, -reach), reach), out)
            store_rest(out, j, rounded)
            squares = fma(convert(rounded, centre), convert(rounded, centre), squares)
        if is_expanded:
            out[len(row)] = lane_sum(squares) / -2


@worker
def _embed(
    task: int, _: int, coder: FloatCoder | GridCoder, rows: Array, picks: Array, out: Array
) -> None:
    for at in task_range(task, _PER_TASK, len(picks)):
        coder.write(rows[picks[at]], out[at])


class Embedding:
    """function(embedded x, embedded y) is the kernel's value for x - centre and y - centre.

    The centre is the mean where that is harmless: for the linear kernel, given an intercept.
    """

    def __init__(self, kernel: Any, mean: Array, form: Form) -> None:
        self.kernel, self.mean, self.form, self.dtype = kernel, mean, form, np.dtype(form.dtype)
        self.function, self.row_dtype, self.depth = kernel, self.dtype, len(mean)
        self.centre, scale, is_gaussian = np.zeros(len(mean)), 1.0, isinstance(kernel, Gaussian)
        self.coder: FloatCoder | GridCoder
        if form.grid:
            self.function = on_grid(kernel, len(mean), *form.grid, self.dtype)
            self.coder = GridCoder(*form.grid)
            self.row_dtype = np.dtype(np.int32)
            self.depth = -(-len(mean) // 4) + 2
            self.centre += form.grid[0] * isinstance(kernel, Linear)
            return
        if is_gaussian and form.expand:
            self.function, self.depth = ExpandedGaussian(*kernel), len(mean) + 1
            scale = math.sqrt(2 * kernel.gamma)
        # Plain float64 subtraction is exact enough anywhere; a far mean would only add rounding.
        if isinstance(kernel, Linear) or (
            is_gaussian and (form.expand or self.dtype == np.float32)
        ):
            self.centre += mean
        self.coder = FloatCoder(self.centre, scale)

    def in_float64(self) -> "Embedding":
        """The same kernel about the same centre, with no shortcut."""
        mean = self.centre if isinstance(self.kernel, Linear) else self.mean
        return Embedding(self.kernel, mean, Form("float64", self.form.expand))

    def apply(self, rows: Array, threads: Threads, picks: Array | None = None) -> Array:
        picks = np.arange(len(rows)) if picks is None else picks
        out = aligned((len(picks), self.depth), self.row_dtype)
        n_tasks = -(-len(picks) // _PER_TASK)
        threads.run(_embed, n_tasks, self.coder, rows, picks, out)
        return frozen(out)

    def suits(self, embedded: Array) -> bool:
        """Whether all rows are on the grid, or near enough the centre to be accurate."""
        if self.form.grid:
            return bool(embedded[:, -1].min() >= 0)
        if isinstance(self.function, ExpandedGaussian):
            return bool(embedded[:, -1].min() >= -MOST_EXPONENT[embedded.itemsize])
        if isinstance(self.function, Gaussian) and self.dtype == np.float32:
            squares = np.einsum("ij,ij->i", embedded, embedded)
            return bool(self.function.gamma * float(squares.max()) <= _MOST_ROUNDED_EXPONENT)
        return True
