"""From neighbours to votes."""

import numpy as np

from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.threads import Threads, worker
from fastcls.runtime.simd.vectors import minimum

_PER_TASK = 1024


def vote_shares(weights: np.ndarray, k: int) -> np.ndarray:
    """What each of the sorted neighbours brings to a vote with `k` seats.

    A row of weight w fills w seats, as its repeats would, and the last one seated fills what is
    left. A row lighter than 1 still fills a whole seat, so `k` neighbours are always enough.
    """
    seats = np.maximum(weights, 1)
    free = k - (seats.cumsum(axis=1) - seats)
    return np.clip(free, 0, seats) * (weights / seats)


def inverse_distances(distances: np.ndarray) -> np.ndarray:
    """1 / distance, relative to the nearest so that it cannot overflow; exact matches take all."""
    nearest = distances[:, :1]
    return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)


def tally(labels: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
    """Each class's votes, shape (queries, classes), from (queries, k) labels and weights."""
    size = len(labels) * n_classes
    require_memory(16 * size, f"Counting votes for {n_classes:,} classes")
    cells = labels + np.arange(0, size, n_classes)[:, None]
    votes = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), size)
    return votes.reshape(-1, n_classes)


@worker
def _count_up(
    task: int, thread: int, labels: np.ndarray, weights: np.ndarray, votes: np.ndarray
) -> None:
    own = votes[thread]
    for query in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, len(labels))):
        for label in labels[query]:
            own[label] = 0
        leader = labels[query, 0]
        for seat in range(labels.shape[1]):
            label = labels[query, seat]
            own[label] += weights[query, seat] if len(weights) else 1.0
            if (own[label] > own[leader]) | ((own[label] == own[leader]) & (label < leader)):
                leader = label
            labels[query, seat] = leader


def running_winners(
    labels: np.ndarray, weights: np.ndarray | None, n_classes: int, threads: Threads
) -> np.ndarray:
    """The winning class after each further neighbour has voted. Overwrites `labels`."""
    weights = np.empty((0, 0)) if weights is None else weights
    votes = np.empty((threads.size, n_classes + 16))
    threads.run(_count_up, -(-len(labels) // _PER_TASK), 3 * labels.size, labels, weights, votes)
    return labels
