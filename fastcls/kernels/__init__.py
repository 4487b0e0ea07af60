"""The public backend: arrays in, arrays out. It never imports scikit-learn.

Each `fit_` function takes rows X, class numbers y from 0, and the parameters of its estimator. It
checks them, and returns a frozen record of arrays that can `predict`.
"""

from fastcls.kernels import serial
from fastcls.kernels.dann.fit import DANNModel, dann_metric, fit_dann
from fastcls.kernels.densities.fit import MixtureModel, ParzenModel, fit_mixture, fit_parzen
from fastcls.kernels.discriminant.gaussian import LDAModel, QDAModel, fit_lda, fit_qda
from fastcls.kernels.discriminant.scoring import ScoringModel, fit_fda, fit_pda
from fastcls.kernels.gaussian_process.covariance import SquaredExponential
from fastcls.kernels.gaussian_process.fit import GaussianProcessModel, fit_gaussian_process
from fastcls.kernels.linear.logistic.fit import LogisticModel, fit_logistic, logistic_gradient
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.linear.perceptron.fit import PerceptronModel, fit_perceptron, perceptron_epoch
from fastcls.kernels.linear.svm.fit import fit_linear_svm
from fastcls.kernels.multiclass.golub import GolubModel, fit_golub
from fastcls.kernels.neighbors.fit import NeighborModel, fit_neighbors
from fastcls.kernels.neighbors.public import NeighborSearch, nearest_neighbors
from fastcls.kernels.network.fit import fit_mlp
from fastcls.kernels.network.model import NetworkModel
from fastcls.kernels.network.steps import mlp_forward, mlp_gradient
from fastcls.kernels.pairwise.gram import gram_matrix, kernel_product
from fastcls.kernels.preparation.correlation import uncorrelated_columns
from fastcls.kernels.preparation.ranking import feature_scores
from fastcls.kernels.preparation.scaling import RangeModel, fit_range_scaler
from fastcls.kernels.prototypes.fit import LVQModel, fit_kmeans, fit_lvq
from fastcls.kernels.prototypes.model import PrototypeModel
from fastcls.kernels.prototypes.steps import kmeans_step, lvq_epoch
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.summaries import class_moments
from fastcls.kernels.svm.binary import SVMSolution, solve_svm
from fastcls.kernels.svm.fit import KernelPerceptronModel, fit_kernel_perceptron, fit_svm
from fastcls.kernels.svm.model import SVMModel
from fastcls.kernels.svm.perceptron import kernel_perceptron_epoch
from fastcls.kernels.trees.adaboost import AdaBoostModel, fit_adaboost
from fastcls.kernels.trees.forest import ForestModel, TreeModel, fit_forest, fit_tree
from fastcls.kernels.trees.gradient_boosting import BoostingModel, fit_boosting

__all__ = [
    "AdaBoostModel",
    "BoostingModel",
    "DANNModel",
    "ForestModel",
    "GaussianProcessModel",
    "GolubModel",
    "KernelPerceptronModel",
    "LDAModel",
    "LVQModel",
    "LinearModel",
    "LogisticModel",
    "MixtureModel",
    "Moments",
    "NeighborModel",
    "NeighborSearch",
    "NetworkModel",
    "ParzenModel",
    "PerceptronModel",
    "PrototypeModel",
    "QDAModel",
    "RangeModel",
    "SVMModel",
    "SVMSolution",
    "ScoringModel",
    "SquaredExponential",
    "TreeModel",
    "class_moments",
    "dann_metric",
    "feature_scores",
    "fit_adaboost",
    "fit_boosting",
    "fit_dann",
    "fit_fda",
    "fit_forest",
    "fit_gaussian_process",
    "fit_golub",
    "fit_kernel_perceptron",
    "fit_kmeans",
    "fit_lda",
    "fit_linear_svm",
    "fit_logistic",
    "fit_lvq",
    "fit_mixture",
    "fit_mlp",
    "fit_neighbors",
    "fit_parzen",
    "fit_pda",
    "fit_perceptron",
    "fit_qda",
    "fit_range_scaler",
    "fit_svm",
    "fit_tree",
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
    "uncorrelated_columns",
]
