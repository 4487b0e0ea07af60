"""A scikit-learn estimator with one of ours' parameters, and the means to fill in its state."""

import copy
import math
from typing import Any

from fastcls.estimators.common.state import default_parameters
from fastcls.interop.namesakes import ORIGINALS, OURS

_SETTINGS = "_metadata_request", "_sklearn_output_config"  # of set_fit_request and set_output


def namesake_of(model: Any) -> str:
    name = type(model).__name__
    if not type(model).__module__.startswith("fastcls"):
        raise ValueError(
            f"{name} is a subclass, whose own methods scikit-learn's class would lack."
        )
    if name not in ORIGINALS:
        raise ValueError(f"scikit-learn has no {name}.")
    return name


def _logistic_parameters(model: Any, known: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn 1.10 spells the penalty `alpha`, and has more solvers."""
    is_default = model.C in (1, "deprecated")
    if "alpha" in known:
        return {"alpha": model.alpha if is_default else 1 / model.C, "C": known["C"]}
    C = (1 / model.alpha if model.alpha else math.inf) if is_default else model.C
    return {
        "C": C,
        "solver": "lbfgs" if model.solver.startswith(("auto", "newton-cd")) else model.solver,
    }


def unfitted_twin(model: Any, **parameters: Any) -> Any:
    """With these parameters, and the model's requests for metadata."""
    twin = ORIGINALS[namesake_of(model)](**parameters)
    vars(twin).update({name: vars(model)[name] for name in _SETTINGS if name in vars(model)})
    return twin


class Export:
    """One conversion. The estimators inside `model`, which is a copy, are already converted."""

    def __init__(self, model: Any, exact: bool) -> None:
        self.model, self.exact, self.name = model, exact, namesake_of(model)
        theirs, ours = (default_parameters(kinds[self.name]) for kinds in (ORIGINALS, OURS))
        given = {name: getattr(model, name) for name in theirs.keys() & ours.keys()}
        for name, value in given.items():
            is_retired = isinstance(value, str) and value == "deprecated"
            if is_retired or (theirs[name] == "deprecated" and value == ours[name]):
                given[name] = theirs[name]
        if self.name == "LogisticRegression":
            given |= _logistic_parameters(model, theirs)
        self.twin = unfitted_twin(model, **given)

    def copy(self, *names: str) -> None:
        """Those of these attributes that the model has, as writable copies."""
        for name in filter(lambda name: hasattr(self.model, name), names):
            setattr(self.twin, name, copy.deepcopy(getattr(self.model, name)))

    def set(self, **attributes: Any) -> None:
        vars(self.twin).update(attributes)

    def require(self, holds: object, reason: str) -> None:
        if not holds:
            raise ValueError(f"This {self.name} cannot be converted: {reason}.")

    def require_exact(self, holds: object, reason: str) -> None:
        self.require(holds or not self.exact, f"{reason}. To accept that, pass exact=False")

    def require_all_classes(self) -> None:
        is_absent = self.model._is_absent_
        self.require(not is_absent.any(), "scikit-learn cannot rule out a class that had no weight")
