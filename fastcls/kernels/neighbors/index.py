"""The choice of search method, and what each method prepares."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.parameters import check_choice, check_real
from fastcls.kernels.data.sorting import MOST_ROWS
from fastcls.kernels.data.sparse_rows import canonical, dense
from fastcls.kernels.data.types import Rows
from fastcls.kernels.neighbors import integer_screen, plain, ranking, sparse, sweep, tree
from fastcls.kernels.neighbors.float_screen import PackedRows
from fastcls.kernels.neighbors.metrics import Euclidean, norm
from fastcls.kernels.neighbors.shortlists import (
    MOST_SORTED,
    NO_ROW,
    Neighbors,
    new_neighbors,
    without,
)
from fastcls.runtime import Array, Threads, frozen, require_memory
from fastcls.runtime.compiler.foreign import pair_address

_POWERS = {
    "minkowski": None,
    "p": None,
    "euclidean": 2.0,
    "l2": 2.0,
    "sqeuclidean": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "l1": 1.0,
    "chebyshev": math.inf,
    "infinity": math.inf,
    "cosine": 2.0,
    "precomputed": 1.0,
}
MetricLike: TypeAlias = str | Callable[..., float]
METHODS = "plain", "tree", "ranks", "floats", "integers"
_MOST_TREE_FEATURES = 16
_LEAST_POWER = 0.02  # under it, distances overflow float64
_BATCH_CELLS = 2**22  # of queries or results, which bounds a search's working memory


def minkowski_power(metric: MetricLike, p: float) -> float:
    if callable(metric):
        if not pair_address(metric):
            raise ValueError(
                "A metric that is a function must be @numba.njit, from two rows to a number."
            )
        return 2.0
    check_choice("metric", metric, *_POWERS)
    return _POWERS[metric] or (math.inf if p == math.inf else check_real("p", p, _LEAST_POWER))


def check_distances(matrix: Array) -> None:
    if matrix.size and matrix.min() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")


def _directions(rows: Array) -> Array:
    """Unit rows, half of whose squared distances are cosine distances.

    A zero row points along an extra axis, which puts it at distance 1 from the others.
    """
    require_memory(8 * rows.size, "Normalising the rows")
    largest = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    is_zero = largest == 0
    directions = np.empty((len(rows), rows.shape[1] + 1))
    np.divide(rows, (largest + is_zero)[:, None], out=directions[:, :-1], dtype=np.float64)
    directions[:, -1] = is_zero
    directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions))[:, None]
    return frozen(directions)


class NeighborIndex:
    """Checked rows, which must not change, and whatever searches have so far prepared from them.

    For precomputed distances only the number of rows counts.
    """

    def __init__(self, rows: Rows, metric: MetricLike = "euclidean", p: float = 2) -> None:
        self.norm, self.metric = norm(minkowski_power(metric, p)), metric
        self.is_sparse = hasattr(rows, "tocsr")
        if self.is_sparse and (
            self.norm.p not in (1, 2) or metric == "precomputed" or callable(metric)
        ):
            raise ValueError("Sparse X needs a Euclidean, Manhattan or cosine metric.")
        self.rows = (
            self._points(rows)
            if self.is_sparse or metric == "cosine" or callable(metric)
            else frozen(rows)
        )
        self._prepared: dict[Any, Any] = {}

    def _points(self, rows: Rows) -> Any:
        """In float64, sparse if the index is, and as directions for the cosine."""
        if self.is_sparse:
            return (
                sparse.directions(canonical(rows)) if self.metric == "cosine" else canonical(rows)
            )
        rows = dense(rows)
        return _directions(rows) if self.metric == "cosine" else as_dtype(rows, np.float64)

    def choose_method(self, k: int, n_queries: float = math.inf) -> str:
        """The fastest method for `n_queries` in all, preparation included."""
        n_rows, n_features = self.rows.shape
        if self.is_sparse or callable(self.metric):
            return "lists" if self.is_sparse else "calls"
        if n_queries <= 4:
            return "plain"
        is_euclidean, is_few = isinstance(self.norm, Euclidean), n_features <= _MOST_TREE_FEATURES
        prunes = is_few and n_rows >= 2 * (2.7 if is_euclidean else 2.6) ** n_features
        if (
            n_queries > 200
            and 40 * k < n_rows < MOST_ROWS
            and (prunes or (is_few and n_rows < 2000))
        ):
            return "tree"
        if n_rows <= 40 * k + 20_000 // (n_features + 8):
            return "ranks"
        screen_pays = self.rows.size >= 2**14 and n_queries > 30
        if is_euclidean and screen_pays and n_features <= integer_screen.MOST_FEATURES:
            return "integers"
        return "floats"

    def check_count(self, k: int) -> None:
        if k > self.rows.shape[0]:
            raise ValueError(
                f"Cannot find {k} neighbours among only {self.rows.shape[0]} training rows."
            )

    def search(
        self,
        queries: Array,
        k: int,
        threads: Threads,
        method: str | None = None,
        out: Neighbors | None = None,
    ) -> Neighbors:
        """Distances and row numbers of the k nearest rows to each checked query, nearest first."""
        self.check_count(k)
        method = method or self.choose_method(k)
        count, is_compact = queries.shape[0], self.is_sparse and hasattr(queries, "tocsr")
        most = _BATCH_CELLS // max(k, 1 if is_compact else queries.shape[1])
        if 0 < count <= 256 and not threads.verbose and out is None:
            return self._search_batch(queries, k, threads, method)
        found = out or new_neighbors(count, k)
        for batch in threads.batches(count, most):
            found.distances[batch], found.indices[batch] = self._search_batch(
                queries[batch], k, threads, method
            )
        return found

    def search_own_rows(self, rows: Array, k: int, threads: Threads) -> Neighbors:
        """As `search` with the training rows as queries, each leaving itself out."""
        if k >= rows.shape[0]:
            raise ValueError(
                f"Cannot find {k} other neighbours among only {rows.shape[0]} training rows."
            )
        return without(self.search(rows, k + 1, threads), np.arange(rows.shape[0]))

    def _search_batch(self, queries: Array, k: int, threads: Threads, method: str) -> Neighbors:
        if self.metric == "precomputed":
            check_distances(queries)
            return plain.select(queries, k, threads)
        points = self._points(queries)
        found = getattr(self, f"_by_{method}")(points, k, threads)
        if self.metric in ("cosine", "sqeuclidean"):
            np.square(found.distances, out=found.distances)
        if self.metric == "cosine":
            np.multiply(found.distances, 0.5, out=found.distances)
            is_zero = (points[:, [-1]].toarray()[:, 0] if self.is_sparse else points[:, -1]) == 1
            found.distances[is_zero], found.indices[is_zero] = 1, np.arange(k)
        return found

    def _prepare(self, key: Any, build: Any, *arguments: Any) -> Any:
        if key not in self._prepared:
            self._prepared[key] = build(*arguments)
        return self._prepared[key]

    def _by_plain(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        return plain.search(self.norm, self.rows, queries, k, threads)

    def _by_calls(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        return plain.search_by(pair_address(self.metric), self.rows, queries, k, threads)

    def _by_lists(self, queries: Rows, k: int, threads: Threads) -> Neighbors:
        return self._prepare("lists", sparse.SparseSearch, self.rows, self.norm.p).search(
            queries, k, threads
        )

    def _by_tree(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        boxes = self._prepare("tree", tree.build, self.rows, threads)
        return tree.search(self.norm, boxes, queries, k, threads)

    def _by_floats(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        packed = self._prepare("panels", PackedRows, self.norm, self.rows, threads)
        return sweep.search(self.norm, packed.screen, self.rows, queries, k, NO_ROW, threads)[0]

    def _by_ranks(self, queries: Array, k: int, threads: Threads) -> Neighbors:
        if k > MOST_SORTED:
            return self._by_floats(queries, k, threads)
        packed = self._prepare("panels", PackedRows, self.norm, self.rows, threads)
        return ranking.search(self.norm, packed.screen(queries), self.rows, queries, k, threads)

    def _by_integers(self, queries: Array, k: int, threads: Threads, level: int = 0) -> Neighbors:
        """Queries for which a grid lets too many rows pass go on to the next finer screen."""
        grids = self._prepare("grids", integer_screen.choose_grids, self.rows)
        if level == len(grids):
            return self._by_floats(queries, k, threads)
        coded = self._prepare(level, integer_screen.CodedRows, grids[level], self.rows, threads)
        has_tree = len(queries) > 200 and queries.shape[1] <= _MOST_TREE_FEATURES
        budget = 20 + 8 * k + len(self.rows) // (1000 if has_tree else 100)
        screen = partial(coded.screen, threads=threads)
        found, left = sweep.search(self.norm, screen, self.rows, queries, k, budget, threads)
        if left.any():
            rest = frozen(queries[left])
            # Neighbours far closer than the data's spread are what a tree finds fastest.
            if has_tree and len(rest) > 200:
                found.distances[left], found.indices[left] = self._by_tree(rest, k, threads)
            else:
                found.distances[left], found.indices[left] = self._by_integers(
                    rest, k, threads, level + 1
                )
        return found
