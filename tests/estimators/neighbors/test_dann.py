import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import DANNClassifier, KNeighborsClassifier
from tests.quality import data as kinds


def labelled(rng, n, d, dtype=np.float64):
    X = rng.normal(size=(n, d)).astype(dtype)
    return X, np.digitize(X[:, 0] + X[:, -1] + rng.normal(size=n) / 2, [-1, 0, 1])


def nested_spheres(rng, per_class):
    candidates = rng.normal(size=(120 * per_class, 10))
    squares = (candidates**2).sum(axis=1)
    shell = candidates[(squares > 22.4) & (squares < 40)][:per_class]
    return np.r_[shell, rng.normal(size=(per_class, 10))], np.repeat([0, 1], per_class)


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (KNeighborsClassifier(), 0.376),
        (DANNClassifier(), 0.105),
        (DANNClassifier(shrinkage=0), 0.167),
        (DANNClassifier(shrinkage=0, neighborhood_weights="tricube"), 0.147),
        (DANNClassifier(shrinkage=0, covariance="diagonal"), 0.131),
    ],
)
def test_nested_spheres(model, error, rng):
    scores = [
        model.fit(*nested_spheres(rng, 250)).score(*nested_spheres(rng, 500)) for _ in range(10)
    ]
    assert 1 - np.mean(scores) == pytest.approx(error, abs=0.02)


@pytest.mark.parametrize(("size", "error"), [(50, 0.1525), (887, 0.1185)])
def test_the_textbook_rule_on_satimage(size, error, real):
    data = real("satimage")
    model = DANNClassifier(neighborhood_size=size, shrinkage=0).fit(data.X, data.y)
    assert 1 - model.score(data.X_test, data.y_test) == pytest.approx(error, abs=0.002)


def test_the_default_serves_wide_data(real):
    data = real("zip").head(None, 200)
    assert 1 - DANNClassifier().fit(data.X, data.y).score(data.X_test, data.y_test) < 0.05


def test_very_wide_data_forms_no_square_matrix(rng):
    X, y = labelled(rng, 40, 20_000)
    model = DANNClassifier(1).fit(X, y)
    assert model.neighborhood_size_ == 40
    tracemalloc.start()
    assert_array_equal(model.predict(X[:4]), y[:4])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 * 8 / 4


@pytest.mark.parametrize("change", [lambda X: X * 1e-150, lambda X: X * 1e150, lambda X: X + 1e8])
def test_units_and_origin_do_not_matter(change, rng):
    X, y = labelled(rng, 500, 6)
    expected = DANNClassifier().fit(X, y).kneighbors(X[:50] + 0.1)[1]
    assert_array_equal(
        DANNClassifier().fit(change(X), y).kneighbors(change(X[:50] + 0.1))[1], expected
    )


def test_constant_and_collinear_columns_leave_the_textbook_rule_alone(rng):
    X, y = labelled(rng, 45, 3)
    padded = np.c_[X, np.full(45, 7.0), X[:, 0] - X[:, 1]]
    plain, other = (
        DANNClassifier(shrinkage=0).fit(a[:40], y[:40]).kneighbors(a[40:]) for a in (X, padded)
    )
    assert_allclose(other, plain, 1e-6)


def test_a_feature_constant_within_classes_is_used(rng):
    y = np.arange(200) % 2
    X = np.c_[rng.normal(size=(200, 3)), y * 0.01]
    assert DANNClassifier(shrinkage=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) == 1


@pytest.mark.parametrize("taper", ["uniform", "tricube"])
def test_integer_weights_are_repeats(taper, rng):
    (X, y), counts = labelled(rng, 300, 4), rng.integers(0, 4, 300)
    model = DANNClassifier(neighborhood_weights=taper)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X + 0.1)
    assert_allclose(model.fit(X, y, counts).predict_proba(X + 0.1), expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 0},
        {"neighborhood_size": 0},
        {"epsilon": -1},
        {"shrinkage": "some"},
        {"shrinkage": -1},
        {"covariance": "tied"},
        {"neighborhood_weights": "flat"},
    ],
)
def test_bad_parameters_are_named(parameters, rng):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        DANNClassifier(**parameters).fit(*labelled(rng, 20, 2))


def test_constant_columns_leave_the_default_alone(rng):
    X, y = labelled(rng, 300, 9)
    plain, padded = (
        DANNClassifier().fit(a, y).kneighbors(a[:40]) for a in (X, np.c_[X, np.ones((300, 20))])
    )
    assert_allclose(padded, plain)


@pytest.mark.parametrize(
    "kind", ["blobs", "wine", "mixed units", "letter", "vowel", "satimage", "waveform"]
)
def test_the_default_is_near_the_better_shrinkage(kind, real):
    if kind in kinds.SHARED:
        real(kind)
    (X, y, _), (queries, answers, _) = kinds.KINDS[kind].draw(0)
    default, *fixed = (
        DANNClassifier(shrinkage=value).fit(X, y).score(queries, answers)
        for value in ("auto", 0, 1)
    )
    assert default > max(fixed) - 0.02
