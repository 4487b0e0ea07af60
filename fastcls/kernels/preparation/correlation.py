"""Keeping each column unless it is correlated with one that was kept before it."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.parameters import check_choice, check_share
from fastcls.kernels.stats.covariance import in_units
from fastcls.kernels.stats.samples import by_class
from fastcls.kernels.stats.scatter import class_scatter, matrix_of
from fastcls.kernels.stats.training_set import Data, without_labels
from fastcls.runtime import Array, Loop, Threads, aligned, frozen, task_range, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.vectors import convert

_NARROW = 256  # columns, up to which the whole matrix is formed in one pass
_BLOCK = 512
_LANES = 16
_PER_TASK = 64
_SLACK = 1e-12  # rounding alone must not lift a correlation over the threshold


@worker
def _rank(column: int, _: int, values: Array, orders: Array, weights: Array, out: Array) -> None:
    own, order, below, first = values[column], orders[column], 0.0, 0
    while first < len(order):
        stop, tied = first + 1, weights[order[first]]
        while stop < len(order) and own[order[stop]] == own[order[first]]:
            stop, tied = stop + 1, tied + weights[order[stop]]
        for at in range(first, stop):
            out[column, order[at]] = below + tied / 2
        below, first = below + tied, stop


def ranks(rows: Array, weights: Array, threads: Threads) -> Array:
    """For each value, the weight below it in its column and half of that equal to it."""
    out = aligned(rows.shape, float)
    step = max(threads.size, 2**18 // len(rows))
    for at in range(0, rows.shape[1], step):
        values = np.ascontiguousarray(rows[:, at : at + step].T)
        ranked = np.empty(values.shape)
        threads.run(_rank, len(values), values, values.argsort(axis=1), weights, ranked)
        out[:, at : at + step] = ranked.T
    return frozen(out)


@worker
def _standardise(
    task: int, _: int, rows: Array, sqrt_weights: Array, means: Array, scales: Array, out: Array
) -> None:
    for row in task_range(task, _PER_TASK, len(rows)):
        for j in range(0, rows.shape[1], _LANES):
            gaps = convert(load_rest(rows, (row, j), _LANES), means) - load_rest(means, j, _LANES)
            store_rest(
                out, (row, j), convert(gaps * load_rest(scales, j, _LANES) * sqrt_weights[row], out)
            )


def _keep_greedily(is_close: Array, is_kept: Array) -> None:
    """Within one block, whose flags say so far which columns are still candidates."""
    for column in np.flatnonzero((is_close := np.triu(is_close, 1)).any(axis=1)):
        if is_kept[column]:
            is_kept &= ~is_close[column]


def _blockwise(rows: Array, weights: Array, threshold: float, loop: Loop) -> Array:
    """Products are in float32; a pair that rounding leaves in doubt is done again in float64."""
    (n_rows, size), threads, sqrt_weights = rows.shape, loop.threads, np.sqrt(weights)
    _, (means,), (squares,) = by_class(np.zeros(n_rows, int), weights, 1).moments(rows, threads)
    is_kept, units = squares > 0, aligned(rows.shape, np.float32)
    scales = np.divide(1, np.sqrt(squares), out=np.zeros(size), where=is_kept)
    threads.run(
        _standardise,
        -(-n_rows // _PER_TASK),
        rows,
        sqrt_weights,
        np.ascontiguousarray(means),
        scales,
        units,
    )
    doubt = (n_rows + 4) * 2.0**-24
    kept = np.empty(0, np.intp)

    def exact(columns: Array) -> Array:
        return (rows[:, columns] - means[columns]) * scales[columns] * sqrt_weights[:, None]

    def is_over(products: Array, left: Array, right: Array) -> Array:
        sizes = np.abs(products, out=products)
        over = sizes > threshold + doubt
        is_near = (sizes > threshold - doubt) ^ over
        if is_near.any():
            a = np.flatnonzero(is_near.any(axis=1))
            b = np.flatnonzero(is_near.any(axis=0))
            over[np.ix_(a, b)] = np.abs(exact(left[a]).T @ exact(right[b])) > threshold + _SLACK
        return over

    for first in range(0, size, _BLOCK):
        own = np.arange(first, min(first + _BLOCK, size))
        flags = is_kept[first : first + _BLOCK]
        block = units[:, first : first + _BLOCK]
        for at in range(0, len(kept), 4 * _BLOCK):
            earlier = kept[at : at + 4 * _BLOCK]
            products = block.T @ units[:, at : at + len(earlier)]
            largest = np.maximum(products.max(axis=1), -products.min(axis=1))
            suspects = np.flatnonzero(flags & (largest > threshold - doubt))
            flags[suspects] = ~is_over(products[suspects], own[suspects], earlier).any(axis=1)
        _keep_greedily(is_over(np.triu(block.T @ block, 1), own, own), flags)
        if len(kept) < first or not flags.all():  # the kept columns stay together at the front
            units[:, len(kept) : len(kept) + flags.sum()] = block.compress(flags, axis=1)
        kept = np.append(kept, own[flags])
        loop.report((first / size) ** 2)
    return is_kept


def _uncorrelated(rows: Array, weights: Array, threshold: float, loop: Loop) -> Array:
    """The mask of the columns to keep. Constant ones go."""
    if rows.shape[1] > _NARROW:
        return _blockwise(as_dtype(rows, rows.dtype), weights, threshold, loop)
    labels = np.zeros(len(rows), np.uint8)
    matrix = matrix_of(
        class_scatter(rows, labels, weights, 1, True, loop.threads.quiet()).spreads[0]
    )
    is_kept = matrix.diagonal() > 0
    correlations = in_units(matrix, np.sqrt(np.where(is_kept, matrix.diagonal(), 1)))
    _keep_greedily(np.abs(correlations) > threshold + _SLACK, is_kept)
    return is_kept


def uncorrelated_columns(
    X: Data,
    *,
    sample_weight: ArrayLike | None = None,
    threshold: float = 0.9,
    method: str = "pearson",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Array:
    """The mask of the columns that `CorrelationFilter` keeps."""
    check_choice("method", method, "pearson", "spearman")
    data = without_labels(X, sample_weight, n_jobs, verbose)
    threshold = check_share("threshold", threshold)
    rows, _, weights = data.whole("A correlation filter")
    with data.loop() as loop:
        rows = ranks(rows, weights, loop.threads) if method == "spearman" else rows
        return _uncorrelated(rows, weights, threshold, loop)
