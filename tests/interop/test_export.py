import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcls
from fastcls import to_sklearn
from fastcls.estimators.trees.sklearn_tree import HAS_CATEGORIES
from fastcls.interop.namesakes import ORIGINALS
from fastcls.kernels.data.sparse_rows import dense
from tests.models import ESTIMATORS, TRANSFORMERS

ROWS, CLASSES = make_classification(400, 6, n_informative=4, n_classes=3, random_state=0)
ROWS = ROWS.astype("f4").astype(float)  # scikit-learn's trees round to float32
X, y, queries = ROWS[:300], np.array(["z", "b", "k"])[CLASSES[:300]], ROWS[300:]
METHODS = "predict_proba", "decision_function", "transform"
NAMESAKES = [model for model in ESTIMATORS + TRANSFORMERS if type(model).__name__ in ORIGINALS]


def linear_kernel(rows, others):
    return rows @ others.T


def assert_converts(model, rows=queries):
    twin = to_sklearn(model)
    stored = pickle.dumps(twin)
    assert b"fastcls" not in stored
    twin = pickle.loads(stored)
    if hasattr(model, "predict"):
        assert_array_equal(dense(twin.predict(rows)), dense(model.predict(rows)))
    for name in METHODS:
        if hasattr(twin, name):
            found, expected = (dense(getattr(own, name)(rows)) for own in (twin, model))
            assert_allclose(
                np.hstack(found) if type(found) is list else found,
                np.hstack(expected) if type(found) is list else expected,
                1e-4,
                1e-4,
                err_msg=name,
            )
    return twin


def test_every_namesake_is_tried():
    assert {type(model).__name__ for model in NAMESAKES} == ORIGINALS.keys()


@pytest.mark.parametrize("model", NAMESAKES, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("kind", ["three classes", "two classes", "frame"])
def test_every_namesake(model, kind):
    labels = y == "b" if kind == "two classes" else y
    rows, others = (
        pd.DataFrame(own, columns=[*"abcdef"]) if kind == "frame" else own for own in (X, queries)
    )
    model = clone(model).fit(rows, labels)
    if type(model) is fastcls.OneVsOneClassifier and kind == "two classes":
        assert_array_equal(to_sklearn(model, exact=False).predict(others), model.predict(others))
    else:
        assert type(assert_converts(model, others)) is ORIGINALS[type(model).__name__]


@pytest.mark.parametrize(
    "model",
    [
        fastcls.SVC(kernel="linear"),
        fastcls.SVC(kernel="poly", degree=2, coef0=1, class_weight="balanced"),
        fastcls.SVC(kernel=linear_kernel),
        fastcls.SVC(decision_function_shape="ovo", break_ties=False),
        fastcls.LinearSVC(fit_intercept=False),
        fastcls.LogisticRegression(alpha=3.0, solver="auto"),
        fastcls.LinearDiscriminantAnalysis("eigen", "auto", n_components=1),
        fastcls.QuadraticDiscriminantAnalysis(shrinkage=0.3),
        fastcls.GaussianProcessClassifier(RBF(4.0, "fixed")),
        fastcls.BaggingClassifier(fastcls.SVC(), 3, max_features=4),
        fastcls.BaggingClassifier(GaussianNB(), 3),
        fastcls.BaggingClassifier(max_samples=3, max_features=3, random_state=0),
        fastcls.AdaBoostClassifier(fastcls.LogisticRegression(), n_estimators=3),
        fastcls.OneVsRestClassifier(fastcls.LogisticRegression()),
        fastcls.OutputCodeClassifier(GaussianNB(), random_state=0),
        fastcls.OutputCodeClassifier(Ridge(), random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_with_weights(model):
    assert_converts(clone(model).fit(X, y, sample_weight=1 + np.arange(len(y)) % 3))


@pytest.mark.parametrize(
    "kind", [fastcls.LinearDiscriminantAnalysis, fastcls.QuadraticDiscriminantAnalysis]
)
def test_more_features_than_rows(kind, rng):
    rows = rng.normal(size=(50, 40))
    assert_converts(kind().fit(rows[:30], np.arange(30) % 3), rows)


@pytest.mark.parametrize("stays_sparse", [True, pytest.param(False, marks=pytest.mark.densifies)])
@pytest.mark.parametrize(
    "model",
    [
        fastcls.SVC(),
        fastcls.SVC(kernel="linear"),
        fastcls.RandomForestClassifier(5),
        fastcls.KNeighborsClassifier(),
    ],
    ids=str,
)
def test_sparse_rows(model, stays_sparse):
    rows = scipy.sparse.csr_array(ROWS * (np.arange(ROWS.size).reshape(ROWS.shape) % 5 > 0))
    assert_converts(clone(model).fit(rows[:300], y), rows[300:])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        fastcls.ExtraTreesClassifier(5),
        fastcls.KNeighborsClassifier(),
        fastcls.MLPClassifier(9, max_iter=20),
        fastcls.OneVsRestClassifier(fastcls.LinearSVC()),
    ],
    ids=str,
)
def test_several_labels(model):
    assert_converts(clone(model).fit(X, 1 * (X[:, :3] > 0)))


@pytest.mark.parametrize("container", ["frame", "array"])
@pytest.mark.parametrize(
    "kind",
    [
        fastcls.HistGradientBoostingClassifier,
        fastcls.DecisionTreeClassifier,
        fastcls.RandomForestClassifier,
    ],
)
def test_categories_and_missing_values(kind, container, rng):
    frame = pd.DataFrame({"size": ROWS[:, 0], "town": rng.choice([*"edcba", None], 400)})
    frame.loc[::7, "size"], frame.loc[390:, "town"] = np.nan, "unseen"
    labels = frame["town"].isin(["a", "d", None]) ^ (frame["size"] > 1)
    rows = frame if container == "frame" else frame.to_numpy()
    model = kind(categorical_features=[1]).fit(rows[:300], labels[:300])
    if HAS_CATEGORIES or kind is fastcls.HistGradientBoostingClassifier:
        assert_converts(model, rows[300:])
    else:
        with pytest.raises(ValueError, match=r"1\.10"):
            to_sklearn(model)


def test_models_inside_others():
    members = [("svc", fastcls.SVC()), ("tree", fastcls.DecisionTreeClassifier(max_depth=3))]
    pipeline = Pipeline([("scale", StandardScaler()), ("last", fastcls.LinearSVC())])
    for model in [
        GridSearchCV(pipeline, {"last": [fastcls.SVC(), fastcls.LogisticRegression()]}, cv=2),
        VotingClassifier(members),
        StackingClassifier(members, fastcls.LogisticRegression(), cv=2),
        CalibratedClassifierCV(fastcls.LinearSVC(), cv=2),
        make_pipeline(
            fastcls.KNeighborsTransformer(), fastcls.KNeighborsClassifier(metric="precomputed")
        ),
    ]:
        before = pickle.dumps(model.fit(X, y))
        clone(assert_converts(model)).fit(X, y)
        assert b"fastcls" in before == pickle.dumps(model)


def test_the_copy_is_its_own():
    model = fastcls.LogisticRegression().fit(X, y)
    expected = model.predict_proba(queries)
    to_sklearn(model).coef_[:] = 0
    assert_array_equal(model.predict_proba(queries), expected)


class Subclass(fastcls.SVC):
    pass


@pytest.mark.parametrize(
    ("model", "weights", "reason"),
    [
        (make_pipeline(fastcls.RangeScaler(), fastcls.SVC()), None, "has no RangeScaler"),
        (Subclass(), None, "subclass"),
        (fastcls.SVC(multiclass="ovr"), None, "multiclass"),
        (fastcls.SVC(probability=True), None, "exact=False"),
        (fastcls.LinearSVC(), y != "b", "no weight"),
        (fastcls.KNeighborsClassifier(), 1 + (y == "b"), "no weights"),
        (fastcls.GaussianProcessClassifier(n_inducing=9), None, "inducing"),
        (fastcls.OutputCodeClassifier(fastcls.LinearSVC(), decode="hamming"), None, "squared"),
    ],
)
def test_what_is_impossible_is_refused(model, weights, reason):
    model.fit(X, y, **{} if weights is None else {"sample_weight": weights})
    with pytest.raises(ValueError, match=reason):
        to_sklearn(model)


def test_probabilities_of_an_svc_are_close():
    model = fastcls.SVC(probability=True, random_state=0).fit(X, y)
    found = to_sklearn(model, exact=False).predict_proba(queries)
    assert_allclose(found, model.predict_proba(queries), atol=0.01)


@pytest.mark.parametrize(
    "kind",
    [
        fastcls.DecisionTreeClassifier,
        fastcls.RandomForestClassifier,
        fastcls.BaggingClassifier,
        fastcls.AdaBoostClassifier,
    ],
)
def test_trees_on_what_float32_cannot_hold(kind):
    with pytest.raises(ValueError, match=r"float32.*features \[1\]"):
        to_sklearn(kind().fit(np.c_[0 * X[:, 0], 1.7e9 + 600 * X[:, 1]], X[:, 1] > 0))
