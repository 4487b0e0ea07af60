"""Each estimator's fit on shards. The estimators and kernels do the work that they do in memory."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state

import fastcls
from fastcls.distributed.shards import Shards, shared
from fastcls.estimators.common.parameters import count_of
from fastcls.estimators.common.state import all_or_nothing
from fastcls.estimators.common.targets import check_targets
from fastcls.kernels.data.checks import check_integer
from fastcls.kernels.stats.training_set import Part
from fastcls.runtime.parallel.threads import Threads

_MOST_SAMPLES = 16  # of a forest: each costs a task's result from every chunk


def _draw(
    part: Part, _: Threads, counts: np.ndarray, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """This part's rows and labels for each of a forest's samples."""
    random = np.random.default_rng([seed, part.number])
    probabilities = part.weights / (part.weights.sum() or 1)
    picks: list[Any] = [
        random.choice(len(probabilities), n, p=probabilities) if n else []
        for n in counts[:, part.number]
    ]
    return [(part.rows[own], part.labels[own]) for own in picks]


def _grow(forest: Any, n_classes: int, *pieces: tuple[np.ndarray, np.ndarray]) -> list[Any]:
    """A row of no weight for each class keeps every forest's columns the same."""
    rows, labels = map(np.concatenate, zip(*pieces, strict=True))
    weights = np.repeat([1.0, 0.0], [len(labels), n_classes])
    rows, labels = np.r_[rows, rows[[0] * n_classes]], np.r_[labels, range(n_classes)]
    return forest.fit(rows, labels, weights).estimators_


def _forest(model: Any, data: Shards) -> None:
    """The trees are in groups. Each group bootstraps from its own sample of all the chunks."""
    if model.oob_score or model.warm_start or not model.bootstrap:
        raise ValueError("On Dask a forest needs bootstrap, and has no oob_score or warm_start.")
    n_trees = check_integer("n_estimators", model.n_estimators, 1)
    random = check_random_state(model.random_state)
    size = max(*data.sizes, min(data.n_rows, 2**24 // data.n_features))
    size = (
        size
        if model.max_samples is None
        else count_of("max_samples", model.max_samples, data.n_rows)
    )
    groups = np.array_split(range(n_trees), min(n_trees, _MOST_SAMPLES))
    masses = data.part_totals @ data.factors
    counts = random.multinomial(size, masses / masses.sum(), len(groups))
    drawn, jobs = data.delayed(_draw, counts, random.randint(2**31 - 1), nout=len(groups)), []
    for at, group in enumerate(groups):
        own = clone(model).set_params(
            n_estimators=len(group),
            max_samples=None,
            random_state=random.randint(2**31 - 1),
            verbose=0,
        )
        own.set_params(class_weight=model.class_weight if model._is_each_balanced() else None)
        jobs.append(
            dask.delayed(_grow)(shared(own), data.n_classes, *(pieces[at] for pieces in drawn))
        )
    model.estimators_ = [tree for trees in dask.compute(*jobs) for tree in trees]
    model.estimator_, model.n_outputs_, model._draws_ = model._template(), 1, []


def _as_in_memory(model: Any, data: Shards) -> None:
    model._fit_to(data)


def _golub(model: Any, data: Shards) -> None:
    model._check_settings()
    model._elect(data.moments(), data.totals.sum() / data.n_rows)


_FITS: dict[str, Callable[[Any, Shards], None]] = {
    "FlexibleDiscriminantAnalysis": _as_in_memory,
    "GaussianMixtureClassifier": lambda model, data: model._fit_by_passes(data),
    "GolubClassifier": _golub,
    "KMeansPrototypeClassifier": lambda model, data: model._fit_by_passes(data),
    "LinearDiscriminantAnalysis": _as_in_memory,
    "LogisticRegression": lambda model, data: model._fit_by_passes(data),
    "PenalizedDiscriminantAnalysis": _as_in_memory,
    "QuadraticDiscriminantAnalysis": _as_in_memory,
    "RandomForestClassifier": _forest,
    "RangeScaler": _as_in_memory,
}


@all_or_nothing
def _fit(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    if y is None and is_classifier(model):
        raise ValueError(f"{type(model).__name__} requires y.")
    data = Shards(X, y if is_classifier(model) else None, sample_weight, model.n_jobs)
    model.n_features_in_ = data.n_features
    if data.columns is not None and all(isinstance(name, str) for name in data.columns):
        model.feature_names_in_ = np.array(data.columns, object)
    if is_classifier(model):
        class_weight = getattr(model, "class_weight", None)
        class_weight = None if class_weight == "balanced_subsample" else class_weight
        data.factors = check_targets(model, data.classes, data.totals, class_weight).factors
    _FITS[type(model).__name__](model, data)


def fit(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Fit an estimator to a Dask array or frame, of which no machine need hold much.

    Parameters
    ----------
    estimator : estimator
        One of those that docs/dask.md lists.
    X : Dask array or frame of shape (n, d)
    y, sample_weight : Dask array, Dask series or array-like of shape (n,), optional
        A chunk may lack classes.

    Returns
    -------
    estimator
        The same one, fitted as if in memory. If the fit fails it is left as it was.
    """
    name = type(estimator).__name__
    if name not in _FITS or type(estimator) is not getattr(fastcls, name):
        raise TypeError(
            f"{name} cannot be fitted on Dask. These of fastcls can: {', '.join(_FITS)}."
        )
    return _fit(estimator, X, y, sample_weight)
