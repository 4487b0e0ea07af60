"""Weighted votes of single features (Golub et al., Science 286, 1999)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.kernels.stats.samples import Samples
from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.threads import Threads

_LEAST_SPREAD = 1e-9  # of sd1 + sd2, relative to the gap between the means
_BATCH_CELLS = 2**20


class Voters(NamedTuple):
    """Each is (machines, genes). A positive vote is for the machine's first side."""

    genes: np.ndarray
    weights: np.ndarray
    midpoints: np.ndarray

    def totals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the votes and of their sizes, each (rows, machines)."""
        sums, sizes = np.empty((2, len(rows), len(self.genes)))
        step = max(1, _BATCH_CELLS // self.genes.size)
        for at in range(0, len(rows), step):
            votes = (rows[at : at + step].take(self.genes, axis=1) - self.midpoints) * self.weights
            sums[at : at + step], sizes[at : at + step] = (
                votes.sum(axis=2),
                np.abs(votes).sum(axis=2),
            )
        return sums, sizes


def _strongest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, in falling order; ties go to the lower place."""
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _choose_genes(weights: np.ndarray, n_genes: int) -> np.ndarray:
    """Half from each end of the ranking; an odd one out goes to the end with the stronger."""
    half = n_genes // 2
    top = _strongest(weights, n_genes - half)
    others = -weights
    others[top[:half]] = -np.inf
    bottom = _strongest(others, n_genes - half)
    if n_genes % 2 and weights[top[-1]] >= others[bottom[-1]] and top[-1] not in bottom[:half]:
        return np.append(top, bottom[:half])
    return np.append(top[:half], bottom)


def sides(moments: Moments, by_pairs: bool) -> Iterator[tuple[Moments, Moments]]:
    classes = np.arange(len(moments.counts))
    if by_pairs or len(classes) == 2:
        for i, j in zip(*np.triu_indices(len(classes), 1), strict=True):
            yield moments.take(slice(i, i + 1)), moments.take(slice(j, j + 1))
    else:
        for i in classes:
            yield moments.take(classes != i).pooled(), moments.take(slice(i, i + 1))


def signal_to_noise(first: Moments, second: Moments, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's weight, and the gap between the sides' means."""
    gap = (first.means[0] - second.means[0]) * bool(first.counts[0] and second.counts[0])
    spread = sum(
        np.sqrt(side.squares[0] / max(side.counts[0] - unit, unit)) for side in (first, second)
    )
    return gap / np.maximum(spread, _LEAST_SPREAD * np.abs(gap) + 1e-300), gap


def elect(moments: Moments, unit: float, n_genes: int, by_pairs: bool) -> Voters:
    """The voters of each machine of a code. `unit` is the weight that counts as one row."""
    n_classes, n_features = moments.means.shape
    n_genes = min(n_genes, n_features)
    require_memory(
        12 * n_classes**2 * by_pairs * (n_genes + 30), f"Voters for {n_classes:,} classes"
    )
    machines = []
    for first, second in sides(moments, by_pairs):
        weights, gap = signal_to_noise(first, second, unit)
        genes = _choose_genes(weights, n_genes)
        machines.append((genes, weights[genes], second.means[0, genes] + gap[genes] / 2))
    return Voters(*map(np.array, zip(*machines, strict=True)))


def leave_each_out(
    rows: np.ndarray, samples: Samples, threads: Threads
) -> Iterator[tuple[int, Moments]]:
    """Each sample's row number, and the class moments without it, valid until the next."""
    whole = samples.moments(rows, threads)
    fold = Moments(*(part.copy() for part in whole))
    for c, (start, stop) in enumerate(zip(samples.starts[:-1], samples.starts[1:], strict=True)):
        for place in range(start, stop):
            row, weight = samples.picks[place], samples.weights[place]
            gap, rest = rows[row] - whole.means[c], whole.counts[c] - weight
            fold.counts[c] = rest if stop - start > 1 else 0
            if stop - start > 1:
                fold.means[c] = whole.means[c] - gap * (weight / rest)
                fold.squares[c] = whole.squares[c] - gap * gap * (weight * whole.counts[c] / rest)
                # Where this row made nearly all the spread, subtraction leaves only rounding.
                if len(lost := np.flatnonzero(fold.squares[c] < 1e-6 * whole.squares[c])):
                    others = np.delete(np.arange(start, stop), place - start)
                    part = np.ascontiguousarray(rows[np.ix_(samples.picks[others], lost)])
                    part.setflags(write=False)
                    picks, ends = np.arange(len(others)), np.array([0, len(others)])
                    fresh = class_moments(part, picks, samples.weights[others], ends, threads)
                    fold.means[c, lost], fold.squares[c, lost] = fresh.means[0], fresh.squares[0]
            yield row, fold
        fold.counts[c], fold.means[c], fold.squares[c] = (part[c] for part in whole)
