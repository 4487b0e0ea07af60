import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_circles, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastcls import KernelPerceptron, Perceptron
from tests import naive

X, y = make_classification(900, 10, n_informative=6, n_classes=3, random_state=0)
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@unconverged
@pytest.mark.parametrize("labels", [y, y % 2], ids=["three", "two"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"eta0": 0.1, "fit_intercept": False, "class_weight": {0: 2, 1: 0.5}},
        *(
            {"penalty": name, "alpha": 0.003, "tol": None, "max_iter": 3}
            for name in ("l2", "l1", "elasticnet")
        ),
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(settings, labels, rng):
    weights = rng.uniform(0.5, 2, len(y))
    ours, theirs = (
        c(shuffle=False, **settings).fit(X, labels, sample_weight=weights)
        for c in (Perceptron, linear_model.Perceptron)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)


def test_sparse_rows_and_threads_change_nothing():
    expected = Perceptron(n_jobs=1).fit(X, y).coef_
    assert_array_equal(Perceptron().fit(X, y).coef_, expected)
    assert_allclose(Perceptron().fit(scipy.sparse.csr_array(X), y).coef_, expected)


@unconverged
def test_the_average_is_over_all_steps():
    model = Perceptron(average=True, shuffle=False, tol=None, max_iter=2).fit(X, y == 0)
    history = naive.perceptron(X, 2 * (y == 0) - 1, np.tile(np.arange(len(X)), 2))
    assert_allclose(np.append(model.coef_, model.intercept_), history.mean(axis=0))


def test_the_pocket_and_the_average_beat_the_last_weights():
    last, pocket, average = (
        Perceptron(**s).fit(X, y == 0).score(X, y == 0)
        for s in ({}, {"pocket": True}, {"average": True})
    )
    assert min(pocket, average) > last


def test_converged_says_whether_the_data_was_separated():
    rows, labels = make_circles(200, noise=0.02, factor=0.6, random_state=0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = Perceptron(tol=None, max_iter=30).fit(rows, labels)
    assert (model.converged_, model.n_iter_) == (False, 30)
    assert not Perceptron().fit(rows, labels).converged_
    for pipeline in (
        make_pipeline(PolynomialFeatures(2), Perceptron(tol=None)),
        make_pipeline(KernelPerceptron(tol=None)),
    ):
        assert pipeline.fit(rows, labels).score(rows, labels) == 1
        assert pipeline[-1].converged_


@unconverged
def test_warm_start_initial_weights_and_partial_fit_continue():
    settings = {"shuffle": False, "tol": None}
    expected = Perceptron(max_iter=2, **settings).fit(X, y).coef_
    warm = Perceptron(max_iter=1, warm_start=True, **settings).fit(X, y)
    given = Perceptron(max_iter=1, **settings).fit(X, y, warm.coef_, warm.intercept_)
    partial = (
        Perceptron(max_iter=1, **settings)
        .fit(X, y)
        .partial_fit(X[:99], y[:99])
        .partial_fit(X[99:], y[99:])
    )
    for model in warm.fit(X, y), given, partial:
        assert_array_equal(model.coef_, expected)


def test_early_stopping():
    model = Perceptron(early_stopping=True, validation_fraction=0.2, average=True).fit(X, y)
    assert model.t_ == model.n_iter_ * 720 + 1
    assert model.score(X, y) > 0.6


@unconverged
@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_the_kernel_perceptron_against_its_definition(kernel):
    matrix, settings = (
        rbf_kernel(X),
        {"gamma": "auto", "shuffle": False, "tol": None, "max_iter": 4},
    )
    rows = matrix if kernel == "precomputed" else X
    coefs = np.array([naive.kernel_perceptron(matrix, 2 * (y == c) - 1, 4) for c in range(3)])
    model = KernelPerceptron(kernel=kernel, **settings).fit(rows, y)
    assert_array_equal(model.dual_coef_, coefs[:, model.support_])
    assert_allclose(model.decision_function(rows), (matrix + 1) @ coefs.T, atol=1e-10)


def test_no_square_matrix_and_no_copy(rng):
    rows = rng.normal(size=(20_000, 100))
    for model, limit in (Perceptron(), 0.2), (KernelPerceptron(), 2):
        model.fit(rows[:500], rows[:500, 0] > 0)
        tracemalloc.start()
        model.fit(rows, rows[:, 0] > 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < limit * rows.nbytes


@pytest.mark.parametrize(
    "parameters", [{"penalty": "l3"}, {"eta0": 0}, {"average": True, "penalty": "l2"}, {"tol": -1}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Perceptron(**parameters).fit(X, y)


def test_partial_fit_continues_from_edited_weights():
    model = Perceptron(shuffle=False).fit(X, y)
    model.coef_[:], model.intercept_[:] = 0, 0
    fresh = Perceptron(shuffle=False).partial_fit(X, y, classes=range(3))
    assert_array_equal(model.partial_fit(X, y).coef_, fresh.coef_)
