import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import pairwise_kernels

from fastcls.kernels import gram_matrix
from tests import naive

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def tolerance(dtype):
    return 2e-5 if dtype == np.float32 else 1e-12


@pytest.mark.every_target
@pytest.mark.parametrize("kernel", KERNELS)
def test_against_the_definition(kernel, dtype, rng):
    for n, m, d in (1, 1, 1), (5, 65, 3), (193, 7, 17), (385, 300, 9), (0, 3, 2), (3, 0, 2):
        X, Y = (rng.normal(size=(rows, d)).astype(dtype) for rows in (n, m))
        for other in Y, None:
            found = gram_matrix(X, other, kernel, gamma=0.1, degree=4, coef0=-0.5)
            expected = naive.gram_matrix(X, X if other is None else Y, kernel, 0.1, 4, -0.5)
            assert found.dtype == dtype
            assert_allclose(found, expected, tolerance(dtype), tolerance(dtype))
        assert_array_equal(found, found.T)


@pytest.mark.parametrize("kernel", KERNELS)
def test_defaults_are_scikit_learns(kernel, rng):
    X = rng.integers(0, 3, (300, 12), np.uint8)
    assert_allclose(gram_matrix(X, kernel=kernel), pairwise_kernels(X, metric=kernel), 1e-12)


@pytest.mark.parametrize("shifted", [slice(None), slice(0, None, 2), slice(0, 1)])
def test_rbf_on_shifted_rows(shifted, dtype, rng):
    X = rng.normal(size=(400, 10))
    X[shifted] += 1e4 if dtype == np.float32 else 1e8
    X = X.astype(dtype)
    found = gram_matrix(X, gamma=0.1)
    assert_allclose(found, naive.gram_matrix(X, X, "rbf", 0.1), atol=tolerance(dtype) / 10)
    assert (found.diagonal() == 1).all()


def test_rbf_error_bound_at_the_edge_of_the_expansion(dtype, rng):
    X = rng.normal(size=(600, 50)) / 10
    X += np.where(np.arange(600) % 2, 1, -1)[:, None] * np.sqrt(
        (45 if dtype == np.float32 else 1700) / 50
    )
    X = X[rng.permutation(600)].astype(dtype)
    bound = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(gram_matrix(X, gamma=1), naive.gram_matrix(X, X, "rbf", 1), bound, 1e-30)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_rbf_in_extreme_units(unit, rng):
    X = rng.normal(size=(30, 4))
    found = gram_matrix((X * unit).astype(np.float32), gamma=0.3 / unit**2)
    assert_allclose(found, naive.gram_matrix(X, X, "rbf", 0.3), atol=1e-6)


def test_threads_and_layout_change_nothing(rng):
    X = rng.normal(size=(900, 20))
    assert_array_equal(gram_matrix(X, n_jobs=1), gram_matrix(np.asfortranarray(X)))


def test_overflow_names_the_parameters():
    with pytest.raises(ValueError, match=r"overflows.*gamma=1.*degree=10"):
        gram_matrix([[1e40, 1.0]], kernel="poly", gamma=1, degree=10)


def test_an_impossible_size_is_refused():
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 kernel matrix needs [\d,.]+ GiB"):
        gram_matrix(np.zeros((3_000_000, 1)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[np.nan]]}, "X contains NaN"),
        ({"Y": [[np.inf]]}, "Y contains infinity"),
        ({"X": [1.0]}, "shape"),
        ({"X": [["a"]]}, "real numbers"),
        ({"X": scipy.sparse.eye(2)}, "sparse"),
        ({"Y": [[1.0, 2.0]]}, "2 features"),
        ({"kernel": "laplace"}, "kernel"),
        ({"gamma": -1}, "gamma"),
        ({"degree": 2.5}, "degree"),
        ({"coef0": np.nan}, "coef0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gram_matrix(**{"X": [[1.0]]} | arguments)
