"""Kernels on rows that do not fit the register tile: sparse ones, or those of a user's function.

To the solver a row is then just its number, as with a precomputed kernel. Panels number the rows
of `columns`, and groups those of `queries`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime import GROUP, Array, frozen, inline
from fastcls.runtime.compiler.foreign import call_pair
from fastcls.runtime.simd.access import element, fetch_add, load, spill, store
from fastcls.runtime.simd.lanes import bits, lane_numbers, lowest_bit
from fastcls.runtime.simd.vectors import fill, fma, maximum, where

LANES = 8
_MOST_EXPANDED = 4096.0  # of gamma (|x|^2 + |y|^2), for a distance from dot products
_UNDERFLOW = 750.0  # exp of minus this is 0


class Numbered(NamedTuple):
    function: Any  # an address, or a `KernelFunction`
    columns: Any
    queries: Any
    extras: Any


class Called(Numbered):
    """`function` is an address, the sides are float64 matrices, and `extras` flags a failure."""

    @inline
    def write(
        self, numbers: Array, members: tuple[int, ...], out: Array, addresses: tuple[int, ...]
    ) -> None:
        for member in range(GROUP):
            if member == 0 or addresses[member] != addresses[member - 1]:  # not a mere filler
                query = self.queries[members[member]]
                for at in range(len(numbers)):
                    value = call_pair(self.function, self.columns[int(numbers[at])], query)
                    out[addresses[member] + at] = value
                    if not abs(value) < np.inf:
                        self.extras[0] = True


class SparseExtras(NamedTuple):
    is_distance: bool  # whether the kernel takes |x - y|^2, not x.y
    column_squares: Array
    query_squares: Array
    spread: Array  # (threads, features + 1, LANES) of zeros
    users: Array  # of each spread


class SparseProducts(Numbered):
    """A group's rows are spread side by side, so a pass over a column's entries serves all."""

    @inline
    def write(
        self, numbers: Array, members: tuple[int, ...], out: Array, addresses: tuple[int, ...]
    ) -> None:
        columns, queries, extras = self.columns, self.queries, self.extras
        slot = 0
        while fetch_add(extras.users, (slot, 0), np.intp(1)):  # each thread has one, so one is free
            fetch_add(extras.users, (slot, 0), np.intp(-1))
            slot = (slot + 1) % len(extras.users)
        spread, last = extras.spread[slot], queries.n_features
        for member in range(GROUP):
            spread[last, member] = extras.query_squares[members[member]]
            for at in queries.entries(members[member]):
                spread[queries.column(at), member] = element(queries.values, at)
        for place in range(len(numbers)):
            row, total = int(numbers[place]), fill(spread, 0.0, LANES)
            other = total  # two strands hide the latency
            for at in columns.entries(row):
                line = load(spread, (columns.column(at), 0), LANES)
                total, other = other, fma(line, element(columns.values, at), total)
            total += other
            if extras.is_distance:
                squares = load(spread, (last, 0), LANES) + extras.column_squares[row]
                total = maximum(fma(total, -2.0, squares), 0.0)
                gamma = self.function.gamma
                is_far_out = squares * gamma > _MOST_EXPANDED
                lanes = bits(is_far_out & (fma(squares, -1e-10, total) * gamma < _UNDERFLOW))
                while lanes:  # the squares would drown the distance
                    member, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                    if member < GROUP:
                        exact = columns.gaps(row, queries, members[member], True)
                        total = where(lane_numbers(total) == member, exact, total)
            values = spill((self.function.finish(total),))
            for member in range(GROUP):
                out[addresses[member] + place] = values[0, member]
        for member in range(GROUP):
            for at in queries.entries(members[member]):
                store(spread, (queries.column(at), 0), fill(spread, 0.0, LANES))
        fetch_add(extras.users, (slot, 0), np.intp(-1))


def write_numbered(
    function: "Called | SparseProducts",
    panels: Array,
    rows: Array,
    group: tuple[int, ...],
    out: Array,
    addresses: tuple[int, ...],
) -> None:
    a, b, c, d, e, f = group
    members = (
        int(rows[a, 0]),
        int(rows[b, 0]),
        int(rows[c, 0]),
        int(rows[d, 0]),
        int(rows[e, 0]),
        int(rows[f, 0]),
    )
    function.write(panels.reshape(-1), members, out, addresses)


def row_numbers(count: int) -> Array:
    return frozen(np.arange(count, dtype=float).reshape(-1, 1))
