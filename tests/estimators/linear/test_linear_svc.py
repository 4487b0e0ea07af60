import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning

from asv_benchmarks.datasets import Split, text_like
from asv_benchmarks.qualities import primal_objective
from fastcls import LinearSVC

pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed")
OBJECTIVES = pytest.mark.parametrize(
    "objective", [{}, {"loss": "hinge"}, {"penalty": "l1"}], ids=str
)


def problem(shape):
    if shape == "text":
        return text_like(400, 200, 3000, 3)[:2]
    n_rows, n_features, n_classes = shape
    return make_classification(
        n_rows, n_features, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )


@OBJECTIVES
@pytest.mark.parametrize("shape", [(300, 9, 2), (300, 16, 4), (60, 400, 3), "text"], ids=str)
def test_agrees_with_liblinear(shape, objective, rng):
    X, y = problem(shape)
    settings = objective | {
        "C": 0.7,
        "class_weight": {1: 2},
        "intercept_scaling": 3,
        "random_state": 0,
    }
    weights = rng.uniform(0.5, 2, len(y))
    ours = LinearSVC(**settings, tol=1e-7).fit(X, y, weights)
    theirs = svm.LinearSVC(**settings, tol=1e-9, max_iter=300_000).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    if ours.penalty == "l1":
        assert_array_equal(ours.coef_ != 0, theirs.coef_ != 0)


@OBJECTIVES
def test_sparse_equals_dense(objective):
    X, y = problem((300, 9, 3))
    X[np.abs(X) < 1] = 0
    dense = LinearSVC(**objective, fit_intercept=False).fit(X, y)
    wide = scipy.sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for rows in scipy.sparse.csc_matrix(X), wide:
        model = LinearSVC(**objective, fit_intercept=False).fit(rows, y)
        assert_allclose(model.decision_function(rows), dense.decision_function(X), atol=1e-6)


def test_duplicate_entries_are_summed_in_a_copy():
    X, y = problem("text")
    halves = scipy.sparse.csr_array(
        (X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape
    )
    assert_allclose(LinearSVC().fit(halves, y).coef_, LinearSVC().fit(X, y).coef_)
    assert halves.nnz == 2 * X.nnz


def test_a_corrupt_matrix_is_refused():
    X, y = problem("text")
    model = LinearSVC().fit(X, y)
    X.indices[5] = -1
    with pytest.raises(ValueError, match="indices"):
        model.predict(X)


@OBJECTIVES
@pytest.mark.parametrize("kind", ["raw", "shifted", "wide"])
def test_defaults_reach_the_optimum_on_raw_columns(kind, objective):
    X, y = load_breast_cancer(return_X_y=True) if kind != "wide" else problem((80, 300, 2))
    if kind != "raw":
        X[:, 0] *= 1e4
        X[:, 1] += 1e4
    data, model = Split(X, y, X, y), LinearSVC(**objective).fit(X, y)
    tight = LinearSVC(**objective, tol=1e-6, max_iter=10_000).fit(X, y)
    theirs = svm.LinearSVC(**objective, random_state=0).fit(X, y)
    assert primal_objective(data, model) <= 1.001 * min(
        primal_objective(data, m) for m in (tight, theirs)
    )


@OBJECTIVES
@pytest.mark.parametrize("units", [1e4, 10 ** np.linspace(-3, 5, 400)], ids=["large", "mixed"])
def test_defaults_converge_on_wide_rows_in_any_units(units, objective):
    X, y = problem((160, 400, 3))
    X, y, queries = X[:80] * units, y[:80], X[80:] * units
    model, tight = (LinearSVC(**objective, tol=tol).fit(X, y) for tol in (1e-4, 1e-6))
    assert model.converged_
    assert_allclose(model.decision_function(queries), tight.decision_function(queries), atol=1e-3)
    if not objective:  # such units make the margin a hard one
        signs = np.where(y[:, None] == range(3), 1, -1)
        assert (signs * model.decision_function(X)).min() > 0.999


@OBJECTIVES
def test_threads_change_no_bit(objective):
    X, y = problem((20_000, 12, 3))
    assert_array_equal(*(LinearSVC(**objective, n_jobs=n).fit(X, y).coef_ for n in (1, None)))


def test_edited_and_sparsified_weights_are_used():
    X, y = problem((300, 9, 3))
    model = LinearSVC().fit(X, y)
    model.predict(X)
    model.coef_[:, 0] = 0
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected)
    assert_allclose(model.sparsify().decision_function(X), expected)


@pytest.mark.parametrize("budget", [{"max_iter": 1}, {"max_time": 0}])
@pytest.mark.parametrize("shape", [(300, 9, 3), "text"], ids=str)
def test_budgets(budget, shape):
    with pytest.warns(ConvergenceWarning, match=next(iter(budget))):
        assert not LinearSVC(**budget).fit(*problem(shape)).converged_


@pytest.mark.parametrize(
    "parameters",
    [
        {"penalty": "l1", "loss": "hinge"},
        {"multi_class": "crammer_singer"},
        {"dual": "yes"},
        {"C": -1},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        LinearSVC(**parameters).fit(*problem((50, 9, 2)))
