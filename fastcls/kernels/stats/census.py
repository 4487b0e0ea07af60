"""Each class's number of distinct rows: repeats are no evidence of a covariance's rank.

Only small numbers matter, so the count stops at a limit, and mostly after the first few rows.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype, float_dtype
from fastcls.kernels.stats.samples import KEY_BITS, row_keys
from fastcls.runtime import Array, Threads

PLENTY = 16  # distinct rows a feature, from which the total weight serves as their number
_SLAB_CELLS = 2**21


class Census(NamedTuple):
    keys: Array  # of distinct rows, ascending: see `row_keys`
    n_classes: int
    most: int  # that are kept of each class

    @property
    def counts(self) -> Array:
        return np.bincount(self.keys >> KEY_BITS, minlength=self.n_classes)

    def merged(self, other: "Census") -> "Census":
        keys = np.sort(np.concatenate([self.keys, other.keys]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        labels = keys >> KEY_BITS
        ranks = np.arange(len(keys)) - labels.searchsorted(np.arange(self.n_classes))[labels]
        return self._replace(keys=keys[ranks < self.most])

    def sizes(self, totals: Array) -> Array:
        """Each class's number of distinct rows; past the limit, its total weight."""
        return np.where(self.counts < self.most, self.counts, np.maximum(totals, self.most))


def take_census(
    rows: Array, labels: Array, weights: Array, n_classes: int, most: int, threads: Threads
) -> Census:
    """Of real rows in any layout."""
    census = Census(np.empty(0, np.int64), n_classes, most)
    first = 0
    step = 2 * most * n_classes
    longest = max(most, _SLAB_CELLS // rows.shape[1])
    while first < len(rows) and (is_open := census.counts < most).any():
        part = slice(first, first + min(step, longest))
        slab, own, is_wanted = rows[part], labels[part], is_open[labels[part]] & (weights[part] > 0)
        if not is_wanted.all():
            slab, own = slab[is_wanted], own[is_wanted]
        keys = row_keys(as_dtype(slab, float_dtype(rows.dtype)), own, threads)
        census, first, step = census.merged(census._replace(keys=keys)), part.stop, 4 * step
    return census
