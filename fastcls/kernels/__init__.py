"""The public backend: arrays in, arrays out. It never imports scikit-learn."""

from fastcls.kernels.gram import gram_matrix
from fastcls.kernels.neighbors.index import nearest_neighbors

__all__ = ["gram_matrix", "nearest_neighbors"]
