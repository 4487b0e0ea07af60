import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from fastcls.kernels import nearest_neighbors
from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.neighbors import sweep
from fastcls.kernels.neighbors.index import METHODS, NeighborIndex
from fastcls.kernels.neighbors.ordering import kd_order
from fastcls.runtime.parallel.threads import Threads
from tests import naive


def search(X, queries, k, method, p=2, n_jobs=None):
    index = NeighborIndex(as_rows(X, "X"), "minkowski", p)
    return index.search(as_rows(queries, "queries"), k, Threads(n_jobs), method)


def assert_exact(X, queries, k, methods=METHODS, p=2):
    distances, indices = naive.nearest_neighbors(X, queries, k, p)
    for method in methods:
        found = search(X, queries, k, method, p)
        assert_array_equal(found.indices, indices, method)
        is_numpys_order = p in (1, 2, np.inf) and X.shape[1] <= 128
        assert_allclose(found.distances, distances, 0 if is_numpys_order else 1e-12, err_msg=method)


def hard_rows(kind, shape, dtype, rng):
    X, far = rng.normal(size=shape), 1e4 if dtype == np.float32 else 1e8
    match kind:
        case "all shifted":
            X += far
        case "half shifted":
            X[::2] += far
        case "outliers":
            X[rng.random(shape) < 0.003] *= 1e12
        case "heavy tails":
            X = rng.standard_cauchy(shape)
        case "one wide column":
            X[:, 0] *= 1e4
        case "uneven columns":
            X *= rng.choice([0, 1e-3, 1, 1, 1, 5], shape[1])
        case "small integers":
            X = rng.integers(0, 3, shape)
        case "tenths":
            X = X.round(1)
        case "duplicates":
            X = X[rng.integers(0, min(7, len(X)), len(X))]
        case "sorted":
            X = np.sort(X, axis=0)
    return X.astype(dtype)


KINDS = [
    "plain", "all shifted", "half shifted", "outliers", "heavy tails", "one wide column",
    "uneven columns", "small integers", "tenths", "duplicates", "sorted",
]  # fmt: skip


@pytest.mark.every_target
@pytest.mark.parametrize("kind", KINDS)
def test_hard_rows_on_every_path(kind, dtype, rng):
    for n_features, k in (3, 40), (21, 5):
        X = hard_rows(kind, (3001, n_features), dtype, rng)
        assert_exact(X[:-50], X[-71:], k)


@pytest.mark.every_target
@given(
    kind=st.sampled_from(KINDS),
    dtypes=st.tuples(*[st.sampled_from([np.float32, np.float64])] * 2),
    n=st.sampled_from([1, 2, 31, 32, 33, 63, 64, 65, 129, 1023, 1025]),
    m=st.integers(1, 14),
    d=st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70]),
    k=st.integers(1, 140),
    seed=st.integers(0, 2**16),
)
def test_any_shape(kind, dtypes, n, m, d, k, seed):
    X = hard_rows(kind, (n + m, d), dtypes[1], np.random.default_rng(seed))
    assert_exact(X[:n].astype(dtypes[0]), X[-m:], min(k, n))


@pytest.mark.parametrize("p", [1, np.inf, 3, 1.5, 0.5])
@pytest.mark.slow
def test_other_powers(p, dtype, rng):
    exact_ties = ["small integers"] if p in (1, np.inf, 3) else []
    for kind in "half shifted", "outliers", "duplicates", *exact_ties:
        X = hard_rows(kind, (1500, 10), np.float64, rng)
        assert_exact(X[:-20].astype(dtype), X[-30:], 6, ["tree", "floats"], p)


@pytest.mark.parametrize("exponent", [-1060, -600, -140, -70, 70, 120, 600, 1000])
def test_any_scale(exponent, rng):
    X = rng.integers(-8, 9, (700, 9)).astype(float)
    distances, indices = naive.nearest_neighbors(X, X[:20] + 1, 4)
    for dtype in [np.float64] + [np.float32] * (abs(exponent) < 150):
        rows, queries = (np.ldexp(a, exponent).astype(dtype) for a in (X, X[:20] + 1))
        for method in METHODS:
            found = search(rows, queries, 4, method)
            assert_array_equal(found.indices, indices)
            assert_array_equal(found.distances, np.ldexp(distances, exponent))


def test_queries_beyond_float32(rng):
    X = rng.normal(size=(500, 4)).astype(np.float32)
    assert_exact(X, rng.normal(size=(9, 4)) * 1e100, 3)


def test_two_thousand_identical_rows():
    assert_exact(np.ones((2000, 6)), np.array([[1.0] * 6, [2.0] * 6]), 9)


@pytest.mark.parametrize("k", [600, 1200])
def test_large_k(k, rng):
    X = hard_rows("tenths", (1200, 5), np.float64, rng)
    assert_exact(X, X[:9], k)


def test_few_queries_share_out_the_rows(rng):
    X = hard_rows("small integers", (150_000, 12), np.float32, rng)
    for m in 1, 7:
        assert_exact(X, X[:m], 20)


def test_an_unlucky_order_of_rows_is_searched_again(rng):
    X = rng.normal(size=(20_000, 9))
    X[sweep.scattered(len(X))[:30]] /= 100  # the first rows seen are the nearest of all
    assert_exact(X, np.zeros((300, 9)), 60, ["floats", "integers"])


def test_wide_rows_cannot_overflow_the_integer_screen(rng):
    X = rng.choice([-1.0, 1.0], (150, 20_000)) * rng.choice([1, 1, 1, 30], 20_000)
    X += rng.normal(size=X.shape) / 100
    assert_exact(X, np.r_[X[:3], -X[:3], 9 * X[:1]], 3, ["integers"])


@pytest.mark.parametrize("method", METHODS)
def test_threads_change_nothing(method, rng):
    X = rng.normal(size=(40_000, 5))
    assert_array_equal(search(X, X[:500], 8, method, n_jobs=1), search(X, X[:500], 8, method))


def test_a_sorted_grid_gives_compact_cells():
    grid = np.indices((512, 512), float).reshape(2, -1).T.copy()
    order = kd_order(as_rows(grid, "X"), 32, Threads())
    assert_array_equal(np.sort(order), np.arange(len(grid)))
    assert np.ptp(grid[order].reshape(-1, 32, 2), axis=1).mean() < 8


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine"])
def test_against_scikit_learn(metric, rng):
    X, queries = rng.normal(size=(3000, 20)), rng.normal(size=(300, 20))
    distances, indices = NearestNeighbors(metric=metric).fit(X).kneighbors(queries)
    found = nearest_neighbors(X, queries, 5, metric=metric)
    assert_array_equal(found[1], indices)
    assert_allclose(found[0], distances, 1e-10)


def test_cosine_with_zero_and_parallel_rows():
    X = [[3, 21], [0, 0], [-1, -7], [1, 7]]
    distances, indices = nearest_neighbors(X, [[7, 49], [0, 0]], 4, metric="cosine")
    assert_array_equal(indices, [[0, 3, 1, 2], [0, 1, 2, 3]])
    assert_allclose(distances, [[0, 0, 1, 2], [1, 1, 1, 1]])


def test_precomputed(dtype, rng):
    X = hard_rows("small integers", (400, 3), dtype, rng)
    matrix = cdist(X[:30], X).astype(dtype)
    assert_array_equal(
        nearest_neighbors(X, matrix, 7, metric="precomputed"), naive.smallest(matrix, 7)
    )


def test_memory_is_far_below_the_distance_matrix(rng):
    X = rng.normal(size=(30_000, 20))
    nearest_neighbors(X, X[:100], 5)
    tracemalloc.start()
    nearest_neighbors(X, X, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes


def test_no_queries():
    assert nearest_neighbors(np.ones((4, 2)), np.ones((0, 2)), 3)[1].shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 7}, "7 neighbours.* 3 training rows"),
        ({"k": 0}, "k must"),
        ({"X": np.ones((0, 2))}, "only 0 training rows"),
        ({"queries": [[1.0]]}, "1 features"),
        ({"queries": [[1.0, np.nan]]}, "NaN"),
        ({"metric": "hamming"}, "hamming"),
        ({"metric": "minkowski", "p": 0}, "p must"),
        ({"metric": "precomputed", "queries": [[1, -1, 1]]}, "Negative"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(**{"X": np.ones((3, 2)), "queries": np.ones((1, 2)), "k": 1} | arguments)


def test_an_impossible_result_is_refused():
    X = np.zeros((2_000_000, 1))
    with pytest.raises(MemoryError, match="GiB"):
        nearest_neighbors(X, X, 1_000_000)
