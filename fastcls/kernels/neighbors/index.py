"""The choice of search method, and what each method prepares."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastcls.kernels.checks import as_dtype, as_rows, check_choice, check_integer, check_real
from fastcls.kernels.neighbors import integer_screen, plain, sweep, tree
from fastcls.kernels.neighbors.float_screen import PackedRows
from fastcls.kernels.neighbors.metrics import Euclidean, norm
from fastcls.kernels.neighbors.shortlists import NO_ROW, Neighbors, new_neighbors
from fastcls.kernels.selection import MOST_ROWS
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.threads import Team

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
METHODS = "plain", "tree", "floats", "integers"
_MOST_TREE_FEATURES = 16
_LEAST_POWER = 0.02  # under it, distances overflow float64
_BATCH_CELLS = 2**22  # of queries or results, which bounds a search's working memory


def minkowski_power(metric: Any, p: Any) -> float:
    check_choice("metric", metric, *_POWERS)
    return _POWERS[metric] or (math.inf if p == math.inf else check_real("p", p, _LEAST_POWER))


def check_distances(matrix: np.ndarray) -> None:
    if matrix.size and matrix.min() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")


def _directions(rows: np.ndarray) -> np.ndarray:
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

    def __init__(self, rows: np.ndarray, metric: str = "euclidean", p: float = 2) -> None:
        self.norm, self.metric = norm(minkowski_power(metric, p)), metric
        self.rows = _directions(rows) if metric == "cosine" else frozen(rows)
        self._prepared: dict[Any, Any] = {}

    def choose_method(self, k: int, n_queries: float = math.inf) -> str:
        """The fastest method for `n_queries` in all, preparation included."""
        n_rows, n_features = self.rows.shape
        if n_queries <= 4:
            return "plain"
        is_euclidean, is_few = isinstance(self.norm, Euclidean), n_features <= _MOST_TREE_FEATURES
        prunes = is_few and n_rows >= 2 * (3 if is_euclidean else 2.6) ** n_features
        if n_queries > 200 and n_rows < MOST_ROWS and (prunes or (is_few and n_rows < 2000)):
            return "tree"
        screen_pays = self.rows.size >= 2**15 and n_rows >= 30 * k and n_queries > 30
        if is_euclidean and screen_pays and n_features <= integer_screen.MOST_FEATURES:
            return "integers"
        return "floats"

    def check_count(self, k: int) -> None:
        if k > len(self.rows):
            raise ValueError(
                f"Cannot find {k} neighbours among only {len(self.rows)} training rows."
            )

    def search(
        self, queries: np.ndarray, k: int, team: Team, method: str | None = None
    ) -> Neighbors:
        """Distances and row numbers of the k nearest rows to each checked query, nearest first."""
        n_rows, n_features = self.rows.shape
        self.check_count(k)
        method = method or self.choose_method(k)
        most = _BATCH_CELLS // max(k, queries.shape[1])
        nanoseconds = 3000 if method == "tree" else n_rows * (n_features + 8) / 200
        if 0 < len(queries) <= 256 and not team.verbose:
            return self._search_batch(queries, k, team, method)
        found = new_neighbors(len(queries), k)
        for batch in team.batches(len(queries), nanoseconds, most):
            found.distances[batch], found.indices[batch] = self._search_batch(
                queries[batch], k, team, method
            )
        return found

    def search_own_rows(self, rows: np.ndarray, k: int, team: Team) -> Neighbors:
        """As `search` with the training rows as queries, each leaving itself out."""
        if k >= len(rows):
            raise ValueError(
                f"Cannot find {k} other neighbours among only {len(rows)} training rows."
            )
        distances, indices = self.search(rows, k + 1, team)
        is_self = indices == np.arange(len(rows))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # it lost a tie with k + 1 copies
        return Neighbors(distances[~is_self].reshape(-1, k), indices[~is_self].reshape(-1, k))

    def _search_batch(self, queries: np.ndarray, k: int, team: Team, method: str) -> Neighbors:
        if self.metric == "precomputed":
            check_distances(queries)
            return plain.select(queries, k, team)
        points = _directions(queries) if self.metric == "cosine" else as_dtype(queries, np.float64)
        found = getattr(self, f"_by_{method}")(points, k, team)
        if self.metric in ("cosine", "sqeuclidean"):
            np.square(found.distances, out=found.distances)
        if self.metric == "cosine":
            np.multiply(found.distances, 0.5, out=found.distances)
            is_zero = points[:, -1] == 1
            found.distances[is_zero], found.indices[is_zero] = 1, np.arange(k)
        return found

    def _prepare(self, key: Any, build: Any, *arguments: Any) -> Any:
        if key not in self._prepared:
            self._prepared[key] = build(*arguments)
        return self._prepared[key]

    def _by_plain(self, queries: np.ndarray, k: int, team: Team) -> Neighbors:
        return plain.search(self.norm, self.rows, queries, k, team)

    def _by_tree(self, queries: np.ndarray, k: int, team: Team) -> Neighbors:
        boxes = self._prepare("tree", tree.build, self.rows, team)
        return tree.search(self.norm, boxes, queries, k, team)

    def _by_floats(self, queries: np.ndarray, k: int, team: Team) -> Neighbors:
        packed = self._prepare("panels", PackedRows, self.norm, self.rows, team)
        return sweep.search(self.norm, packed.screen, self.rows, queries, k, NO_ROW, team)[0]

    def _by_integers(self, queries: np.ndarray, k: int, team: Team, level: int = 0) -> Neighbors:
        """Queries for which a grid lets too many rows pass go on to the next finer screen."""
        grids = self._prepare("grids", integer_screen.choose_grids, self.rows)
        if level == len(grids):
            return self._by_floats(queries, k, team)
        coded = self._prepare(level, integer_screen.CodedRows, grids[level], self.rows, team)
        budget = 100 + 20 * k + len(self.rows) // 100
        screen = partial(coded.screen, team=team)
        found, left = sweep.search(self.norm, screen, self.rows, queries, k, budget, team)
        if left.any():
            rest = frozen(queries[left])
            # Neighbours far closer than the data's spread are what a tree finds fastest.
            if len(rest) > 200 and rest.shape[1] <= _MOST_TREE_FEATURES:
                found.distances[left], found.indices[left] = self._by_tree(rest, k, team)
            else:
                found.distances[left], found.indices[left] = self._by_integers(
                    rest, k, team, level + 1
                )
        return found


def nearest_neighbors(
    X: Any,
    queries: Any,
    k: int,
    *,
    metric: str = "euclidean",
    p: float = 2,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The k rows of X nearest to each query, exactly as direct subtraction in float64 finds them.

    Parameters
    ----------
    X : array-like of shape (n, d)
    queries : array-like of shape (m, d)
        With ``metric="precomputed"``, the (m, n) distances to the rows of X.
    k : int
    metric : {"euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", \
"precomputed"}
    p : float
        The power of ``metric="minkowski"``.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Returns
    -------
    distances : float64 ndarray of shape (m, k)
        Ascending in each row.
    indices : ndarray of shape (m, k)
        Rows of X. Of equally distant rows, the lower comes first.
    """
    k, team, X = check_integer("k", k, 1), Team(n_jobs), as_rows(X, "X")
    queries = as_rows(queries, "queries", len(X) if metric == "precomputed" else X.shape[1])
    index = NeighborIndex(X, metric, p)
    distances, indices = index.search(queries, k, team, index.choose_method(k, len(queries)))
    return distances, indices
