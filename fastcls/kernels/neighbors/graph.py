"""Neighbours from a sparse matrix of distances, in which only the stored pairs are candidates."""

import numpy as np

from fastcls.kernels.data.types import SparseMatrix
from fastcls.kernels.neighbors.shortlists import Neighbors


def nearest_in_graph(graph: SparseMatrix, k: int, is_own: bool = False) -> Neighbors:
    """Of a CSR matrix. With `is_own`, these are the training rows, and each leaves itself out."""
    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    usable = np.flatnonzero(rows != graph.indices) if is_own else slice(None)
    rows, columns, distances = rows[usable], graph.indices[usable], graph.data[usable]
    counts = np.bincount(rows, minlength=graph.shape[0])
    if counts.min() < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()}."
        )
    if distances.min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")
    picks = np.lexsort((columns, distances, rows))[
        (counts.cumsum() - counts)[:, None] + np.arange(k)
    ]
    return Neighbors(distances[picks].astype(float), columns[picks].astype(np.intp))
