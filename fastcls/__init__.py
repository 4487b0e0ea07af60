"""Classical classifiers as compiled multicore kernels, with a scikit-learn API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastcls.estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from fastcls.estimators.bagging import BaggingClassifier as BaggingClassifier
    from fastcls.estimators.coding import OneVsOneClassifier as OneVsOneClassifier
    from fastcls.estimators.coding import OneVsRestClassifier as OneVsRestClassifier
    from fastcls.estimators.coding import OutputCodeClassifier as OutputCodeClassifier
    from fastcls.estimators.dann import DANNClassifier as DANNClassifier
    from fastcls.estimators.discriminants import (
        LinearDiscriminantAnalysis as LinearDiscriminantAnalysis,
    )
    from fastcls.estimators.discriminants import (
        QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis,
    )
    from fastcls.estimators.flexible import (
        FlexibleDiscriminantAnalysis as FlexibleDiscriminantAnalysis,
    )
    from fastcls.estimators.forest import RandomForestClassifier as RandomForestClassifier
    from fastcls.estimators.gaussian_process import (
        GaussianProcessClassifier as GaussianProcessClassifier,
    )
    from fastcls.estimators.golub import GolubClassifier as GolubClassifier
    from fastcls.estimators.gradient_boosting import (
        HistGradientBoostingClassifier as HistGradientBoostingClassifier,
    )
    from fastcls.estimators.kernel_perceptron import KernelPerceptron as KernelPerceptron
    from fastcls.estimators.linear_svc import LinearSVC as LinearSVC
    from fastcls.estimators.logistic import LogisticRegression as LogisticRegression
    from fastcls.estimators.lvq import LVQClassifier as LVQClassifier
    from fastcls.estimators.mixture import GaussianMixtureClassifier as GaussianMixtureClassifier
    from fastcls.estimators.mlp import MLPClassifier as MLPClassifier
    from fastcls.estimators.neighbors import KNeighborsClassifier as KNeighborsClassifier
    from fastcls.estimators.neighbors_cv import KNeighborsClassifierCV as KNeighborsClassifierCV
    from fastcls.estimators.neighbors_transformer import (
        KNeighborsTransformer as KNeighborsTransformer,
    )
    from fastcls.estimators.parzen import ParzenClassifier as ParzenClassifier
    from fastcls.estimators.penalized import (
        PenalizedDiscriminantAnalysis as PenalizedDiscriminantAnalysis,
    )
    from fastcls.estimators.perceptron import Perceptron as Perceptron
    from fastcls.estimators.prototypes import KMeansPrototypeClassifier as KMeansPrototypeClassifier
    from fastcls.estimators.scaling import RangeScaler as RangeScaler
    from fastcls.estimators.selection import CorrelationFilter as CorrelationFilter
    from fastcls.estimators.selection import FeatureSelector as FeatureSelector
    from fastcls.estimators.supplied import MAPClassifier as MAPClassifier
    from fastcls.estimators.svc import SVC as SVC
    from fastcls.estimators.tree import DecisionTreeClassifier as DecisionTreeClassifier

__version__ = "0.3.0"

# Numba and scikit-learn take a second to import, so each name loads on first use.
_HOMES = {
    "DANNClassifier": "dann",
    "GolubClassifier": "golub",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsClassifierCV": "neighbors_cv",
    "LinearSVC": "linear_svc",
    "OneVsOneClassifier": "coding",
    "OneVsRestClassifier": "coding",
    "OutputCodeClassifier": "coding",
    "SVC": "svc",
    "KMeansPrototypeClassifier": "prototypes",
    "KernelPerceptron": "kernel_perceptron",
    "LVQClassifier": "lvq",
    "LogisticRegression": "logistic",
    "MLPClassifier": "mlp",
    "Perceptron": "perceptron",
    "LinearDiscriminantAnalysis": "discriminants",
    "QuadraticDiscriminantAnalysis": "discriminants",
    "FlexibleDiscriminantAnalysis": "flexible",
    "PenalizedDiscriminantAnalysis": "penalized",
    "GaussianMixtureClassifier": "mixture",
    "ParzenClassifier": "parzen",
    "MAPClassifier": "supplied",
    "RangeScaler": "scaling",
    "CorrelationFilter": "selection",
    "FeatureSelector": "selection",
    "DecisionTreeClassifier": "tree",
    "BaggingClassifier": "bagging",
    "RandomForestClassifier": "forest",
    "AdaBoostClassifier": "adaboost",
    "HistGradientBoostingClassifier": "gradient_boosting",
    "GaussianProcessClassifier": "gaussian_process",
    "KNeighborsTransformer": "neighbors_transformer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("kernels", "distributed", "plot"):
        return import_module(f"fastcls.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastcls' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastcls.estimators.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "kernels"]
