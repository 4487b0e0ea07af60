"""Gradient boosting."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from fastcls.interop.export.trees import example_rows
from fastcls.interop.export.twins import Export
from fastcls.kernels.trees.tree import Tree


def _predictor(tree: Tree, places: np.ndarray) -> TreePredictor:
    nodes, is_leaf = np.zeros(tree.node_count, PREDICTOR_RECORD_DTYPE), tree.children_left < 0
    is_by_category = np.isnan(tree.threshold)
    nodes["value"], nodes["count"] = tree.value[:, 0, 0], tree.n_node_samples
    nodes["is_leaf"], nodes["missing_go_to_left"] = is_leaf, tree.missing_go_to_left
    nodes["left"], nodes["right"] = tree.children_left.clip(0), tree.children_right.clip(0)
    nodes["feature_idx"] = np.where(is_leaf, 0, places[tree.feature.clip(0)])
    nodes["num_threshold"] = np.where(is_leaf | is_by_category, 0, tree.threshold)
    nodes["is_categorical"] = is_by_category
    nodes["bitset_idx"][is_by_category] = np.arange(is_by_category.sum())
    for node, parent in enumerate(tree.parents[1:].tolist(), 1):
        nodes["depth"][node] = nodes["depth"][parent] + 1
    sets = np.ascontiguousarray(tree.categories[np.flatnonzero(is_by_category)]).view("u4")
    return TreePredictor(nodes, sets, sets.copy())


def _boosting(export: Export) -> None:
    """A fit of one round to an example sets up the encoders and the loss of this version."""
    model, twin = export.model, export.twin
    export.require_all_classes()
    rows = example_rows(export, len(model.classes_))
    learner = type(twin)(
        max_iter=1, early_stopping=False, categorical_features=model.is_categorical_
    )
    learner.fit(rows, np.resize(model.classes_, len(rows)))
    export.set(**{name: value for name, value in vars(learner).items() if name not in vars(twin)})
    export.copy("train_score_", "validation_score_", "do_early_stopping_")
    # scikit-learn moves the categorical features to the front.
    is_ordered = (
        np.ones(model.n_features_in_) if model.is_categorical_ is None else ~model.is_categorical_
    )
    places = np.argsort(np.argsort(is_ordered, kind="stable"))
    predictors = [_predictor(Tree(*tree), places) for tree in model._trees_]
    size = model.n_trees_per_iteration_
    export.set(
        _predictors=[predictors[at : at + size] for at in range(0, len(predictors), size)],
        _baseline_prediction=np.array([model._baseline_]),
        warm_start=False,  # more rounds would need the bins of scikit-learn's own fit
    )


FILLS: dict[str, Callable[[Export], None]] = {"HistGradientBoostingClassifier": _boosting}
