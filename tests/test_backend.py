import pickle
import traceback

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline

import fastcls
from fastcls import kernels
from fastcls.kernels import serial
from tests import downstream, naive

rng = np.random.default_rng(0)
y = np.arange(300) % 3
X, queries = rng.normal(size=(300, 11)) + 3 * y[:, None], rng.normal(size=(40, 11)) + 3


def test_it_needs_no_scikit_learn(python):
    assert python("import sys, tests.downstream; print('sklearn' in sys.modules)") == "False"


def test_serial_workers_in_a_users_loops():
    assert_array_equal(
        downstream.neighbours(X.round(), queries.round(), 7),
        kernels.nearest_neighbors(X.round(), queries.round(), 7),
    )
    for code, name in enumerate(["linear", "poly", "rbf", "sigmoid"]):
        values = kernels.gram_matrix(queries, X, name, 0.1, 2)
        shares, logs = downstream.attention(X, queries, code)
        assert_allclose(shares, softmax(values, axis=1), atol=1e-12)
        assert_allclose(logs, logsumexp(values, axis=1))
    assert_allclose(downstream.running_variance((X + 1e3).astype("f4")), X.var(axis=0), 1e-4)


def test_serial_workers_check_their_arrays():
    search = numba.njit(lambda *arrays: serial.nearest_rows(*arrays))
    for rows, query, k in (X, X[0, 1:], 3), (X[:2], X[0], 3):
        with pytest.raises(ValueError, match="length"):
            search(rows, query, np.empty(k), np.empty(k, int))


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.repeat(2, axis=1)[:, ::2]])
@pytest.mark.slow
def test_serial_workers_take_any_layout(layout):
    for function, last in (downstream.neighbours, 7), (downstream.attention, serial.RBF):
        expected = function(X, queries, last)
        for found, own in zip(function(layout(X), layout(queries), last), expected, strict=True):
            assert_array_equal(found, own)
    assert_array_equal(downstream.running_variance(layout(X)), downstream.running_variance(X))
    scores = layout(X)
    numba.njit(lambda rows: serial.softmax_row(rows[1]))(scores)
    assert_allclose(scores[:3], [X[0], softmax(X[1]), X[2]])


def test_prange_hides_no_failure():
    spoiled = queries.copy()
    spoiled[-1, 3] = np.nan
    distances, indices = downstream.neighbours(X, spoiled, 2)
    assert np.isnan(distances[-1]).all() and (indices[-1] == -1).all()
    assert_array_equal(indices[:-1], kernels.nearest_neighbors(X, queries[:-1], 2)[1])
    try:
        distances, _ = downstream.neighbours(X, queries[:, 1:].copy(), 2)
    except (ValueError, SystemError) as reason:  # Numba wraps what its calling thread raised
        assert "wrong length" in "".join(traceback.format_exception(reason))
    else:
        assert np.isnan(distances).all()


def test_a_compiled_metric():
    model = pickle.loads(
        pickle.dumps(fastcls.KNeighborsClassifier(metric=downstream.canberra).fit(X, y))
    )
    distances, indices = model.kneighbors(queries)
    assert_allclose(distances, np.sort(cdist(queries, X, "canberra"))[:, :5])
    assert_array_equal(
        kernels.nearest_neighbors(X, queries, 5, metric=downstream.canberra)[1], indices
    )
    with pytest.raises(ValueError, match="raised an error"):
        model.fit(X * 0, y).predict(queries * 0)
    with pytest.raises(ValueError, match="njit"):
        model.set_params(metric=downstream.canberra.py_func).fit(X, y)


def test_a_compiled_kernel():
    labels, values = y % 2, [np.exp(-0.1 * cdist(rows, X, "cityblock")) for rows in (X, queries)]
    expected = (
        fastcls.SVC(kernel="precomputed", tol=1e-9)
        .fit(values[0], labels)
        .decision_function(values[1])
    )
    model = pickle.loads(
        pickle.dumps(fastcls.SVC(kernel=downstream.laplacian, tol=1e-9).fit(X, labels))
    )
    assert_allclose(model.decision_function(queries), expected, atol=1e-7)
    with pytest.raises(ValueError, match="kernel function"):
        fastcls.SVC(kernel=downstream.canberra).fit(X * 0, labels)


def test_a_compiled_function_of_two_matrices_is_still_one():
    model = fastcls.SVC(kernel=numba.njit(lambda A, B: (A[:, :1] * B[:, :1].T + 1) ** 2)).fit(X, y)
    assert model.score(X, y) > 0.85


def test_a_reusable_search_owns_its_rows():
    rows, out = X.copy(), (np.empty((40, 4)), np.empty((40, 4), np.intp))
    search = kernels.NeighborSearch(rows, metric="manhattan")
    rows[:] = 0
    assert search.query(queries, 4, out=out)[1] is out[1]
    assert_array_equal(out, kernels.nearest_neighbors(X, queries, 4, metric="manhattan"))


def test_moments_merge():
    weights = rng.random(300)
    expected = naive.class_scatter(X, y, weights, 4)
    for full in True, False:
        first, second = (
            kernels.class_moments(X[p], y[p], 4, sample_weight=weights[p], full=full)
            for p in (slice(2), slice(2, None))
        )
        counts, means, squares = first.merged(second)
        assert_allclose(np.c_[counts, means], np.c_[expected[:2]])
        assert_allclose(
            squares, expected[2] if full else np.einsum("kii->ki", expected[2]), atol=1e-10
        )


@pytest.mark.parametrize("shape", [(300,), (300, 3)])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_kernel_product(kernel, shape):
    coef = rng.normal(size=shape)
    assert_allclose(
        kernels.kernel_product(X, coef, queries, kernel),
        kernels.gram_matrix(queries, X, kernel) @ coef,
    )


def test_results_go_to_out():
    metrics, matrix = np.empty((40, 11, 11)), np.empty((40, 300))
    assert kernels.dann_metric(X, y, queries, out=metrics) is metrics
    assert_array_equal(metrics, fastcls.DANNClassifier().fit(X, y).local_metric(queries))
    assert kernels.gram_matrix(queries, X, out=matrix) is matrix
    assert_array_equal(matrix, kernels.gram_matrix(queries, X))
    square = X[:11].copy()
    for out in (
        np.empty((11, 12)),
        np.empty((11, 11), "f4"),
        np.empty((11, 11)).T,
        square,
        [[0.0] * 11] * 11,
    ):
        with pytest.raises(ValueError, match="out must be"):
            kernels.gram_matrix(square, out=out)


@pytest.mark.parametrize(
    "call",
    [
        lambda: kernels.class_moments(X, y - 1),
        lambda: kernels.class_moments(X, y, 2),
        lambda: kernels.class_moments(X, y[1:]),
        lambda: kernels.dann_metric(X, y, queries[:, 1:]),
        lambda: kernels.kernel_product(X, y[1:], queries),
        lambda: kernels.NeighborSearch(X).query(queries, 301),
        lambda: kernels.NeighborSearch(X).query(queries, 3, out=(np.empty((40, 3)),) * 2),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(ValueError, match=r"must|features|Cannot"):
        call()


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformer_is_scikit_learns(mode):
    ours, theirs = (
        home.KNeighborsTransformer(mode=mode).fit(X).transform(queries)
        for home in (fastcls, neighbors)
    )
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


def test_the_transformer_feeds_precomputed_consumers():
    graph = fastcls.KNeighborsTransformer(n_neighbors=40)
    assert_array_equal(make_pipeline(graph, DBSCAN(4.5, metric="precomputed")).fit_predict(X), y)
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    assert (
        fastcls.KNeighborsClassifierCV()
        .fit(make_pipeline(graph, tsne).fit_transform(X), y)
        .best_score_
        > 0.95
    )
