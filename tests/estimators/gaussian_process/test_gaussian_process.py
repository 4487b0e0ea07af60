import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier as Reference
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel

from fastcls import GaussianProcessClassifier as Process

X, y = make_classification(500, 4, n_informative=3, n_redundant=0, n_classes=3, random_state=0)
X, queries, y = X[:400], X[400:], y[:400]
KERNELS = [
    RBF(2.0),
    3 * RBF([1, 2, 3, 4]) + WhiteKernel(0.5),
    DotProduct(2) * RBF(3) + ConstantKernel(2),
    1e4 * RBF(1.5),
    2 * Matern(2) + DotProduct(1) ** 2,
]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_agrees_with_scikit_learn(kernel):
    ours, theirs = (kind(kernel, optimizer=None).fit(X, y % 2) for kind in (Process, Reference))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-6)
    assert_allclose(
        ours.latent_mean_and_variance(queries), theirs.latent_mean_and_variance(queries), 1e-5, 1e-6
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    for found, expected in zip(
        *(m.log_marginal_likelihood(kernel.theta + 0.1, True) for m in (ours, theirs)), strict=True
    ):
        assert_allclose(found, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_hyperparameters(n_classes):
    ours, theirs = (
        kind(1.0 * RBF(1.0)).fit(X[:200], y[:200] % n_classes) for kind in (Process, Reference)
    )
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=1e-3)
    assert_allclose(ours.log_marginal_likelihood(), theirs.log_marginal_likelihood(), 1e-7)
    assert_allclose(
        ours.log_marginal_likelihood(ours.kernel_.theta), ours.log_marginal_likelihood()
    )
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-4)


def test_optimisers_restarts_and_pairs():
    def best_of_two(objective, start, bounds):
        return min(
            ((t, objective(t, eval_gradient=False)) for t in (start, start + 4)),
            key=lambda pair: pair[1],
        )

    assert_allclose(
        Process(RBF(0.02), optimizer=best_of_two).fit(X, y % 2).kernel_.theta, np.log(0.02) + 4
    )
    flat = RBF(1e-4, (1e-4, 10))
    assert (
        Process(flat, n_restarts_optimizer=3, random_state=0).fit(X, y % 2).kernel_.length_scale
        > 0.1
    )
    pairs = [
        kind(multi_class="one_vs_one").fit(X, y).predict(queries) for kind in (Process, Reference)
    ]
    assert np.mean(pairs[0] == pairs[1]) > 0.97


def test_weights_shifts_and_far_queries(rng):
    weights, model = rng.integers(0, 3, len(y)), Process(4 * RBF(2), optimizer=None)
    expected = model.fit(X.repeat(weights, 0), y.repeat(weights) % 2).predict_proba(queries)
    assert_allclose(
        model.fit(X + 1e6, y % 2, weights).predict_proba(queries + 1e6), expected, atol=1e-7
    )
    far = 1e6 + 30 * queries
    assert_array_equal(model.predict(far), model.predict_proba(far).argmax(axis=1))


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_inducing_points_at_every_row_are_exact(kernel):
    exact, induced = (
        Process(kernel, optimizer=None, n_inducing=n).fit(X[:80], y[:80]) for n in (None, 999)
    )
    assert_allclose(induced.predict_proba(queries), exact.predict_proba(queries), atol=1e-4)
    assert_allclose(induced.log_marginal_likelihood(), exact.log_marginal_likelihood(), 1e-5)


def test_large_data_needs_inducing_points():
    rows, labels = make_moons(200_000, noise=0.25, random_state=0)
    with pytest.raises(MemoryError, match="n_inducing"):
        Process().fit(rows, labels)
    assert (
        Process(n_inducing=40, random_state=0).fit(rows, labels).score(rows[:9999], labels[:9999])
        > 0.935
    )


@pytest.mark.parametrize("settings", [{"max_iter_predict": 1}, {"kernel": RBF(), "max_time": 0}])
def test_budgets_warn(settings):
    with pytest.warns(ConvergenceWarning):
        assert not Process(**settings).fit(X, y % 2).converged_


@pytest.mark.parametrize(
    "settings", [{"kernel": "rbf"}, {"optimizer": "x"}, {"multi_class": "x"}, {"n_inducing": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Process(**settings).fit(X, y)


def test_inducing_points_with_a_large_constant_part():
    exact, induced = (
        Process(DotProduct(), optimizer=None, n_inducing=n).fit(X + 1e3, y % 2) for n in (None, 50)
    )
    assert_allclose(
        induced.predict_proba(queries + 1e3), exact.predict_proba(queries + 1e3), atol=0.01
    )
