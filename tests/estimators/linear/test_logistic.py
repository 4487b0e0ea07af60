import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    load_wine,
    make_classification,
)
from sklearn.exceptions import ConvergenceWarning

from asv_benchmarks.datasets import Split, text_like
from asv_benchmarks.qualities import log_loss_objective
from fastcls import LogisticRegression


def problem(n_classes, n_rows=300, n_features=9):
    return make_classification(
        n_rows, n_features, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": np.inf},
        {"C": 0.05, "l1_ratio": 1},
        {"C": 0.05, "l1_ratio": 0.5},
        {"fit_intercept": False, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(settings, n_classes, container, rng):
    (X, y), weights = problem(n_classes), rng.uniform(0.5, 2, 300)
    ours = LogisticRegression(**settings, tol=1e-7).fit(container(X), y, weights)
    solver = "saga" if "l1_ratio" in settings else "newton-cg"
    theirs = linear_model.LogisticRegression(
        **settings, solver=solver, tol=1e-10, max_iter=10**5
    ).fit(X, y, weights)
    assert_allclose(ours.predict_proba(container(X)), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)
    if settings.get("l1_ratio") != 1 or n_classes == 2:  # else the optimum is not unique
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
        assert_array_equal(ours.coef_ != 0, theirs.coef_ != 0)


def raw_sets():
    X, y = problem(3, 5000)
    yield X * np.r_[1e4, np.ones(8)] + np.r_[0, 1e4, np.zeros(7)], y
    yield np.c_[X, X[:, 0], np.full(len(X), 7.0), np.arange(len(X)) == 17] + 1e8, y
    yield from (load(return_X_y=True) for load in (load_breast_cancer, load_wine, load_digits))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "data", list(raw_sets()), ids=["scaled", "degenerate", "cancer", "wine", "digits"]
)
def test_defaults_reach_the_optimum_on_raw_columns(data, l1_ratio):
    """A tight fit is shown to be optimal by its slopes, with no other solver to trust."""
    X, y = data
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    tight = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8, max_iter=1000).fit(X, y)
    errors = (tight.predict_proba(X) - np.eye(len(tight.classes_))[y])[:, -len(tight.coef_) :]
    slope = errors.T @ (X - X.mean(axis=0)) + (1 - l1_ratio) * tight.coef_
    residual = np.where(
        tight.coef_ == 0,
        slope - slope.clip(-l1_ratio, l1_ratio),
        slope + l1_ratio * np.sign(tight.coef_),
    )
    assert (np.abs(residual) < 1e-3 * (1 + X.std(axis=0))).all()
    found, best = (log_loss_objective(Split(X, y, X, y), m) for m in (model, tight))
    assert found == pytest.approx(best, 1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_wide_sparse_data(l1_ratio):
    data = text_like(600, 200, 5000, 2)
    ours = LogisticRegression(C=10, l1_ratio=l1_ratio).fit(data.X, data.y)
    theirs = linear_model.LogisticRegression(
        C=10, l1_ratio=l1_ratio, solver="saga", tol=1e-6, max_iter=10**4, random_state=0
    )
    assert log_loss_objective(data, ours) <= log_loss_objective(
        data, theirs.fit(data.X, data.y)
    ) * (1 + 1e-5)


@pytest.mark.parametrize(("name", "error"), [("vowel", 0.513), ("satimage", 0.1625)])
def test_unpenalised_posteriors_are_rs(name, error, real, data_file):
    data, model = real(name), LogisticRegression(penalty=None)
    expected = data_file(f"reference/{name}")["multinom_posterior"]
    assert_allclose(model.fit(data.X, data.y).predict_proba(data.X_test), expected, atol=3e-3)
    assert 1 - model.score(data.X_test, data.y_test) == pytest.approx(error, abs=6e-4)
    assert_allclose(
        model.set_params(tol=1e-8).fit(data.X, data.y).predict_proba(data.X_test),
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("load", [load_wine, load_iris, load_breast_cancer, load_digits])
def test_separable_data_ends_cleanly(load):
    X, y = load(return_X_y=True)
    model = LogisticRegression(penalty=None).fit(X, y)
    assert model.converged_
    assert model.score(X, y) > 0.98
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()


def test_log_odds():
    X, y = problem(3)
    model = LogisticRegression().fit(X, np.array(list("abc"))[y])
    logs = model.predict_log_proba(X)
    assert_allclose(model.log_odds(X), logs - logs[:, [2]], atol=1e-12)
    assert_allclose(model.log_odds(X, "a"), logs - logs[:, [0]], atol=1e-12)
    with pytest.raises(ValueError, match="reference"):
        model.log_odds(X, "z")


def test_warm_start_and_threads():
    X, y = problem(3, 20_000)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(n_jobs=1).fit(X, y).coef_)
    assert model.fit(X, y).n_iter_[0] == 1


@pytest.mark.parametrize("budget", [{"max_iter": 1}, {"max_time": 0}])
def test_budgets(budget):
    with pytest.warns(ConvergenceWarning, match=next(iter(budget))):
        assert not LogisticRegression(**budget).fit(*problem(3)).converged_


@pytest.mark.parametrize(
    "parameters", [{"C": 0}, {"l1_ratio": 2}, {"alpha": -1}, {"solver": "adam"}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        LogisticRegression(**parameters).fit(*problem(2))


def correlated(n_features, strength):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(300, n_features))
    return plain + strength * rng.normal(size=(300, 1)), plain[:, :3].argmax(axis=1)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_features", [5, 900, 3000])
def test_a_dominant_common_factor(n_features, n_classes, l1_ratio):
    """Weights that sum to about 0 cancel the factor, so its strength hardly matters."""
    objectives = []
    for strength in 10, 1e4:
        X, y = correlated(n_features, strength)
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y % n_classes)
        objectives.append(log_loss_objective(Split(X, y % n_classes, X, y), model))
    assert objectives[1] == pytest.approx(objectives[0], 0.02)


@pytest.mark.parametrize("n_features", [900, 3000])
def test_shifted_wide_data_without_an_intercept(n_features):
    X, y = correlated(n_features, 0)
    with_intercept = log_loss_objective(Split(X, y, X, y), LogisticRegression().fit(X, y))
    model = LogisticRegression(fit_intercept=False).fit(X + 1e3, y)
    assert log_loss_objective(Split(X + 1e3, y, X, y), model) == pytest.approx(with_intercept, 0.02)


def test_l1_on_a_year_and_its_square(rng):
    year = rng.uniform(1990, 2020, 500)
    X, y = np.c_[year, year**2], 1 * ((year - 2005) ** 2 + 20 * rng.normal(size=500) > 60)
    free = LogisticRegression(penalty=None).fit(X, y).set_params(C=10, l1_ratio=1)
    model = LogisticRegression(C=10, l1_ratio=1).fit(X, y)
    assert log_loss_objective(Split(X, y, X, y), model) <= log_loss_objective(
        Split(X, y, X, y), free
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("sentinel", [1e9, 1e12])
@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_a_sentinel_on_the_right_side_changes_nothing(n_rows, sentinel, l1_ratio, rng):
    X = rng.normal(size=(n_rows, 5))
    y = X[:, 0] + rng.normal(size=n_rows) > 0
    expected = LogisticRegression(l1_ratio=l1_ratio).fit(X[1:], y[1:]).coef_
    X[0, 0], y[0] = sentinel, True
    assert_allclose(LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_, expected, atol=5e-3)


def test_a_bad_warm_start_is_dropped():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression(warm_start=True).fit(X, y).fit(X * -1e6, y)
    assert_array_equal(model.coef_, LogisticRegression().fit(X * -1e6, y).coef_)


@pytest.mark.parametrize("C", [1e13, 1e15, 1e20])
@pytest.mark.parametrize(("n_features", "n_classes"), [(500, 2), (500, 3), (100, 3)])
def test_a_faint_penalty_converges_as_none_does(C, n_features, n_classes, rng):
    rows, labels = rng.normal(size=(50, n_features)), np.arange(50) % n_classes
    model = LogisticRegression(C=C).fit(rows, labels)
    assert model.converged_
    assert model.predict_proba(rows)[range(50), labels].min() > 1 - 1e-8


@pytest.mark.parametrize(("alpha", "C"), [(4.0, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C):
    data = problem(3)
    found = LogisticRegression(alpha=alpha, solver="auto").fit(*data)
    assert_allclose(found.coef_, LogisticRegression(C=C, solver="newton-cd").fit(*data).coef_)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_float32_rows_get_float32_weights_unless_that_would_move_a_score(n_classes, container, rng):
    X, y = rng.normal(size=(500, 4)), rng.integers(0, n_classes, 500)
    X[:, 0] += y
    for rows, dtype in (X + 1000, "f4"), (np.c_[X[:, :1] + 1e5 * X[:, 1:2], 1e5 * X[:, 1:]], "f8"):
        rows = container(rows.astype("f4"))
        model, exact = (LogisticRegression().fit(own, y) for own in (rows, rows.astype(float)))
        assert model.coef_.dtype == dtype
        assert_allclose(model.predict_proba(rows), exact.predict_proba(rows), atol=1e-3)
