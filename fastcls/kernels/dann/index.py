"""DANN's two searches, joined: the Euclidean one for the neighbourhood, then the adaptive one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcls.kernels.dann import metric, search
from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.neighbors.index import NeighborIndex
from fastcls.kernels.neighbors.shortlists import Neighbors, new_neighbors, without
from fastcls.kernels.neighbors.voting import vote_shares
from fastcls.runtime import Array, Threads, frozen, require_memory


class MetricOptions(NamedTuple):
    neighborhood_size: int
    epsilon: float
    shrinkage: float
    is_tricube: bool = False
    is_diagonal: bool = False


class AdaptiveIndex:
    """Checked rows with labels 0, 1, ..., and optionally positive weights that count as repeats."""

    def __init__(
        self, rows: Array, labels: Array, row_weights: Array | None, options: MetricOptions
    ) -> None:
        self.euclidean = NeighborIndex(as_dtype(rows, rows.dtype))  # a loaded file may be unaligned
        self.labels = as_dtype(labels, np.intp)
        self.row_weights, self.options = row_weights, options
        self.n_classes = int(labels.max()) + 1
        self.n_members = min(options.neighborhood_size, len(rows))
        is_wide = rows.shape[1] > 2 * options.neighborhood_size
        self.form = (
            metric.DIAGONAL if options.is_diagonal else metric.WIDE if is_wide else metric.FULL
        )
        self._cells: search.Cells | None = None

    def _neighborhoods(
        self, queries: Array, threads: Threads, own_rows: Array | None = None
    ) -> Iterator[tuple[slice, metric.Neighborhoods]]:
        """If the queries are the training rows `own_rows`, each leaves itself out."""
        rows, (size, epsilon, shrinkage, is_tricube, _) = self.euclidean.rows, self.options
        count = min(self.n_members + (own_rows is not None), len(rows))
        for batch in threads.batches(len(queries), 2**21 // max(self.n_members, rows.shape[1])):
            found = self.euclidean.search(queries[batch], count, threads.quiet())
            distances, members = found if own_rows is None else without(found, own_rows[batch])
            weights = np.ones(members.shape)
            if self.row_weights is not None:
                weights = vote_shares(self.row_weights[members], size)
            if is_tricube:
                weights = _tricube(distances, weights)
            weights /= weights.sum(axis=1, keepdims=True)
            yield (
                batch,
                metric.Neighborhoods(
                    rows, self.labels, members, weights, epsilon, shrinkage, self.form
                ),
            )

    def _search(
        self, neighborhoods: metric.Neighborhoods, queries: Array, k: int, threads: Threads
    ) -> Neighbors:
        if self._cells is None:
            self._cells = search.build_cells(self.euclidean.rows, threads.quiet())
        return search.search(
            neighborhoods, self.n_classes, self._cells, as_dtype(queries, np.float64), k, threads
        )

    def search(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        """The k rows nearest to each checked query in its own metric."""
        self.euclidean.check_count(k)
        found = new_neighbors(len(queries), k)
        for batch, neighborhoods in self._neighborhoods(queries, threads):
            found.distances[batch], found.indices[batch] = self._search(
                neighborhoods, queries[batch], k, threads
            )
        return found

    def search_own_rows(self, picks: Array, k: int, shrinkages: Array, threads: Threads) -> Array:
        """(shrinkages, picks, k): the nearest to some training rows, each leaving itself out."""
        queries = frozen(self.euclidean.rows[picks])
        indices = np.empty((len(shrinkages), len(picks), k), np.intp)
        for batch, neighborhoods in self._neighborhoods(queries, threads, picks):
            for own, shrinkage in zip(indices, shrinkages.tolist(), strict=True):
                found = self._search(
                    neighborhoods._replace(shrinkage=shrinkage), queries[batch], k + 1, threads
                )
                own[batch] = without(found, picks[batch]).indices
        return indices

    def metrics(self, queries: Array, threads: Threads, out: Array | None = None) -> Array:
        """Each checked query's metric as a matrix."""
        n_queries, n_features = queries.shape
        if out is None:
            require_memory(
                8 * n_queries * n_features**2, f"A metric for each of {n_queries:,} rows"
            )
            out = np.empty((n_queries, n_features, n_features))
        for batch, neighborhoods in self._neighborhoods(queries, threads):
            spaces = metric.workspaces(neighborhoods, self.n_classes, threads.size)
            threads.run(metric.write_metric, len(out[batch]), neighborhoods, spaces, out[batch])
        return out


def _tricube(distances: Array, weights: Array) -> Array:
    """weights (1 - (distance / the farthest)^3)^3, unless that leaves a neighbourhood empty."""
    farthest = np.where(weights > 0, distances, 0).max(axis=1, keepdims=True)
    ratios = np.divide(distances, farthest, out=np.ones_like(weights), where=distances < farthest)
    closeness = 1 - ratios * ratios * ratios
    tapered = weights * closeness * closeness * closeness
    return np.where(tapered.any(axis=1, keepdims=True), tapered, weights)
