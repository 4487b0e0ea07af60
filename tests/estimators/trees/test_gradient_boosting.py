import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier as Reference
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastcls import HistGradientBoostingClassifier as Boosting
from fastcls.estimators.trees.gradient_boosting import HistGradientBoostingClassifier
from fastcls.kernels.trees.tree import Tree
from tests.quality.data import imbalanced

X, y = make_classification(6000, 9, n_informative=6, n_classes=3, random_state=0)
X = (4 * X).round()  # every library then has the same bins


def agree(rows, labels, **settings):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(labels))
    settings = {"max_iter": 8} | settings
    ours, theirs = (kind(**settings).fit(rows, labels, weights) for kind in (Boosting, Reference))
    assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-5)
    return ours, theirs


@pytest.mark.every_target
@pytest.mark.parametrize("n_classes", [2, 3])
def test_agrees_with_scikit_learn_on_missing_values(n_classes, rng):
    rows = np.where(rng.random(X.shape) < np.arange(9) % 3 * (y[:, None] + 1) / 20, np.nan, X)
    ours, theirs = agree(rows, y % n_classes)
    for method in "staged_predict_proba", "staged_decision_function", "staged_predict":
        assert_allclose(
            *(list(getattr(model, method)(rows[:99])) for model in (ours, theirs)), atol=1e-5
        )
    assert_allclose(
        ours.predict_proba(rows[:9] * np.nan), theirs.predict_proba(rows[:9] * np.nan), atol=1e-5
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"l2_regularization": 5, "learning_rate": 0.5},
        {"max_depth": 3},
        {"max_leaf_nodes": None, "min_samples_leaf": 30, "max_iter": 3},
        {"monotonic_cst": [1, -1, 0] * 3},
        {"interaction_cst": [{0, 1, 2}, {2, 5}]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
        {"class_weight": {0: 1, 1: 4}},
    ],
    ids=str,
)
def test_settings_agree_with_scikit_learn(settings):
    agree(X, y % 2, **settings)


def test_histograms_that_do_not_fit_are_counted_again(monkeypatch):
    expected = Boosting(max_iter=4).fit(X, y).predict_proba(X)
    monkeypatch.setattr("fastcls.kernels.trees.boosting._SLOT_BYTES", 0)
    assert_array_equal(Boosting(max_iter=4).fit(X, y).predict_proba(X), expected)


@pytest.mark.every_target
def test_categories_agree_with_scikit_learn(rng):
    rows = np.c_[X, rng.permutation(200)[X[:, 0].astype(int) + 50], rng.integers(0, 5, len(y))][
        :, [9, 10, 1, 2]
    ]
    rows[rng.random(len(y)) < 0.1 * y, 1] = np.nan
    ours, theirs = agree(rows, y % 2, categorical_features=[0, 1], max_leaf_nodes=8)
    unknown = np.add(rows[:50], [999, 999, 0, 0])
    assert_allclose(ours.predict_proba(unknown), theirs.predict_proba(unknown), atol=1e-5)
    assert_array_equal(ours.is_categorical_, [True, True, False, False])


def test_categories_in_any_container(rng):
    words, numbers = rng.choice(np.array(["b", "a", "z", "k", None]), 900), rng.normal(size=900)
    labels = np.isin(words, ["a", "z"]) ^ (numbers > 1)
    frames = [
        (pd.DataFrame({"x": numbers, "w": pd.Categorical(words)}), "from_dtype"),
        (pd.DataFrame({"x": numbers, "w": words}), ["w"]),
        (
            pl.DataFrame({"x": numbers, "w": pl.Series(words.tolist(), dtype=pl.Categorical)}),
            "from_dtype",
        ),
        (np.c_[numbers, words], [False, True]),
        (np.c_[numbers, words].tolist(), [1]),
    ]
    results = [
        Boosting(max_iter=30, categorical_features=how).fit(frame, labels).predict_proba(frame)
        for frame, how in frames
    ]
    assert (results == results[0]).all()
    assert np.mean(results[0].argmax(axis=1) == labels) > 0.99
    with pytest.raises(ValueError, match="cardinality of 4"):
        Boosting(max_bins=3).fit(frames[0][0], labels)


def test_threads_and_warm_starts_change_nothing():
    rows, labels = make_classification(60_000, 37, n_informative=9, n_classes=3, random_state=0)
    settings = {"max_features": 0.5, "random_state": 0}
    expected = Boosting(max_iter=4, **settings).fit(rows, labels)
    model = Boosting(max_iter=2, warm_start=True, n_jobs=1, **settings)
    model.fit(rows, labels).set_params(max_iter=4).fit(rows, labels)
    assert_array_equal(model.predict_proba(rows), expected.predict_proba(rows))
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert len({Tree(*tree).feature[0] for tree in model._trees_}) > 2
    small = [
        Boosting(max_iter=3, n_jobs=n, **settings).fit(X, y).predict_proba(X) for n in (1, None)
    ]
    assert_array_equal(*small)


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_early_stopping(scoring):
    model = Boosting(
        learning_rate=0.5, early_stopping=True, scoring=scoring, n_iter_no_change=3
    ).fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
    assert len(model.validation_score_) == model.n_iter_ + 1 == model.validation_score_.argmax() + 4
    assert_allclose(
        model.validation_score_[1:],
        [-log_loss(y[900:], p) for p in model.staged_predict_proba(X[900:])],
    )
    assert model.train_score_[-1] == pytest.approx(
        -log_loss(y[:900], model.predict_proba(X[:900])), abs=1e-9
    )


def test_budgets():
    assert not Boosting(max_iter=1).fit(X, y).do_early_stopping_
    assert Boosting(early_stopping=True, validation_fraction=None, tol=0.05).fit(X, y).n_iter_ < 100
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert Boosting(max_time=0).fit(X, y).n_iter_ == 1


def test_rare_classes_do_not_make_it_diverge(real):
    data = real("shuttle")
    assert Boosting(random_state=0).fit(data.X, data.y).score(data.X_test, data.y_test) > 0.999


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "x"},
        {"max_bins": 256},
        {"learning_rate": 0},
        {"max_features": 2},
        {"monotonic_cst": [1] * 9},
        {"interaction_cst": [[9]]},
        {"categorical_features": ["x"]},
        {"early_stopping": 3},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Boosting(**settings).fit(X, y)


def test_rare_values_get_their_bins():
    rows = np.r_[np.eye(20).repeat(3, axis=0), np.zeros((150_000, 20))]
    model = Boosting(max_iter=9, min_samples_leaf=1, early_stopping=False, learning_rate=0.5)
    assert model.fit(rows, rows.any(axis=1)).predict(rows[:60]).all()


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**600])
def test_the_weights_unit_does_not_matter(scale):
    assert_array_equal(
        Boosting(max_iter=3).fit(X, y, np.full(len(y), scale)).predict(X),
        Boosting(max_iter=3).fit(X, y).predict(X),
    )


def test_categories_are_checked():
    frame = pl.DataFrame({"w": [2**60, 2**60 + 1] * 50 + [None], "x": 0.0})
    model = Boosting(categorical_features=["w"]).fit(frame, np.arange(101) % 2)
    assert_array_equal(model.predict(frame[:2]), [0, 1])
    for rows, message in (frame[:0], "one row"), (frame.cast({"w": pl.String}), "had categories"):
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


@pytest.mark.parametrize("weight", [None, 1e3])
def test_one_positive_in_800_beats_the_base_rate(weight, rng):
    rows, labels, _ = imbalanced(rng, 250_000, log_odds=-7.8)
    model = Boosting(random_state=0).fit(rows[:50_000], labels[:50_000], weight)
    base_rate = log_loss(labels[50_000:], np.full(200_000, labels[:50_000].mean()))
    assert log_loss(labels[50_000:], model.predict_proba(rows[50_000:])) < 0.95 * base_rate


def test_infinity_is_a_value_like_any_other(dtype):
    rows = np.array([[-np.inf], [0], [1], [np.inf], [np.nan]] * 30, dtype)
    model = HistGradientBoostingClassifier().fit(rows, np.arange(150) % 5)
    for own in rows[:5], rows[:5].astype(float), rows:
        assert_array_equal(model.predict(own)[:5], range(5))
        assert_array_equal(list(model.staged_predict(own))[-1][:5], range(5))


@pytest.mark.parametrize(
    "values",
    [
        pd.cut(range(4), 4),
        pd.date_range("2020", periods=4),
        [(1, "a"), (0, "b"), (1, "c"), ()],
        [b"a", b"b", b"c", b"d"],
        [1, "1", 2.5, frozenset()],
    ],
    ids=["intervals", "times", "tuples", "bytes", "mixed"],
)
def test_any_hashable_value_is_a_category(values):
    frame, labels = pd.DataFrame({"kind": list(values) * 50}), [0, 1, 1, 0] * 50
    model = HistGradientBoostingClassifier(categorical_features=["kind"]).fit(frame, labels)
    assert pickle.loads(pickle.dumps(model)).score(frame, labels) == 1
