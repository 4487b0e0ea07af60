"""Selecting and sorting in compiled code. An entry is a rough key above a 32-bit row number."""

import numpy as np

from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import element
from fastcls.runtime.simd.vectors import maximum, minimum

MOST_ROWS = 2**32
ROW = MOST_ROWS - 1  # masks an entry's row number


@inline
def entry(key: float, row: int) -> int:
    """An integer that sorts as (float32(key), row) does."""
    pattern = np.float32(key).view(np.int32)
    return int(np.int64(pattern ^ ((pattern >> 31) & 0x7FFFFFFF)) << 32 | row)


@inline
def select(entries: Array, rank: int) -> None:
    """Move the `rank` least of distinct entries to the front: quickselect, free of branches."""
    first, stop, state = 0, len(entries), len(entries)
    while first < rank < stop:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF  # no order of the data is slow
        third = (stop - first) // 3
        at = first + (state * (stop - first - 2 * third) >> 31)
        a = element(entries, at)
        b = element(entries, at + third)
        c = element(entries, at + 2 * third)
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


@inline
def shell_sort(keys: Array, owners: Array) -> None:
    """For runs that are mostly a few values long."""
    gap = 1
    while gap < len(keys) // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(keys)):
            key, owner, at = element(keys, i), element(owners, i), np.uintp(i)
            while at >= np.uintp(gap) and keys[at - np.uintp(gap)] > key:
                keys[at] = keys[at - np.uintp(gap)]
                owners[at] = owners[at - np.uintp(gap)]
                at -= np.uintp(gap)
            keys[at], owners[at] = key, owner
        gap //= 3


@inline
def sort_values(values: Array, owners: Array, entries: Array, starts: Array, out: Array) -> int:
    """Sort those that are not NaN into `out`, with their places, and return their count.

    A radix sort orders their rough keys. `entries` is (2, values) and `starts` (4, 256).
    """
    count, origin = 0, np.nan
    for digit in range(starts.size):
        starts[digit >> 8, digit & 255] = 0
    for at in range(len(values)):
        value = np.float64(element(values, at))
        if value == value:
            origin = origin if count else value
            entries[0, count] = word = entry(value - origin + 0.0, at) ^ -(2**63)
            count += 1
            for digit in range(4):
                starts[digit, np.uintp(word >> 32 + 8 * digit & 255)] += 1
    for digit in range(4):
        source, target, places, total = entries[digit & 1], entries[~digit & 1], starts[digit], 0
        for byte in range(256):
            places[byte], total = total, total + places[byte]
        for word in source[:count]:
            slot = np.uintp(word >> 32 + 8 * digit & 255)
            target[np.uintp(places[slot])] = word
            places[slot] += 1
    first, is_sorted = 0, True
    for at in range(count):
        word = element(entries, (0, at))
        owners[at], out[at] = word & ROW, element(values, word & ROW)
        is_sorted &= at == first or out[at] >= element(out, at - 1)
        if at + 1 == count or element(entries, (0, at + 1)) >> 32 != word >> 32:
            if not is_sorted:
                shell_sort(out[first : at + 1], owners[first : at + 1])
            first, is_sorted = at + 1, True
    return count
