"""`to_sklearn`: our models as scikit-learn's own. Only this package knows their private state."""

import copy
from typing import Any

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.state import replacing_copies
from fastcls.interop.export import boosting, others, trees, wrappers
from fastcls.interop.export.twins import Export, namesake_of
from fastcls.interop.namesakes import ORIGINALS

_FILLS = trees.FILLS | boosting.FILLS | wrappers.FILLS | others.FILLS
assert _FILLS.keys() == ORIGINALS.keys()


def to_sklearn(model: Any, *, exact: bool = True) -> Any:
    """A copy of a model, in which each fastcls estimator is scikit-learn's of the same name.

    The copy gives the same answers to rounding, and its pickle does not need fastcls.

    Parameters
    ----------
    model : object
        An estimator, fitted or not, or anything that holds some: a pipeline, a search, a list.
    exact : bool, default=True
        False also converts a model that scikit-learn would answer slightly differently, such as
        an `SVC` with probabilities.

    Raises
    ------
    ValueError
        If scikit-learn cannot hold the model. The message says why.

    Examples
    --------
    >>> from fastcls import RandomForestClassifier, to_sklearn
    >>> forest = to_sklearn(RandomForestClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> type(forest).__module__
    'sklearn.ensemble._forest'
    """

    def replace(ours: Estimator) -> Any:
        if "_fallback_" in vars(ours):
            return vars(ours)["_fallback_"]
        export = Export(ours._snapshot() if ours.__sklearn_is_fitted__() else ours, exact)
        if ours.__sklearn_is_fitted__():
            export.copy("n_features_in_", "feature_names_in_", "classes_")
            _FILLS[namesake_of(ours)](export)
        return export.twin

    token = replacing_copies.set(replace)
    try:
        return copy.deepcopy(model)
    finally:
        replacing_copies.reset(token)
