"""A training set whose parts are the row chunks of Dask arrays or frames."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.core import literal
from sklearn.utils import check_array

from fastcls.estimators.common.targets import Parts
from fastcls.estimators.common.validation import check_labels
from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.stats.training_set import Part, TrainingSet
from fastcls.runtime import Result, Threads, frozen

_SAMPLE_CELLS = 2**24


def _is_frame(X: Any) -> bool:
    return dask.is_dask_collection(X) and hasattr(X, "partitions") and not isinstance(X, da.Array)


def _pieces(collection: Any) -> list[Any]:
    """Optimising one collection on its own would copy the tasks that it shares with another.

    Two runs of a shuffle or a merge can order their rows differently, so X and y must share one.
    """
    return list(np.ravel(collection.to_delayed(optimize_graph=False)))


def as_numbers(chunk: Any) -> np.ndarray:
    """A frame's flags and nullable columns as floats, with NaN for what is missing."""
    return (
        check_array(chunk, dtype="numeric", ensure_all_finite=False)
        if hasattr(chunk, "columns")
        else chunk
    )


class RowChunks(NamedTuple):
    """A matrix or a frame, as delayed chunks of whole rows. None is empty."""

    chunks: list[Any]
    sizes: tuple[int, ...]
    n_features: int
    columns: Any  # a frame's

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.sizes), self.n_features


def _filled(collection: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The chunks that have rows, and how many."""
    pieces = _pieces(collection)
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        sizes = collection.chunks[0]
    else:
        sizes = dask.compute(*map(dask.delayed(len), pieces))
    return [piece for piece, size in zip(pieces, sizes, strict=True) if size], tuple(
        filter(None, sizes)
    )


def row_chunks(X: Any, name: str = "X") -> RowChunks:
    columns = getattr(X, "columns", None)
    if columns is not None and not dask.is_dask_collection(X):
        return RowChunks([shared(X)], (len(X),), len(columns), columns)
    X = X if _is_frame(X) else da.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), got {X.ndim} dimensions.")
    if not _is_frame(X):
        X = (X.copy().compute_chunk_sizes() if np.isnan(X.shape[1]) else X).rechunk({1: -1})
    found = RowChunks(*_filled(X), X.shape[1], columns)
    if 0 in found.shape:
        raise ValueError(f"{name} is empty: it has shape {found.shape}.")
    return found


def _joined(start: int, size: int, *pieces: Any) -> np.ndarray:
    arrays = [np.asarray(piece) for piece in pieces]
    return (np.concatenate(arrays) if len(arrays) > 1 else arrays[0])[start : start + size]


def beside(X: RowChunks, values: Any, name: str) -> list[Any]:
    """A value for each row of X, as delayed chunks that match its own."""
    ends = np.cumsum(X.sizes)
    if dask.is_dask_collection(values):
        pieces, sizes = _filled(values) if values.ndim == 1 else ([], ())
    else:
        values = np.asarray(values)
        arrays = np.split(values, ends[:-1]) if values.ndim == 1 else []
        pieces = list(map(shared, arrays))
        sizes = tuple(map(len, arrays))
    if sum(sizes) != ends[-1]:
        raise ValueError(f"{name} must have shape ({ends[-1]},), for the rows of X.")
    starts, chunks = np.cumsum([0, *sizes]), []
    for end, size in zip(ends, X.sizes, strict=True):
        first = starts.searchsorted(end - size, "right") - 1
        stop = starts.searchsorted(end)
        chunks.append(dask.delayed(_joined)(end - size - starts[first], size, *pieces[first:stop]))
    return chunks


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
    part = Part(
        as_rows(as_numbers(rows), "X"), labels, weights * factors[labels], len(classes), number
    )
    return function(part, Threads(n_jobs), *arguments)


def _draw(
    part: Part, _: Threads, counts: np.ndarray, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """This part's rows and labels for each sample."""
    random = np.random.default_rng([seed, part.number])
    shares = part.weights / (part.weights.sum() or 1)
    picks = [
        random.choice(len(shares), n, p=shares) if n else np.empty(0, int)
        for n in counts[:, part.number]
    ]
    return [(part.rows[own], part.labels[own]) for own in picks]


def _on_sample(task: tuple, *pieces: tuple[np.ndarray, np.ndarray]) -> object:
    fit, job, n_classes, n_jobs = task
    rows, labels = map(np.concatenate, zip(*pieces, strict=True))
    return fit(
        TrainingSet(frozen(rows), labels, np.ones(len(rows)), n_classes, Threads(n_jobs)), job
    )


class Shards(Parts):
    """Chunks without weight are left out."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, n_jobs: int | None) -> None:
        X, self.n_jobs, self.threads = row_chunks(X), n_jobs, Threads(n_jobs)
        ones = da.ones(X.shape[0], chunks=(X.sizes,))
        labels = beside(X, ones.astype(int) if y is None else y, "y")
        weights = beside(X, ones if sample_weight is None else sample_weight, "sample_weight")
        found = dask.compute(*map(dask.delayed(_census), labels, weights))
        self.classes = np.unique(np.concatenate([own for own, *_ in found]))
        self.n_features, self.columns = X.n_features, X.columns
        self.n_classes, self.factors = len(self.classes), np.ones(len(self.classes))
        self.chunks, lines, self.sizes = [], [], []
        for *chunk, (classes, totals, count) in zip(X.chunks, labels, weights, found, strict=True):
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

    def on_samples(
        self, fit: Callable[..., Result], jobs: list, size: int | None, seed: int
    ) -> list[Result]:
        size = size or max(*self.sizes, min(self.n_rows, _SAMPLE_CELLS // self.n_features))
        masses = self.part_totals @ self.factors
        counts = np.random.default_rng(seed).multinomial(size, masses / masses.sum(), len(jobs))
        drawn = self.delayed(_draw, counts, seed + 1, nout=len(jobs))
        tasks = (shared((fit, job, self.n_classes, self.n_jobs)) for job in jobs)
        fits = (
            dask.delayed(_on_sample)(own, *(pieces[at] for pieces in drawn))
            for at, own in enumerate(tasks)
        )
        return list(dask.compute(*fits))

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(dask.compute(*self.delayed(function, *arguments)))

    def merged(
        self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any
    ) -> Any:
        return merge_all(merge, self.delayed(function, *arguments)).compute()
