"""The public backend: arrays in, arrays out. It never imports scikit-learn."""

from fastcls.kernels import serial
from fastcls.kernels.neighbors.public import NeighborSearch, nearest_neighbors
from fastcls.kernels.pairwise.gram import gram_matrix
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.steps import (
    kernel_perceptron_epoch,
    kmeans_step,
    logistic_gradient,
    lvq_epoch,
    mlp_forward,
    mlp_gradient,
    perceptron_epoch,
)
from fastcls.kernels.summaries import class_moments, dann_metric, kernel_product
from fastcls.kernels.svm.binary import SVMSolution, solve_svm

__all__ = [
    "Moments",
    "NeighborSearch",
    "SVMSolution",
    "class_moments",
    "dann_metric",
    "gram_matrix",
    "kernel_perceptron_epoch",
    "kernel_product",
    "kmeans_step",
    "logistic_gradient",
    "lvq_epoch",
    "mlp_forward",
    "mlp_gradient",
    "nearest_neighbors",
    "perceptron_epoch",
    "serial",
    "solve_svm",
]
