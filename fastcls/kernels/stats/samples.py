"""A training set as solvers take it: the rows of positive weight, class by class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import check_squares
from fastcls.kernels.data.design import design
from fastcls.kernels.data.products import project
from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.runtime import Array, Threads, task_range, worker
from fastcls.runtime.simd.access import load_rest
from fastcls.runtime.simd.lanes import lane_numbers, lane_sum
from fastcls.runtime.simd.vectors import convert, fill, reinterpret

KEY_BITS = 40
_PER_TASK = 512
_MULTIPLIER = 0x2545F4914F6CDD1D


class Samples(NamedTuple):
    picks: Array  # row numbers
    weights: Array
    starts: Array  # class c has the places starts[c] to starts[c + 1]
    places: Array  # each row's place in `picks`, or -1

    @property
    def labels(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def quantiles(self, rows: Array, levels: Array) -> Array:
        """(features, levels): each is a value that some row has."""
        columns = np.ascontiguousarray(rows[self.picks].T, float)
        if np.ptp(self.weights):
            found = np.quantile(
                columns, levels, axis=1, weights=self.weights, method="inverted_cdf"
            )
            return np.ascontiguousarray(found.T)
        places = np.ceil(levels * len(self.picks) - 1e-9).astype(int) - 1
        return np.ascontiguousarray(np.sort(columns)[:, np.maximum(0, places)])

    def moments(self, rows: Array, threads: Threads) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = class_moments(rows, self.picks, self.weights, self.starts, threads)
        size = max(np.abs(moments.means).max(), np.abs(rows[self.picks[:1]]).max(initial=0).item())
        check_squares(size, moments.squares.max(), moments.means[moments.counts > 0])
        return moments


def _samples(order: Array, is_new: Array, labels: Array, weights: Array, n_classes: int) -> Samples:
    picks, places = order[is_new], np.full(len(labels), -1)
    places[order] = is_new.cumsum() - 1
    starts = np.searchsorted(labels[picks], np.arange(n_classes + 1))
    return Samples(picks, np.add.reduceat(weights[order], np.flatnonzero(is_new)), starts, places)


def by_class(labels: Array, weights: Array, n_classes: int) -> Samples:
    order = np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable")
    order = order[weights[order] > 0]
    return _samples(order, np.ones(len(order), bool), labels, weights, n_classes)


@worker
def _hash_rows(task: int, _: int, rows: Array, hashes: Array) -> None:
    for row in task_range(task, _PER_TASK, len(rows)):
        state = lane_numbers(fill(hashes, 0, 32)) * _MULTIPLIER
        for j in range(0, rows.shape[1], 32):
            state ^= reinterpret(convert(load_rest(rows, (row, j), 32), np.float64) + 0.0)  # no -0
            state = (state ^ (state >> 31)) * _MULTIPLIER
        hashes[row] = lane_sum((state ^ (state >> 29)) * _MULTIPLIER)


def row_keys(rows: Array, labels: Array, threads: Threads) -> Array:
    """Each row's label, above a hash of its values. Stored models hold some."""
    hashes = np.empty(len(rows), np.int64)
    threads.run(_hash_rows, -(-len(rows) // _PER_TASK), rows, hashes)
    return labels.astype(np.int64, copy=False) << KEY_BITS | (hashes >> 24) & (2**KEY_BITS - 1)


def distinct(
    rows: Array, labels: Array, weights: Array, n_classes: int, threads: Threads
) -> Samples:
    """As `by_class`, with equal rows of a class merged into one, in an order set by their values.

    A solver then sees the very same input for repeated, weighted and shuffled rows.
    """
    keys = row_keys(rows, labels, threads)
    order = np.argsort(keys)
    order = order[weights[order] > 0]
    is_new = np.append(True, np.diff(keys[order]) != 0)
    suspects = np.flatnonzero(~is_new)
    size = max(1, 2**20 // rows.shape[1])
    for first in range(0, len(suspects), size):
        at = suspects[first : first + size]
        is_new[at] = (rows[order[at]] != rows[order[at - 1]]).any(axis=1)
    return _samples(order, is_new, labels, weights, n_classes)


def projections(rows: Array, threads: Threads) -> Array:
    """Onto one fixed direction."""
    direction = np.zeros((1, rows.shape[1] // 8 * 8 + 8))
    direction[0, : rows.shape[1]] = np.sin(np.arange(1, rows.shape[1] + 1) ** 2)
    return project(design(rows), direction, threads)[0]


def ordered(
    rows: Array, labels: Array, weights: Array, n_classes: int, threads: Threads
) -> Samples:
    """As `distinct`, in the order of a fixed projection, which new units or a new origin keep."""
    samples = distinct(rows, labels, weights, n_classes, threads)
    keys = projections(rows, threads)[samples.picks]
    order = np.concatenate([a + np.argsort(keys[a:b]) for a, b in pairwise(samples.starts)])
    places = np.full(len(order) + 1, -1)
    places[order] = np.arange(len(order))
    return Samples(
        samples.picks[order], samples.weights[order], samples.starts, places[samples.places]
    )


def even_sample(samples: Samples, most: int) -> Samples:
    """About `most` of the rows, evenly through each class, which keeps its total weight."""
    sizes = np.diff(samples.starts)
    if len(samples.picks) <= most:
        return samples
    counts = np.minimum(
        sizes, np.maximum(most * sizes // sizes.sum(), most // (4 * len(sizes)) + 1)
    )
    starts = np.append(0, counts.cumsum())
    labels = np.repeat(np.arange(len(sizes)), counts)
    steps = (np.arange(starts[-1]) - starts[labels] + 0.5) * sizes[labels] / counts[labels]
    chosen = samples.starts[labels] + steps.astype(int)
    weights = samples.weights[chosen]
    weights *= (
        np.bincount(samples.labels, samples.weights)[labels] / np.bincount(labels, weights)[labels]
    )
    places = np.full(len(samples.picks) + 1, -1)
    places[chosen] = np.arange(len(chosen))
    return Samples(samples.picks[chosen], weights, starts, places[samples.places])
