"""With the real packages."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree

import fastcls
from fastcls import to_sklearn
from tests.conftest import ROOT
from tests.interop.test_export import CLASSES, X, queries

y = CLASSES[: len(X)]
TREES = [fastcls.DecisionTreeClassifier(max_depth=4), fastcls.ExtraTreeClassifier(max_depth=4)]
FORESTS = [fastcls.RandomForestClassifier(5), fastcls.ExtraTreesClassifier(5)]

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::PendingDeprecationWarning"
)


@pytest.mark.parametrize("model", TREES, ids=str)
def test_scikit_learn_draws_our_trees(model):
    twin = to_sklearn(model.fit(X, y))
    assert tree.export_text(model) == tree.export_text(twin)
    assert tree.export_graphviz(model, filled=True) == tree.export_graphviz(twin, filled=True)
    assert len(tree.plot_tree(model)) >= model.tree_.node_count
    assert_array_equal(model.tree_.apply(queries.astype("f4")), model.apply(queries))
    pyplot.close("all")


@pytest.mark.parametrize("model", TREES + FORESTS, ids=str)
def test_shap_takes_our_trees_directly(model):
    explainer = pytest.importorskip("shap").TreeExplainer(model.fit(X, y))
    totals = explainer.shap_values(queries).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, model.predict_proba(queries), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_explains_converted_boosting(n_classes):
    model = fastcls.HistGradientBoostingClassifier(max_iter=9).fit(X, y % n_classes)
    explainer = pytest.importorskip("shap").TreeExplainer(to_sklearn(model))
    totals = explainer.shap_values(queries).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, model.decision_function(queries), atol=1e-9)


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *TREES,
        *FORESTS,
        fastcls.HistGradientBoostingClassifier(max_iter=9),
        fastcls.AdaBoostClassifier(n_estimators=9),
        fastcls.BaggingClassifier(n_estimators=3),
        fastcls.LogisticRegression(),
        fastcls.LinearSVC(),
        fastcls.Perceptron(),
        fastcls.SVC(break_ties=False),
        fastcls.MLPClassifier(9, max_iter=30),
        fastcls.KNeighborsClassifier(),
        fastcls.LinearDiscriminantAnalysis(),
        fastcls.QuadraticDiscriminantAnalysis(),
        fastcls.OneVsRestClassifier(fastcls.LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_onnx(model, n_classes):
    skl2onnx, runtime = map(pytest.importorskip, ("skl2onnx", "onnxruntime"))
    rows = queries.astype("f4")
    graph = skl2onnx.to_onnx(to_sklearn(model.fit(X, y % n_classes)), rows[:1])
    labels = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})[0]
    is_clear = np.ones(len(rows), bool)
    if hasattr(model, "predict_proba"):  # float32 may break a tie either way
        is_clear = np.diff(np.sort(model.predict_proba(rows))[:, -2:])[:, 0] > 1e-5
    assert_array_equal(np.ravel(labels)[is_clear], model.predict(rows)[is_clear])


def test_the_example_from_a_messy_frame_to_onnx(python):
    for name in "shap", "skl2onnx", "onnxruntime":
        pytest.importorskip(name)
    code = f"import runpy; runpy.run_path({str(ROOT / 'examples/frame_to_onnx.py')!r})"
    assert "ONNX agrees on 100.0%" in python(code)
