"""Classical classifiers as compiled multicore kernels, with a scikit-learn API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastcls.estimators.dann import DANNClassifier
    from fastcls.estimators.neighbors import KNeighborsClassifier
    from fastcls.estimators.neighbors_cv import KNeighborsClassifierCV

__version__ = "0.1.0"
__all__ = ["DANNClassifier", "KNeighborsClassifier", "KNeighborsClassifierCV"]

# Numba and scikit-learn take a second to import, so each name loads on first use.
_HOMES = {
    "DANNClassifier": "dann",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsClassifierCV": "neighbors_cv",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("fastcls.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastcls' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastcls.estimators.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "kernels"]
