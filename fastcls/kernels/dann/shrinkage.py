"""Choosing DANN's shrinkage by leave-one-out.

Features in mixed units want none, so that W can even them out. Features in one unit want much, as
a neighbourhood has too few rows to estimate W. Only the labels can tell the two cases apart.
"""

import numpy as np

from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.neighbors.voting import vote_shares
from fastcls.kernels.stats.samples import even_sample, ordered
from fastcls.runtime import Array, Threads, frozen

CANDIDATES = 1.0, 0.0, 0.03, 30.0, 1e4  # the first is the default; the last is all but Euclidean
_QUERIES = 600
_DOUBT = 1.0  # standard errors by which another must beat the default


def _losses(voters: Array, shares: Array, truths: Array) -> Array:
    """The squared error of each query's vote, from its voters' labels and shares.

    It is 1 more where the true class has no vote, which ruins a log loss.
    """
    shares = shares / shares.sum(axis=1, keepdims=True)
    order = np.argsort(voters, axis=1)
    voters, shares = np.take_along_axis(voters, order, 1), np.take_along_axis(shares, order, 1)
    firsts = np.flatnonzero(np.diff(voters, prepend=-1))
    votes = np.add.reduceat(shares.ravel(), firsts)
    squares = np.bincount(firsts // voters.shape[1], votes**2)
    own = (shares * (voters == truths[:, None])).sum(axis=1)
    return 1 + squares - 2 * own + (own == 0)


def choose_shrinkage(
    rows: Array,
    labels: Array,
    weights: Array | None,
    k: int,
    options: MetricOptions,
    threads: Threads,
) -> float:
    """The candidate whose k voters best predict some rows, each left out with all its copies."""
    # Constant columns should not dilute the mean variance that shrinkage is a share of.
    unit = rows.shape[1] / max(1, np.count_nonzero(rows.min(axis=0) < rows.max(axis=0)))
    weights = np.ones(len(rows)) if weights is None else weights
    samples = ordered(rows, labels, weights, int(labels.max()) + 1, threads)
    if len(samples.picks) < 3:
        return float(unit * CANDIDATES[0])
    rows = frozen(rows[samples.picks])
    labels = samples.labels
    places = np.arange(len(samples.picks))
    some = even_sample(samples._replace(picks=places, places=places), _QUERIES)
    index = AdaptiveIndex(rows, labels, samples.weights, options)
    found = index.search_own_rows(
        some.picks, min(k, len(rows) - 1), unit * np.array(CANDIDATES), threads
    )
    losses = np.array(
        [
            _losses(labels[own], vote_shares(samples.weights[own], k), labels[some.picks])
            for own in found
        ]
    )
    shares, excess = some.weights / some.weights.sum(), losses - losses[0]
    means = excess @ shares
    errors = np.sqrt((excess - means[:, None]) ** 2 @ shares**2)
    return float(unit * CANDIDATES[np.argmin(np.round(means + _DOUBT * errors, 12))])
