"""Dense and CSR rows behind one interface, with a constant last feature for the intercept.

Vectors over the features are padded with zeros to `padded_width`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime.access import element, load, load_rest, store
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import frozen
from fastcls.runtime.vectors import Lanes, convert, fill, fma, lane_numbers, lane_sum, where

LANES = 8


class Dense(NamedTuple):
    matrix: np.ndarray
    n_rows: int
    n_features: int
    bias: float

    @inline
    def _tail(self, row: int) -> Lanes:
        whole = self.n_features & -LANES
        values = convert(load_rest(self.matrix, (row, whole), LANES), np.float64)
        return where(lane_numbers(values) == self.n_features - whole, self.bias, values)

    @inline
    def dot(self, row: int, vector: np.ndarray) -> float:
        whole = self.n_features & -LANES
        totals = self._tail(row) * load(vector, whole, LANES)
        others = fill(totals, 0.0)  # two strands hide the latency
        for j in range(0, whole, LANES):
            values = convert(load(self.matrix, (row, j), LANES), totals)
            totals, others = others, fma(values, load(vector, j, LANES), totals)
        return lane_sum(totals + others)

    @inline
    def add_to(self, row: int, amount: float, squared: bool, vector: np.ndarray) -> None:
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

    @property
    def size(self) -> int:
        return self.matrix.size


class Sparse(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    n_rows: int
    n_features: int
    bias: float

    @inline
    def dot(self, row: int, vector: np.ndarray) -> float:
        total, other = self.bias * element(vector, self.n_features), 0.0
        for at in range(element(self.starts, row), element(self.starts, row + 1)):
            weight = element(vector, element(self.columns, at))
            total, other = other, fma(element(self.values, at), weight, total)
        return total + other

    @inline
    def add_to(self, row: int, amount: float, squared: bool, vector: np.ndarray) -> None:
        for at in range(element(self.starts, row), element(self.starts, row + 1)):
            value = np.float64(element(self.values, at))
            vector[np.uintp(element(self.columns, at))] += amount * (
                value * value if squared else value
            )
        vector[self.n_features] += amount * (self.bias * self.bias if squared else self.bias)

    @property
    def size(self) -> int:
        return len(self.values)


def design(rows: Any, bias: float = 0.0) -> Any:
    """`rows` is a checked matrix or CSR array."""
    if isinstance(rows, np.ndarray):
        return Dense(frozen(rows), len(rows), rows.shape[1], bias)
    starts, columns, values = map(frozen, (rows.indptr, rows.indices, rows.data))
    return Sparse(starts, columns, values, rows.shape[0], rows.shape[1], bias)


def padded_width(rows: Any) -> int:
    return (rows.n_features + LANES) // LANES * LANES
