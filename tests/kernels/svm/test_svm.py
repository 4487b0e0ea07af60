import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

from fastcls.kernels import gram_matrix, solve_svm
from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import kernel_function
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.svm.calibration import couple, fit_sigmoid
from fastcls.runtime.parallel.threads import Threads
from tests import naive
from tests.kernels.neighbors.test_neighbors import KINDS, hard_rows


def two_classes(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, np.where(X[:, 0] * X[:, -1] + X[:, 0] + rng.normal(size=n) / 2 > 0, 1, -1)


def assert_optimal(X, y, C, solution, tol=1e-3, **kernel):
    """Feasible, with the KKT conditions met within 2 tol in float64."""
    rows = X - X.mean(axis=0, dtype=float) if kernel.get("kernel") == "linear" else X.astype(float)
    used = solution.coef != 0
    gradient = gram_matrix(rows, rows[used], **kernel) @ solution.coef[used] - y
    assert solution.converged
    assert abs(solution.coef.sum()) < 1e-9 * np.max(C)
    assert ((solution.coef * y >= 0) & (solution.coef * y <= C * (1 + 1e-12))).all()
    assert naive.kkt_violation(solution.coef, gradient, y * C) < 2 * tol


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_against_plain_smo_and_libsvm(kernel, rng):
    X, y = two_classes(rng, 90, 3)
    matrix = gram_matrix(X, kernel=kernel)
    found = solve_svm(X, y, 2.0, kernel, tol=1e-9)
    values = matrix @ found.coef
    assert_allclose(values, matrix @ naive.smo(matrix, y, 2.0, 1e-9), atol=1e-6)
    reference = svm.SVC(C=2, kernel="precomputed", tol=1e-9).fit(matrix, y)
    assert_allclose(values + found.intercept, reference.decision_function(matrix), atol=1e-4)


@pytest.mark.every_target
@given(
    kind=st.sampled_from(KINDS),
    n=st.sampled_from([2, 3, 17, 64, 65, 256, 257, 700]),
    d=st.sampled_from([1, 2, 17, 100]),
    C=st.sampled_from([1e-3, 1, 100]),
    seed=st.integers(0, 2**16),
)
def test_kkt_on_any_shape(kind, n, d, C, seed):
    rng = np.random.default_rng(seed)
    X, y = hard_rows(kind, (n, d), np.float64, rng), rng.choice([-1, 1], n)
    costs = C * np.r_[1, rng.choice([0, 0.5, 1, 3], n - 1)]
    assert_optimal(X, y, costs, solve_svm(X, y, costs))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("kind", ["plain", "pixels", "shifted", "two clusters", "badly scaled"])
@pytest.mark.slow
def test_kkt_where_shortcuts_are_tried(kind, kernel, rng):
    X, y = two_classes(rng, 1600, 60)
    match kind:
        case "pixels":
            X = ((X * 20).round().clip(-60, 60) / 20).astype(np.float32)
        case "shifted":
            X += 1e4 if kernel in ("rbf", "linear") else 3
        case "two clusters":
            X[::2] += 1e4 if kernel == "rbf" else 3
        case "badly scaled":
            X *= np.logspace(-3, 3 if kernel in ("rbf", "linear") else 1, 60)
    assert_optimal(X, y, 10, solve_svm(X, y, 10, kernel), kernel=kernel)


@pytest.mark.parametrize("n_features", [8, 150])
def test_cache_and_threads_change_no_bit(n_features, rng):
    X, y = two_classes(rng, 3000, n_features)
    expected = solve_svm(X, y, 10)
    for settings in {"n_jobs": 1}, {"cache_size": 0.01}, {"cache_size": 5}, {"cache_size": 15}:
        assert_array_equal(solve_svm(X, y, 10, **settings).coef, expected.coef)
    assert_optimal(X, y, 10, solve_svm(X, y, 10, shrinking=False))


def test_tall_linear_problems_need_no_smo_steps(rng):
    X, y = two_classes(rng, 5000, 4)
    solution = solve_svm(X * [1, 10, 100, 1000] + 50, y, kernel="linear")
    assert_optimal(X * [1, 10, 100, 1000] + 50, y, 1, solution, kernel="linear")
    assert solution.n_iter < 100


def test_any_start_reaches_the_optimum(rng):
    X, y = two_classes(rng, 400, 5)
    best = solve_svm(X, y)
    assert solve_svm(X, y, start=best.coef).n_iter == 0
    assert_optimal(X, y, 1, solve_svm(X, y, start=rng.normal(size=400)))


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        ("rbf", Form("float64", True)),
        ("rbf", Form("float32")),
        ("rbf", Form("float32", grid=(-2.0, 0.5))),
        ("poly", Form("float64", grid=(-2.0, 0.5))),
    ],
)
def test_kernel_sums(kernel, form, rng):
    X = as_rows(rng.integers(0, 9, (1313, 21)) / 2 - 2, "X")
    coefs, starts = rng.normal(size=(3, 1300)), np.array([0, 1, 1, 1300])
    embedding = Embedding(kernel_function(kernel, 0.05, 3, 1.0), X.mean(axis=0), form)
    found = KernelSums(embedding, X, np.arange(1300), starts, coefs, Threads())(X[1300:], Threads())
    matrix = naive.gram_matrix(X[1300:], X[:1300], kernel, 0.05)
    blocks = slice(0, 1), slice(1, 1), slice(1, 1300)
    expected = np.stack([matrix[:, block] @ coefs[:, block].T for block in blocks], axis=1)
    assert_allclose(found, expected, atol=2e-5 if form.dtype == "float32" else 1e-10)


def test_the_sigmoid_recovers_the_truth_and_never_slopes_down(rng):
    values = 1e4 * rng.normal(size=50_000)
    is_positive = rng.random(50_000) < 1 / (1 + np.exp(-(2e-4 * values - 1)))
    assert_allclose(fit_sigmoid(values, is_positive, np.ones(50_000)), (2e-4, -1), 0.05)
    assert fit_sigmoid(-values, is_positive, np.ones(50_000))[0] > 0


def test_coupling_recovers_consistent_probabilities(rng):
    shares, (i, j) = rng.dirichlet(np.ones(6), 20), np.triu_indices(6, 1)
    assert_allclose(couple(np.log(shares[:, i] / shares[:, j]), 6), shares, 1e-8)


@pytest.mark.parametrize(
    "arguments",
    [{"y": [0, 1]}, {"y": [1]}, {"C": -1}, {"C": [1, 2, 3]}, {"tol": 0}, {"start": [np.nan, 0]}],
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        solve_svm(**{"X": [[0.0], [1.0]], "y": [-1, 1]} | arguments)
