"""Dense and CSR rows behind one interface, with a constant last feature for the intercept.

Vectors over the features are padded with zeros to `padded_width`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.types import Rows
from fastcls.runtime import Array, frozen, inline
from fastcls.runtime.simd.access import element, gather, load, load_rest, prefetch, store
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.lanes import lane_numbers, lane_sum
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, minimum, where

LANES = 8


class Dense(NamedTuple):
    matrix: Array
    n_rows: int
    n_features: int
    bias: float

    @inline
    def _tail(self, row: int) -> Lanes:
        whole = self.n_features & -LANES
        values = convert(load_rest(self.matrix, (row, whole), LANES), np.float64)
        return where(lane_numbers(values) == self.n_features - whole, self.bias, values)

    @inline
    def dot(self, row: int, vector: Array) -> float:
        whole = self.n_features & -LANES
        totals = self._tail(row) * load(vector, whole, LANES)
        others = fill(totals, 0.0)  # two strands hide the latency
        for j in range(0, whole, LANES):
            values = convert(load(self.matrix, (row, j), LANES), totals)
            totals, others = others, fma(values, load(vector, j, LANES), totals)
        return lane_sum(totals + others)

    @inline
    def add_to(self, row: int, amount: float, squared: bool, vector: Array) -> None:
        """vector += amount row, or amount row^2."""
        whole = self.n_features & -LANES
        for j in range(0, whole, LANES):
            values = convert(load(self.matrix, (row, j), LANES), vector)
            store(
                vector,
                j,
                fma(values * values if squared else values, amount, load(vector, j, LANES)),
            )
        values = self._tail(row)
        store(
            vector,
            whole,
            fma(values * values if squared else values, amount, load(vector, whole, LANES)),
        )

    @inline
    def squared_norm(self, row: int) -> float:
        totals = self._tail(row) * self._tail(row)
        for j in range(0, self.n_features & -LANES, LANES):
            values = convert(load(self.matrix, (row, j), LANES), totals)
            totals = fma(values, values, totals)
        return lane_sum(totals)

    @inline
    def fetch(self, row: int) -> None:
        """Start loading a row that is needed soon."""
        prefetch_row(self.matrix, row)

    @inline
    def entries(self, row: int) -> range:
        """The places of a row's stored values, for `column` and `value`."""
        return range(self.n_features)

    @inline
    def column(self, at: int) -> int:
        return at

    @inline
    def value(self, row: int, at: int) -> float:
        return element(self.matrix, (row, at))

    @property
    def size(self) -> int:
        return self.matrix.size


class Sparse(NamedTuple):
    starts: Array
    columns: Array
    values: Array
    n_rows: int
    n_features: int
    bias: float

    @inline
    def dot(self, row: int, vector: Array) -> float:
        first, stop = element(self.starts, row), element(self.starts, row + 1)
        totals = fill(vector, 0.0, 4)
        whole = first + (stop - first & -4)
        for at in range(first, whole, 4):
            weights = gather(vector, 0, load(self.columns, at, 4))
            totals = fma(convert(load(self.values, at, 4), vector), weights, totals)
        total = self.bias * element(vector, self.n_features) if self.bias else 0.0
        for at in range(whole, stop):
            total += element(self.values, at) * element(vector, element(self.columns, at))
        return total + lane_sum(totals)

    @inline
    def squared_norm(self, row: int) -> float:
        """Needs a matrix without duplicate entries."""
        total = self.bias * self.bias
        for at in self.entries(row):
            total += np.float64(element(self.values, at)) * element(self.values, at)
        return total

    @inline
    def fetch(self, row: int) -> None:
        first = element(self.starts, row)
        for at in range(first, minimum(first + 128, element(self.starts, row + 1)), 8):
            prefetch(self.values, at)
            prefetch(self.columns, at)

    @inline
    def add_to(self, row: int, amount: float, squared: bool, vector: Array) -> None:
        for at in self.entries(row):
            value = np.float64(element(self.values, at))
            vector[np.uintp(element(self.columns, at))] += amount * (
                value * value if squared else value
            )
        vector[self.n_features] += amount * (self.bias * self.bias if squared else self.bias)

    @inline
    def gaps(self, row: int, others: "Sparse", other: int, is_squared: bool) -> float:
        """The sum of |x - y| or of its square, by direct subtraction. Columns must be sorted."""
        a: Any = np.intp(self.starts[row])
        b: Any = np.intp(others.starts[other])
        total = 0.0
        while a < self.starts[row + 1] or b < others.starts[other + 1]:
            first = self.column(a) if a < self.starts[row + 1] else self.n_features
            second = others.column(b) if b < others.starts[other + 1] else self.n_features
            x = self.values[a] if first <= second else 0.0
            y = others.values[b] if second <= first else 0.0
            total += (x - y) * (x - y) if is_squared else abs(x - y)
            a = a + (first <= second)
            b = b + (second <= first)
        return total

    @inline
    def entries(self, row: int) -> range:
        return range(np.intp(element(self.starts, row)), np.intp(element(self.starts, row + 1)))

    @inline
    def column(self, at: int) -> int:
        return element(self.columns, at)

    @inline
    def value(self, row: int, at: int) -> float:
        return element(self.values, at)

    @property
    def size(self) -> int:
        return len(self.values)


Design = Dense | Sparse


def design(rows: Rows, bias: float = 0.0) -> Design:
    """`rows` is a checked matrix or CSR array."""
    if isinstance(rows, np.ndarray):
        return Dense(frozen(rows), len(rows), rows.shape[1], bias)
    starts, columns, values = (as_dtype(a, a.dtype) for a in (rows.indptr, rows.indices, rows.data))
    return Sparse(starts, columns, values, rows.shape[0], rows.shape[1], bias)


def padded_width(rows: Design) -> int:
    return (rows.n_features + LANES) // LANES * LANES
