"""Each query's k best rows so far, as a max-heap on (distance, row)."""

from typing import NamedTuple

import numpy as np

from fastcls.runtime.jit import inline
from fastcls.runtime.memory import require_memory

NO_ROW = np.iinfo(np.intp).max


class Heaps(NamedTuple):
    """One heap in each row of two (heaps, k) arrays, its worst entry first."""

    distances: np.ndarray
    indices: np.ndarray

    @inline
    def clear(self, heap: int) -> None:
        for slot in range(self.distances.shape[1]):
            self.distances[heap, slot] = np.inf
            self.indices[heap, slot] = NO_ROW

    @inline
    def radius(self, heap: int) -> float:
        return self.distances[heap, 0]

    @inline
    def admits(self, heap: int, distance: float, row: int) -> bool:
        return _precedes(distance, row, self.distances[heap, 0], self.indices[heap, 0])

    @inline
    def offer(self, heap: int, distance: float, row: int) -> bool:
        """Keep the row if it beats the worst, and say whether it did."""
        if not self.admits(heap, distance, row):
            return False
        _replace_worst(
            self.distances[heap], self.indices[heap], self.indices.shape[1], distance, row
        )
        return True

    @inline
    def sort(self, heap: int) -> None:
        """Finish: put the entries in ascending order."""
        distances, indices = self.distances[heap], self.indices[heap]
        for last in range(len(indices) - 1, 0, -1):
            distance, row = distances[last], indices[last]
            distances[last], indices[last] = distances[0], indices[0]
            _replace_worst(distances, indices, last, distance, row)


@inline
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _replace_worst(
    distances: np.ndarray, indices: np.ndarray, size: int, distance: float, row: int
) -> None:
    slot, child = np.uintp(0), np.uintp(1)  # unsigned: no test for negative indices
    while np.intp(child) < size:
        other = child + np.uintp(np.intp(child) + 1 < size)
        child += np.uintp(
            _precedes(distances[child], indices[child], distances[other], indices[other])
        )
        if not _precedes(distance, row, distances[child], indices[child]):
            break
        distances[slot], indices[slot] = distances[child], indices[child]
        slot, child = child, child + child + np.uintp(1)
    distances[slot], indices[slot] = distance, row


def new_heaps(count: int, k: int) -> Heaps:
    require_memory(16 * count * k, f"Finding {k:,} neighbours for each of {count:,} rows")
    return Heaps(np.empty((count, k)), np.empty((count, k), np.intp))


def merge(heaps: Heaps, n_parts: int) -> Heaps:
    """The best k overall, from sorted heaps laid out as (parts of the rows, queries)."""
    if n_parts == 1:
        return heaps
    k = heaps.indices.shape[1]
    distances, indices = (np.concatenate(a.reshape(n_parts, -1, k), axis=1) for a in heaps)
    best = np.arange(len(indices))[:, None], np.lexsort((indices, distances))[:, :k]
    return Heaps(distances[best], indices[best])
