"""Input that scikit-learn takes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastcls
from tests.kernels import labelled

X, y = labelled(np.random.default_rng(0), 200, 5, 3)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (fastcls.LogisticRegression(), ["coef_", "intercept_"]),
        (fastcls.LinearSVC(), ["coef_", "intercept_"]),
        (fastcls.MLPClassifier(7, max_iter=9, random_state=0), ["coefs_", "intercepts_"]),
    ],
    ids=str,
)
def test_weights_set_by_hand_on_an_unfitted_model(model, names):
    fitted, blank = clone(model).fit(X, y + 5), clone(model)
    blank.classes_ = fitted.classes_
    with pytest.raises(NotFittedError):
        blank.predict(X)
    for name in names:
        setattr(blank, name, getattr(fitted, name))
    assert_array_equal(blank.predict(X), fitted.predict(X))
    assert_array_equal(fastcls.to_sklearn(blank).predict(X), fitted.predict(X))
    if "warm_start" in blank.get_params():
        found, expected = (own.set_params(warm_start=True).fit(X, y + 5) for own in (blank, fitted))
        assert_allclose(found.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    "wrapper",
    [fastcls.OneVsOneClassifier, fastcls.OneVsRestClassifier, fastcls.OutputCodeClassifier],
)
def test_frames_reach_the_members(wrapper, library):
    frame = library.DataFrame({"kind": np.array([*"abc"])[y], "noise": X[:, 0]})
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
    model = wrapper(make_pipeline(columns, fastcls.LogisticRegression()))
    assert model.fit(frame, library.Series(y)).score(frame, y) == 1


@pytest.mark.parametrize(
    "model",
    [fastcls.KNeighborsClassifier(), fastcls.MLPClassifier(5, max_iter=5, random_state=0)],
    ids=str,
)
def test_sparse_labels(model):
    labels = 1 * (X[:, :3] > 0)
    expected = clone(model).fit(X, labels).predict(X)
    assert_array_equal(clone(model).fit(X, scipy.sparse.csr_array(labels)).predict(X), expected)


def test_a_graph_of_neighbours_serves_as_distances():
    graph = fastcls.KNeighborsTransformer(n_neighbors=6).fit(X)
    assert_allclose(
        graph.kneighbors(), sklearn.neighbors.NearestNeighbors(n_neighbors=6).fit(X).kneighbors()
    )
    ours = fastcls.KNeighborsClassifier(metric="precomputed").fit(graph.transform(X), y)
    direct = fastcls.KNeighborsClassifier().fit(X, y)
    assert_allclose(ours.kneighbors(), direct.kneighbors())
    assert_array_equal(ours.predict_proba(graph.transform(X + 1)), direct.predict_proba(X + 1))
    with pytest.raises(ValueError, match="8 neighbors"):
        ours.kneighbors(graph.transform(X), 8)


@pytest.mark.densifies
@pytest.mark.parametrize(
    "model",
    [fastcls.SVC(kernel="linear"), fastcls.RandomForestClassifier(5, random_state=0)],
    ids=str,
)
def test_small_sparse_rows_give_the_dense_model(model):
    sparse = scipy.sparse.csr_array(rows := X * (X > 0))
    found, expected = clone(model).fit(sparse, y), clone(model).fit(rows, y)
    assert_array_equal(found.predict(sparse), expected.predict(rows))
    for name in filter(
        lambda name: hasattr(found, name), ["coef_", "dual_coef_", "support_vectors_"]
    ):
        assert_array_equal(getattr(found, name).toarray(), getattr(expected, name))
