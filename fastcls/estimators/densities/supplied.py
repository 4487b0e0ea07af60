"""Bayes' rule on densities that the user supplies."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fastcls.estimators.common.bayes import DensityClassifier
from fastcls.estimators.common.members import fit_weighted
from fastcls.estimators.common.parameters import in_class_order, with_parameters
from fastcls.estimators.common.state import all_or_nothing
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.parameters import per_class
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.densities.bayes import DensityModel, class_priors
from fastcls.runtime import Threads

_BATCH_ROWS = 2**16
_METHODS = "score_samples", "logpdf", "logpmf", "__call__"


def _needs_fit(density: Any) -> bool:
    if not (hasattr(density, "fit") and hasattr(density, "score_samples")):
        return False
    if not hasattr(density, "__sklearn_tags__"):
        return not any(name.endswith("_") for name in vars(density))
    try:
        check_is_fitted(density)
    except NotFittedError:
        return True
    return False


def _named_for(density: Any, rows: np.ndarray) -> Any:
    """A frame, for a density that was fitted to one. `fit` has compared the names."""
    if (names := getattr(density, "feature_names_in_", None)) is None:
        return rows
    backend: Any = next(name for name in ("pandas", "polars", "pyarrow") if find_spec(name))
    return nw.from_numpy(rows, list(names), backend=backend).to_native()


def _log_density(density: Any, rows: np.ndarray) -> np.ndarray:
    size = getattr(density, "dim", getattr(density, "n_features_in_", rows.shape[1]))
    if size != rows.shape[1]:
        raise ValueError(f"A density has {size} features, but X has {rows.shape[1]}.")
    is_discrete = hasattr(getattr(density, "dist", density), "logpmf") and not hasattr(
        density, "icdf"
    )
    names = ("logpmf",) if is_discrete else _METHODS
    if (name := next((name for name in names if hasattr(density, name)), None)) is None:
        raise ValueError(
            f"A density needs one of the methods {', '.join(_METHODS)}, got {density!r}."
        )
    queries = rows.T if hasattr(density, "covariance_factor") else _named_for(density, rows)
    logs = np.asarray(getattr(density, name)(queries), float)
    logs = logs.sum(axis=1) if logs.shape == rows.shape else logs.reshape(-1)
    if len(logs) != len(rows) or np.isnan(logs).any():
        raise ValueError(f"{density!r} did not give one log density, other than NaN, for each row.")
    return np.minimum(logs, 1e300)


@dataclass(frozen=True, eq=False)
class _Supplied(DensityModel):
    densities: list

    def log_densities_of(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        def score(part: np.ndarray, _: Threads) -> np.ndarray:
            nothing = np.zeros(len(part))
            return np.column_stack(
                [nothing if d is None else _log_density(d, part) for d in self.densities]
            )

        return threads.map_rows(score, rows, _BATCH_ROWS)


@with_parameters
class MAPClassifier(DensityClassifier):
    """The class of the largest posterior, from densities that you supply.

    Parameters
    ----------
    densities : estimator, sequence or dict
        A density for each class: a frozen scipy distribution, an estimator with `score_samples`,
        or a function from rows to log densities. A univariate distribution is applied to each
        feature independently. A fitted estimator is used as it is, and a copy of an unfitted one is
        fitted to its class. One estimator alone is copied and fitted for every class.
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    n_jobs : int, optional
        The number of threads for the posteriors; by default all cores.
    verbose : bool, default=False
        Show a progress bar when predicting.

    Attributes
    ----------
    densities_ : list
        None for a class that had an unfitted estimator and no rows.
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    densities: Any
    _: KW_ONLY
    priors: ArrayLike | Mapping | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def __sklearn_clone__(self) -> Self:
        """Fitted densities are settings here, and cross-validation must not reset them."""
        copy = super().__sklearn_clone__()

        def kept(density: Any) -> Any:
            return clone(density, safe=False) if _needs_fit(density) else density

        if isinstance(self.densities, Mapping):
            copy.densities = {label: kept(density) for label, density in self.densities.items()}
        elif isinstance(self.densities, list | tuple):
            copy.densities = type(self.densities)(map(kept, self.densities))
        return copy

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Finds the classes and their priors, and fits the densities that need it."""
        rows, y = check_training(self, X, y)
        labels, weights, totals, _ = check_targets(self, y, sample_weight)
        self.priors_ = class_priors(self._given_priors(), totals)
        self._is_absent_ |= self.priors_ == 0
        is_template = hasattr(self.densities, "fit") and hasattr(self.densities, "score_samples")
        if not (is_template or np.iterable(self.densities)):
            raise ValueError(
                "densities must be a density estimator, or hold a density for each class."
            )
        given = [self.densities] * len(totals)
        if not is_template:
            listed = in_class_order("densities", self.densities, self.classes_)
            given = per_class("densities", listed, len(totals))
        self.densities_ = []
        for c, density in enumerate(given):
            if is_template or _needs_fit(density):
                own = (labels == c) & (weights > 0)
                density = (
                    fit_weighted(clone(density, safe=False), rows[own], None, weights[own])
                    if own.any()
                    else None
                )
            names = getattr(density, "feature_names_in_", None)
            if names is not None and not np.array_equal(
                names, getattr(self, "feature_names_in_", names)
            ):
                raise ValueError(
                    "A density was fitted on other columns than X's, or in another order."
                )
            self.densities_.append(density)
        self._model.log_densities_of(rows[:1], Threads(1))  # an unusable density fails now
        return self

    @property
    def _model(self) -> _Supplied:  # type: ignore[override]
        return _Supplied(self._domain, self.priors_, self.densities_)
