"""Covariances that rest on about as many distinct rows as features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import discriminant_analysis
from sklearn.base import clone

import fastcls
from fastcls import LinearDiscriminantAnalysis as LDA
from fastcls import QuadraticDiscriminantAnalysis as QDA
from tests.quality.data import start_and_end, three_classes

MODELS = [
    LDA(),
    QDA(),
    fastcls.GaussianMixtureClassifier(random_state=0),
    fastcls.GaussianMixtureClassifier(covariance_type="tied", random_state=0),
    fastcls.GaussianMixtureClassifier(covariance_type="shared", random_state=0),
    fastcls.FlexibleDiscriminantAnalysis(),
    fastcls.PenalizedDiscriminantAnalysis(),
]
each = pytest.mark.parametrize("model", MODELS, ids=str)


def problem(n_features):
    X, y, _ = three_classes(np.random.default_rng(1), 2600, n_features)
    return X[:1600], y[:1600], (X[1600:], y[1600:])


@pytest.mark.parametrize(
    ("model", "n_rows"), [(LDA(), 200), (LDA(), 203), (QDA(), 600), (MODELS[2], 200)], ids=str
)
def test_as_many_rows_as_features(model, n_rows):
    X, y, test = problem(200)
    assert clone(model).fit(X[:n_rows], y[:n_rows]).score(*test) > 0.8


@each
def test_no_further_row_wrecks_the_model(model):
    X, y, test = problem(40)
    scores = [
        clone(model).fit(X[:n], y[:n]).score(*test) for n in [*range(36, 48), *range(48, 260, 7)]
    ]
    assert min(scores) > 0.72


@each
@pytest.mark.parametrize("weight", [2, 1e6])
def test_weights_and_repeats_are_no_new_evidence(model, weight):
    X, y, (queries, _) = problem(60)
    for n_rows in 62, 170:
        rows, labels = X[:n_rows], y[:n_rows]
        expected = clone(model).fit(rows, labels).predict_proba(queries)
        weighted = clone(model).fit(rows, labels, np.full(n_rows, weight))
        repeated = clone(model).fit(np.r_[rows, rows], np.r_[labels, labels])
        assert_allclose(weighted.predict_proba(queries), expected, atol=1e-5)
        assert_allclose(repeated.predict_proba(queries), expected, atol=1e-5)


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_a_batch_that_comes_again_is_no_new_evidence(kind):
    X, y, (queries, _) = problem(60)
    model = kind()
    for _ in range(3):
        model.partial_fit(X[:40], y[:40], [0, 1, 2]).partial_fit(X[40:70], y[40:70])
    expected = kind().fit(X[:70], y[:70]).predict_proba(queries)
    assert_allclose(model.predict_proba(queries), expected, atol=1e-6)


@pytest.mark.parametrize(("kind", "n_rows"), [(LDA, 60), (QDA, 180)])
def test_from_two_rows_a_feature_the_textbook_model_stays(kind, n_rows, rng):
    X, y = rng.normal(size=(n_rows, 30)), np.arange(n_rows) % 3
    textbook = getattr(discriminant_analysis, kind.__name__)().fit(X, y)
    assert_allclose(kind().fit(X, y).predict_proba(X / 2), textbook.predict_proba(X / 2), atol=1e-8)


@pytest.mark.parametrize("n_queries", [1, 257])
def test_constant_rows_give_the_priors(n_queries):
    model = QDA().fit(np.ones((12, 3)), np.arange(12) < 3)
    assert_allclose(model.predict_proba(np.zeros((n_queries, 3))), [[0.75, 0.25]] * n_queries)


@pytest.mark.parametrize("model", [QDA(), MODELS[2]], ids=str)
@pytest.mark.parametrize("n_rows", [70, 1000])
def test_a_direction_that_is_really_thin_stays_so(model, n_rows, rng):
    X, y, _ = start_and_end(rng, 2000, 6)
    X = np.c_[X, rng.normal(size=(2000, 14))]
    assert clone(model).fit(X[:n_rows], y[:n_rows]).score(X[1000:], y[1000:]) > 0.7


def test_a_component_stays_on_its_identifier(rng):
    X, y = rng.normal(size=(4000, 3)), np.arange(4000) % 400 % 130 == 9
    X[:, 0] = np.arange(4000) % 400
    model = fastcls.GaussianMixtureClassifier(4, random_state=0).fit(X[:3200], y[:3200])
    assert model.predict(X[3200:])[y[3200:]].mean() > 0.7
