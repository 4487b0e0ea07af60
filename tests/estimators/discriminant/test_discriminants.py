import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis as reference
from sklearn.covariance import OAS
from sklearn.datasets import load_digits, load_iris, make_classification

from fastcls import FlexibleDiscriminantAnalysis as FDA
from fastcls import GaussianMixtureClassifier as Mixtures
from fastcls import LinearDiscriminantAnalysis as LDA
from fastcls import PenalizedDiscriminantAnalysis as PDA
from fastcls import QuadraticDiscriminantAnalysis as QDA

X, y = make_classification(
    900, 13, n_informative=8, n_redundant=0, n_classes=4, weights=[0.4, 0.3, 0.2], random_state=0
)
X *= np.geomspace(0.1, 10, 13)
PRIORS = [0.1, 0.2, 0.3, 0.4]
either = pytest.mark.parametrize("kind", [LDA, QDA], ids=["LDA", "QDA"])


@either
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"priors": PRIORS},
        {"solver": "eigen", "priors": PRIORS},
        {"solver": "eigen", "shrinkage": 0.3},
        {"solver": "eigen", "shrinkage": "auto", "priors": PRIORS},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(kind, settings):
    ours = kind(store_covariance=True, **settings).fit(X, y)
    theirs = getattr(reference, kind.__name__)(store_covariance=True, **settings).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    for name in "means_", "priors_", "covariance_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_linear_attributes(n_classes):
    labels, count = y % n_classes, min(2, n_classes - 1)
    ours = LDA(n_components=count).fit(X, labels)
    theirs = reference.LinearDiscriminantAnalysis(n_components=count).fit(X, labels)
    for name in "coef_", "intercept_", "xbar_", "explained_variance_ratio_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert len(ours.get_feature_names_out()) == count
    assert not hasattr(ours, "covariance_")


def test_far_more_classes_than_features(rng):
    labels = np.arange(3000) % 300
    rows = rng.normal(size=(3000, 4)) + rng.normal(size=(300, 4))[labels] * [3, 2, 1, 0.5]
    ours, theirs = LDA().fit(rows, labels), reference.LinearDiscriminantAnalysis().fit(rows, labels)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-9)
    assert_allclose(abs(ours.transform(rows)), abs(theirs.transform(rows)), atol=1e-9)


def test_quadratic_attributes():
    ours = QDA(reg_param=0.2).fit(X, y)
    theirs = reference.QuadraticDiscriminantAnalysis(reg_param=0.2).fit(X, y)
    assert_allclose(ours.scalings_, theirs.scalings_)
    assert_allclose(np.abs(ours.rotations_), np.abs(theirs.rotations_), atol=1e-7)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-8)


@pytest.mark.parametrize(("kind", "error"), [(LDA, 0.556), (QDA, 0.528)])
def test_vowel(kind, error, real):
    data = real("vowel")
    assert 1 - kind().fit(data.X, data.y).score(data.X_test, data.y_test) == pytest.approx(
        error, abs=5e-4
    )


@either
@pytest.mark.parametrize("shrinkage", [None, 0.2, "auto"])
@pytest.mark.parametrize("n_rows", [900, 11])
def test_batches_and_weights_equal_one_fit(kind, shrinkage, n_rows, rng):
    rows, labels, weights = X[:n_rows], y[:n_rows], rng.integers(1, 4, n_rows)
    expected = kind(shrinkage=shrinkage).fit(rows.repeat(weights, 0), labels.repeat(weights))
    model = kind(shrinkage=shrinkage)
    for part in np.array_split(np.argsort(labels), 5):
        model.partial_fit(rows[part], labels[part], np.unique(labels), weights[part])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@either
@pytest.mark.parametrize("shrinkage", [0.4, "auto"])
def test_shrinkage_on_wide_data_is_scikit_learns(kind, shrinkage, rng):
    rows, labels = rng.normal(size=(40, 150)) * rng.uniform(1, 3, 150), np.arange(40) % 3
    settings, queries = {"solver": "eigen", "shrinkage": shrinkage}, rng.normal(size=(30, 150))
    theirs = getattr(reference, kind.__name__)(**settings).fit(rows, labels)
    assert_allclose(
        kind(**settings).fit(rows, labels).predict_proba(queries),
        theirs.predict_proba(queries),
        atol=1e-8,
    )


@either
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_golub_forms_no_square_matrix(kind, shrinkage, real):
    data = real("golub")
    kind(shrinkage=shrinkage).fit(data.X[:, :99], data.y).predict(data.X[:, :99])  # compiles
    tracemalloc.start()
    score = kind(shrinkage=shrinkage).fit(data.X, data.y).score(data.X_test, data.y_test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.85
    assert peak < data.X.shape[1] ** 2


@either
@pytest.mark.parametrize(("stored", "order"), [("f8", "C"), ("f4", "C"), ("i2", "F")])
def test_a_mapped_file_is_not_copied(kind, stored, order, tmp_path, rng):
    labels = rng.integers(0, 3, 150_000)
    rows = np.asarray(10 * rng.normal(size=(len(labels), 100)) + labels[:, None], stored, order)
    np.save(tmp_path / "X", rows)
    expected = kind().fit(np.ascontiguousarray(rows, "f8" if stored == "f8" else "f4"), labels)
    tracemalloc.start()
    model = kind().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.size
    assert_allclose(model.predict_proba(rows[:99]), expected.predict_proba(rows[:99]), atol=1e-9)


@either
@pytest.mark.parametrize(
    "change",
    [
        lambda a: a * 1e-6,
        lambda a: a * 1e6,
        lambda a: a + 1e6,
        lambda a: a * np.geomspace(1e-8, 1e8, 13),
        lambda a: np.c_[a, np.full(len(a), 0.1), a[:, 0] - 3 * a[:, 5], a[:, 2]],
    ],
)
def test_units_and_needless_columns_change_nothing(kind, change):
    assert_allclose(
        kind().fit(change(X), y).predict_proba(change(X)),
        kind().fit(X, y).predict_proba(X),
        atol=1e-5,
    )


@either
@pytest.mark.parametrize("n_noise", [0, 3, 500])
def test_a_feature_that_is_constant_in_each_class_is_used(kind, n_noise, rng):
    labels = np.arange(200) % 3
    rows = np.c_[rng.normal(size=(200, n_noise)), 1e-3 * labels]
    assert kind().fit(rows[:100], labels[:100]).score(rows, labels) == 1


@either
def test_a_combination_that_is_constant_in_each_class_is_used(kind, rng):
    labels, noise = np.arange(200) % 2, rng.normal(size=200)
    rows = np.c_[noise, noise + 0.01 * labels]
    assert kind().fit(rows, labels).score(rows, labels) == 1


def test_a_class_on_a_line_and_one_with_one_row(rng):
    rows = np.r_[rng.normal(size=(300, 2)), rng.normal(size=(300, 1)) * [1, 2], [[9, -9]]]
    labels = np.repeat([0, 1, 2], [300, 300, 1])
    model = QDA().fit(rows, labels)
    assert model.score(rows, labels) > 0.85
    assert model.predict([[9.1, -9]]) == 2
    assert_array_equal(QDA().fit(rows * 1e-6, labels).predict(rows * 1e-6), model.predict(rows))


def test_singular_real_data(real):
    rows, labels = load_digits(return_X_y=True)
    assert QDA().fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) > 0.96
    data = real("shuttle")
    assert QDA().fit(data.X, data.y).score(data.X_test, data.y_test) > 0.95


@either
def test_degenerate_data_keeps_the_priors(kind):
    assert_allclose(
        kind().fit(np.ones((4, 3)), [0, 1, 1, 1]).predict_proba([[1, 2, 3]]), [[0.25, 0.75]]
    )


@either
def test_priors(kind):
    assert not kind(priors={0: 0.5, 1: 0, 2: 0.5, 3: 0}).fit(X, y).predict_proba(X)[:, 1::2].any()
    with pytest.warns(UserWarning, match="sum to 1"):
        assert_allclose(kind(priors=[1, 2, 3, 4]).fit(X, y).priors_, PRIORS)


@either
@pytest.mark.parametrize(
    "settings",
    [
        {"priors": [0.5, 0.5]},
        {"priors": [-1, 1, 1, 0]},
        {"shrinkage": 2},
        {"shrinkage": "x"},
        {"solver": "x"},
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings).fit(X, y)


@either
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_squares_out_of_range_are_refused(kind, scale):
    with pytest.raises(ValueError, match="scale the data"):
        kind().fit(X * scale, y)


@pytest.mark.parametrize("model", [LDA(), QDA(), FDA("linear", alpha=0), FDA(alpha=0)], ids=str)
@pytest.mark.parametrize("strength", [1e2, 1e4, 1e9])
def test_a_strong_direction_does_not_drown_the_others(model, strength):
    rows, labels = load_iris(return_X_y=True)
    for extra in (
        rows[:, 0] + strength * (labels == 0),
        0.1 * (labels == 0) * rows[:, 0] / rows[:, 0],
    ):
        assert model.fit(np.c_[rows, extra], labels).score(np.c_[rows, extra], labels) > 0.95


@pytest.mark.parametrize(
    "model",
    [
        LDA(shrinkage="auto"),
        QDA(),
        FDA("spline"),
        PDA(),
        Mixtures("bic", max_components=2, random_state=0),
    ],
    ids=str,
)
def test_light_rows_count_as_one_each(model):
    rows, labels = load_digits(n_class=4, return_X_y=True)
    expected = model.fit(rows[::2], labels[::2]).predict_proba(rows)
    assert_allclose(
        model.fit(rows[::2], labels[::2], np.full(360, 2.0**-9)).predict_proba(rows),
        expected,
        atol=1e-6,
    )


@either
def test_copies_of_columns_do_not_make_data_wide(kind, rng):
    rows, labels = rng.normal(size=(200, 20)), np.arange(200) % 2
    expected = kind().fit(rows[:60], labels[:60]).predict_proba(rows)
    assert_allclose(
        kind().fit(np.tile(rows[:60], 4), labels[:60]).predict_proba(np.tile(rows, 4)),
        expected,
        atol=1e-6,
    )
