import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import make_classification
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_score,
)

from fastcls import KNeighborsClassifier, KNeighborsClassifierCV

X, y = make_classification(400, 8, n_informative=5, n_classes=4, flip_y=0.2, random_state=0)
X, queries, y = X[:300], X[300:], y[:300]


def gaussian(distances):
    return np.exp(-((distances / distances[:, -1:]) ** 2))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_neighbors": 4, "algorithm": "kd_tree", "leaf_size": 3},
        {"weights": "distance"},
        {"weights": gaussian},
        {"p": 1},
        {"p": np.inf},
        {"p": 3},
        {"p": None, "metric_params": {"p": 3}},
        {"metric": "cosine", "weights": "distance"},
    ],
)
def test_agrees_with_scikit_learn(parameters):
    ours, theirs = (
        c(**parameters).fit(X, y) for c in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    for name in "effective_metric_", "effective_metric_params_", "n_samples_fit_", "outputs_2d_":
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    for rows in queries, None:
        assert_allclose(ours.kneighbors(rows, 7), theirs.kneighbors(rows, 7))
        graph, expected = (m.kneighbors_graph(rows, mode="distance") for m in (ours, theirs))
        assert type(graph) is type(expected)
        assert_allclose(graph.toarray(), expected.toarray())


def test_several_outputs():
    labels = np.c_[y, y % 2, np.zeros_like(y)]
    ours, theirs = (
        KNeighborsClassifier().fit(X, labels),
        neighbors.KNeighborsClassifier().fit(X, labels),
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(
        np.hstack(ours.predict_proba(queries)), np.hstack(theirs.predict_proba(queries))
    )


@pytest.mark.parametrize(
    ("name", "k", "error"), [("vowel", 1, 0.437), ("zip", 1, 0.056), ("satimage", 5, 0.0965)]
)
def test_published_errors(name, k, error, real):
    data = real(name)
    model = KNeighborsClassifier(k).fit(data.X, data.y)
    assert 1 - model.score(data.X_test, data.y_test) == pytest.approx(error, abs=5e-4)


def test_exact_matches_share_the_whole_vote(dtype):
    rows = (np.r_[X, X[:1]] + 1e4).astype(dtype)
    model = KNeighborsClassifier(weights="distance").fit(rows, np.r_[y, (y[0] + 1) % 4])
    assert not model.kneighbors(rows)[0][:, 0].any()
    shares = model.predict_proba(rows)
    assert_array_equal(shares[1:-1], np.eye(4)[y[1:]])
    assert sorted(shares[0]) == [0, 0, 0.5, 0.5]


def test_distance_weights_in_tiny_units():
    model = KNeighborsClassifier(weights="distance")
    expected = model.fit(X, y).predict_proba(queries)
    assert_allclose(model.fit(X * 1e-310, y).predict_proba(queries * 1e-310), expected, 1e-9)


def test_each_row_leaves_itself_out_among_copies():
    model = KNeighborsClassifier(2).fit(np.zeros((5, 1)), [0, 1, 0, 1, 0])
    assert model.kneighbors(return_distance=False).tolist() == [
        [1, 2],
        [0, 2],
        [0, 1],
        [0, 1],
        [0, 1],
    ]


def test_more_neighbours_than_rows():
    with pytest.raises(ValueError, match=r"7 neighbours.* 3 training rows"):
        KNeighborsClassifier(7).fit(X[:3], [0, 1, 0]).predict(X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_integer_weights_are_repeats(weights, rng):
    counts = rng.integers(0, 4, len(X))
    model = KNeighborsClassifier(7, weights=weights, class_weight="balanced")
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(queries)
    assert_allclose(model.fit(X, y, counts).predict_proba(queries), expected)
    distances, indices = model.kneighbors(queries)
    assert_allclose(np.linalg.norm(X[indices] - queries[:, None], axis=2), distances)
    model.set_params(metric="precomputed").fit(cdist(X, X), y, counts)
    assert_allclose(model.predict_proba(cdist(queries, X)), expected)


def test_light_rows_and_class_weights_scale_votes():
    rows, labels = [[0], [1], [2], [9]], [0, 0, 1, 1]
    light = KNeighborsClassifier(3).fit(rows, labels, [0.1, 0.1, 0.6, 0.2])
    by_class = KNeighborsClassifier(3, class_weight={1: 6}).fit(rows, labels)
    for model in light, by_class:
        assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])


def test_many_classes_need_no_large_tally():
    rows, labels = np.arange(6000.0)[:, None], np.arange(6000) // 2
    assert_array_equal(KNeighborsClassifier(1).fit(rows, labels).predict(rows), labels)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.0},
        {"weights": "rank"},
        {"algorithm": "fast"},
        {"leaf_size": 0},
        {"p": -1},
        {"metric": "haversine"},
        {"metric": len},
        {"metric_params": {"w": np.ones(8)}},
        {"n_jobs": 0},
        {"class_weight": "even"},
        {"verbose": "yes"},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        KNeighborsClassifier(**parameters).fit(X, y)


@pytest.mark.parametrize("weights", [np.zeros_like, np.negative, np.sum])
def test_bad_vote_weights(weights):
    with pytest.raises(ValueError, match="weights"):
        KNeighborsClassifier(weights=weights).fit(X, y).predict(queries)


@pytest.mark.parametrize("weights", ["uniform", "distance", gaussian])
def test_leave_one_out_equals_refitting(weights):
    model = KNeighborsClassifierCV([1, 2, 6, 9], weights=weights).fit(X[:60], y[:60])
    expected = [
        cross_val_score(
            neighbors.KNeighborsClassifier(k, weights=weights), X[:60], y[:60], cv=LeaveOneOut()
        )
        for k in (1, 2, 6, 9)
    ]
    assert_allclose(model.cv_results_["mean_test_score"], np.mean(expected, axis=1))
    assert_allclose(model.cv_results_["std_test_score"], np.std(expected, axis=1))


@pytest.mark.parametrize("cv", [3, GroupKFold(4), ShuffleSplit(2, random_state=0)])
def test_splitters_equal_a_grid_search(cv):
    groups = np.arange(len(X)) % 7 if isinstance(cv, GroupKFold) else None
    grid = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 13)}, cv=cv)
    grid.fit(X, y, groups=groups)
    for metric, rows, tests in (
        ("euclidean", X, queries),
        ("precomputed", cdist(X, X), cdist(queries, X)),
    ):
        model = KNeighborsClassifierCV(12, cv=cv, metric=metric).fit(rows, y, groups=groups)
        for key in "mean_test_score", "std_test_score", "split1_test_score":
            assert_allclose(model.cv_results_[key], grid.cv_results_[key], atol=1e-12)
        assert model.n_neighbors_ == grid.best_params_["n_neighbors"]
        assert_array_equal(model.predict(tests), grid.predict(queries))


def test_candidates_are_capped_by_the_rows():
    model = KNeighborsClassifierCV().fit(X[:6], [0, 1] * 3)
    assert model.cv_results_["param_n_neighbors"].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="5 training rows"):
        KNeighborsClassifierCV([8]).fit(X[:6], [0, 1] * 3)
