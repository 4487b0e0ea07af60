"""Each query's k best rows so far, ordered by (distance, row)."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime import Array, aligned, inline, require_memory
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.lanes import shift_in
from fastcls.runtime.simd.vectors import fill, minimum, where

NO_ROW = np.iinfo(np.intp).max
_LANES = 8
MOST_SORTED = 512


class Neighbors(NamedTuple):
    """A search's result: two (queries, k) arrays, the nearest first."""

    distances: Array
    indices: Array


class Shortlists(NamedTuple):
    """One list in each row of two arrays. A subclass keeps the k-th best entry at `worst`."""

    distances: Array
    indices: Array
    k: int
    worst: int

    @inline
    def clear(self, at: int) -> None:
        for slot in range(0, self.distances.shape[1], _LANES):
            store(self.distances, (at, slot), fill(self.distances, np.inf, _LANES))
            store(self.indices, (at, slot), fill(self.indices, NO_ROW, _LANES))

    @inline
    def radius(self, at: int) -> float:
        return element(self.distances, (at, self.worst))

    @inline
    def admits(self, at: int, distance: float, row: int) -> bool:
        return precedes(distance, row, self.radius(at), element(self.indices, (at, self.worst)))

    @inline
    def offer(self: Any, at: int, distance: float, row: int) -> bool:
        """Keep the row if it beats the worst, and say whether it did."""
        if not self.admits(at, distance, row):
            return False
        self.insert(at, distance, row)
        return True

    def merged(self, n_parts: int = 1) -> Neighbors:
        """The best k overall, from finished lists laid out as (parts of the rows, queries)."""
        arrays = self.distances[:, : self.k], self.indices[:, : self.k]
        if n_parts == 1:
            return Neighbors(*map(np.ascontiguousarray, arrays))
        distances, indices = (
            np.concatenate(a.reshape(n_parts, -1, self.k), axis=1) for a in arrays
        )
        best = np.arange(len(indices))[:, None], np.lexsort((indices, distances))[:, : self.k]
        return Neighbors(distances[best], indices[best])


class SortedLists(Shortlists):
    """For small k: an insertion rewrites the list in vectors, with no branch to mispredict."""

    @inline
    def insert(self, at: int, distance: float, row: int) -> None:
        # Each entry passes the later of itself and the newcomer on to the next slot.
        passed = fill(self.distances, distance, _LANES)
        passed_rows = fill(self.indices, row, _LANES)
        for slot in range(0, self.distances.shape[1], _LANES):
            distances = load(self.distances, (at, slot), _LANES)
            rows = load(self.indices, (at, slot), _LANES)
            moves = precedes(distance, row, distances, rows)
            later, later_rows = where(moves, distances, distance), where(moves, rows, row)
            store(self.distances, (at, slot), where(moves, shift_in(passed, later), distances))
            store(self.indices, (at, slot), where(moves, shift_in(passed_rows, later_rows), rows))
            passed, passed_rows = later, later_rows

    @inline
    def radius_of(self, at: int, count: int) -> float:
        """A distance within which lie the `count` best, or all k if those are fewer."""
        return element(self.distances, (at, minimum(count, self.k) - 1))

    @inline
    def finish(self, at: int) -> None:
        pass


class Heaps(Shortlists):
    """For large k: max-heaps, sorted at the end."""

    @inline
    def insert(self, at: int, distance: float, row: int) -> None:
        replace_root(self.distances[at], self.indices[at], self.k, distance, row)

    @inline
    def radius_of(self, at: int, count: int) -> float:
        return self.radius(at)

    @inline
    def finish(self, at: int) -> None:
        heap_sort(self.distances[at], self.indices[at], self.k)


@inline
def heap_sort(distances: Array, indices: Array, size: int) -> None:
    for last in range(size - 1, 0, -1):
        distance, row = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        replace_root(distances, indices, last, distance, row)


@inline
def precedes(distance: float, row: int, other_distance: Any, other_row: Any) -> Any:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def replace_root(distances: Array, indices: Array, size: int, distance: float, row: int) -> None:
    slot, child = np.uintp(0), np.uintp(1)  # unsigned: no test for negative indices
    while np.intp(child) < size:
        other = child + np.uintp(np.intp(child) + 1 < size)
        child += np.uintp(
            precedes(distances[child], indices[child], distances[other], indices[other])
        )
        if not precedes(distance, row, distances[child], indices[child]):
            break
        distances[slot], indices[slot] = distances[child], indices[child]
        slot, child = child, child + child + np.uintp(1)
    distances[slot], indices[slot] = distance, row


def new_shortlists(count: int, k: int) -> Any:
    shape = count, -(-k // _LANES) * _LANES
    allocate: Any = aligned if count > 16 else np.empty  # aligning costs microseconds
    arrays = allocate(shape, np.float64), allocate(shape, np.intp)
    return SortedLists(*arrays, k, k - 1) if k <= MOST_SORTED else Heaps(*arrays, k, 0)


def without(found: Neighbors, own_rows: Array) -> Neighbors:
    """One neighbour fewer: each query is the training row in `own_rows`, and leaves itself out."""
    is_self = found.indices == own_rows[:, None]
    is_self[:, -1] |= ~is_self.any(axis=1)  # it lost a tie with its copies
    return Neighbors(*(part[~is_self].reshape(len(own_rows), -1) for part in found))


def new_neighbors(count: int, k: int) -> Neighbors:
    require_memory(16 * count * k, f"Finding {k:,} neighbours for each of {count:,} rows")
    return Neighbors(np.empty((count, k)), np.empty((count, k), np.intp))
