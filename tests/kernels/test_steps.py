import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import kernels
from fastcls.kernels.linear.logistic.few_classes import FewClassLoss
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime.parallel.threads import Threads
from tests import naive

every_target = pytest.mark.every_target


def labelled(rng, n, d, n_classes):
    y = rng.integers(0, n_classes, n)
    return rng.normal(size=(n, d)) + rng.normal(size=(n_classes, d))[y] / 2, y


@every_target
@pytest.mark.parametrize(("n", "d", "count"), [(1, 1, 1), (50, 8, 9), (2500, 13, 20)])
def test_kmeans_step(n, d, count, rng):
    X, centres, weights = (
        rng.normal(size=(n, d)),
        rng.normal(size=(count, d)),
        rng.integers(0, 3, n),
    )
    found, expected = (
        kernels.kmeans_step(X, centres, sample_weight=weights),
        naive.kmeans_step(X, centres, weights),
    )
    assert_allclose(found[0], expected[0], atol=1e-12)
    assert_array_equal(found[1], expected[1])


@every_target
@pytest.mark.parametrize("rule", ["lvq1", "olvq1", "glvq"])
@pytest.mark.parametrize(("d", "count"), [(1, 3), (9, 8), (5, 21)])
def test_lvq_step_by_step(rule, d, count, rng):
    (X, y), labels = labelled(rng, 80, d, 3), np.arange(count) % 3
    start = rng.normal(size=(count, d))
    for n_steps in *range(1, 15), 1700:
        order = rng.integers(0, 80, n_steps)
        rate = 0.3 if n_steps < 99 else 0.02
        found = kernels.lvq_epoch(X, y, start, labels, rate, order=order, rule=rule)
        assert_allclose(found, naive.lvq(X, y, start, labels, order, rate, rule), atol=1e-9)


@every_target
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


@pytest.mark.parametrize(
    "kernel", [pytest.param("rbf", marks=every_target), "linear", "poly", "sigmoid"]
)
def test_kernel_perceptron_epoch_by_epoch(kernel, rng):
    (X, y), coefs = labelled(rng, 900, 4, 3), np.zeros((3, 900))
    matrix = naive.gram_matrix(X + 1, X + 1, kernel, 0.25)
    for n_epochs in 1, 2, 3:
        coefs = kernels.kernel_perceptron_epoch(X + 1, y, coefs, kernel)[0]
        assert_array_equal(
            coefs, [naive.kernel_perceptron(matrix, 2 * (y == c) - 1, n_epochs) for c in range(3)]
        )


@every_target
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


@every_target
@pytest.mark.parametrize(("n", "d", "n_classes"), [(3, 1, 3), (65, 8, 4), (3001, 37, 5)])
def test_the_loss_for_few_classes(n, d, n_classes, rng):
    (X, y), weights, centre = labelled(rng, n, d, n_classes), rng.random(n), rng.normal(size=d)
    table, rows = 30 * rng.normal(size=(d + 1, n_classes)), np.c_[X - centre, np.ones(n)]
    errors = scipy.special.softmax(rows @ table, axis=1) - np.eye(n_classes)[y]
    loss, gradient = FewClassLoss(X, y, weights, n_classes, centre, Threads())(table)
    assert loss == pytest.approx(naive.cross_entropy(rows @ table, y, weights), 1e-12)
    assert_allclose(gradient, rows.T @ (weights[:, None] * errors), atol=1e-9)


@every_target
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("sizes", [(3, 1), (8, 16, 3), (5, 37, 7, 1), (17, 70, 33, 19)], ids=str)
def test_backpropagation_against_finite_differences(sizes, activation, dtype, rng):
    (X, y), weights, n = (
        labelled(rng, 111, sizes[0], max(2, sizes[-1])),
        rng.random(111),
        len(sizes) - 1,
    )
    shapes = [(sizes[i], sizes[i + 1]) for i in range(n)] + list(sizes[1:])
    arrays, X = [rng.normal(size=shape) / 3 for shape in shapes], X.astype(dtype)
    tolerance = 1e-3 if dtype == np.float32 else 1e-5

    def loss(parts):
        return naive.cross_entropy(
            naive.network_scores(X, parts[:n], parts[n:], activation), y, weights
        )

    expected = naive.network_scores(X, arrays[:n], arrays[n:], activation)
    assert_allclose(
        kernels.mlp_forward(X, arrays[:n], arrays[n:], activation), expected, atol=tolerance / 10
    )
    value, *gradients = kernels.mlp_gradient(
        X, y, arrays[:n], arrays[n:], activation, sample_weight=weights
    )
    assert value == pytest.approx(loss(arrays), tolerance / 10)
    for moved, gradient in enumerate(gradients[0] + gradients[1]):
        nudge = 1e-7 * rng.normal(size=gradient.shape)
        up, down = (
            loss([a + s * nudge if i == moved else a for i, a in enumerate(arrays)])
            for s in (1, -1)
        )
        assert (up - down) / 2e-7 == pytest.approx(
            (gradient * nudge).sum() / 1e-7, tolerance, tolerance
        )


@every_target
@pytest.mark.parametrize("n_classes", [1, 2, 8, 21])
def test_softmax(n_classes, rng):
    scores = rng.normal(size=(50, n_classes)) * np.logspace(-3, 4, 50)[:, None]
    assert_allclose(
        softmax(scores.copy(), Threads()), scipy.special.softmax(scores, axis=1), 1e-13, 1e-300
    )
    assert_allclose(
        softmax(scores.copy(), Threads(), True),
        scipy.special.log_softmax(scores, axis=1),
        atol=1e-13,
    )


X, y, ROW = np.ones((3, 2)), [0, 1, 0], np.ones((1, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.kmeans_step(X, np.ones((2, 3))), "centres"),
        (lambda: kernels.lvq_epoch(X, y, ROW, [0], 0.1, order=[3]), "order"),
        (lambda: kernels.lvq_epoch(X, y, ROW, [0, 1], 0.1), "prototype_labels"),
        (lambda: kernels.perceptron_epoch(X, [0, 1], ROW, [0]), "y must"),
        (lambda: kernels.perceptron_epoch(X, y, ROW, [np.nan]), "intercept"),
        (lambda: kernels.kernel_perceptron_epoch(X, y, ROW), "dual_coef"),
        (lambda: kernels.logistic_gradient(X, [0, 1, 2], X[:2], [0, 0]), "y must"),
        (lambda: kernels.mlp_forward(X, [X], [[0, 0]]), "coefs"),
        (lambda: kernels.mlp_gradient(X, [0, -1, 0], [X[:2]], [[0, 0]]), "y must"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
