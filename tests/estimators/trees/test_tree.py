import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as reference
from sklearn.datasets import make_classification

from fastcls import DecisionTreeClassifier as Tree
from tests import naive

X, y = make_classification(1500, 11, n_informative=6, n_classes=3, random_state=0)
X = X.astype("f4").astype(float)  # scikit-learn's trees round to float32


def messy(rng, n_rows, size):
    rows = rng.normal(size=(n_rows, size))
    rows[:, ::2] = rows[:, ::2].round(rng.integers(0, 3))
    return np.where(
        rng.random(rows.shape) < rng.choice([0, 0.2], size) * rng.integers(2), np.nan, rows
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 20, "criterion": "entropy"},
        {"min_impurity_decrease": 0.004},
        {"min_impurity_decrease": 0.01, "criterion": "log_loss"},
        {"min_samples_leaf": 0.04},
        {"min_samples_split": 200},
        {"min_weight_fraction_leaf": 0.05, "class_weight": {0: 3, 1: 1, 2: 0.5}},
        {"ccp_alpha": 0.005},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(settings, rng):
    weights = rng.integers(1, 9999, len(y))  # so that no splits tie, and sums are exact
    ours = Tree(**settings).fit(X, y, weights)
    theirs = reference.DecisionTreeClassifier(random_state=0, **settings).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    if "max_leaf_nodes" not in settings:
        assert_array_equal(ours.apply(X), theirs.apply(X))
        assert_allclose(ours.tree_.threshold, theirs.tree_.threshold, 1e-6)
        assert_allclose(ours.tree_.value, theirs.tree_.value, atol=1e-12)


def test_the_pruning_path(rng):
    weights = rng.integers(1, 9999, len(y))
    ours, theirs = (
        kind(min_samples_leaf=20).cost_complexity_pruning_path(X, y, weights)
        for kind in (Tree, reference.DecisionTreeClassifier)
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities)
    leaves = [
        Tree(min_samples_leaf=20, ccp_alpha=a).fit(X, y, weights).get_n_leaves()
        for a in ours.ccp_alphas
    ]
    assert (np.diff(leaves) < 0).all()
    assert leaves[-1] == 1


@pytest.mark.parametrize("n_rows", [30, 3000, 60_000])
@pytest.mark.parametrize("gap", [1e-9, 2.0**-52])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_any_distinct_values_are_separated(n_rows, gap, splitter, rng):
    rows, labels = 1 + gap * rng.permutation(n_rows)[:, None], rng.integers(0, 2, n_rows)
    labels = (
        labels
        if n_rows < 9999
        else (rows[:, 0] > np.sort(rows[:, 0])[[[-3], [777], [30_001]]]).sum(axis=0) % 2
    )
    assert Tree(splitter=splitter, random_state=0).fit(rows, labels).score(rows, labels) == 1


def test_missing_values():
    rows = np.array([[0], [1], [2], [np.nan], [np.nan]])
    for labels in [0, 0, 0, 1, 1], [0, 1, 1, 0, 0], [0, 1, 1, 1, 1]:
        model = Tree(max_depth=1).fit(rows, labels)
        assert_array_equal(model.predict(rows), labels)
        assert_array_equal(model.predict(np.tile(rows, (30, 1)).astype("f4")), labels * 30)
    assert Tree().fit(rows[:3], [0, 1, 1]).predict([[np.nan]]) == 1
    assert Tree().fit(rows[:3], [0, 0, 1]).predict([[np.nan]]) == 0
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.array([[np.nan], [np.inf]]))


@pytest.mark.parametrize("depth", [3, None])
def test_prediction_follows_the_tables(depth, dtype, rng):
    rows, labels = messy(rng, 6000, 7), rng.integers(0, 3, 6000)
    model = Tree(max_depth=depth).fit(rows, labels)
    limits = model.tree_.threshold[np.isfinite(model.tree_.threshold)]
    queries = np.r_[rows[:200], rng.choice(limits, (200, 7)), np.full((1, 7), np.nan)].astype(dtype)
    assert_array_equal(model.apply(queries), naive.leaves(model.tree_, queries))


def test_threads_weights_and_units_change_nothing(rng):
    rows, labels = make_classification(12_000, 20, n_informative=9, random_state=0)
    expected = Tree(n_jobs=1).fit(rows, labels)
    assert_array_equal(Tree().fit(rows, labels)._tables.numbers, expected._tables.numbers)
    assert_array_equal(
        Tree().fit(rows * 1e-6, labels, np.full(12_000, 1e200))._tables.links,
        expected._tables.links,
    )
    weights = rng.integers(0, 3, len(y))
    assert_array_equal(
        Tree().fit(X, y, weights).tree_.threshold,
        Tree().fit(X.repeat(weights, 0), y.repeat(weights)).tree_.threshold,
    )


def test_text():
    frame = pd.DataFrame({"a\n|--- b": [1e-9, 2e-9, 3e-9, 4e-9, np.nan], "c": 0})
    assert Tree().fit(frame, list("xyyyx")).export_text().splitlines() == [
        r"|--- 'a\n|--- b' <= 1.5e-09 or missing",
        "|   |--- class: x",
        r"|--- 'a\n|--- b' >  1.5e-09",
        "|   |--- class: y",
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "x"},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"max_features": "x"},
        {"max_leaf_nodes": 1},
        {"monotonic_cst": [1] * 11},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Tree(**settings).fit(X, y)
