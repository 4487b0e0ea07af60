"""Sparse input gives what the same rows give dense."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from asv_benchmarks.datasets import text_like
from fastcls import SVC, KNeighborsClassifier, MLPClassifier
from tests.estimators.common.test_contract import scores

rng = np.random.default_rng(0)
y = np.arange(700) % 3
X = (rng.normal(size=(700, 61)) + y[:, None] * rng.normal(size=61)) * (rng.random((700, 61)) < 0.15)
X[[5, 650]], X[7] = 0, X[4]
X, queries, y = X[:600], X[600:], y[:600]
MODELS = [
    *(SVC(kernel=kernel, tol=1e-9) for kernel in ("rbf", "poly", "linear")),
    SVC(multiclass="ovr", tol=1e-9, cache_size=0.1),
    *(KNeighborsClassifier(metric=name, weights="distance") for name in ("l2", "l1", "cosine")),
    *(
        MLPClassifier((19, 5), solver=name, max_iter=4, random_state=0)
        for name in ("adam", "lbfgs")
    ),
]


def untidy(rows):
    """64-bit indices, unsorted, with each entry in two halves."""
    tidy = scipy.sparse.csr_matrix(rows[:, ::-1])
    matrix = scipy.sparse.csr_matrix(
        ((tidy.data / 2).repeat(2), 60 - tidy.indices.repeat(2), 2 * tidy.indptr), rows.shape
    )
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("convert", [scipy.sparse.csr_array, untidy])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_it_equals_dense(model, convert):
    weights, given = np.arange(600) % 4, convert(X)
    dense, sparse = clone(model).fit(X, y, weights), clone(model).fit(given, y, weights)
    expected = scores(dense, queries)
    for fitted, rows in (sparse, convert(queries)), (sparse, queries), (dense, convert(queries)):
        assert_allclose(scores(fitted, rows), expected, atol=1e-6)
    assert_array_equal(scores(sparse, convert(queries[3:4])), scores(sparse, convert(queries))[3:4])
    assert_array_equal(given.indices, convert(X).indices)
    alone = clone(model).set_params(n_jobs=1).fit(given, y, weights)
    assert_array_equal(scores(alone, convert(queries)), scores(sparse, convert(queries)))


def test_neighbours_are_exact_far_from_the_origin():
    rows = X.round() + np.eye(61)[0] * 1e8
    expected = KNeighborsClassifier().fit(rows, y).kneighbors()
    assert_array_equal(
        KNeighborsClassifier().fit(scipy.sparse.csr_array(rows), y).kneighbors(), expected
    )
    with pytest.raises(ValueError, match="Sparse X needs"):
        KNeighborsClassifier(p=3).fit(scipy.sparse.csr_array(rows), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model", [SVC(cache_size=9), KNeighborsClassifier(), MLPClassifier(8, max_iter=3)], ids=str
)
def test_it_is_never_densified(model):
    data = text_like(1500, 1500, 50_000, 3)
    model.fit(data.X[:99], data.y[:99]).predict(data.X[:9])  # compiles
    tracemalloc.start()
    model.fit(data.X, data.y).predict(data.X_test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(data.X.shape) / 4
