"""What holds for every `fit_` function of the backend."""

import dataclasses
import inspect
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcls
from fastcls import kernels
from tests.kernels import labelled

# Each with its estimator, and settings that both take.
FITS = {
    "fit_neighbors": ("KNeighborsClassifier", {"n_neighbors": 7, "weights": "distance"}),
    "fit_dann": ("DANNClassifier", {"epsilon": 0.5}),
    "fit_svm": ("SVC", {"C": 3.0, "probability": True}),
    "fit_kernel_perceptron": ("KernelPerceptron", {"gamma": 0.3}),
    "fit_linear_svm": ("LinearSVC", {"C": 0.1}),
    "fit_logistic": ("LogisticRegression", {"C": 0.1}),
    "fit_perceptron": ("Perceptron", {"average": True}),
    "fit_mlp": ("MLPClassifier", {"hidden_layer_sizes": (9,), "max_iter": 30}),
    "fit_golub": ("GolubClassifier", {"n_genes": 4}),
    "fit_kmeans": ("KMeansPrototypeClassifier", {"n_prototypes": 3}),
    "fit_lvq": ("LVQClassifier", {"rule": "olvq1"}),
    "fit_lda": ("LinearDiscriminantAnalysis", {"shrinkage": 0.2}),
    "fit_qda": ("QuadraticDiscriminantAnalysis", {"reg_param": 0.1}),
    "fit_fda": ("FlexibleDiscriminantAnalysis", {"basis": "polynomial"}),
    "fit_pda": ("PenalizedDiscriminantAnalysis", {"alpha": 2.0}),
    "fit_mixture": ("GaussianMixtureClassifier", {"n_components": 2}),
    "fit_parzen": ("ParzenClassifier", {"bandwidth": 0.8}),
    "fit_tree": ("DecisionTreeClassifier", {"max_depth": 4}),
    "fit_forest": ("RandomForestClassifier", {"n_estimators": 9, "min_samples_leaf": 2}),
    "fit_adaboost": ("AdaBoostClassifier", {"n_estimators": 9}),
    "fit_boosting": ("HistGradientBoostingClassifier", {"max_iter": 9}),
    "fit_gaussian_process": ("GaussianProcessClassifier", {"optimizer": None}),
}
# These matter only beside some value of another.
CONDITIONAL = {
    "fit_neighbors": ["p"],
    "fit_perceptron": ["validation_fraction"],
    "fit_mlp": ["validation_fraction"],
    "fit_fda": ["n_knots", "n_landmarks", "gamma", "max_terms"],
    "fit_pda": ["image_shape", "n_knots", "n_landmarks", "gamma"],
    "fit_mixture": ["max_components"],
    "fit_parzen": ["n_neighbors"],
    "fit_forest": ["bootstrap_features"],
    "fit_boosting": ["validation_fraction", "scorer"],
    "fit_gaussian_process": ["random_state"],
}
each_fit = pytest.mark.parametrize("name", FITS)
X, y = labelled(np.random.default_rng(0), 240, 5, 3)
weights = 1.0 + np.arange(len(y)) % 3


def settings_of(name):
    is_random = "random_state" in inspect.signature(getattr(kernels, name)).parameters
    return FITS[name][1] | ({"random_state": 3} if is_random else {})


def fitted(name, rows=X, labels=y % 2, **given):
    return getattr(kernels, name)(rows, labels, **settings_of(name) | given)


def test_none_is_left_out():
    assert {name for name in kernels.__all__ if name.startswith("fit_")} == {
        *FITS,
        "fit_range_scaler",
    }


@each_fit
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_gives_its_estimators_answers(name, n_classes):
    if name == "fit_gaussian_process" and n_classes > 2:
        with pytest.raises(ValueError, match="two classes"):
            fitted(name, X, y)
        return
    labels, estimator = y % n_classes, getattr(fastcls, FITS[name][0])(**settings_of(name))
    if "shrinkage" in FITS[name][1]:
        estimator.set_params(solver="eigen")
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(X, labels, sample_weight=weights)
    model, queries = fitted(name, X, labels, sample_weight=weights), X + 0.1
    scores = model.decision_function(queries)
    assert scores.shape == (len(X), n_classes)
    assert_array_equal(
        model.predict(queries),
        (model.predict_proba(queries) if hasattr(model, "predict_proba") else scores).argmax(
            axis=1
        ),
    )
    assert_array_equal(model.predict(queries), estimator.predict(queries))
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(queries), estimator.predict_proba(queries), atol=1e-12)


@each_fit
def test_its_model_is_a_frozen_record_that_pickles(name):
    rows = X.copy()
    model = fitted(name, rows.tolist())
    expected = model.decision_function(X)
    assert type(model).__name__ in kernels.__all__
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.domain = None
    for twin in pickle.loads(pickle.dumps(model)), dataclasses.replace(model), fitted(name, rows):
        assert_array_equal(rows, X)
        assert_array_equal(twin.decision_function(X, n_jobs=1), expected)
    rows[:] = 0
    assert_array_equal(twin.decision_function(X), expected)


@each_fit
def test_a_class_without_rows_is_never_predicted(name):
    labels = np.ones_like(y) if name == "fit_gaussian_process" else y % 2 * 2
    assert set(fitted(name, X, labels).predict(3 * X)) == set(labels)


@each_fit
def test_bad_arrays_are_named(name):
    for rows, labels, given, message in [
        (X[0], y % 2, {}, "X"),
        *[(np.where(X > 2, np.inf, X), y % 2, {}, "infinity")] * (name != "fit_boosting"),
        (X, y[1:] % 2, {}, "y"),
        (X, None, {}, "y"),
        (X, y % 2 - 1, {}, "y"),
        (X, y / 2, {}, "y"),
        (X, y * 10**9, {}, "y"),
        (X, y % 2, {"sample_weight": -weights}, "sample_weight"),
        (X, y % 2, {"sample_weight": 0 * weights}, "sample_weight"),
        (X, y % 2, {"sample_weight": weights[1:]}, "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(name, rows, labels, **given)
    model = fitted(name)
    for queries in X[:, 1:], X[0], X[:0], *[np.full((2, 5), np.inf)] * (name != "fit_boosting"):
        with pytest.raises(ValueError, match="X"):
            model.predict(queries)


@each_fit
def test_a_bad_setting_is_named_unless_nothing_uses_it(name):
    expected = fitted(name).decision_function(X)
    for setting in list(inspect.signature(getattr(kernels, name)).parameters)[2:]:
        try:
            model = fitted(name, **{setting: "nonsense"})
        except (ValueError, TypeError) as reason:
            assert setting in str(reason)
        else:
            assert setting in CONDITIONAL.get(name, ())
            assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize(
    "name", ["fit_logistic", "fit_perceptron", "fit_mlp", "fit_lvq", "fit_boosting"]
)
def test_a_start_is_checked_and_left_as_it_was(name):
    start = fitted(name)
    before = pickle.dumps(start)
    assert fitted(name, start=start).predict(X).shape == y.shape
    assert pickle.dumps(start) == before
    with pytest.raises(ValueError, match=r"features|start"):
        fitted(name, X[:, 1:], start=start)


def test_no_fit_needs_scikit_learn(python):
    code = f"""
        import sys
        import numpy as np
        from fastcls import kernels
        X = np.random.default_rng(0).normal(size=(99, 5))
        for name, (_, settings) in {FITS}.items():
            getattr(kernels, name)(X, X[:, 0] > 0, **settings).predict(X)
        print("sklearn" in sys.modules)
    """
    assert python(code) == "False"
