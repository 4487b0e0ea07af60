import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from fastcls import KMeansPrototypeClassifier, LVQClassifier
from tests import naive
from tests.estimators.neighbors.test_dann import nested_spheres

X, y = make_classification(6000, 6, n_informative=4, n_classes=3, random_state=0)
BOTH = pytest.mark.parametrize("kind", [KMeansPrototypeClassifier, LVQClassifier])


def inertia(rows, centres):
    return ((rows[:, None] - centres) ** 2).sum(axis=2).min(axis=1).sum()


def test_centres_are_a_fixed_point_and_as_good_as_scikit_learns():
    model = KMeansPrototypeClassifier({0: 3, 1: 12, 2: 20}, tol=0, n_init=3, random_state=0).fit(
        X, y
    )
    for label, count in enumerate([3, 12, 20]):
        rows, centres = X[y == label], model.prototypes_[model.prototype_labels_ == label]
        assert len(centres) == count
        assert_allclose(naive.kmeans_step(rows, centres, 1)[0], centres, atol=1e-12)
        assert inertia(rows, centres) < 1.02 * KMeans(count, random_state=0).fit(rows).inertia_


@BOTH
def test_the_nearest_prototype_decides(kind):
    model = kind([2, 9, 4], random_state=0).fit(X, y)
    distances, nearest = naive.nearest_neighbors(model.prototypes_, X[:300], 1)
    assert_array_equal(model.predict(X[:300]), model.prototype_labels_[nearest[:, 0]])
    assert_allclose(model.decision_function(X[:300]).max(axis=1), -(distances[:, 0] ** 2))


@pytest.mark.parametrize(
    "model", [KMeansPrototypeClassifier(), LVQClassifier(), LVQClassifier(init="random")]
)
def test_few_distinct_rows_and_one_feature(model):
    rows, labels = (
        np.array([[0.1]] * 9 + [[5], [5], [6]] + [[n] for n in range(10, 30)]),
        [0] * 9 + [1] * 3 + [2] * 20,
    )
    assert np.bincount(model.fit(rows, labels).prototype_labels_).tolist() == [1, 2, 5]
    assert model.score(rows, labels) == 1


@pytest.mark.parametrize("change", [lambda a: a * 1e-200, lambda a: a * 1e200, lambda a: a + 1e8])
@BOTH
def test_units_and_origin_do_not_matter(kind, change):
    model = kind(1, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert (model.fit(change(X), y).predict(change(X)) == expected).mean() > 0.999


def test_far_clusters_keep_their_detail(rng):
    truth = np.array([[0], [10], [1e9], [1e9 + 10]])
    rows = np.r_[truth.repeat(200, axis=0) + rng.normal(size=(800, 1)) / 10, [[-50]]]
    model = KMeansPrototypeClassifier(4, random_state=0).fit(rows, np.arange(801) == 800)
    assert_allclose(np.sort(model.prototypes_[:4], axis=0), truth, 0, 0.05)


def test_threads_change_no_bit():
    assert_array_equal(
        *(
            KMeansPrototypeClassifier(9, random_state=0, n_jobs=n).fit(X, y % 2).prototypes_
            for n in (1, None)
        )
    )


@pytest.mark.parametrize("rule", ["lvq1", "olvq1", "glvq"])
@pytest.mark.parametrize("name", ["vowel", "satimage"])
def test_no_worse_than_r(name, rule, real, data_file):
    data, reference = real(name), data_file(f"reference/{name}")
    count = int(reference["lvq_size"]) // len(np.unique(data.y))
    models = (
        LVQClassifier(count, rule=rule, random_state=seed).fit(data.X, data.y) for seed in range(10)
    )
    error = 1 - np.mean([model.score(data.X_test, data.y_test) for model in models])
    assert error <= reference[f"{'lvq1' if rule == 'glvq' else rule}_test_error_mean"]


def test_nested_spheres(rng):
    model = LVQClassifier(50, random_state=0)
    scores = [
        model.fit(*nested_spheres(rng, 250)).score(*nested_spheres(rng, 500)) for _ in range(10)
    ]
    assert 1 - np.mean(scores) < 0.301 + 0.012


@pytest.mark.parametrize("rule", ["lvq1", "olvq1", "glvq"])
def test_prototypes_do_not_run_away(rule, rng):
    rows, labels = rng.normal(size=(3000, 2)), rng.random(3000) < 0.05
    model = LVQClassifier(3, rule=rule, learning_rate=0.5, max_iter=50, random_state=0).fit(
        rows, labels
    )
    assert (rows.min(axis=0) <= model.prototypes_).all()
    assert (model.prototypes_ <= rows.max(axis=0)).all()


def test_given_prototypes():
    model = LVQClassifier(init=(X[:4], ["c", "a", "b", "a"]), max_iter=0).fit(
        X, np.array(list("abc"))[y]
    )
    assert model.prototype_labels_.tolist() == list("aabc")
    assert_array_equal(model.prototypes_, X[[1, 3, 2, 0]])


def test_budgets():
    for model in (
        KMeansPrototypeClassifier(max_iter=1),
        KMeansPrototypeClassifier(max_time=0),
        LVQClassifier(max_time=0),
    ):
        with pytest.warns(ConvergenceWarning):
            assert model.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_prototypes": 0},
        {"n_prototypes": [1, 2]},
        {"n_prototypes": {0: 1}},
        {"rule": "lvq9"},
        {"learning_rate": 1},
        {"init": "grid"},
        {"init": (X[:1], [7])},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        LVQClassifier(**parameters).fit(X, y)


@pytest.mark.parametrize("rule", ["lvq1", "olvq1", "glvq"])
@pytest.mark.parametrize("signal", [0, 0.5])
def test_many_overlapping_classes(rule, signal, rng):
    labels = rng.integers(0, 4, 20_000)
    rows = rng.normal(size=(20_000, 10)) + signal * np.eye(4, 10)[labels]
    train, test = (rows[::2], labels[::2]), (rows[1::2], labels[1::2])
    model = LVQClassifier(rule=rule, random_state=0).fit(*train)
    assert np.linalg.norm(model.prototypes_, axis=1).max() < np.linalg.norm(rows, axis=1).max()
    assert (
        model.score(*test)
        > KMeansPrototypeClassifier(random_state=0).fit(*train).score(*test) - 0.01
    )
