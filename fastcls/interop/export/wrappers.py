"""Output coding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.multiclass import _ConstantPredictor
from sklearn.preprocessing import LabelBinarizer

from fastcls.interop.export.twins import Export


def _is_signed(member: Any) -> bool:
    """Whether scikit-learn reads its confidence about 0, as we do, or as a probability."""
    return hasattr(member, "decision_function") and not is_regressor(member)


def _set_members(export: Export) -> None:
    export.require_all_classes()
    members = list(export.model.estimators_)
    for at, member in enumerate(members):
        if isinstance(member, float):
            export.require_exact(False, "scikit-learn scores a label that never varied as 0 or 1")
            members[at] = _ConstantPredictor()
            members[at].y_ = np.array([int(member > 0)])
    export.set(estimators_=members)


def _one_vs_rest(export: Export) -> None:
    _set_members(export)
    model = export.model
    binarizer: LabelBinarizer = model.label_binarizer_
    binarizer.sparse_input_ = vars(model).get("_is_sparse_y_", False)
    export.set(label_binarizer_=binarizer)


def _one_vs_one(export: Export) -> None:
    _set_members(export)
    export.copy("pairwise_indices_")
    model = export.model
    for member in export.twin.estimators_:  # scikit-learn hands its members plain arrays
        export.require(
            "feature_names_in_" in vars(member) or not hasattr(member, "feature_names_in_"),
            "its members read frames",
        )
        vars(member).pop("feature_names_in_", None)
    export.require(model.decode == "vote" or len(model.classes_) == 2, "scikit-learn only votes")
    export.require_exact(
        len(model.classes_) > 2 and _is_signed(model.estimator),
        "scikit-learn scores two classes, and members without a decision_function, in another way",
    )


def _output_code(export: Export) -> None:
    _set_members(export)
    model, book = export.model, export.model.code_book_
    is_plain = model._rule() == "squared" and book.all() and model.pairwise_indices_ is None
    export.require(is_plain, "scikit-learn decodes only a book without zeros, by the squared loss")
    export.set(code_book_=np.where(book > 0, 1.0, -1.0 if _is_signed(model.estimator) else 0.0))


FILLS: dict[str, Callable[[Export], None]] = {
    "OneVsRestClassifier": _one_vs_rest,
    "OneVsOneClassifier": _one_vs_one,
    "OutputCodeClassifier": _output_code,
}
