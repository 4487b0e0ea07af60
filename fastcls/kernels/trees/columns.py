"""The non-zero values of each column, sorted once for all trees, and those in a node.

An *entry* is a place in that order: column by column, ascending, with NaN last. A node finds its
entries by reading whole columns, or by sorting the entries of its rows, whichever is less work.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastcls.kernels.data.sorting import shell_sort, sort_values
from fastcls.kernels.data.types import Rows
from fastcls.runtime import Array, Threads, inline, require_memory, task_range, worker
from fastcls.runtime.simd.access import element, own, prefetch
from fastcls.runtime.simd.vectors import minimum

_PER_TASK = 64  # columns
_AHEAD = 4
_RADIX_VALUES, _RADIX_ENTRIES = 80, 24  # from which a radix sort is the faster


class Columns(NamedTuple):
    """Only those that have an entry count, and one more that has none."""

    features: Array  # their numbers in X
    starts: Array
    rows: Array  # of each entry
    values: Array
    owners: Array  # each entry's column
    row_starts: Array
    row_columns: Array  # row by row, each entry's column
    row_entries: Array  # and the entry itself

    @inline
    def length(self, column: int) -> int:
        return element(self.starts, column + 1) - element(self.starts, column)

    @inline
    def in_node(self, column: int, marks: Array, mark: int, out: Array) -> int:
        """List a column's entries whose rows have this mark, and count them."""
        count = 0
        for entry in range(element(self.starts, column), element(self.starts, column + 1)):
            out[np.uintp(count)] = entry
            count += element(marks, element(self.rows, entry)) == mark
        return count

    @inline
    def _first_from(self, row: int, column: int) -> int:
        first, stop = element(self.row_starts, row), element(self.row_starts, row + 1)
        while first < stop:
            middle = (first + stop) >> 1
            if element(self.row_columns, middle) < column:
                first = middle + 1
            else:
                stop = middle
        return first

    @inline
    def of_rows(self, rows: Array, columns: range, is_drawn: Array, out: Array) -> int:
        """List the rows' entries in those of these columns that are drawn, and count them."""
        count, is_whole = 0, columns.stop - columns.start == len(self.features)
        for place, row in enumerate(rows):
            ahead = element(rows, minimum(place + _AHEAD, len(rows) - 1))
            for at in range(self.row_starts[ahead], self.row_starts[ahead + 1], 16):
                prefetch(self.row_columns, at)
            first, stop = element(self.row_starts, row), element(self.row_starts, row + 1)
            if not is_whole:
                first = self._first_from(row, columns.start)
                stop = self._first_from(row, columns.stop)
            for at in range(first, stop):
                out[np.uintp(count)] = at
                count += element(is_drawn, element(self.row_columns, at))
        for at in range(count):
            out[at] = element(self.row_entries, element(out, at))
        return count


@inline
def sort_entries(buffers: Array, count: int, n_entries: int, starts: Array) -> int:
    """Sort the first `count` in `buffers[0]`, and say which buffer has them. `starts` has 256."""
    source, target = buffers[0, :count], buffers[1, :count]
    if count < _RADIX_ENTRIES:
        shell_sort(source, target)
        return 0
    shift = 0
    while n_entries >> shift:
        for digit in range(256):
            starts[digit] = 0
        for entry in source:
            starts[np.uintp(entry >> shift & 255)] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for entry in source:
            slot = np.uintp(entry >> shift & 255)
            target[np.uintp(starts[slot])] = entry
            starts[slot] += 1
        source, target, shift = target, source, shift + 8
    return shift // 8 % 2


class _Scratch(NamedTuple):
    places: Array
    entries: Array
    starts: Array
    values: Array


@worker
def _sort_columns(
    task: int, thread: int, starts: Array, rows: Array, values: Array, scratch: _Scratch
) -> None:
    places, entries, digits, ordered = own(scratch, thread)
    for column in task_range(task, _PER_TASK, len(starts) - 1):
        own_rows = rows[starts[column] : starts[column + 1]]
        own_values, stop = values[starts[column] : starts[column + 1]], len(own_rows)
        for at in range(len(own_rows) - 1, -1, -1):
            if own_values[at] != own_values[at]:
                stop -= 1
                own_values[at], own_values[stop] = own_values[stop], own_values[at]
                own_rows[at], own_rows[stop] = own_rows[stop], own_rows[at]
        if stop < _RADIX_VALUES:
            shell_sort(own_values[:stop], own_rows[:stop])
            continue
        sort_values(own_values[:stop], places, entries, digits, ordered)
        for at in range(stop):
            places[at] = element(own_rows, element(places, at))
        for at in range(stop):
            own_rows[at], own_values[at] = places[at], ordered[at]


def _renumbered(indices: Array, n_features: int) -> tuple[Array, Array]:
    """The columns in use, and each index's place among them, in memory that follows the indices."""
    if n_features > 4 * len(indices):
        return np.unique(indices, return_inverse=True)
    is_used = np.bincount(indices, minlength=n_features) > 0
    return np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[indices]


def sorted_columns(X: Rows, threads: Threads) -> Columns:
    n_rows, n_entries = X.shape[0], X.size
    if max(n_rows, n_entries) >= 2**31:
        raise ValueError(f"These trees take fewer than 2^31 rows and values, got {n_entries:,}.")
    require_memory(56 * n_entries, "Sorting the columns")
    given = scipy.sparse.csr_array(X)
    features, places = _renumbered(given.indices, X.shape[1])
    shape = n_rows, len(features) + 1
    matrix = scipy.sparse.csr_array((given.data, places, given.indptr), shape).tocsc()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    starts, rows = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32, copy=False)
    values, lengths = matrix.data.astype(float, copy=False), np.diff(starts)
    n, longest = threads.size, int(lengths.max())
    scratch = _Scratch(
        places=np.empty((n, longest), np.int32),
        entries=np.empty((n, 2, longest), np.int64),
        starts=np.empty((n, 4, 256), np.int32),
        values=np.empty((n, longest)),
    )
    threads.run(_sort_columns, -(-len(lengths) // _PER_TASK), starts, rows, values, scratch)
    entries = np.arange(len(rows), dtype=np.int32)
    by_row = scipy.sparse.csc_array((entries, rows, starts), shape).tocsr()
    return Columns(
        features=np.append(features, X.shape[1]).astype(np.intp),
        starts=starts,
        rows=rows,
        values=values,
        owners=np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
        row_starts=by_row.indptr.astype(np.int32),
        row_columns=by_row.indices.astype(np.int32, copy=False),
        row_entries=by_row.data,
    )
