"""Adding the moved rows' kernel values, times their steps, to the gradient.

The sum runs in float64 in the order of the moves, so the cache and the threads change no bit.
"""

from fastcls.kernels.pairwise.kernel_functions import TileRule, write_values
from fastcls.kernels.svm.state import ALIGN, CHUNK, NOWHERE, Duals, KernelRowCache
from fastcls.runtime import GROUP, Array, PoolHandle, inline, parallel_for
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.vectors import convert, fma, maximum, minimum

_LANES = 32
_NO_GROUP: tuple[int, ...] = (0,) * GROUP
_STREAMS = 8  # cached rows read side by side
_CHUNK_BYTES = 2**18  # a task's panels stay in the L2 cache


@inline
def forget(cache: KernelRowCache, members: Array) -> None:
    """Empty ring 1, which holds only these rows."""
    cache.rings[1, 2] = 0
    for row in members:
        cache.written_at[1, row] = NOWHERE


@inline
def cached_at(cache: KernelRowCache, ring: int, row: int) -> int:
    """Where a row's values start in `cache.values`, or -1."""
    at, capacity = cache.written_at[ring, row], cache.rings[ring, 1]
    return cache.rings[ring, 0] + at % capacity if at >= cache.rings[ring, 2] - capacity else -1


@inline
def _look_up(
    cache: KernelRowCache, moved: Array, block: tuple[int, int], length: int, entry_cost: float
) -> None:
    """Find or reserve each moved row's `length` values."""
    need = (len(moved) + 1) * length
    # What this call may overwrite counts as lost already.
    oldest = (
        cache.rings[0, 2] + need - cache.rings[0, 1],
        cache.rings[1, 2] + need - cache.rings[1, 1],
    )
    for n in range(len(moved)):
        ring = 0 if block[0] <= moved[n] < block[1] else 1
        start, capacity, written = cache.rings[ring, 0], cache.rings[ring, 1], cache.rings[ring, 2]
        at = cache.written_at[ring, moved[n]]
        cache.is_missing[n] = at < oldest[ring]
        if cache.is_missing[n]:
            # A ring that turns over quickly is only worth writing for costly values.
            if capacity < 2 * need or capacity * entry_cost < float(length) * length:
                cache.addresses[n] = -1
                continue
            room = capacity - written % capacity
            at = written if length <= room else written + room
            cache.written_at[ring, moved[n]], cache.rings[ring, 2] = at, at + length
        cache.addresses[n] = start + at % capacity


@parallel_for
def _update_chunk(
    task: int,
    thread: int,
    function: TileRule,
    rows: Array,
    panels: Array,
    moves: tuple[Array, Array],
    cache: KernelRowCache,
    chunk: int,
    gradient: Array,
) -> None:
    (moved, steps), values, width = moves, cache.values, panels.shape[2]
    left = task * chunk
    right = minimum((task + 1) * chunk, len(gradient))
    done, scratch = 0, thread * GROUP * CHUNK
    while done < len(moved):
        # Compute the next group of missing rows; repeating one fills a short group.
        stop, found = done, 0
        group = addresses = _NO_GROUP
        while stop < len(moved) and found + cache.is_missing[stop] <= GROUP:
            if cache.is_missing[stop]:
                is_kept = cache.addresses[stop] >= 0
                address = cache.addresses[stop] + left if is_kept else scratch + found * CHUNK
                group = _pushed(group, moved[stop], found == 0)
                addresses = _pushed(addresses, address, found == 0)
                found += 1
            stop += 1
        if found:
            write_values(
                function, panels[left // width : right // width], rows, group, values, addresses
            )
        found = 0
        for first in range(done, stop, _STREAMS):
            before = found
            for at in range(left, right, _LANES):
                totals, found = load(gradient, at, _LANES), before
                for n in range(first, minimum(first + _STREAMS, stop)):
                    address = element(cache.addresses, n)
                    address = address + at if address >= 0 else scratch + found * CHUNK + at - left
                    found += element(cache.is_missing, n)
                    totals = fma(
                        convert(load(values, address, _LANES), totals), element(steps, n), totals
                    )
                store(gradient, at, totals)
        done = stop


@inline
def _pushed(group: tuple[int, ...], value: int, is_first: bool) -> tuple[int, ...]:
    if is_first:
        return value, value, value, value, value, value
    return group[1], group[2], group[3], group[4], group[5], value


@inline
def update(
    pool: PoolHandle,
    duals: Duals,
    panels: Array,
    block: tuple[int, int],
    moves: tuple[Array, Array],
    cache: KernelRowCache,
    gradient: Array,
) -> None:
    """Update the gradient of the rows in `panels`.

    They are the rows from block[0] to block[1], or some others if that range is empty.
    """
    length = len(gradient)
    _look_up(cache, moves[0], block, length, duals.entry_cost)
    chunk = minimum(_CHUNK_BYTES // duals.rows.strides[0], length // (2 * pool.size))
    chunk = minimum(CHUNK, maximum(ALIGN, chunk & -ALIGN))
    arguments = duals.function, duals.rows, panels, moves, cache, chunk, gradient
    _update_chunk(pool, (length + chunk - 1) // chunk, arguments)
