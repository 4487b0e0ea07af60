"""Features as bytes: the number of the value's bin, cut at weighted quantiles."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.sorting import sort_values
from fastcls.runtime import Array, Threads, aligned, inline, task_range, worker
from fastcls.runtime.simd.access import element, load, own
from fastcls.runtime.simd.lanes import bits, count_bits
from fastcls.runtime.simd.vectors import minimum

MISSING = 255  # the code of NaN, and the most bins
QUAD = 4  # rows of codes are padded to a multiple of this
_SAMPLE = 50_000, 200_000  # rows that set the cuts: a fifth of all, within these bounds
_BLOCK_CELLS = 2**20
_TASK_ROWS, _TASK_FEATURES = 512, 64


class Bins(NamedTuple):
    """A value is in the first bin whose `threshold_between` it and the next is not below it."""

    codes: Array  # (rows, padded features)
    lows: Array  # (features, 256): the least value that each bin was seen to hold
    highs: Array  # the greatest
    sizes: Array  # each feature's number of bins
    is_lossy: Array  # whether some bin of the feature holds two values
    has_missing: Array


@inline
def threshold_between(low: float, high: float) -> float:
    """The midpoint, unless it rounds up to `high`."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


class _Scratch(NamedTuple):
    owners: Array
    entries: Array
    starts: Array
    values: Array


@worker
def _cut(
    task: int,
    thread: int,
    columns: Array,
    weights: Array,
    most: int,
    features: Array,
    scratch: _Scratch,
    bins: Bins,
) -> None:
    """A bin closes once it has its share of the weight that is left, or before a value that has."""
    owners, entries, starts, values = own(scratch, thread)
    lows, highs = bins.lows[features[task]], bins.highs[features[task]]
    stop, n_distinct, rest = sort_values(columns[task], owners, entries, starts, values), 0, 0.0
    for at in range(stop):
        n_distinct += at == 0 or element(values, at) != element(values, at - 1)
        rest += element(weights, element(owners, at))
    at, size, held = 0, 0, 0.0
    while at < stop:
        value, mass = element(values, at), 0.0
        while at < stop and element(values, at) == value:
            at, mass = at + 1, mass + element(weights, element(owners, at))
        share = rest / (most - size + 1)
        if size == 0 or (
            size < most and (held >= share or mass >= share or n_distinct <= most - size)
        ):
            lows[size], size, rest, held = value, size + 1, rest - held, 0.0
        highs[size - 1], held, n_distinct = value, held + mass, n_distinct - 1
    bins.sizes[features[task]] = size + (size == 0)


def _count_tasks(n_rows: int, n_features: int) -> int:
    return -(-n_rows // _TASK_ROWS) * -(-n_features // _TASK_FEATURES)


@inline
def _task_corners(task: int, n_rows: int, n_features: int) -> tuple[int, int, int, int]:
    band, strip = divmod(task, (n_features + _TASK_FEATURES - 1) // _TASK_FEATURES)
    top, left = band * _TASK_ROWS, strip * _TASK_FEATURES
    return top, minimum(top + _TASK_ROWS, n_rows), left, minimum(left + _TASK_FEATURES, n_features)


@worker
def _find_edges(task: int, _: int, bins: Bins, edges: Array) -> None:
    """Each feature's thresholds, and then every sixteenth again."""
    for j in task_range(task, _TASK_FEATURES, len(edges)):
        for code in range(256):
            is_inside = code + 1 < bins.sizes[j]
            edges[j, code] = (
                threshold_between(bins.highs[j, code], bins.lows[j, code + 1])
                if is_inside
                else np.inf
            )
            edges[j, 256 + (code >> 4)] = edges[j, code]


@worker
def _encode(task: int, _: int, rows: Array, edges: Array, bins: Bins) -> None:
    """Sixteen coarse edges, then the sixteen within."""
    top, bottom, left, right = _task_corners(task, len(rows), rows.shape[1])
    for j in range(left, right):
        coarse, is_lossy, has_missing = load(edges, (j, 256), 16), False, False
        for row in range(top, bottom):
            value = np.float64(element(rows, (row, j)))
            code = 16 * count_bits(bits(coarse < value))
            code += count_bits(bits(load(edges, (j, code), 16) < value))
            is_lossy |= (value > element(bins.lows, (j, code))) | (
                value < element(bins.lows, (j, code))
            )
            has_missing |= value != value
            bins.codes[np.uintp(row), np.uintp(j)] = code if value == value else MISSING
        if is_lossy and not bins.is_lossy[j]:
            bins.is_lossy[j] = True
        if has_missing:
            bins.has_missing[j] = True


def bin_rows(
    rows: Array,
    weights: Array,
    threads: Threads,
    most: int = MISSING,
    n_categories: Array | None = None,
) -> Bins:
    """A feature with categories holds their numbers, and each gets a bin."""
    (n_rows, size), everyone = rows.shape, np.flatnonzero(weights)
    if n_rows >= 2**31:
        raise ValueError(f"Trees take fewer than 2^31 rows, got {n_rows:,}.")
    picks = everyone
    count = int(np.clip(len(everyone) // 5, *_SAMPLE))
    if len(picks) > count:
        picks = picks[
            np.sort(
                np.random.default_rng(0).choice(len(picks), count, replace=False, shuffle=False)
            )
        ]
    codes = aligned((n_rows, -(-size // QUAD) * QUAD), np.uint8)
    codes[:, size:] = 0
    lows, highs = np.zeros((2, size, 256))
    bins = Bins(
        codes, lows, highs, np.ones(size, np.intp), np.zeros(size, bool), np.zeros(size, bool)
    )
    n_categories = np.zeros(size, int) if n_categories is None else n_categories
    is_categorical = n_categories > 0
    lows[is_categorical] = highs[is_categorical] = np.arange(256)
    bins.sizes[is_categorical] = n_categories[is_categorical]
    _set_cuts(bins, rows, weights, picks, np.flatnonzero(~is_categorical), most, threads)
    # A feature with bins to spare, yet a value without one, has rare values that the sample missed.
    if len(picks) < len(everyone) and len(
        missed := np.flatnonzero(bins.is_lossy & (bins.sizes < most))
    ):
        _set_cuts(bins, rows, weights, everyone, missed, most, threads)
    return bins


def _set_cuts(
    bins: Bins,
    rows: Array,
    weights: Array,
    picks: Array,
    features: Array,
    most: int,
    threads: Threads,
) -> None:
    """Cut these features by these rows, and encode all."""
    (count, size), n = (len(picks), len(bins.sizes)), threads.size
    scratch = _Scratch(
        np.empty((n, count), np.int32),
        np.empty((n, 2, count), np.int64),
        np.empty((n, 4, 256), np.int32),
        np.empty((n, count), rows.dtype),
    )
    weights, step = weights[picks], max(n, _BLOCK_CELLS // count)
    for block in (features[at : at + step] for at in range(0, len(features), step)):
        columns = np.empty((len(block), count), rows.dtype)
        threads.run(_gather_columns, _count_tasks(count, len(block)), rows, picks, block, columns)
        threads.run(_cut, len(block), columns, weights, most, block, scratch, bins)
    edges, bins.is_lossy[:] = np.empty((size, 256 + 16)), False
    threads.run(_find_edges, _count_tasks(1, size), bins, edges)
    threads.run(_encode, _count_tasks(*rows.shape), rows, edges, bins)


@worker
def _gather_columns(
    task: int, _: int, rows: Array, picks: Array, features: Array, out: Array
) -> None:
    top, bottom, left, right = _task_corners(task, len(picks), len(out))
    for j in range(left, right):
        for at in range(top, bottom):
            out[j, at] = element(rows, (picks[at], features[j]))
