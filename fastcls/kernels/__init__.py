"""The public backend: arrays in, arrays out. It never imports scikit-learn."""

from fastcls.kernels.gram import gram_matrix
from fastcls.kernels.neighbors.index import nearest_neighbors
from fastcls.kernels.svm.binary import SVMSolution, solve_svm

__all__ = ["SVMSolution", "gram_matrix", "nearest_neighbors", "solve_svm"]
