"""Weighted class moments of each feature, in one pass, and their merging."""

from typing import NamedTuple

import numpy as np

from fastcls.runtime import Array, Threads, aligned, worker
from fastcls.runtime.simd.access import load, load_rest, store
from fastcls.runtime.simd.vectors import convert, fill, fma, minimum

_LANES = 16
_RUN = 8  # rows summed in registers between merges
_TASK_COLUMNS = 1024
_TASK_CELLS = 2**21


class Moments(NamedTuple):
    """Along the first axis, one entry for each class or other group of rows."""

    counts: Array  # the sums of the weights
    means: Array
    squares: Array  # the weighted sums of squared deviations from the means

    def take(self, groups: Array | slice) -> "Moments":
        return Moments(*(part[groups] for part in self))

    def merged(self, other: "Moments") -> "Moments":
        """Each group with the other's rows too. `squares` may hold a matrix for each."""
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = other.counts / np.where(counts > 0, counts, 1)
        links = gaps * np.sqrt(self.counts * shares)[:, None]
        between = links**2 if self.squares.ndim == 2 else links[:, None] * links[:, :, None]
        return Moments(
            counts, self.means + gaps * shares[:, None], self.squares + other.squares + between
        )

    def pooled(self) -> "Moments":
        """The moments of all groups together, as a single group."""
        total, origin = self.counts.sum(keepdims=True), self.means[self.counts.argmax()]
        counts, gaps = self.counts[:, None], self.means - origin  # exact for a constant feature
        shift = (counts * gaps).sum(axis=0, keepdims=True) / (total if total > 0 else 1)
        squares = (self.squares + counts * (gaps - shift) ** 2).sum(axis=0, keepdims=True)
        return Moments(total, origin + shift, squares)


@worker
def _accumulate(
    task: int, _: int, rows: Array, picks: Array, weights: Array, cuts: Array, out: Moments
) -> None:
    """Short runs of rows are centred in registers, then merged in (Chan, Golub and LeVeque)."""
    left, piece = divmod(task, len(cuts) - 1)
    left *= _TASK_COLUMNS
    columns = range(left, minimum(left + _TASK_COLUMNS, rows.shape[1]), _LANES)
    zeros, count = fill(weights, 0.0, _LANES), 0.0
    for j in columns:
        store(
            out.means, (piece, j), convert(load_rest(rows, (picks[cuts[piece]], j), _LANES), zeros)
        )
        store(out.squares, (piece, j), zeros)
    for first in range(cuts[piece], cuts[piece + 1], _RUN):
        run = range(first, minimum(first + _RUN, cuts[piece + 1]))
        added = 0.0
        for i in run:
            added += weights[i]
        for j in columns:
            mean, sums, squares = load(out.means, (piece, j), _LANES), zeros, zeros
            for i in run:
                gap = convert(load_rest(rows, (picks[i], j), _LANES), zeros) - mean
                sums = fma(gap, weights[i], sums)
            shift = sums * (1 / added)
            for i in run:
                gap = (convert(load_rest(rows, (picks[i], j), _LANES), zeros) - mean) - shift
                squares = fma(gap * weights[i], gap, squares)
            share = added / (count + added)
            squares = fma(shift * (count * share), shift, squares)
            store(out.squares, (piece, j), load(out.squares, (piece, j), _LANES) + squares)
            store(out.means, (piece, j), fma(shift, share, mean))
        count += added
    out.counts[piece] = count


def class_moments(
    rows: Array, picks: Array, weights: Array, starts: Array, threads: Threads
) -> Moments:
    """Class c has the places starts[c] to starts[c + 1] of `picks` and the positive `weights`."""
    n_features, n_classes = rows.shape[1], len(starts) - 1
    length = max(256, _TASK_CELLS // max(64, min(n_features, _TASK_COLUMNS)))
    cuts = np.union1d(starts, np.arange(0, len(picks), length))
    shape = len(cuts) - 1, -(-n_features // _LANES) * _LANES
    pieces = Moments(np.empty(shape[0]), aligned(shape, float), aligned(shape, float))
    n_tasks = shape[0] * -(-n_features // _TASK_COLUMNS)
    threads.run(_accumulate, n_tasks, rows, picks, weights, cuts, pieces)
    pieces = Moments(pieces.counts, pieces.means[:, :n_features], pieces.squares[:, :n_features])
    firsts = np.searchsorted(cuts, starts)
    if (np.diff(firsts) == 1).all():
        return pieces
    out = Moments(np.zeros(n_classes), *np.zeros((2, n_classes, n_features)))
    for c in np.flatnonzero(np.diff(firsts)):
        pooled = pieces.take(slice(firsts[c], firsts[c + 1])).pooled()
        out.counts[c], out.means[c], out.squares[c] = (part[0] for part in pooled)
    return out
