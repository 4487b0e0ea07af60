import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_classification
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVR

import fastcls
from fastcls import FlexibleDiscriminantAnalysis as FDA
from fastcls import LinearDiscriminantAnalysis
from fastcls import PenalizedDiscriminantAnalysis as PDA
from tests.quality.data import circles

X, y = make_classification(300, 9, n_informative=6, n_redundant=0, n_classes=4, random_state=0)
BASES = ["linear", "polynomial", "spline", "kernel", "mars"]
MODELS = {
    "fda1": lambda _: FDA("linear", alpha=0),
    "fda2": lambda _: FDA(degree=2, alpha=0),
    "pda_identity": lambda alpha: PDA(alpha=alpha),
    "pda_diff2": lambda alpha: PDA("second_difference", alpha=alpha),
}


@pytest.mark.parametrize(
    ("name", "key"),
    [
        (name, key)
        for name in ("vowel", "satimage", "phoneme")
        for key in MODELS
        if (name, key) != ("phoneme", "fda2")
    ],
)
def test_agrees_with_r(name, key, real, data_file):
    data, expected = real(name), data_file(f"reference/{name}")
    model = MODELS[key](expected.get(f"{key}_lambda", np.zeros(1)).item()).fit(data.X, data.y)
    assert_allclose(model.predict_proba(data.X_test), expected[f"{key}_posterior"], atol=1e-6)
    assert_allclose(model.eigenvalues_, expected[f"{key}_values"], atol=1e-7)
    assert_allclose(
        100 * model.explained_variance_ratio_.cumsum(), expected[f"{key}_percent_explained"], 1e-6
    )
    assert_allclose(model.df_ + key.startswith("fda"), expected[f"{key}_df"], 1e-5)
    error = 1 - model.set_params(n_components=2).fit(data.X, data.y).score(data.X_test, data.y_test)
    assert error == pytest.approx(expected[f"{key}_test_error_by_dim"][1])


def test_degrees_of_freedom_set_alpha(real, data_file):
    data, expected = real("phoneme"), data_file("reference/phoneme")
    model = PDA("second_difference", df=30).fit(data.X, data.y)
    assert model.df_ == pytest.approx(30)
    assert_allclose(model.alpha_, expected["pda_diff2_df_lambda"], 1e-3)


def test_vowel(real):
    data = real("vowel")
    errors = [
        1 - m.fit(data.X, data.y).score(data.X_test, data.y_test)
        for m in (FDA(degree=2, alpha=0), FDA("mars", degree=2))
    ]
    assert errors[0] == pytest.approx(0.439, abs=5e-4)
    assert errors[1] <= 0.45


def test_linear_without_a_penalty_is_lda():
    lda = LinearDiscriminantAnalysis().fit(X, y)
    for model in FDA("linear", alpha=0), FDA(LinearRegression()), PDA(alpha=0):
        assert_allclose(model.fit(X, y).predict_proba(X), lda.predict_proba(X), atol=1e-9)
        assert_allclose(model.transform(X), lda.transform(X), atol=1e-9)


def test_it_is_optimal_scoring():
    """The rule as it is usually stated: regress the scores, then weigh by 1 / (r^2 (1 - r^2))."""
    model = FDA("linear", alpha=50, priors=[0.1, 0.2, 0.3, 0.4]).fit(X, y)
    scores = model.scores_[y]
    assert_allclose(scores.T @ scores / len(y), np.eye(3), atol=1e-9)
    ridge = Ridge(50).fit(X, scores)
    eta = ridge.predict(X)
    r2 = (((scores - eta) ** 2).sum(axis=0) + 50 * (ridge.coef_**2).sum(axis=1)) / len(y)
    assert_allclose(1 - r2, model.eigenvalues_)
    centroids = np.array([eta[y == c].mean(axis=0) for c in range(4)])
    joint = model.priors_ * np.exp(
        -(((eta[:, None] - centroids) ** 2) / (r2 * (1 - r2))).sum(axis=2) / 2
    )
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)
    assert_allclose(
        FDA(Ridge(50), priors=model.priors).fit(X, y).predict_proba(X),
        model.predict_proba(X),
        atol=1e-9,
    )


@pytest.mark.parametrize("penalty", ["ridge", "second_difference"])
def test_alpha_minimises_generalised_cross_validation(penalty):
    omega = np.eye(9) if penalty == "ridge" else (bend := np.diff(np.eye(9), 2)) @ bend.T
    rows, indicators = X - X.mean(axis=0), np.eye(4)[y] / np.sqrt(np.bincount(y))

    def score(alpha):
        hat = rows @ np.linalg.solve(rows.T @ rows + alpha * omega, rows.T) + 1 / len(y)
        return ((indicators - hat @ indicators) ** 2).sum() / (1 - hat.trace() / len(y)) ** 2

    assert score(PDA(penalty).fit(X, y).alpha_) <= 1.00001 * min(
        map(score, np.geomspace(0.01, 1e5, 60))
    )


@pytest.mark.parametrize("basis", [*BASES[1:], SVR()], ids=str)
def test_curved_boundaries(basis):
    rows, labels = make_circles(1000, noise=0.1, factor=0.5, random_state=0)
    assert FDA(basis).fit(rows[:500], labels[:500]).score(rows[500:], labels[500:]) > 0.96


@pytest.mark.parametrize("basis", BASES)
def test_weights_units_and_constants(basis, rng):
    weights = rng.integers(0, 4, len(y))
    expected = FDA(basis).fit(X, y, weights).predict_proba(X)
    assert_allclose(
        FDA(basis).fit(X.repeat(weights, 0), y.repeat(weights)).predict_proba(X),
        expected,
        atol=1e-6,
    )
    for rows in X * 1e-6, X * 1e6, X + 1e4:
        assert_allclose(FDA(basis).fit(rows, y, weights).predict_proba(rows), expected, atol=1e-5)
    rows = np.c_[X, np.full(len(y), 0.1), X[:, 0] > 0, X[:, 1]]
    assert FDA(basis).fit(rows, y).score(rows, y) > 0.5
    assert_allclose(
        FDA(basis).fit(np.ones((4, 2)), [0, 1, 1, 1]).predict_proba([[1, 2]]), [[0.25, 0.75]]
    )


@pytest.mark.parametrize("model", [FDA(), FDA("spline"), FDA("linear"), PDA()], ids=str)
def test_wide_data(model, real):
    data = real("golub")
    assert model.fit(data.X, data.y).score(data.X_test, data.y_test) > 0.8


def test_penalties():
    line = np.diff(np.eye(3)) @ np.diff(np.eye(3)).T
    laplacian = np.kron(line, np.eye(3)) + np.kron(np.eye(3), line)
    expected = PDA("laplacian", alpha=30).fit(X, y).predict_proba(X)
    for matrix in laplacian @ laplacian, scipy.sparse.csr_array(laplacian @ laplacian):
        assert_allclose(PDA(matrix, alpha=30).fit(X, y).predict_proba(X), expected)


def test_a_transformer_as_the_basis():
    expected = FDA(degree=2, alpha=0).fit(X, y).predict(X)
    for basis in PolynomialFeatures(), "polynomial":
        assert_array_equal(PDA(basis=basis, alpha=0).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FDA("x"), "basis"),
        (FDA(alpha=-1), "alpha"),
        (FDA(alpha=1, df=2), "Only one"),
        (FDA(Ridge(), alpha=1), "regressor"),
        (FDA(n_components=4), "n_components"),
        (FDA(degree=0), "degree"),
        (PDA("second_difference", df=2), "df must be above 2"),
        (PDA(np.eye(3)), "shape"),
        (PDA(-np.eye(9)), "semi-definite"),
        (PDA("laplacian", image_shape=(2, 4)), "image_shape"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_too_large_a_basis_is_refused(rng):
    with pytest.raises(MemoryError, match="monomials"):
        FDA(degree=5).fit(rng.normal(size=(9, 900)), np.arange(9) % 2)


@pytest.mark.parametrize(("model", "size"), [(FDA(), 45), (PDA(), 200)], ids=str)
def test_one_huge_column(model, size, rng):
    labels = np.arange(600) % 2
    rows = rng.normal(size=(600, size)) + labels[:, None] * (np.arange(size) < 10)
    expected = model.fit(rows[:80], labels[:80]).score(rows[80:], labels[80:])
    rows[:, -1] *= 1e8
    assert model.fit(rows[:80], labels[:80]).score(rows[80:], labels[80:]) > max(
        0.75, expected - 0.03
    )


@pytest.mark.parametrize("basis", ["auto", "spline", "kernel", "mars"])
@pytest.mark.parametrize("value", [100, -1e9])
def test_one_wild_cell_costs_nothing(basis, value, rng):
    rows, labels, _ = circles(rng, 2000)
    rows[0, 0] = value
    assert FDA(basis).fit(rows[:1000], labels[:1000]).score(rows[1000:], labels[1000:]) > 0.97


def test_rare_classes_far_out_are_not_taken_for_wild_values(rng):
    labels = np.repeat([0, 1, 2], [3000, 8, 8])
    rows = rng.normal(size=(len(labels), 2)) + 50 * labels[:, None]
    assert FDA().fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (FDA("linear", degree=2), "degree"),
        (FDA("mars", n_knots=4), "n_knots"),
        (FDA(gamma=0.1), "gamma"),
        (PDA(image_shape=(3, 3)), "image_shape"),
        (fastcls.ParzenClassifier(n_neighbors=3), "n_neighbors"),
        (fastcls.GaussianMixtureClassifier(max_components=3), "max_components"),
    ],
)
def test_a_parameter_without_effect_is_named(model, name):
    with pytest.warns(UserWarning, match=f"does not use {name}"):
        model.fit(X, y)
