import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import minmax_scale

from fastcls import kernels
from tests.kernels import labelled


def test_ranges_in_two_batches(rng):
    X = rng.normal(size=(90, 7))
    model = kernels.fit_range_scaler(X[40:], start=kernels.fit_range_scaler(X[:40]))
    assert_allclose(model.transform(X), minmax_scale(X, (-1, 1)), atol=1e-12)


def test_the_later_of_two_correlated_columns_goes(rng):
    X = rng.normal(size=(90, 3))[:, [0, 1, 0, 2, 1]] + rng.normal(size=(90, 5)) / 20
    assert_array_equal(np.arange(5)[kernels.uncorrelated_columns(X)], [0, 1, 3])


def test_scores_are_the_f_statistic(rng):
    X, y = labelled(rng, 90, 7, 3)
    assert_allclose(kernels.feature_scores(X, y), f_classif(X, y)[0])
