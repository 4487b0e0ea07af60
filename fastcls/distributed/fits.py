"""Fitting on shards: the backend's fits do the work that they do in memory, pass by pass."""

from typing import Any

from sklearn.base import is_classifier

import fastcls
from fastcls.distributed.shards import Shards

# Those whose backend function reads its rows only through a `TrainingSet`'s summaries.
_FITS = (
    "FlexibleDiscriminantAnalysis",
    "GaussianMixtureClassifier",
    "GolubClassifier",
    "KMeansPrototypeClassifier",
    "LinearDiscriminantAnalysis",
    "LogisticRegression",
    "PenalizedDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "RandomForestClassifier",
    "RangeScaler",
)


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
    if y is None and is_classifier(estimator):
        raise ValueError(f"{name} requires y.")
    labels = y if is_classifier(estimator) else None
    return estimator.fit(Shards(X, labels, sample_weight, estimator.n_jobs), None)
