import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn.feature_selection import f_classif
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MinMaxScaler

from fastcls import CorrelationFilter, FeatureSelector, GolubClassifier, RangeScaler


@pytest.mark.every_target
@pytest.mark.parametrize("shape", [(2, 1), (300, 1), (1001, 3), (70_003, 9), (40, 257)])
def test_scaler(shape, dtype, rng):
    rows = (rng.normal(size=shape) * 3 + 7).astype(dtype)
    scaler, theirs = RangeScaler().fit(rows), MinMaxScaler((-1, 1)).fit(rows.astype(float))
    scaled = scaler.transform(rows)
    assert scaled.dtype == dtype
    assert_allclose(scaled, theirs.transform(rows.astype(float)), atol=1e-6)
    assert (scaled.min(axis=0) == -1).all()
    assert (scaled.max(axis=0) == 1).all()
    assert_allclose(scaler.inverse_transform(scaled), rows, atol=1e-5)
    for place in 0, -1:
        spoiled = rows.copy()
        spoiled[place, place] = np.nan
        for method in (
            scaler.transform,
            scaler.partial_fit,
            FeatureSelector(1).fit(rows, np.arange(len(rows)) % 2).transform,
        ):
            with pytest.raises(ValueError, match="NaN"):
                method(spoiled)


@pytest.mark.parametrize("shape", [(31, 2), (32, 3), (2**18 + 5, 2)])
def test_the_scaler_reads_columns_in_place(shape, dtype, rng):
    rows = np.asfortranarray(rng.normal(size=shape), dtype)
    rows[-1, 0], rows[0, 1] = 9, -9
    scaler = RangeScaler().fit(rows)
    assert_array_equal([scaler.data_min_, scaler.data_max_], [rows.min(axis=0), rows.max(axis=0)])
    rows[-2, 1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        scaler.fit(pd.DataFrame(rows))


def test_constant_and_tiny_features(rng):
    rows = np.c_[np.full(1000, 0.1), 1e-12 * rng.normal(size=1000)]
    scaler = RangeScaler((0, 4)).fit(rows)
    assert_array_equal(np.ptp(scaler.transform(rows), axis=0), [0, 4])
    assert_allclose(scaler.transform([[7, scaler.data_max_[1]]]), [[2, 4]])
    assert_allclose(scaler.inverse_transform(scaler.transform(rows)), rows, atol=1e-26)


def test_batches_clipping_and_zero_weights():
    scaler = (
        RangeScaler(clip=True)
        .partial_fit([[0], [1], [99]], sample_weight=[1, 1, 0])
        .partial_fit([[4]])
    )
    assert_array_equal(scaler.transform([[1], [9], [-9]]), [[-0.5], [1], [-1]])
    assert scaler.n_samples_seen_ == 3


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("shape", [(200, 30), (20, 90), (25, 1300)])
def test_filter(method, shape, dtype, rng):
    rows = (
        rng.normal(size=(shape[0], 5)) @ rng.normal(size=(5, shape[1])) + rng.normal(size=shape)
    ).round(1)
    rows[:, 3], rows[:, -1] = 0.1, -rows[:, 0]
    rows, weights, expected = (rows + 1e3).astype(dtype), rng.integers(0, 3, len(rows)), []
    repeated = rows.repeat(weights, 0).astype(float)
    with np.errstate(all="ignore"):
        sizes = np.abs(
            np.corrcoef((rankdata(repeated, axis=0) if method == "spearman" else repeated).T)
        )
    for column in np.delete(range(shape[1]), 3):
        if (sizes[column, expected] <= 0.7).all():
            expected.append(column)
    assert_array_equal(
        CorrelationFilter(0.7, method=method).fit(rows, sample_weight=weights).get_support(True),
        expected,
    )


@pytest.mark.parametrize("gap", [-1e-9, 1e-9])
def test_the_threshold_is_sharp(gap, rng):
    rows = rng.normal(size=(400, 700))
    rows[:, [1, 600]] = rows[:, :1] + rows[:, [1, 600]] / 2
    for column in 1, 600:
        threshold = np.corrcoef(rows[:, 0], rows[:, column])[0, 1] + gap
        assert CorrelationFilter(threshold).fit(rows).support_[column] == (gap > 0)


def test_rankings(rng):
    labels = np.arange(90) % 3
    rows = rng.normal(size=(90, 40)) + labels[:, None] * rng.random(40)
    assert_allclose(FeatureSelector(5).fit(rows, labels).scores_, f_classif(rows, labels)[0])
    golub = GolubClassifier(40).fit(rows, labels > 0)
    assert_allclose(
        FeatureSelector(5, ranking="snr").fit(rows, labels > 0).scores_[golub.genes_],
        np.abs(golub.weights_),
    )
    for ranking in "f", "snr":
        selector = FeatureSelector(1, ranking=ranking).fit(
            np.c_[np.full(90, 0.1), rows, labels], labels
        )
        assert_array_equal(selector.ranking_[[0, -1]], [42, 1])


@pytest.mark.parametrize("estimator", [None, GaussianNB()])
def test_features_that_do_not_help_are_dropped(estimator, rng):
    labels, rows = np.arange(600) % 2, rng.normal(size=(600, 200))
    rows[:, [5, 50, 150]] += 1.2 * labels[:, None]
    selector = FeatureSelector(estimator=estimator).fit(rows, labels)
    assert selector.support_[[5, 50, 150]].all()
    assert selector.n_features_ <= 4


def test_folds_do_not_see_their_test_rows(rng):
    selector = FeatureSelector().fit(rng.normal(size=(60, 3000)), np.arange(60) % 2)
    assert selector.cv_results_["mean_test_score"].mean() < 0.65


@pytest.mark.parametrize(
    ("model", "names"),
    [(RangeScaler(), "abc"), (CorrelationFilter(), "ac"), (FeatureSelector(1), "c")],
)
def test_feature_names(model, names):
    frame = pd.DataFrame({"a": [1, 2, 3, 5], "b": [2, 4, 6, 10], "c": [0, 9, 1, 8]})
    assert list(model.set_output(transform="pandas").fit_transform(frame, [0, 1, 0, 1])) == list(
        names
    )


def test_the_selector_on_few_rows(rng):
    rows = rng.normal(size=(51, 4))
    for labels in np.arange(51) % 17, np.arange(51) == 0:
        assert FeatureSelector().fit(rows, labels, np.arange(51) != 7).n_features_ >= 1
    with pytest.raises(ValueError, match="set n_features"):
        FeatureSelector().fit(rows[:2], [0, 1])


def test_rounding_is_no_range():
    assert not RangeScaler().fit_transform([[0.1 + 0.2], [0.3]]).any()
