import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import DANNClassifier
from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.data.checks import as_rows
from fastcls.runtime.parallel.threads import Threads
from tests import naive
from tests.kernels.neighbors.test_neighbors import KINDS, hard_rows


def labelled(rng, n, d, dtype=np.float64):
    X = rng.normal(size=(n, d)).astype(dtype)
    return X, np.digitize(X[:, 0] + X[:, -1] + rng.normal(size=n) / 2, [-1, 0, 1])


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("d", "shrinkage"), [(1, 0), (5, 0), (16, 0), (17, 0.1), (70, 1), (131, 0.5)]
)
@pytest.mark.parametrize("variant", ["book", "tricube", "diagonal"])
def test_against_the_definition(d, shrinkage, variant, dtype, rng):
    X, y = labelled(rng, 700, d, dtype)
    X, queries, y = X[:-12], X[-12:], y[:-12]
    is_tricube, is_diagonal = variant == "tricube", variant == "diagonal"
    model = DANNClassifier(
        7, 50, 0.6, shrinkage,
        neighborhood_weights="tricube" if is_tricube else "uniform",
        covariance="diagonal" if is_diagonal else "full",
    ).fit(X, y)  # fmt: skip
    metrics = [
        naive.dann_metric(X, y, q, 50, 0.6, shrinkage, is_tricube, is_diagonal) for q in queries
    ]
    assert_allclose(model.local_metric(queries), metrics, atol=1e-10 * np.max(metrics))
    distances, indices = naive.nearest_in_metrics(X, queries, metrics, 7)
    assert_array_equal(model.kneighbors(queries)[1], indices)
    assert_allclose(model.kneighbors(queries)[0], distances, 1e-9)


@pytest.mark.every_target
@given(
    kind=st.sampled_from(KINDS),
    n=st.sampled_from([2, 9, 64, 65, 600]),
    d=st.sampled_from([1, 2, 6, 7, 15, 33, 90]),
    k=st.integers(1, 30),
    size=st.sampled_from([1, 4, 40]),
    epsilon=st.sampled_from([0, 0.01, 1]),
    shrinkage=st.sampled_from([0, "auto"]),
    covariance=st.sampled_from(["full", "diagonal"]),
    seed=st.integers(0, 2**16),
)
def test_pruning_loses_no_neighbour(kind, n, d, k, size, epsilon, shrinkage, covariance, seed):
    """Asking for all rows leaves nothing to prune."""
    X = hard_rows(kind, (n + 5, d), np.float64, np.random.default_rng(seed))
    model = DANNClassifier(1, size, epsilon, shrinkage, covariance=covariance).fit(
        X[:n], np.arange(n) % 3
    )
    distances, indices = model.kneighbors(X[-7:], n)
    assert np.isfinite(distances).all()
    assert_array_equal(model.kneighbors(X[-7:], min(k, n)), (distances[:, :k], indices[:, :k]))


def test_leaving_a_row_out_is_fitting_without_it(rng):
    X, y = labelled(rng, 200, 4)
    index = AdaptiveIndex(as_rows(X, "X"), y, None, MetricOptions(50, 1.0, 0.0))
    found = index.search_own_rows(np.array([0, 199]), 5, np.array([0.3]), Threads())[0]
    model = DANNClassifier(shrinkage=0.3)
    assert_array_equal(found[0], 1 + model.fit(X[1:], y[1:]).kneighbors(X[:1])[1][0])
    assert_array_equal(found[1], model.fit(X[:-1], y[:-1]).kneighbors(X[-1:])[1][0])
