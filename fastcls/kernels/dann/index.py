"""DANN's two searches, joined: the Euclidean one for the neighbourhood, then the adaptive one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls.kernels.checks import as_dtype
from fastcls.kernels.dann import metric, search
from fastcls.kernels.neighbors.index import NeighborIndex
from fastcls.kernels.neighbors.shortlists import Neighbors, new_neighbors
from fastcls.kernels.neighbors.voting import seat_shares
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.threads import Team


def automatic_shrinkage(rows: np.ndarray, neighborhood_size: int) -> float:
    """Slight while the neighbourhood pins W down, and the mean variance once W is singular."""
    n_varying = max(1, int(np.count_nonzero(rows.min(axis=0) < rows.max(axis=0))))
    # Constant columns neither make W harder to estimate, nor should they dilute its mean variance.
    return float(min(1, (n_varying / neighborhood_size) ** 2) * rows.shape[1] / n_varying)


class AdaptiveIndex:
    """Checked rows with labels 0, 1, ..., and optionally positive weights that count as repeats."""

    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        row_weights: np.ndarray | None,
        neighborhood_size: int,
        epsilon: float,
        shrinkage: float,
        tricube: bool,
        diagonal: bool,
    ) -> None:
        self.euclidean, self.labels = NeighborIndex(rows), frozen(labels)
        self.row_weights, self.size, self.tricube = row_weights, neighborhood_size, tricube
        self.n_classes, self.n_members = int(labels.max()) + 1, min(neighborhood_size, len(rows))
        is_wide = rows.shape[1] > 2 * neighborhood_size
        form = metric.DIAGONAL if diagonal else metric.WIDE if is_wide else metric.FULL
        self.settings = epsilon, shrinkage, form
        self._cells: search.Cells | None = None

    def _neighborhoods(
        self, queries: np.ndarray, team: Team
    ) -> Iterator[tuple[slice, metric.Neighborhoods]]:
        rows = self.euclidean.rows
        cost = search.nanoseconds_per_query(rows, self.n_members)
        for batch in team.batches(len(queries), cost, 2**21 // max(self.n_members, rows.shape[1])):
            distances, members = self.euclidean.search(queries[batch], self.n_members, team.quiet())
            weights = np.ones(members.shape)
            if self.row_weights is not None:
                weights = seat_shares(self.row_weights[members], self.size)
            if self.tricube:
                weights = _tricube(distances, weights)
            weights /= weights.sum(axis=1, keepdims=True)
            yield batch, metric.Neighborhoods(rows, self.labels, members, weights, *self.settings)

    def search(self, queries: np.ndarray, k: int, team: Team) -> Neighbors:
        """The k rows nearest to each checked query in its own metric."""
        self.euclidean.check_count(k)
        found = new_neighbors(len(queries), k)
        if self._cells is None:
            self._cells = search.build_cells(self.euclidean.rows, team.quiet())
        for batch, hoods in self._neighborhoods(queries, team):
            points = as_dtype(queries[batch], np.float64)
            found.distances[batch], found.indices[batch] = search.search(
                hoods, self.n_classes, self._cells, points, k, team
            )
        return found

    def metrics(self, queries: np.ndarray, team: Team, out: Any = None) -> np.ndarray:
        """Each checked query's metric as a matrix."""
        n_queries, n_features = queries.shape
        if out is None:
            require_memory(
                8 * n_queries * n_features**2, f"A metric for each of {n_queries:,} rows"
            )
            out = np.empty((n_queries, n_features, n_features))
        for batch, hoods in self._neighborhoods(queries, team):
            spaces = metric.workspaces(hoods, self.n_classes, team.size)
            nanoseconds = out[batch].size * (n_features + self.n_members) / 4
            team.run(metric.write_metric, len(out[batch]), nanoseconds, hoods, spaces, out[batch])
        return out


def _tricube(distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights (1 - (distance / the farthest)^3)^3, unless that leaves a neighbourhood empty."""
    farthest = np.where(weights > 0, distances, 0).max(axis=1, keepdims=True)
    ratios = np.divide(distances, farthest, out=np.ones_like(weights), where=distances < farthest)
    closeness = 1 - ratios * ratios * ratios
    tapered = weights * closeness * closeness * closeness
    return np.where(tapered.any(axis=1, keepdims=True), tapered, weights)
