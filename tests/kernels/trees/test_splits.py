import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import tree as reference

from fastcls import DecisionTreeClassifier as Tree
from tests import naive
from tests.quality.data import hours, identifiers, rare_tail, shifts


def messy(rng, n_rows, size):
    rows = rng.normal(size=(n_rows, size))
    rows[:, ::2] = rows[:, ::2].round(rng.integers(0, 3))
    return np.where(
        rng.random(rows.shape) < rng.choice([0, 0.2], size) * rng.integers(2), np.nan, rows
    )


@pytest.mark.every_target
@given(
    st.sampled_from([2, 9, 41, 300]),
    st.sampled_from([1, 3, 10]),
    st.sampled_from([1, 4]),
    st.integers(0, 999),
)
def test_every_split_is_the_exhaustive_best(n_rows, size, min_leaf, seed):
    check_splits("gini", n_rows, size, min_leaf, seed)


@pytest.mark.parametrize("seed", range(12))
def test_entropy_too(seed):
    check_splits("entropy", 300, 4, 1 + seed % 2, seed)


def check_splits(criterion, n_rows, size, min_leaf, seed):
    rng = np.random.default_rng(seed)
    rows = messy(rng, n_rows, size)
    labels = np.r_[0, 1, rng.integers(0, 3, n_rows - 2)]
    weights = rng.uniform(0.1, 2, n_rows)
    model = Tree(criterion=criterion, min_samples_leaf=min_leaf, max_depth=4).fit(
        rows, labels, weights
    )
    tree, paths = model._tables, model.decision_path(rows).toarray() == 1
    assert_array_equal(paths.sum(axis=0), tree.n_node_samples)
    risks = tree.impurity * tree.weighted_n_node_samples
    for node, own in enumerate(paths.T):
        assert risks[node] == pytest.approx(naive.risk(labels[own], weights[own], criterion))
        if paths[own][0, :node].sum() < 4 and risks[node] > 0:
            found = risks[tree.links[node, :2]].sum() if tree.children_left[node] >= 0 else np.inf
            assert found == pytest.approx(
                naive.least_risk(rows[own], labels[own], weights[own], criterion, min_leaf),
                abs=1e-9,
            )


def test_values_that_the_binning_never_saw(rng):
    rows, labels = np.zeros((300_000, 2), "f4"), np.zeros(300_000, int)
    rare = rng.choice(len(rows), 6)
    rows[rare, 1], labels[rare[::2]] = [1e38, 2, -1e-40, 4, -3e38, 6], 1
    assert Tree().fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize("seed", range(6))
def test_large_nodes_hold_the_rows_that_prediction_sends_them(seed):
    rng = np.random.default_rng(seed)
    rows = messy(rng, 70_000, 3)
    labels = (np.nan_to_num(rows) @ [1, 2, 3] + rng.normal(size=70_000) > 0) ^ np.isnan(rows[:, 1])
    model = Tree(max_depth=7, min_samples_leaf=1 + 9 * (seed % 2)).fit(rows, labels)
    assert_array_equal(np.ravel(model.decision_path(rows).sum(axis=0)), model.tree_.n_node_samples)


@pytest.mark.parametrize("make", [hours, shifts, identifiers, rare_tail])
@pytest.mark.parametrize(
    "settings", [{}, {"criterion": "entropy"}, {"min_samples_leaf": 7}], ids=str
)
def test_bins_hide_no_split_at_any_size(make, settings, rng):
    n_rows = 8000 if settings else 70_000  # on either side of the sample that cuts the bins
    rows, labels, _ = make(rng, n_rows)
    rows, labels = rows.astype("f4"), labels + 2 * (rng.random(n_rows) < 0.01)
    rows[rng.random(n_rows) < 0.05 * len(settings), 0] = np.nan
    weights = rng.integers(1, 9999, n_rows)
    ours, theirs = (
        kind(max_depth=5, **settings).fit(rows, labels, weights).tree_
        for kind in (Tree, reference.DecisionTreeClassifier)
    )
    risks = [
        (tree.impurity * tree.weighted_n_node_samples)[tree.children_left < 0].sum()
        for tree in (ours, theirs)
    ]
    assert risks[0] == pytest.approx(risks[1], rel=1e-6)  # ties may lead to other subtrees
