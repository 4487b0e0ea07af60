import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import kernels
from fastcls.kernels.linear.logistic.few_classes import FewClassLoss
from fastcls.kernels.stats.training_set import Part
from fastcls.runtime.parallel.threads import Threads
from tests import naive
from tests.kernels import labelled


@pytest.mark.every_target
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_perceptron_step_by_step(n_classes, container, rng):
    (X, y), order = labelled(rng, 60, 11, n_classes), rng.integers(0, 60, 200)
    positives = range(n_classes == 2, n_classes)
    history = np.stack(
        [naive.perceptron(X, 2 * (y == c) - 1, order, 0.5) for c in positives], axis=1
    )
    start = np.zeros((len(positives), 11)), np.zeros(len(positives))
    for n_steps in *range(1, 20), 200:
        coef, intercept, mistakes = kernels.perceptron_epoch(
            container(X), y, *start, 0.5, order=order[:n_steps]
        )
        assert_allclose(np.c_[coef, intercept], history[n_steps - 1], atol=1e-12)
    assert_array_equal(mistakes, 1 + np.diff(history, axis=0).any(axis=2).sum(axis=0))


@pytest.mark.every_target
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "n_classes"), [(1, 1, 2), (49, 8, 8), (1000, 15, 35)])
def test_logistic_gradient(n, d, n_classes, container, rng):
    (X, y), weights = labelled(rng, n, d, n_classes), rng.random(n)
    coef, intercept = 30 * rng.normal(size=(n_classes, d)), rng.normal(size=n_classes)
    scores = X @ coef.T + intercept
    errors = weights[:, None] * (scipy.special.softmax(scores, axis=1) - np.eye(n_classes)[y])
    loss, *gradients = kernels.logistic_gradient(
        container(X), y, coef, intercept, sample_weight=weights
    )
    assert loss == pytest.approx(naive.cross_entropy(scores, y, weights), 1e-12)
    assert_allclose(np.c_[*gradients], np.c_[errors.T @ X, errors.sum(axis=0)], atol=1e-10)


@pytest.mark.every_target
@pytest.mark.parametrize(("n", "d", "n_classes"), [(3, 1, 3), (65, 8, 4), (3001, 37, 5)])
def test_the_loss_for_few_classes(n, d, n_classes, rng):
    (X, y), weights, centre = labelled(rng, n, d, n_classes), rng.random(n), rng.normal(size=d)
    table, rows = 30 * rng.normal(size=(d + 1, n_classes)), np.c_[X - centre, np.ones(n)]
    errors = scipy.special.softmax(rows @ table, axis=1) - np.eye(n_classes)[y]
    loss, gradient = FewClassLoss(Part(X, y, weights, n_classes), centre, Threads())(table)
    assert loss == pytest.approx(naive.cross_entropy(rows @ table, y, weights), 1e-12)
    assert_allclose(gradient, rows.T @ (weights[:, None] * errors), atol=1e-9)


def test_bad_arguments():
    X, y, row = np.ones((3, 2)), [0, 1, 0], np.ones((1, 2))
    with pytest.raises(ValueError, match="y must"):
        kernels.perceptron_epoch(X, [0, 1], row, [0])
    with pytest.raises(ValueError, match="intercept"):
        kernels.perceptron_epoch(X, y, row, [np.nan])
    with pytest.raises(ValueError, match="y must"):
        kernels.logistic_gradient(X, [0, 1, 2], X[:2], [0, 0])
