"""Classical classifiers as compiled multicore kernels, with a scikit-learn API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastcls.estimators.densities.mixture import (
        GaussianMixtureClassifier as GaussianMixtureClassifier,
    )
    from fastcls.estimators.densities.parzen import ParzenClassifier as ParzenClassifier
    from fastcls.estimators.densities.supplied import MAPClassifier as MAPClassifier
    from fastcls.estimators.discriminant.flexible import (
        FlexibleDiscriminantAnalysis as FlexibleDiscriminantAnalysis,
    )
    from fastcls.estimators.discriminant.gaussian import (
        LinearDiscriminantAnalysis as LinearDiscriminantAnalysis,
    )
    from fastcls.estimators.discriminant.gaussian import (
        QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis,
    )
    from fastcls.estimators.discriminant.penalized import (
        PenalizedDiscriminantAnalysis as PenalizedDiscriminantAnalysis,
    )
    from fastcls.estimators.gaussian_process.classifier import (
        GaussianProcessClassifier as GaussianProcessClassifier,
    )
    from fastcls.estimators.linear.logistic import LogisticRegression as LogisticRegression
    from fastcls.estimators.linear.perceptron import Perceptron as Perceptron
    from fastcls.estimators.linear.svc import LinearSVC as LinearSVC
    from fastcls.estimators.multiclass.coding import OneVsOneClassifier as OneVsOneClassifier
    from fastcls.estimators.multiclass.coding import OneVsRestClassifier as OneVsRestClassifier
    from fastcls.estimators.multiclass.coding import OutputCodeClassifier as OutputCodeClassifier
    from fastcls.estimators.multiclass.golub import GolubClassifier as GolubClassifier
    from fastcls.estimators.neighbors.classifier import KNeighborsClassifier as KNeighborsClassifier
    from fastcls.estimators.neighbors.cross_validated import (
        KNeighborsClassifierCV as KNeighborsClassifierCV,
    )
    from fastcls.estimators.neighbors.dann import DANNClassifier as DANNClassifier
    from fastcls.estimators.neighbors.transformer import (
        KNeighborsTransformer as KNeighborsTransformer,
    )
    from fastcls.estimators.network.mlp import MLPClassifier as MLPClassifier
    from fastcls.estimators.preparation.scaling import RangeScaler as RangeScaler
    from fastcls.estimators.preparation.selection import CorrelationFilter as CorrelationFilter
    from fastcls.estimators.preparation.selection import FeatureSelector as FeatureSelector
    from fastcls.estimators.prototypes.kmeans import (
        KMeansPrototypeClassifier as KMeansPrototypeClassifier,
    )
    from fastcls.estimators.prototypes.lvq import LVQClassifier as LVQClassifier
    from fastcls.estimators.svm.kernel_perceptron import KernelPerceptron as KernelPerceptron
    from fastcls.estimators.svm.svc import SVC as SVC
    from fastcls.estimators.trees.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from fastcls.estimators.trees.bagging import BaggingClassifier as BaggingClassifier
    from fastcls.estimators.trees.forest import ExtraTreesClassifier as ExtraTreesClassifier
    from fastcls.estimators.trees.forest import RandomForestClassifier as RandomForestClassifier
    from fastcls.estimators.trees.gradient_boosting import (
        HistGradientBoostingClassifier as HistGradientBoostingClassifier,
    )
    from fastcls.estimators.trees.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from fastcls.estimators.trees.tree import ExtraTreeClassifier as ExtraTreeClassifier
    from fastcls.interop.export import to_sklearn as to_sklearn
    from fastcls.interop.patching import patch_sklearn as patch_sklearn
    from fastcls.interop.patching import unpatch_sklearn as unpatch_sklearn

__version__ = "0.3.0"

# Numba and scikit-learn take a second to import, so each name loads on first use.
_HOMES = {
    "DANNClassifier": "neighbors.dann",
    "GolubClassifier": "multiclass.golub",
    "KNeighborsClassifier": "neighbors.classifier",
    "KNeighborsClassifierCV": "neighbors.cross_validated",
    "LinearSVC": "linear.svc",
    "OneVsOneClassifier": "multiclass.coding",
    "OneVsRestClassifier": "multiclass.coding",
    "OutputCodeClassifier": "multiclass.coding",
    "SVC": "svm.svc",
    "KMeansPrototypeClassifier": "prototypes.kmeans",
    "KernelPerceptron": "svm.kernel_perceptron",
    "LVQClassifier": "prototypes.lvq",
    "LogisticRegression": "linear.logistic",
    "MLPClassifier": "network.mlp",
    "Perceptron": "linear.perceptron",
    "LinearDiscriminantAnalysis": "discriminant.gaussian",
    "QuadraticDiscriminantAnalysis": "discriminant.gaussian",
    "FlexibleDiscriminantAnalysis": "discriminant.flexible",
    "PenalizedDiscriminantAnalysis": "discriminant.penalized",
    "GaussianMixtureClassifier": "densities.mixture",
    "ParzenClassifier": "densities.parzen",
    "MAPClassifier": "densities.supplied",
    "RangeScaler": "preparation.scaling",
    "CorrelationFilter": "preparation.selection",
    "FeatureSelector": "preparation.selection",
    "DecisionTreeClassifier": "trees.tree",
    "BaggingClassifier": "trees.bagging",
    "RandomForestClassifier": "trees.forest",
    "ExtraTreeClassifier": "trees.tree",
    "ExtraTreesClassifier": "trees.forest",
    "AdaBoostClassifier": "trees.adaboost",
    "HistGradientBoostingClassifier": "trees.gradient_boosting",
    "GaussianProcessClassifier": "gaussian_process.classifier",
    "KNeighborsTransformer": "neighbors.transformer",
}
_FUNCTIONS = {"to_sklearn": "export", "patch_sklearn": "patching", "unpatch_sklearn": "patching"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("kernels", "distributed", "plot"):
        return import_module(f"fastcls.{name}")
    if name in _FUNCTIONS:
        return getattr(import_module(f"fastcls.interop.{_FUNCTIONS[name]}"), name)
    if name not in _HOMES:
        raise AttributeError(f"module 'fastcls' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastcls.estimators.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_FUNCTIONS, "kernels"]
