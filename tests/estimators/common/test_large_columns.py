"""Huge constants and times in Unix seconds, in dense and in sparse rows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import log_expit
from sklearn.base import clone

from fastcls import SVC, LinearSVC, LogisticRegression
from tests.quality.data import start_and_end


def objective(model, X, y):
    w, b = model.coef_[0], model.intercept_[0]
    margins = (2 * y - 1) * (X @ w + b)
    if isinstance(model, LogisticRegression):
        return w @ w / 2 - log_expit(margins).sum()
    w, hinges = np.append(w, b), np.maximum(0, 1 - margins)
    penalty = np.abs(w).sum() if model.penalty == "l1" else w @ w / 2
    return penalty + (hinges if model.loss == "hinge" else hinges**2).sum()


@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC(loss="hinge"), LinearSVC("l1"), LogisticRegression()], ids=str
)
@pytest.mark.parametrize("unit", [1, 1 / 300])
def test_a_duration_between_two_times_is_found(model, unit, rng):
    X, y, _ = start_and_end(rng, 900)
    durations = (X[:, -1] - X[:, -2]) * unit
    X[:, -1] = X[:, -2] + durations
    easy = clone(model).fit(np.c_[X[:, :-2], durations], y)
    dense, sparse = (clone(model).fit(rows, y) for rows in (X, scipy.sparse.csr_array(X)))
    assert dense.converged_ and sparse.converged_
    assert objective(sparse, X, y) == pytest.approx(objective(dense, X, y), rel=1e-4)
    # The same rule is a point of this problem too, so the optimum is no worse.
    easy.coef_ = np.c_[easy.coef_[:, :-1], -easy.coef_[:, -1], easy.coef_[:, -1]]
    assert objective(dense, X, y) <= objective(easy, X, y) * (1 + 1e-4)


def test_a_warm_start_on_such_columns_begins_at_the_optimum(rng):
    X, y, _ = start_and_end(rng, 900)
    model = LogisticRegression(warm_start=True).fit(X := scipy.sparse.csr_array(X), y)
    assert model.n_iter_ > 2 >= model.fit(X, y).n_iter_


@pytest.mark.parametrize(
    ("kernel", "n_empty", "share"),
    [("rbf", 0, 1), ("rbf", 0, 0.3), ("linear", 0, 1), ("linear", 600, 1)],
)
@pytest.mark.slow
def test_a_huge_column_costs_a_sparse_svc_nothing(kernel, n_empty, share, rng):
    X = np.c_[
        rng.normal(size=(400, 5)), np.zeros((400, n_empty)), 1.7e9 * (rng.random(400) < share)
    ]
    y, rows = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=400) > 1, scipy.sparse.csr_array(X)
    model = SVC(kernel=kernel, gamma=0.2, tol=1e-6)
    expected = model.fit(X[:300], y[:300]).decision_function(X[300:])
    assert_allclose(
        model.fit(rows[:300], y[:300]).decision_function(rows[300:]), expected, atol=1e-3
    )


def test_gamma_scale_on_sparse_rows_far_from_the_origin(rng):
    X, y = rng.normal(size=(50, 4)) + 1e9, np.arange(50) % 2
    assert SVC().fit(scipy.sparse.csr_array(X), y).gamma_ == pytest.approx(SVC().fit(X, y).gamma_)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("n_features", [3000, 300_000])
def test_wide_sparse_rows_that_are_large_throughout(loss, n_features, rng):
    rows = rng.lognormal(5, 2, 3000) * (1 + 0.2 * rng.normal(size=(40, 3000)))
    labels, sparse = np.arange(40) % 2, scipy.sparse.csr_array(rows)
    sparse.resize(40, n_features)
    expected = LinearSVC(loss=loss).fit(rows, labels)
    model = LinearSVC(loss=loss).fit(sparse, labels)
    assert model.converged_
    assert (model.coef_**2).sum() == pytest.approx((expected.coef_**2).sum(), rel=1e-3)
