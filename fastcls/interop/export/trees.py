"""Trees, and the ensembles that average or boost them."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastcls.estimators.trees.sklearn_tree import HAS_CATEGORIES, as_sklearn_tree
from fastcls.interop.export.twins import Export
from fastcls.interop.namesakes import ORIGINALS

_ENCODING = "is_categorical_", "_preprocessor", "_categorical_encoder", "_categorical_counts"


def example_rows(export: Export, least: int) -> Any:
    """A table of the model's kind, with every category, from which scikit-learn learns them."""
    model = export.model
    categories = vars(model).get("_categories_") or [None] * model.n_features_in_
    known = [own for own in categories if own is not None]
    is_sortable = all(len({type(value) for value in own.tolist()}) < 2 for own in known)
    export.require(is_sortable, "scikit-learn needs a feature's categories to be of one type")
    count = max([least, *map(len, known)])
    columns = [np.zeros(count) if own is None else np.resize(own, count) for own in categories]
    if "feature_names_in_" in vars(model):
        table = dict(zip(model.feature_names_in_, columns, strict=True))
        return nw.from_dict(
            table, backend="pandas" if find_spec("pandas") else "polars"
        ).to_native()
    is_real = all(column.dtype.kind in "biuf" for column in columns)
    return np.array(columns, float if is_real else object).T


def _set_encoding(export: Export) -> None:
    is_categorical = export.model.is_categorical_
    export.require(
        is_categorical is None or HAS_CATEGORIES, "trees have categories from scikit-learn 1.10 on"
    )
    if is_categorical is not None:
        rows = example_rows(export, 2)
        learner = ORIGINALS["DecisionTreeClassifier"](categorical_features=is_categorical)
        learner.fit(rows, np.arange(len(rows)) % 2)
        export.set(**{name: getattr(learner, name) for name in _ENCODING})
    elif HAS_CATEGORIES:
        export.set(**dict.fromkeys(_ENCODING))


def _require_float32(export: Export, used: list[np.ndarray]) -> None:
    fine = vars(export.model).get("_fine_features_", ())
    if len(fine):
        fine = np.intersect1d(fine, np.concatenate(used)).tolist()
        reason = f"scikit-learn's trees round X to float32, which is too coarse for features {fine}"
        export.require_exact(not fine, f"{reason}; shift or scale those")


def _tree(export: Export) -> None:
    model = export.model
    _set_encoding(export)
    export.copy("n_outputs_", "n_classes_", "max_features_")
    shape = model.n_features_in_, model._class_counts(), model._sizes()
    export.set(tree_=as_sklearn_tree(model._tables, *shape))
    _require_float32(export, [model._tables.feature])


def _ensemble(export: Export) -> list[Any]:
    """Returns the members."""
    export.copy("n_classes_", "oob_score_", "oob_decision_function_")
    export.set(estimator_=export.model.estimator_, estimators_=list(export.model.estimators_))
    return export.twin.estimators_


def _forest(export: Export) -> None:
    _set_encoding(export)
    export.copy("n_outputs_")
    _require_float32(export, [member.tree_.feature for member in _ensemble(export)])
    if HAS_CATEGORIES:
        for member in export.twin.estimators_:
            member._preprocessor = member._categorical_encoder = None  # the forest encodes X


def _adaboost(export: Export) -> None:
    export.copy("estimator_weights_", "estimator_errors_")
    export.require_all_classes()
    members = _ensemble(export)
    _require_float32(export, [own.tree_.feature for own in members if hasattr(own, "tree_")])


def _bagging(export: Export) -> None:
    export.copy("estimators_features_")
    model, used = export.model, []
    for member, features in zip(_ensemble(export), model.estimators_features_, strict=False):
        if hasattr(member, "tree_"):
            used.append(features[member.tree_.feature[member.tree_.feature >= 0]])
        places = model._places(member.classes_)
        is_whole = hasattr(member, "predict_proba") and len(places) == len(model.classes_)
        if "classes_" in vars(member):
            member.classes_ = places
        export.require(
            is_whole or np.array_equal(member.classes_, places),
            f"scikit-learn needs each {type(member).__name__} to know the classes by number",
        )
    _require_float32(export, used)


FILLS: dict[str, Callable[[Export], None]] = {
    "DecisionTreeClassifier": _tree,
    "ExtraTreeClassifier": _tree,
    "RandomForestClassifier": _forest,
    "ExtraTreesClassifier": _forest,
    "AdaBoostClassifier": _adaboost,
    "BaggingClassifier": _bagging,
}
