import os

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score

import fastcls
from fastcls import distributed
from tests.estimators.common import test_contract
from tests.estimators.common.test_contract import scores

X, y = make_classification(
    4000, 7, n_informative=5, n_redundant=0, n_classes=3, class_sep=2, random_state=0
)
order = np.argsort(y[:3000], kind="stable")  # so that most chunks have one class
X, queries, y, answers = (
    X[order],
    X[3000:],
    np.array(list("abc"))[y[order]],
    np.array(list("abc"))[y[3000:]],
)
weights = np.r_[np.zeros(500), np.arange(2500) % 3]
CHUNKS = (400, 1, 0, 799, 1000, 800), (4, 3)
EXACT = [
    fastcls.LinearDiscriminantAnalysis(),
    fastcls.QuadraticDiscriminantAnalysis(shrinkage="auto"),
    *map(fastcls.FlexibleDiscriminantAnalysis, ("polynomial", "spline", "kernel", "mars")),
    fastcls.PenalizedDiscriminantAnalysis("second_difference"),
    fastcls.GolubClassifier(4),
    fastcls.RangeScaler(),
    fastcls.LogisticRegression(tol=1e-8, class_weight="balanced"),
    fastcls.LogisticRegression(tol=1e-8, l1_ratio=1, C=0.01),
    fastcls.GaussianMixtureClassifier(1, reg_covar=0),
    fastcls.GaussianMixtureClassifier(1, reg_covar=0, covariance_type="diag"),
    fastcls.KMeansPrototypeClassifier(1),
]
RANDOM = [
    fastcls.KMeansPrototypeClassifier(random_state=0),
    fastcls.GaussianMixtureClassifier(2, covariance_type="tied", random_state=0),
    fastcls.RandomForestClassifier(40, class_weight="balanced", random_state=0),
]


@pytest.fixture(autouse=True)
def small_previews(monkeypatch):
    monkeypatch.setattr("fastcls.kernels.stats.training_set._PREVIEW_CELLS", 2000)


def on_dask(model, rows=None):
    rows = da.from_array(X, CHUNKS) if rows is None else rows
    return distributed.fit(clone(model), rows, da.from_array(y, 700), weights)


@pytest.mark.parametrize("model", EXACT, ids=str)
def test_the_fit_is_that_in_memory(model):
    assert_allclose(
        scores(on_dask(model), queries), scores(clone(model).fit(X, y, weights), queries), atol=1e-6
    )


@pytest.mark.parametrize("model", RANDOM, ids=str)
def test_random_fits_are_as_good(model):
    assert (
        on_dask(model).score(queries, answers)
        > clone(model).fit(X, y, weights).score(queries, answers) - 0.015
    )
    assert_array_equal(scores(on_dask(model), queries), scores(on_dask(model), queries))


def test_the_prototypes_are_the_means_of_all_their_rows():
    model = on_dask(fastcls.KMeansPrototypeClassifier(3, tol=0, random_state=0))
    own = model.prototypes_[model.prototype_labels_ == "b"]
    assert_allclose(
        fastcls.kernels.kmeans_step(X[y == "b"], own, sample_weight=weights[y == "b"])[0], own
    )


def test_every_tree_sees_every_class():
    assert all((tree.tree_.value[0] > 0.1).all() for tree in on_dask(RANDOM[-1]))


@pytest.mark.parametrize("model", test_contract.ESTIMATORS, ids=lambda model: type(model).__name__)
def test_predictions_over_chunks(model):
    model, rows = clone(model).fit(test_contract.X, test_contract.y), test_contract.queries
    assert_array_equal(distributed.predict(model, da.from_array(rows, 37)), model.predict(rows))
    if hasattr(model, "predict_proba"):
        assert_array_equal(
            distributed.predict_proba(model, da.from_array(rows, 37)), model.predict_proba(rows)
        )


def test_sharded_neighbours_are_exact():
    found = distributed.nearest_neighbors(
        da.from_array(X.round(), CHUNKS), da.from_array(queries[:90].round(), 50), 9
    )
    assert_array_equal(
        da.compute(*found), fastcls.kernels.nearest_neighbors(X.round(), queries[:90].round(), 9)
    )


def test_refusals_lose_nothing():
    rows, model = da.from_array(X, 900), fastcls.LinearDiscriminantAnalysis().fit(X, y)
    with pytest.raises(TypeError, match=r"SVC cannot.*LinearDiscriminantAnalysis"):
        distributed.fit(fastcls.SVC(), rows, y)
    expected = scores(model, queries)
    for arguments, message in [
        ((rows * np.nan, y), "NaN"),
        ((rows, y[1:]), "shape"),
        ((rows, y == "z"), "one class"),
        ((rows, rows[:, 0]), "continuous"),
    ]:
        with pytest.raises(ValueError, match=message):
            distributed.fit(model, *arguments)
    assert_array_equal(scores(model, queries), expected)


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}, **settings
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _die_once(block, flag, block_id=None):
    if block_id == (2, 0) and not os.path.exists(flag):
        open(flag, "x").close()
        os._exit(1)
    return block


@pytest.mark.slow
def test_on_a_cluster_that_loses_a_worker(client, tmp_path):
    rows = da.from_array(X, 500).map_blocks(_die_once, str(tmp_path / "died"), dtype=float)
    for model in EXACT[0], EXACT[-5], RANDOM[-1]:
        expected = scores(clone(model).fit(X, y, weights), queries)
        found = distributed.predict_proba(
            on_dask(model, rows), da.from_array(queries, 300)
        ).compute()
        assert np.abs(found - expected).mean() < (0.05 if model in RANDOM else 1e-7)
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_on_joblibs_dask_backend(client):
    model = fastcls.OneVsOneClassifier(fastcls.LinearDiscriminantAnalysis())
    expected = scores(model.fit(X, y), queries), cross_val_score(model, X, y)
    with joblib.parallel_config("dask", n_jobs=2):
        assert_allclose(scores(model.fit(X, y), queries), expected[0])
        assert_allclose(cross_val_score(model, X, y, n_jobs=2), expected[1])


def merged_frame(n_rows=6000):
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"key": rng.permutation(n_rows), "a": rng.normal(size=n_rows)})
    right = pd.DataFrame({"key": rng.permutation(n_rows), "b": rng.normal(size=n_rows)})
    left["y"], right["flag"] = left["a"] > 0, right["b"] > 1
    right["count"] = pd.array(rng.integers(9, size=n_rows), "Int64")
    return dd.from_pandas(left, 6).merge(dd.from_pandas(right, 6)), ["a", "b", "flag", "count"]


@pytest.mark.parametrize(
    "model",
    [
        fastcls.LinearDiscriminantAnalysis(),
        fastcls.FlexibleDiscriminantAnalysis("kernel", n_landmarks=40),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.slow
def test_frames_whose_rows_come_in_any_order(model, is_local, client):
    with dask.config.set(
        {"scheduler": "threads", "dataframe.shuffle.method": "disk"} if is_local else {}
    ):
        frame, columns = merged_frame()
        whole = frame.compute()
        fitted = distributed.fit(clone(model), frame[columns], frame.y)
        assert distributed.predict(fitted, frame[columns]).compute().shape == (len(whole),)
    expected = clone(model).fit(whole[columns], whole.y).predict_proba(whole[columns])
    assert list(fitted.feature_names_in_) == columns
    assert_allclose(fitted.predict_proba(whole[columns]), expected, atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        distributed.predict(fitted, frame[columns[::-1]])


def test_a_row_and_its_label_come_from_one_run_of_a_loader():
    @dask.delayed
    def load():
        rows = np.random.default_rng().normal(size=(500, 2))
        return np.c_[rows, rows[:, 0] > 0]

    table = da.concatenate([da.from_delayed(load(), (500, 3), float) for _ in range(4)])
    model = distributed.fit(fastcls.LinearDiscriminantAnalysis(), table[:, :2], table[:, 2])
    assert model.coef_[0, 0] > 3


def test_a_lazy_prediction_keeps_its_model():
    model = fastcls.LogisticRegression().fit(X, y)
    expected, lazy = model.predict(queries), distributed.predict(model, da.from_array(queries, 300))
    model.coef_[:] = 0
    model.fit(-X, y)
    assert_array_equal(lazy.compute(), expected)
