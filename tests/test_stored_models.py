"""A model stored by a release opens in every later one, and gives the same answers.

`python -m tests.test_stored_models` stores those that the current state version still lacks.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import PolynomialFeatures

import fastcls
from fastcls.estimators.common.migrations import STATE_VERSION
from tests.estimators.common.test_contract import ESTIMATORS, TRANSFORMERS, X, queries, scores, y

# Some hold a member of scikit-learn's, which warns of any other version.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FOLDER = Path(__file__).parent / "stored"
METHODS = "predict", "predict_proba", "decision_function", "transform"
ATTRIBUTES = "estimators_samples_", "feature_importances_", "coef_", "oob_score_"


def training_data(kind):
    """The arguments of `fit`, and some queries."""
    rows, labels, weights = np.r_[X[:60, :4], queries[:10, :4]], y[:60], None
    if "wide" in kind:
        rows, labels = np.r_[X[:9], queries[:10]], np.arange(9) % 3
    if "binary" in kind:
        labels = labels == 1
    if "text" in kind:
        labels = np.array(["z", "b", "k"])[labels]
    if "multilabel" in kind:
        labels = np.c_[labels == 0, labels > 0, labels == 2] * 1
    if "weighted" in kind:
        weights = np.arange(len(labels)) % 4 * (1 + 20 * (np.arange(len(labels)) == 1))
    if "absent" in kind:
        weights = labels != 1
    if "repeated" in kind:
        rows[30:60] = rows[:30]
        labels = np.tile(labels[:30], 2)
    if "float32" in kind:
        rows = rows.astype(np.float32)
    if "categorical" in kind:
        rows[:, 0] = np.abs(rows[:, 0]).round()
        rows[::7, 1] = np.nan
    if "gram" in kind:
        rows = rows @ rows[:60].T
    if "sparse" in kind:
        rows = scipy.sparse.csr_array(rows * (np.abs(rows) > 1))
    training = rows[: len(labels)]
    if "named" in kind:
        training = pd.DataFrame(training, columns=list("abcd"))
    return (training, labels, weights), rows[len(labels) :]


def variants():
    """Models whose state differs in kind from that of the plain ones, and their data's kind."""
    f = fastcls
    flexible, mixture = f.FlexibleDiscriminantAnalysis, f.GaussianMixtureClassifier
    stump = f.DecisionTreeClassifier(max_depth=1)
    return {
        "knn": (f.KNeighborsClassifier(weights="distance"), ["sparse", "float32 weighted"]),
        "knn-outputs": (f.KNeighborsClassifier(), ["multilabel"]),
        "knn-graph": (f.KNeighborsTransformer(), ["sparse"]),
        "dann": (f.DANNClassifier(), ["float32 weighted"]),
        "svc": (f.SVC(), ["sparse", "float32", "weighted binary", "repeated", "absent"]),
        "svc-linear": (f.SVC(kernel="linear"), ["text", "sparse"]),
        "svc-ovr": (f.SVC(kernel="poly", multiclass="ovr", probability=True), ["plain"]),
        "svc-precomputed": (f.SVC(kernel="precomputed"), ["gram"]),
        "svc-probability": (f.SVC(probability=True, class_weight={0: 9}), ["plain", "binary"]),
        "linear-svc": (f.LinearSVC(fit_intercept=False), ["sparse", "binary"]),
        "logistic": (f.LogisticRegression(), ["sparse", "float32 absent", "named binary"]),
        "perceptron": (f.Perceptron(penalty="l1"), ["sparse weighted"]),
        "mlp": (f.MLPClassifier(3, tol=0.1), ["float32", "sparse", "multilabel"]),
        "lvq": (f.LVQClassifier(2, rule="glvq"), ["float32 weighted"]),
        "golub": (f.GolubClassifier(2, multiclass="ovr"), ["weighted"]),
        "lda": (f.LinearDiscriminantAnalysis(), ["wide", "weighted", "float32 binary"]),
        "lda-auto": (f.LinearDiscriminantAnalysis("lsqr", "auto"), ["plain"]),
        "qda": (f.QuadraticDiscriminantAnalysis(), ["wide", "weighted", "absent"]),
        "qda-shrunk": (f.QuadraticDiscriminantAnalysis(shrinkage=0.3), ["wide"]),
        **{
            f"fda-{basis}": (flexible(basis), ["weighted"])
            for basis in ("linear", "polynomial", "spline", "mars")
        },
        "fda-kernel": (flexible("kernel", n_landmarks=12), ["float32"]),
        "fda-regressor": (flexible(Ridge()), ["plain"]),
        "pda-transformer": (f.PenalizedDiscriminantAnalysis(basis=PolynomialFeatures()), ["plain"]),
        **{
            f"mixture-{shape}": (mixture(2, covariance_type=shape), ["weighted"])
            for shape in ("full", "tied", "diag", "spherical", "shared")
        },
        "parzen-local": (f.ParzenClassifier("local", n_neighbors=3), ["float32 weighted"]),
        "tree": (f.DecisionTreeClassifier(max_depth=3), ["float32 categorical weighted"]),
        "forest": (f.RandomForestClassifier(3, max_depth=2), ["weighted", "text"]),
        "forest-many-draws": (
            f.RandomForestClassifier(2, max_depth=2, max_samples=2000),
            ["weighted"],
        ),
        "bagging": (f.BaggingClassifier(stump, 3, max_features=2), ["text weighted"]),
        "bagging-bayes": (f.BaggingClassifier(GaussianNB(), 2), ["text"]),
        "bagging-svc": (f.BaggingClassifier(f.LinearSVC(), 2), ["text"]),
        "adaboost-bayes": (f.AdaBoostClassifier(GaussianNB(), n_estimators=2), ["text"]),
        "boosting": (
            f.HistGradientBoostingClassifier(
                max_iter=2, min_samples_leaf=5, categorical_features=[0]
            ),
            ["categorical", "categorical binary weighted"],
        ),
        "process-inducing": (
            f.GaussianProcessClassifier(RBF(3.0, "fixed"), n_inducing=5),
            ["binary weighted", "plain"],
        ),
        "one-vs-rest": (f.OneVsRestClassifier(f.LogisticRegression()), ["multilabel"]),
    }


VARIANTS = {
    f"{name}-{kind.replace(' ', '-')}": (model, kind)
    for name, (model, kinds) in variants().items()
    for kind in kinds
}


def path_for(name, folder=FOLDER):
    return folder / f"{name}-v{STATE_VERSION}.pickle"


def labels_from(model, rows):
    return model.predict(rows) if is_classifier(model) else None


def answers(model, rows):
    if hasattr(model, "feature_names_in_"):
        rows = pd.DataFrame(rows, columns=model.feature_names_in_)
    found = {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
    found |= {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    return {
        name: a.toarray() if hasattr(a, "toarray") else np.array(a) for name, a in found.items()
    }


def test_every_class_and_variant_is_stored():
    assert all(path_for(name).exists() for name in fastcls.__all__)
    assert all(path_for(name, FOLDER / "variants").exists() for name in VARIANTS)


@pytest.mark.slow
def test_they_open_on_another_cpu(python):
    code = """
        import pytest
        options = ["-q", "-p", "no:cacheprovider", "-k", "model_answers_as_it_did"]
        raise SystemExit(pytest.main([*options, "tests/test_stored_models.py"]))
    """
    assert " passed" in python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_stored_model_answers_as_it_did(path):
    model, rows, labels, values = pickle.loads(path.read_bytes())
    assert_array_equal(labels_from(model, rows), labels)
    assert_allclose(scores(model, rows), values, 1e-9, 1e-9)
    if hasattr(model, "partial_fit"):
        assert np.isfinite(scores(model.partial_fit(rows, labels), rows)).all()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("variants/*")), ids=lambda path: path.stem)
def test_a_stored_variant_answers_as_it_did(path):
    model, rows, expected = pickle.loads(path.read_bytes())
    found = answers(pickle.loads(pickle.dumps(model)), rows)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            tolerance = 1e-5 if rows.dtype == np.float32 else 1e-9
            assert_allclose(found[name], values, tolerance, tolerance, err_msg=name)
        else:
            assert_array_equal(found[name], values, name)
    assert clone(model).get_params().keys() == model.get_params().keys()


if __name__ == "__main__":
    for estimator in ESTIMATORS + TRANSFORMERS:
        if not (path := path_for(type(estimator).__name__)).exists():
            model, rows = clone(estimator).fit(X[:60, :4], y[:60]), queries[:10, :4].copy()
            path.write_bytes(
                pickle.dumps((model, rows, labels_from(model, rows), scores(model, rows)), 4)
            )
    for name, (estimator, kind) in VARIANTS.items():
        if not (path := path_for(name, FOLDER / "variants")).exists():
            (training, labels, weights), rows = training_data(kind)
            model = clone(estimator)
            if "random_state" in model.get_params():
                model.set_params(random_state=0)
            model.fit(training, labels, **{} if weights is None else {"sample_weight": weights})
            path.write_bytes(pickle.dumps((model, rows, answers(model, rows)), 4))
