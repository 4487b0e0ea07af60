"""The kernel functions K(x, y), as rules for the register tile.

`totals` folds the features of a tile of pairs, and `finish` turns a total into the kernel's value.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from fastcls.kernels.data.parameters import check_choice, check_integer, check_real
from fastcls.kernels.pairwise.numbered import (
    Called,
    Numbered,
    SparseProducts,
    row_numbers,
    write_numbered,
)
from fastcls.kernels.stats.moments import Moments
from fastcls.runtime import GROUP, Array, by_kind, inline
from fastcls.runtime.simd.access import element, gather, load, spill, store
from fastcls.runtime.simd.maths import exp, integer_power, tanh
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, minimum
from fastcls.runtime.tile import Tile, tile, tile_of


class Tiled(Protocol):
    """A NamedTuple whose class says how the register tile computes a kernel."""

    def totals(self, panel: Array, rows: Array, group: tuple[int, ...]) -> Tile: ...

    def finish(self, total: Lanes, /) -> Lanes: ...


TileRule: TypeAlias = Tiled | Numbered


class KernelFunction(NamedTuple):
    gamma: float
    coef0: float
    degree: int

    @inline
    def totals(self, panel: Array, rows: Array, group: tuple[int, ...]) -> Tile:
        return tile(self, tile_of(fill(panel, 0.0)), panel, rows, group, 0, len(panel))

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        return fma(x, y, total)

    @inline
    def finish(self, total: Lanes) -> Lanes:
        return total


class Linear(KernelFunction):
    pass


class Polynomial(KernelFunction):
    @inline
    def finish(self, dot: Lanes) -> Lanes:
        return integer_power(fma(dot, self.gamma, self.coef0), self.degree)


class Sigmoid(KernelFunction):
    @inline
    def finish(self, dot: Lanes) -> Lanes:
        return tanh(fma(dot, self.gamma, self.coef0))


class Gaussian(KernelFunction):
    """Subtracts directly: |x|^2 + |y|^2 - 2 x.y would lose all digits far from the origin."""

    @inline
    def fold(self, total: Lanes, x: Lanes, y: float) -> Lanes:
        gap = x - y
        return fma(gap, gap, total)

    @inline
    def finish(self, squared_distance: Lanes) -> Lanes:
        return exp(squared_distance * -self.gamma)


class ExpandedGaussian(KernelFunction):
    """The Gaussian by one dot product, which takes half the arithmetic, for rows near a centre.

    With u = sqrt(2 gamma) (x - centre), an `Embedding` makes the row (u, -|u|^2 / 2).
    """

    @inline
    def totals(self, panel: Array, rows: Array, group: tuple[int, ...]) -> Tile:
        last = len(panel) - 1
        # The norms come last: small products added to large totals would lose digits.
        dots = tile(self, tile_of(fill(panel, 0.0)), panel, rows, group, 0, last)
        norms = load(panel, (last, 0))
        return (
            dots[0] + (norms + element(rows, (group[0], last))),
            dots[1] + (norms + element(rows, (group[1], last))),
            dots[2] + (norms + element(rows, (group[2], last))),
            dots[3] + (norms + element(rows, (group[3], last))),
            dots[4] + (norms + element(rows, (group[4], last))),
            dots[5] + (norms + element(rows, (group[5], last))),
        )

    @inline
    def finish(self, exponent: Lanes) -> Lanes:
        return exp(minimum(0.0, exponent))


class Lookup(NamedTuple):
    """A precomputed kernel. A row is its own number in float64, and a total is a cell's."""

    cells: Array  # the matrix, flattened
    n_columns: float

    @inline
    def totals(self, panel: Array, rows: Array, group: tuple[int, ...]) -> Tile:
        return tile(self, tile_of(fill(panel, 0.0)), panel, rows, group, 0, 1)

    @inline
    def fold(self, total: Lanes, column: Lanes, row: float) -> Lanes:
        return column + row * self.n_columns

    @inline
    def finish(self, cell: Lanes) -> Lanes:
        return convert(gather(self.cells, 0, convert(cell, np.int64)), cell)


def lookup(matrix: Array) -> tuple[Lookup, Array]:
    """A checked matrix as a kernel function, and its rows."""
    return Lookup(matrix.reshape(-1), float(matrix.shape[1])), row_numbers(len(matrix))


@by_kind(Numbered, write_numbered)
def write_values(
    function: Any,
    panels: Array,
    rows: Array,
    group: tuple[int, ...],
    out: Array,
    addresses: tuple[int, ...],
) -> None:
    """Each group member's kernel values with the panels' rows, from its address in `out` on."""
    for number in range(len(panels)):
        vectors = function.totals(panels[number], rows, group)
        totals = spill(vectors)
        for member in range(GROUP):
            if member == 0 or addresses[member] != addresses[member - 1]:  # not a mere filler
                values = function.finish(load(totals, (member, 0), vectors[0]))
                store(out, addresses[member] + number * panels.shape[2], values)


def largest_value(function: TileRule, rows: Array) -> float:
    """A bound on the kernel's size over these rows."""
    if isinstance(function, Lookup):
        return float(np.abs(function.cells[:: int(function.n_columns) + 1]).max())
    if isinstance(function, SparseProducts):
        function, square = function.function, function.extras.column_squares.max()
    else:
        square = (
            np.einsum("ij,ij->i", rows, rows).max()
            if isinstance(function, Linear | Polynomial)
            else 0
        )
    if not isinstance(function, Linear | Polynomial):
        return 1.0
    with np.errstate(over="ignore"):
        return (
            square
            if isinstance(function, Linear)
            else (function.gamma * square + abs(function.coef0)) ** function.degree
        )


def overflow(function: Any, dtype: DTypeLike) -> ValueError:
    if isinstance(function, Called):
        return ValueError("The kernel function raised an error, or gave NaN or infinity.")
    function = function.function if isinstance(function, Numbered) else function
    settings = ", ".join(
        f"{name}={value:g}" for name, value in function._asdict().items() if name != "cells"
    )
    return ValueError(
        f"The kernel overflows {np.dtype(dtype)} with {settings}: "
        "scale the data, or lower these parameters."
    )


_BY_NAME = {
    "linear": Linear,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "rbf": Gaussian,
    "sigmoid": Sigmoid,
}


def kernel_function(kernel: str, gamma: float, degree: int, coef0: float) -> KernelFunction:
    check_choice("kernel", kernel, *_BY_NAME)
    gamma, coef0 = check_real("gamma", gamma, 0), check_real("coef0", coef0)
    return _BY_NAME[kernel](gamma, coef0, check_integer("degree", degree, 0))


def scale_gamma(pooled: Moments) -> float:
    """1 / (n_features X.var()), where the variance is over all entries; 1 if that is 0."""
    means = pooled.means[0] - pooled.means[0, 0]
    return gamma_for(
        float(pooled.squares.sum() / pooled.counts[0] + ((means - means.mean()) ** 2).sum())
    )


def gamma_for(total: float) -> float:
    if not (total == 0 or 1e-300 < total < 1e300):
        raise ValueError("The variance of X is outside float64's range: scale the data.")
    return 1 / total if total else 1.0
