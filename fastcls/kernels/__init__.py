"""The public backend: arrays in, arrays out. It never imports scikit-learn."""

from fastcls.kernels.gram import gram_matrix
from fastcls.kernels.neighbors.index import nearest_neighbors
from fastcls.kernels.steps import (
    kernel_perceptron_epoch,
    kmeans_step,
    logistic_gradient,
    lvq_epoch,
    mlp_forward,
    mlp_gradient,
    perceptron_epoch,
)
from fastcls.kernels.svm.binary import SVMSolution, solve_svm

__all__ = [
    "SVMSolution",
    "gram_matrix",
    "kernel_perceptron_epoch",
    "kmeans_step",
    "logistic_gradient",
    "lvq_epoch",
    "mlp_forward",
    "mlp_gradient",
    "nearest_neighbors",
    "perceptron_epoch",
    "solve_svm",
]
