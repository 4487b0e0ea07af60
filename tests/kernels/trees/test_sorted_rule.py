import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

from asv_benchmarks.datasets import text_like
from fastcls import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier, kernels
from tests import naive

TEXT = text_like(3000, 1000, 5000, 3)


def messy(rng, n_rows, size):
    rows = rng.normal(size=(n_rows, size))
    rows[:, ::2] = rows[:, ::2].round(1)
    rows[:, ::3] = np.abs(rows[:, ::3])
    return rows * (rng.random(rows.shape) < rng.choice([0.05, 0.5, 1], size))


def risk_of(sides, outputs, weights, criterion):
    parts = (naive.risk(y[side], weights[side], criterion) for y in outputs for side in sides)
    return sum(parts) / len(outputs)


def every_side(column, is_categorical):
    values, is_missing = np.unique(column[column == column]), column != column
    sides = [column <= value for value in values]
    if is_categorical:
        sets = itertools.product([False, True], repeat=len(values))
        sides = [np.isin(column, values[list(chosen)]) for chosen in sets]
    return [side | extra for side in sides for extra in (False, is_missing)]


def check_splits(model, rows, y, weights, categorical=()):
    tables, outputs = model._tables, y.reshape(len(y), -1).T
    paths = model.decision_path(rows).toarray() == 1
    assert_array_equal(paths.sum(axis=0), tables.n_node_samples)
    for node, inside in enumerate(paths.T):
        own = outputs[:, inside], weights[inside], model.criterion
        risks = [
            risk_of([side, ~side], *own)
            for j, column in enumerate(rows[inside].T)
            for side in every_side(column, j in categorical)
            if min(side.sum(), (~side).sum()) >= model.min_samples_leaf
        ]
        whole = risk_of([np.ones(inside.sum(), bool)], *own)
        assert tables.impurity[node] * weights[inside].sum() == pytest.approx(whole, abs=1e-9)
        if (left := tables.children_left[node]) < 0:
            assert not risks or whole < 1e-12
        else:
            side = paths[inside, left]
            assert risk_of([side, ~side], *own) == pytest.approx(min(risks), abs=1e-9)


@pytest.mark.every_target
@pytest.mark.parametrize("seed", range(16))
def test_every_split_is_the_exhaustive_best(seed):
    rng = np.random.default_rng(seed)
    rows = messy(rng, rng.choice([2, 9, 60]), rng.choice([1, 7]))
    y, weights = rng.integers(0, 4, (len(rows), 2)), rng.choice([0.3, 1, 2], len(rows))
    model = DecisionTreeClassifier(min_samples_leaf=rng.choice([1, 3]))
    model.set_params(criterion="entropy" if seed % 4 > 2 else "gini")
    if seed % 3:
        check_splits(
            model.fit(scipy.sparse.csr_array(rows), y[:, 0], weights), rows, y[:, 0], weights
        )
    rows[rng.random(rows.shape) < 0.1] = np.nan
    check_splits(model.fit(rows, y, weights), rows, y, weights)


@pytest.mark.parametrize("seed", range(6))
def test_every_set_of_categories_is_the_exhaustive_best(seed):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.choice([0, 1, 2, 3, 4, np.nan], 80), messy(rng, 80, 1), rng.integers(0, 3, 80)]
    y, weights = rng.integers(0, 2, 80), rng.choice([0.3, 1, 2], 80)
    model = DecisionTreeClassifier(categorical_features=[0, 2]).fit(rows, y, weights)
    check_splits(model, rows, y, weights, (0, 2))


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_categories_of_many_classes(kind, rng):
    codes, of_category = rng.integers(0, 40, 3000), rng.integers(0, 5, 40)
    rows = np.c_[rng.normal(size=3000), codes]
    model = kind(10, max_depth=30, categorical_features=[1], random_state=0)
    assert model.fit(rows[:2000], of_category[codes[:2000]]).score(rows, of_category[codes]) > 0.98


@pytest.mark.parametrize("options", [{}, {"max_features": 70}, {"splitter": "random"}], ids=str)
def test_threads_and_pauses_change_nothing(options, request):
    expected = kernels.fit_tree(TEXT.X, TEXT.y, random_state=0, n_jobs=1, **options)
    request.getfixturevalue("polls")
    found = kernels.fit_tree(TEXT.X, TEXT.y, random_state=0, **options)
    assert_array_equal(found.trees[0].numbers, expected.trees[0].numbers)
    assert_array_equal(found.predict(TEXT.X), TEXT.y)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_forests_on_text_are_as_good_as_scikit_learns(kind):
    ours, theirs = (
        own(30, random_state=0).fit(TEXT.X, TEXT.y).score(TEXT.X_test, TEXT.y_test)
        for own in (kind, getattr(ensemble, kind.__name__))
    )
    assert ours > theirs - 0.02


def test_several_outputs_agree_with_scikit_learn(rng):
    rows = rng.normal(size=(2000, 5)).astype("f4")
    y = np.c_[rows[:, 0] > rng.normal(size=2000), rows[:, 1:4].argmax(axis=1)]
    ours, theirs = (
        kind(max_depth=4, class_weight="balanced").fit(rows, y).predict_proba(rows)
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-12)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_monotonic_features_stay_monotonic(kind, container, rng):
    rows = messy(rng, 600, 4)
    y = rows[:, 0] - rows[:, 1] + rng.normal(size=600) > 0.3
    model = kind(5, monotonic_cst=[1, -1, 0, 0], random_state=0).fit(container(rows), y)
    for step in [0.3, 0, 0, 0], [0, -0.3, 0, 0]:
        rise = model.predict_proba(rows + step)[:, 1] - model.predict_proba(rows)[:, 1]
        assert rise.min() >= 0 < rise.max()


@pytest.mark.every_target
def test_sparse_queries_get_the_dense_answers(dtype, rng):
    rows, queries = messy(rng, 400, 30).astype(dtype), messy(rng, 700, 30).astype(dtype)
    model = kernels.fit_forest(rows, rng.integers(0, 3, 400), n_estimators=7)
    half = scipy.sparse.csr_array(queries / 2)
    twice = half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr
    for sparse in half * 2, scipy.sparse.csr_array(twice, queries.shape):
        assert_array_equal(model.apply(sparse), model.apply(queries))
        assert_array_equal(model.predict_proba(sparse), model.predict_proba(queries))


def test_memory_follows_the_values_not_the_width():
    X = TEXT.X
    wide = scipy.sparse.csr_array((X.data, X.indices * 400_000, X.indptr), (X.shape[0], 2 * 10**9))
    RandomForestClassifier(2).fit(X, TEXT.y).predict(X)
    tracemalloc.start()
    model = RandomForestClassifier(4, random_state=0).fit(wide, TEXT.y)
    assert model.score(wide, TEXT.y) > 0.9
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * X.nnz
