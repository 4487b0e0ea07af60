"""A training set whose parts are the row chunks of Dask arrays."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import literal

from fastcls.estimators.validation import check_labels
from fastcls.kernels.checks import as_rows
from fastcls.kernels.training_set import Part, TrainingSet
from fastcls.runtime.threads import Team


def row_chunks(X: Any, name: str = "X") -> Any:
    """As a Dask matrix whose chunks hold whole rows, in known and positive numbers."""
    X = da.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), got {X.shape}.")
    X = _sized(X)
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: it has shape {X.shape}.")
    return X.rechunk((tuple(size for size in X.chunks[0] if size), -1))


def _sized(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def beside(X: Any, values: Any, name: str) -> list[Any]:
    """A value for each row of X, as delayed chunks that match its own."""
    values = _sized(
        values if isinstance(values, da.Array) else da.from_array(np.asarray(values), -1)
    )
    if values.shape != X.shape[:1]:
        raise ValueError(f"{name} has shape {values.shape}, but X has {X.shape[0]} rows.")
    return list(values.rechunk(X.chunks[:1]).to_delayed())


def shared(value: Any) -> Any:
    """One node of the graph for a value that many tasks take, which Dask must not look into."""
    return dask.delayed(literal(value))()


def merge_all(merge: Callable[[Any, Any], Any], results: list[Any]) -> Any:
    """Neighbours in pairs, so that no worker holds them all."""
    while len(results) > 1:
        pairs = map(dask.delayed(merge), results[::2], results[1::2])
        results = [*pairs, *results[len(results) // 2 * 2 :]]
    return results[0]


def _census(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite and not negative.")
    classes, labels = np.unique(y, return_inverse=True)
    check_labels(classes.repeat(3))  # the repeats quiet a warning about too many classes
    return classes, np.bincount(labels, weights), int(np.count_nonzero(weights))


def _run(job: Any, number: int, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
    function, arguments, classes, factors, n_jobs = job
    labels = np.searchsorted(classes, y)
    part = Part(as_rows(rows, "X"), labels, weights * factors[labels], len(classes), number)
    return function(part, Team(n_jobs), *arguments)


class Shards(TrainingSet):
    """Chunks without weight are left out. `totals` has each class's weight before `factors`."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, n_jobs: int | None) -> None:
        X, self.n_jobs, self.team = row_chunks(X), n_jobs, Team(n_jobs)
        ones = da.ones(X.shape[0], chunks=X.chunks[:1])
        labels = beside(X, ones.astype(int) if y is None else y, "y")
        weights = beside(X, ones if sample_weight is None else sample_weight, "sample_weight")
        found = dask.compute(*map(dask.delayed(_census), labels, weights))
        self.classes = np.unique(np.concatenate([own for own, *_ in found]))
        self.n_features = X.shape[1]
        self.n_classes, self.factors = len(self.classes), np.ones(len(self.classes))
        self.chunks, lines, self.sizes = [], [], []
        for *chunk, (classes, totals, count) in zip(
            X.to_delayed()[:, 0], labels, weights, found, strict=True
        ):
            if count:
                self.chunks.append(chunk)
                self.sizes.append(count)
                lines.append(
                    np.bincount(self.classes.searchsorted(classes), totals, self.n_classes)
                )
        if not lines:
            raise ValueError("sample_weight is zero for every row.")
        self.part_totals, self.n_rows = np.array(lines), sum(self.sizes)
        self.totals = self.part_totals.sum(axis=0)

    def delayed(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
        job = shared((function, arguments, self.classes, self.factors, self.n_jobs))
        return [
            dask.delayed(_run, **options)(job, number, *chunk)
            for number, chunk in enumerate(self.chunks)
        ]

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(dask.compute(*self.delayed(function, *arguments)))

    def merged(
        self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any
    ) -> Any:
        return merge_all(merge, self.delayed(function, *arguments)).compute()
