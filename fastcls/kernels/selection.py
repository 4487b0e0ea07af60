"""Finding the least of many rows by a rough key. An entry is a key above a 32-bit row number."""

import numpy as np

from fastcls.runtime.access import element
from fastcls.runtime.jit import inline
from fastcls.runtime.vectors import maximum, minimum

MOST_ROWS = 2**32
ROW = MOST_ROWS - 1  # masks an entry's row number


@inline
def entry(key: float, row: int) -> int:
    """An integer that sorts as (float32(key), row) does."""
    pattern = np.float32(key).view(np.int32)
    return int(np.int64(pattern ^ ((pattern >> 31) & 0x7FFFFFFF)) << 32 | row)


@inline
def select(entries: np.ndarray, rank: int) -> None:
    """Move the `rank` least of distinct entries to the front: quickselect, free of branches."""
    first, stop, state = 0, len(entries), len(entries)
    while first < rank < stop:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF  # no order of the data is slow
        third = (stop - first) // 3
        at = first + (state * (stop - first - 2 * third) >> 31)
        a, b, c = (
            element(entries, at),
            element(entries, at + third),
            element(entries, at + 2 * third),
        )
        pivot = maximum(minimum(a, b), minimum(maximum(a, b), c))
        split = np.uintp(first)
        for i in range(np.uintp(first), np.uintp(stop)):
            value = entries[i]
            entries[i], entries[split] = entries[split], value
            split += np.uintp(value <= pivot)
        if np.intp(split) <= rank:
            first = int(np.intp(split))
        else:
            stop = int(np.intp(split))
