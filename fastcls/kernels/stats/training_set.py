"""Training rows as parts, and the summaries of them that merge.

In memory there is one part. A subclass that keeps its parts elsewhere only replaces `each` and
`merged`, and every fit that reads its rows through these summaries then works on it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype, as_rows, float_dtype
from fastcls.kernels.data.ranges import column_ranges
from fastcls.kernels.stats.census import Census, take_census
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples, by_class, even_sample, ordered, projections
from fastcls.kernels.stats.scatter import Scatter, class_scatter
from fastcls.runtime.memory import frozen
from fastcls.runtime.parallel.threads import Threads

PREVIEW_CELLS = 2**22  # of the sample on which a fit by passes finds its start


class Part(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int
    number: int = 0

    def by_class(self) -> Samples:
        return by_class(self.labels, self.weights, self.n_classes)


def _moments(part: Part, threads: Threads) -> Moments:
    return part.by_class().moments(part.rows, threads)


def _scatter(part: Part, threads: Threads, pooled: bool, expand: Any) -> Scatter:
    return class_scatter(
        part.rows, part.labels, part.weights, part.n_classes, pooled, threads, expand
    )


def _ranges(part: Part, threads: Threads) -> np.ndarray:
    return column_ranges(
        part.rows if part.weights.all() else frozen(part.rows[part.weights > 0]), threads
    )


def _census(part: Part, threads: Threads, most: int) -> Census:
    return take_census(part.rows, part.labels, part.weights, part.n_classes, most, threads)


def widest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _first_rows(part: Part, _: Threads) -> np.ndarray:
    return part.rows[np.flatnonzero(part.weights)[:99]]


def _keys(part: Part, threads: Threads) -> tuple[np.ndarray, ...]:
    return projections(part.rows, threads), part.labels, part.weights


def _take(part: Part, threads: Threads, keys: list[np.ndarray]) -> np.ndarray:
    """By their keys, as a part that is computed again may have its rows in another order."""
    own = projections(part.rows, threads)
    order = np.argsort(own)
    return part.rows[order[own.searchsorted(keys[part.number], sorter=order)]]


class TrainingSet:
    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        threads: Threads,
    ) -> None:
        self.part, self.threads = Part(rows, labels, weights, n_classes), threads
        self.n_classes, self.n_rows = n_classes, int(np.count_nonzero(weights))  # those with weight

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """function(part, threads, *arguments) for every part."""
        return [function(self.part, self.threads, *arguments)]

    def merged(
        self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """The same results, merged in a fixed order."""
        return function(self.part, self.threads, *arguments)

    def whole(self, user: str) -> Part:
        """For what cannot work part by part."""
        if "part" not in vars(self):
            raise ValueError(f"{user} needs all rows in memory.")
        return self.part

    def moments(self) -> Moments:
        return self.merged(Moments.merged, _moments)

    def scatter(self, pooled: bool, expand: Any = None) -> Scatter:
        return self.merged(Scatter.merged, _scatter, pooled, expand)

    def ranges(self) -> np.ndarray:
        """(2, features): the least and the greatest values among the rows with weight."""
        return self.merged(widest, _ranges)

    def census(self, most: int) -> Census:
        return self.merged(Census.merged, _census, most)

    def typical_row(self) -> np.ndarray:
        """A median of some rows that have weight."""
        return np.median(as_rows(self.each(_first_rows)[0], "X"), axis=0).astype(float)

    def sample(self, most: int) -> tuple[np.ndarray, Samples]:
        """About `most` distinct rows, class by class, that stand for the weight of all.

        They are the same however the rows are cut into parts.
        """
        if "part" in vars(self):
            rows, labels, weights = self.part[:3]
            chosen = even_sample(ordered(rows, labels, weights, self.n_classes, self.threads), most)
            rows = rows[chosen.picks]
        else:
            parts = self.each(_keys)
            keys, labels, weights = map(np.concatenate, zip(*parts, strict=True))
            chosen = even_sample(
                ordered(frozen(keys[:, None]), labels, weights, self.n_classes, self.threads), most
            )
            starts, picks = np.cumsum([0, *(len(part[0]) for part in parts)]), np.sort(chosen.picks)
            found = self.each(_take, np.split(keys[picks], picks.searchsorted(starts[1:-1])))
            rows = np.concatenate(found)[picks.searchsorted(chosen.picks)]
        places = np.arange(len(rows))
        return as_dtype(rows, float_dtype(rows.dtype)), Samples(
            places, chosen.weights, chosen.starts, places
        )
