"""What every estimator promises."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastcls
from fastcls.estimators.common.migrations import STATE_VERSION
from tests.models import ESTIMATORS, TRANSFORMERS, VARIANTS, outputs

X, y = make_classification(400, 12, n_informative=8, n_classes=3, class_sep=2, random_state=0)
X, queries, y, answers = X[:300], X[300:], y[:300], y[300:]


@pytest.fixture(params=ESTIMATORS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


@pytest.fixture(params=ESTIMATORS + TRANSFORMERS, ids=lambda model: type(model).__name__)
def estimator_or_transformer(request):
    return clone(request.param)


def scores(model, rows=queries):
    return outputs(model, rows)


STOCHASTIC = (
    "LVQClassifier",
    "Perceptron",
    "KernelPerceptron",
    "MLPClassifier",
    "BaggingClassifier",
    "RandomForestClassifier",
)


def expected_failures(model):
    if type(model).__name__ in STOCHASTIC:
        reason = "the fit is stochastic"
        return {
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        }
    if getattr(model, "metric", None) == "precomputed":
        return {"check_class_weight_classifiers": "it passes similarities as distances"}
    if get_tags(model).input_tags.pairwise and hasattr(model, "predict_proba"):
        return {"check_decision_proba_consistency": "it passes rows where a kernel matrix is due"}
    return {}


def test_every_public_name_is_covered():
    assert {type(model).__name__ for model in ESTIMATORS + TRANSFORMERS} == set(fastcls.__all__)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [model for model in ESTIMATORS if not getattr(model, "average", False)]
    + TRANSFORMERS
    + VARIANTS,
    expected_failed_checks=expected_failures,
    xfail_strict=False,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search(model):
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__n_jobs": [1, None]}, cv=2).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 1
    assert search.score(queries, answers) > 0.75


def _read_only(array):
    array = array.copy()
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        _read_only,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(object),
        lambda a: pd.DataFrame(a, columns=list("abcdefghijkl")),
        pl.DataFrame,
    ],
)
def test_any_container(model, convert):
    expected = scores(clone(model).fit(X, y))
    assert_array_equal(scores(model.fit(convert(X), y), convert(queries)), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.longdouble])
@pytest.mark.slow
def test_any_real_dtype(model, dtype):
    rows = np.abs(X).round().astype(dtype)
    expected = clone(model).fit(rows.astype(float), y).predict(rows.astype(float))
    assert (model.fit(rows, y).predict(rows) == expected).mean() > 0.99


@pytest.mark.parametrize("labels", [["z", "b", "k"], [70, -3, 5], [9.0, 1.0, 4.0], [900, 0, 7]])
def test_columns_follow_sorted_classes(model, labels):
    model.fit(X, np.array(labels)[y])
    assert list(model.classes_) == sorted(labels)
    assert_array_equal(model.predict(queries), model.classes_[scores(model).argmax(axis=1)])
    assert model.score(queries, np.array(labels)[answers]) > 0.75


def test_a_row_does_not_depend_on_its_batch(model):
    model.fit(X, y)
    together = scores(model, np.r_[queries, np.full((1, 12), 1e9)])
    assert np.isfinite(together).all()
    assert_array_equal(together[:9], [scores(model, row[None])[0] for row in queries[:9]])


def test_the_model_owns_its_data(model):
    rows, labels = X.copy(), y.copy()
    expected = scores(clone(model).fit(X, y))
    model.fit(rows, labels)
    assert_array_equal(rows, X)
    rows[:], labels[:] = 0, 0
    assert_array_equal(scores(model), expected)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (np.where(X > 5, np.nan, X), y, "NaN"),
        (np.where(X > 5, np.inf, X), y, "infinity"),
        (X[:, :3], y * 0, "one class"),
        (X, y[1:], "inconsistent"),
        (X, y + 0.5, "continuous"),
        (X[:, 0], y, "2D"),
        (scipy.sparse.csr_array(X), y, "[Ss]parse"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(model, rows, labels, message):
    if scipy.sparse.issparse(rows) and get_tags(model).input_tags.sparse:
        rows = rows * np.nan
        message = "NaN"
    takes_any_value = type(model) is fastcls.HistGradientBoostingClassifier
    if (message in ("NaN", "infinity") and takes_any_value) or (
        message == "one class" and model._least_classes == 1
    ):
        assert set(model.fit(rows, labels).predict(rows)) <= set(labels)
        return
    if message == "NaN" and get_tags(model).input_tags.allow_nan and type(rows) is np.ndarray:
        rows, message = np.where(X < -5, -np.inf, rows), "infinity"
    expected = scores(model.fit(X, y))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(rows, labels)
    assert_array_equal(scores(model), expected)


def test_a_refit_forgets_the_earlier_data(model):
    scores(
        model.fit(pd.DataFrame(-X, columns=list("abcdefghijkl")), y),
        pd.DataFrame(X, columns=list("abcdefghijkl")),
    )
    assert_array_equal(scores(model.fit(X, y)), scores(clone(model).fit(X, y)))


def test_zero_weights(model):
    model.fit(X, y, sample_weight=y != 1)
    assert list(model.classes_) == [0, 1, 2]
    assert 1 not in model.predict(queries)
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(queries)[:, 1].any()
        assert_allclose(model.predict_proba(queries).sum(axis=1), 1)
    with pytest.raises(ValueError, match="zero"):
        model.fit(X, y, sample_weight=np.zeros(len(y)))


def test_stored_models(estimator_or_transformer, tmp_path):
    model = estimator_or_transformer
    expected = scores(model.fit(X, y))
    stored = pickle.dumps(model, 0)
    assert stored.count(b"fastcls") >= 1
    assert b"fastcls." not in stored
    assert_array_equal(scores(pickle.loads(stored)), expected)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(scores(joblib.load(tmp_path / "model", mmap_mode="r")), expected)
    trusted = skops.io.get_untrusted_types(data=(stored := skops.io.dumps(model)))
    assert not any(name.startswith("fastcls.") and name.count(".") > 1 for name in trusted)
    assert_array_equal(scores(skops.io.loads(stored, trusted)), expected)
    with pytest.raises(ValueError, match="upgrade fastcls"):
        clone(model).__setstate__(model.__getstate__() | {"state_version": STATE_VERSION + 1})


def test_progress_bars(model, capsys):
    model.fit(X, y).predict(queries)
    assert capsys.readouterr().err == ""
    model.set_params(verbose=True).fit(X, y).predict(queries)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "learner", [m for m in ESTIMATORS if hasattr(m, "partial_fit")], ids=lambda m: type(m).__name__
)
def test_partial_fit(learner):
    """Batches lack classes, and a pickle or a refused batch between them changes nothing."""
    straight, stored = clone(learner), clone(learner)
    for batch in [y == 2, y < 2] + [y >= 0] * 20:
        straight.partial_fit(X[batch], y[batch], classes=[0, 1, 2])
        stored = pickle.loads(
            pickle.dumps(stored.partial_fit(X[batch], y[batch], classes=[0, 1, 2]))
        )
        assert set(stored.predict(queries)) <= {0, 1, 2}
    for rows, labels in (X, y + 1), (X[:, 1:], y):
        with pytest.raises(ValueError, match=r"not in classes|features"):
            stored.partial_fit(rows, labels)
    assert_array_equal(scores(stored), scores(straight))
    assert stored.score(queries, answers) > 0.75
