"""Class moments, and the linear models' products."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastcls.kernels.data.checks import all_finite, as_rows
from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.data.products import combine, project, scatter
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.stats.samples import by_class, distinct
from fastcls.runtime.parallel.threads import Threads

pytestmark = pytest.mark.every_target


@pytest.mark.parametrize("shape", [(3, 1), (70_000, 3), (50, 1030)])
def test_class_moments(shape, dtype, rng):
    X = as_rows((rng.normal(size=shape) + (1e3 if dtype == np.float32 else 1e8)).astype(dtype), "X")
    labels, weights = 2 * (np.arange(len(X)) % 2), rng.random(len(X))
    moments = by_class(labels, weights, 3).moments(X, Threads())
    assert moments.counts[1] == 0
    for found, rows in (moments.take(slice(0, 1)), labels == 0), (moments.pooled(), labels >= 0):
        gaps = X[rows].astype(float) - X[0]
        mean = np.average(gaps, 0, weights[rows])
        assert_allclose(found.means[0] - X[0], mean, atol=1e-6)
        assert_allclose(found.squares[0], weights[rows] @ (gaps - mean) ** 2, 1e-6)


def test_a_constant_has_no_spread(rng):
    X = as_rows(np.full((100_000, 2), 0.1), "X")
    pooled = (
        by_class(rng.integers(0, 2, len(X)), rng.random(len(X)), 2).moments(X, Threads()).pooled()
    )
    assert_array_equal([pooled.means, pooled.squares], [[[0.1, 0.1]], [[0, 0]]])


def test_distinct_rows(rng):
    X, labels = as_rows(rng.integers(-1, 2, (500, 3)) * -1.0, "X"), rng.integers(0, 2, 500)
    samples = distinct(X, labels, np.ones(500), 2, Threads())
    assert len(samples.picks) == len(np.unique(np.c_[X, labels] + 0.0, axis=0))
    assert_array_equal(X[samples.picks][samples.places], X)
    assert_array_equal(samples.labels[samples.places], labels)
    assert_array_equal(samples.weights, np.bincount(samples.places))


@pytest.mark.parametrize("shape", [(1, 1), (7, 8), (1000, 31), (300, 70)])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_products(shape, container, rng):
    X = (rng.normal(size=shape) * (rng.random(shape) < 0.6)).astype(np.float32)
    rows, full, size = design(container(X), 2.0), np.c_[X, np.full(len(X), 2.0)], shape[1] + 1
    vectors, amounts = np.zeros((3, padded_width(rows))), rng.normal(size=(3, len(X))).clip(0)
    vectors[:, :size] = rng.normal(size=(3, size))
    assert_allclose(project(rows, vectors, Threads()), vectors[:, :size] @ full.T, atol=1e-10)
    assert_allclose(combine(rows, amounts, Threads())[:, :size], amounts @ full, atol=1e-10)
    assert_allclose(
        combine(rows, amounts, Threads(), True)[:, :size], amounts @ full**2, atol=1e-10
    )
    assert_allclose(
        scatter(rows, amounts, Threads()), [full.T * a @ full for a in amounts], atol=1e-10
    )
    for n_outputs in 1, 3, 8, 19:
        coef, intercept = rng.normal(size=(n_outputs, shape[1])), rng.normal(size=n_outputs)
        linear, expected = LinearScores(coef, intercept), X @ coef.T + intercept
        assert_allclose(linear.scores(container(X), Threads()), expected, atol=1e-10)
        winners = expected.argmax(axis=1) if n_outputs > 1 else expected[:, 0] > 0
        assert_array_equal(linear.winners(container(X), Threads()), winners)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_finite_check_of_large_arrays(bad, dtype):
    values = np.full(600_001, np.finfo(dtype).max, dtype)
    assert all_finite(values, Threads())
    for at in 0, 300_000, -1:
        assert not all_finite(
            np.where(np.arange(len(values)) == at % len(values), bad, values), Threads()
        )
