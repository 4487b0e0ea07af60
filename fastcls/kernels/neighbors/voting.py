"""From neighbours to votes."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.runtime import Array, Threads, require_memory, task_range, worker

Weighting: TypeAlias = str | Callable[[np.ndarray], ArrayLike] | None
_PER_TASK = 1024
_TALLY_CELLS = 2**22


def vote_shares(weights: Array, k: int) -> Array:
    """What each of the sorted neighbours brings to a vote of k.

    A row of weight w counts as w of the k, as its repeats would, and the last one gets what is
    left. A row lighter than 1 still counts as one, so k neighbours are always enough.
    """
    counts = np.maximum(weights, 1)
    left = k - (counts.cumsum(axis=1) - counts)
    return np.clip(left, 0, counts) * (weights / counts)


def inverse_distances(distances: Array) -> Array:
    """1 / distance, relative to the nearest so that it cannot overflow; exact matches take all."""
    nearest = distances[:, :1]
    return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)


def tally(labels: Array, weights: Array | None, n_classes: int) -> Array:
    """Each class's votes, shape (queries, classes), from (queries, k) labels and weights."""
    size = len(labels) * n_classes
    require_memory(16 * size, f"Counting votes for {n_classes:,} classes")
    cells = labels + np.arange(0, size, n_classes)[:, None]
    votes = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), size)
    return votes.reshape(-1, n_classes)


@worker
def _count_up(task: int, thread: int, labels: Array, weights: Array, votes: Array) -> None:
    own = votes[thread]
    for query in task_range(task, _PER_TASK, len(labels)):
        for label in labels[query]:
            own[label] = 0
        leader = labels[query, 0]
        for place in range(labels.shape[1]):
            label = labels[query, place]
            own[label] += weights[query, place] if len(weights) else 1.0
            if (own[label] > own[leader]) | ((own[label] == own[leader]) & (label < leader)):
                leader = label
            labels[query, place] = leader


def running_winners(
    labels: Array, weights: Array | None, n_classes: int, threads: Threads
) -> Array:
    """The winning class after each further neighbour has voted. Overwrites `labels`."""
    weights = np.empty((0, 0)) if weights is None else weights
    votes = np.empty((threads.size, n_classes + 16))
    threads.run(_count_up, -(-len(labels) // _PER_TASK), labels, weights, votes)
    return labels


def check_weighting(weighting: Weighting) -> None:
    if not callable(weighting):
        check_choice("weights", weighting, "uniform", "distance", None)


def capacity(n_rows: int, row_weights: Array | None) -> int:
    """The largest k that these rows can fill."""
    return n_rows if row_weights is None else math.ceil(np.maximum(row_weights, 1).sum())


def count_to_find(k: int, n_rows: int, row_weights: Array | None) -> int:
    """Heavy rows may fill a vote of more than there are rows."""
    return n_rows if n_rows < k <= capacity(n_rows, row_weights) else k


def vote_weights(
    found: Neighbors, k: int, weighting: Weighting, row_weights: Array | None
) -> Array | None:
    """Of each neighbour in a vote of k; None if all are 1."""
    weights = None
    if callable(weighting):
        weights = np.asarray(weighting(found.distances), np.float64)
        if weights.shape != found.distances.shape or not (weights >= 0).all():
            raise ValueError("weights must return one non-negative number for each distance.")
        is_infinite = np.isinf(weights)  # as from 1 / 0: these share the whole vote
        weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    elif weighting == "distance":
        weights = inverse_distances(found.distances)
    if row_weights is not None:
        shares = vote_shares(row_weights[found.indices], k)
        weights = shares if weights is None else shares * weights
    if callable(weighting) and not np.any(np.asarray(weights), axis=1).all():
        raise ValueError("weights gave zero weights to all neighbours of some row.")
    return weights


class Labelling(NamedTuple):
    """The training rows' classes in one output."""

    labels: Array
    n_classes: int
    factors: Array | None  # of each class's votes

    def shares(self, indices: Array, weights: Array | None) -> Array:
        """Each class's share of the neighbours' votes."""
        votes = tally(self.labels[indices], weights, self.n_classes)
        if (factors := self.factors) is not None:
            # Where only classes of weight 0 were voted for, the class weights alone decide.
            votes = np.where((votes * factors).any(axis=1, keepdims=True), votes, 1) * factors
        if weights is None and factors is None:
            return votes / indices.shape[1]
        return votes / votes.sum(axis=1, keepdims=True)

    def winners(self, indices: Array, weights: Array | None) -> Array:
        """In batches, as there may be very many classes."""
        size = max(1, _TALLY_CELLS // self.n_classes)
        if len(indices) <= size:
            return self.shares(indices, weights).argmax(axis=1)
        batches = (slice(start, start + size) for start in range(0, len(indices), size))
        return np.concatenate(
            [self.winners(indices[b], weights if weights is None else weights[b]) for b in batches]
        )


def accuracies(
    outputs: list[Labelling],
    found: Neighbors,
    test: Array,
    candidates: list[int],
    weighting: Weighting,
    row_weights: Array | None,
    threads: Threads,
) -> Array:
    """Each candidate k's weighted accuracy on the `test` rows; all outputs must be right."""
    is_right = np.ones((len(candidates), len(test)), bool)
    counts = np.ones(len(test)) if row_weights is None else row_weights[test]
    for output in outputs:
        truths = output.labels[test]
        if callable(weighting) or row_weights is not None or output.factors is not None:
            # A vote's weight may depend on k, so count afresh for each.
            for n, k in enumerate(candidates):
                nearest = Neighbors(*(part[:, :k].copy() for part in found))
                weights = vote_weights(nearest, k, weighting, row_weights)
                is_right[n] &= output.winners(nearest.indices, weights) == truths
        else:
            weights = vote_weights(found, candidates[-1], weighting, None)
            winners = running_winners(
                output.labels[found.indices], weights, output.n_classes, threads
            )
            is_right &= (winners == truths[:, None]).T[np.array(candidates) - 1]
        counts = counts if output.factors is None else counts * output.factors[truths]
    return np.array([counts[right].sum() for right in is_right]) / (counts.sum() or 1)
