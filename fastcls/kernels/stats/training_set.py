"""Training rows as parts, and the summaries of them that merge.

In memory there is one part. A subclass that keeps its parts elsewhere replaces `each`, `merged` and
`on_samples`, and every fit that reads its rows through these then works on it.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import (
    Allowed,
    as_dense_or_sparse,
    as_dtype,
    as_indices,
    as_rows,
    as_weights,
    float_dtype,
)
from fastcls.kernels.data.parameters import check_flag, check_integer, check_real
from fastcls.kernels.data.ranges import column_ranges
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.stats.census import Census, take_census
from fastcls.kernels.stats.model import Domain, Model
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples, by_class, even_sample, ordered, projections
from fastcls.kernels.stats.scatter import Scatter, class_scatter
from fastcls.runtime import Array, Loop, Result, Threads, cached, frozen

_PREVIEW_CELLS = 2**22  # of the sample on which a fit by passes finds its start


class Part(NamedTuple):
    rows: Array
    labels: Array
    weights: Array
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


def _ranges(part: Part, threads: Threads) -> Array:
    return column_ranges(
        part.rows if part.weights.all() else frozen(part.rows[part.weights > 0]), threads
    )


def _census(part: Part, threads: Threads, most: int) -> Census:
    return take_census(part.rows, part.labels, part.weights, part.n_classes, most, threads)


def widest(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _first_rows(part: Part, _: Threads) -> Array:
    return part.rows[np.flatnonzero(part.weights)[:99]]


def _keys(part: Part, threads: Threads) -> tuple[Array, ...]:
    return projections(part.rows, threads), part.labels, part.weights


def _take(part: Part, threads: Threads, keys: list[Array]) -> Array:
    """By their keys, as a part that is computed again may have its rows in another order."""
    own = projections(part.rows, threads)
    order = np.argsort(own)
    return part.rows[order[own.searchsorted(keys[part.number], sorter=order)]]


class TrainingSet:
    """Checked rows with their class numbers and weights, and the threads of the fit."""

    is_in_memory = True

    def __init__(
        self, rows: Rows, labels: Array, weights: Array, n_classes: int, threads: Threads
    ) -> None:
        self.part, self.threads = Part(rows, labels, weights, n_classes), threads
        self.n_features, self.n_classes = rows.shape[1], n_classes

    @cached
    def n_rows(self) -> int:
        """Those with weight."""
        return int(np.count_nonzero(self.part.weights))

    @cached
    def totals(self) -> Array:
        """Each class's weight."""
        return np.bincount(self.part.labels, self.part.weights, self.n_classes)

    def domain(self, start: Model | None = None) -> Domain:
        """That of a model that has seen these rows, and whatever `start` saw."""
        is_absent = self.totals == 0
        return Domain(self.n_features, is_absent & start.domain.is_absent if start else is_absent)

    def loop(self, max_time: float | None = None) -> Loop:
        return Loop(self.threads, None if max_time is None else check_real("max_time", max_time, 0))

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """function(part, threads, *arguments) for every part."""
        return [function(self.part, self.threads, *arguments)]

    def merged(
        self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """The same results, merged in a fixed order."""
        return function(self.part, self.threads, *arguments)

    def on_samples(
        self, fit: Callable[["TrainingSet", Any], Result], jobs: list, size: int | None, seed: int
    ) -> list[Result]:
        """fit(sample, job) for each job, on `size` rows drawn by weight from parts elsewhere."""
        raise NotImplementedError

    def whole(self, user: str) -> tuple[Rows, Array, Array]:
        """The rows, labels and weights, for what cannot work part by part."""
        if not self.is_in_memory:
            raise ValueError(f"{user} needs all rows in memory.")
        return self.part[:3]

    def moments(self) -> Moments:
        return self.merged(Moments.merged, _moments)

    def scatter(self, pooled: bool, expand: Any = None) -> Scatter:
        return self.merged(Scatter.merged, _scatter, pooled, expand)

    def ranges(self) -> Array:
        """(2, features): the least and the greatest values among the rows with weight."""
        return self.merged(widest, _ranges)

    def census(self, most: int) -> Census:
        return self.merged(Census.merged, _census, most)

    def typical_row(self) -> Array:
        """A median of some rows that have weight."""
        return np.median(as_rows(self.each(_first_rows)[0], "X"), axis=0).astype(float)

    def preview(self, least: int) -> tuple[Array, Samples, bool]:
        """A sample of at least so many rows to start a fit by passes on; and whether it is all."""
        rows, sample = self.sample(most := max(_PREVIEW_CELLS // self.n_features, least))
        return rows, sample, len(rows) < 0.9 * most

    def sample(self, most: int) -> tuple[Array, Samples]:
        """About `most` distinct rows, class by class, that stand for the weight of all.

        They are the same however the rows are cut into parts.
        """
        if self.is_in_memory:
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


def as_training_set(
    X: "Matrix | TrainingSet",
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    n_jobs: int | None,
    verbose: bool = False,
    *,
    takes: Literal["dense", "sparse", "sparse or nan", "all"] = "dense",
    start: Model | None = None,
    n_classes: int | None = None,
) -> TrainingSet:
    """The arguments that every fit shares, checked. A `TrainingSet` already is.

    A model to `start` from fixes the numbers of features and classes. "all" is any dense value.
    """
    if isinstance(X, TrainingSet):
        return X
    threads, size = Threads(n_jobs, check_flag("verbose", verbose)), None
    if start is not None:
        size, n_classes = start.domain.n_features, len(start.domain.is_absent)
    if takes == "sparse" or (takes == "sparse or nan" and scipy.sparse.issparse(X)):
        rows = as_dense_or_sparse(X, size, threads)
    else:
        allow: Allowed = "finite" if takes == "dense" else "all" if takes == "all" else "nan"
        rows = as_rows(X, "X", size, threads, allow)
    n_rows = rows.shape[0]
    # Beyond this, most classes would have no rows, and y is surely not what was meant.
    stop = max(n_rows, 2**10) if n_classes is None else check_integer("n_classes", n_classes, 2)
    labels, weights = as_indices(y, "y", stop, n_rows), as_weights(sample_weight, n_rows)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return TrainingSet(rows, labels, weights, n_classes or max(2, int(labels.max()) + 1), threads)


Data: TypeAlias = Matrix | TrainingSet


def without_labels(
    X: Data, sample_weight: ArrayLike | None, n_jobs: int | None, verbose: bool = False
) -> TrainingSet:
    """As `as_training_set`, with all rows in one class."""
    if isinstance(X, TrainingSet):
        return X
    rows = as_rows(X, "X")
    return as_training_set(rows, np.zeros(len(rows), np.uint8), sample_weight, n_jobs, verbose)
