import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from fastcls.kernels import SquaredExponential, fit_gaussian_process
from fastcls.runtime import Threads, frozen
from tests.kernels import labelled


@pytest.mark.parametrize("lengths", [0.7, [0.5, 1, 3]])
def test_values_and_slopes_agree_with_scikit_learn(lengths, rng):
    rows, weights = frozen(rng.normal(size=(30, 3))), np.cov(rng.normal(size=(30, 40)))
    ours, theirs = SquaredExponential(lengths, 2.0), 2.0 * RBF(lengths)
    (values, gradient), expected = ours.matrix(rows, Threads()), theirs(rows, eval_gradient=True)
    assert_allclose(values, expected[0])
    assert_allclose(gradient(weights), np.tensordot(weights, expected[1]))
    assert_allclose(ours.between(rows[:4], rows, Threads()), expected[0][:4])


def test_tuning_finds_scikit_learns_optimum(rng):
    X, y = labelled(rng, 120, 2, 2)
    y ^= X[:, 0] > 0
    ours = fit_gaussian_process(X, y, kernel=SquaredExponential())
    theirs = GaussianProcessClassifier(1.0 * RBF()).fit(X, y)
    assert_allclose(ours.kernel.theta, theirs.kernel_.theta, atol=0.02)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)
