import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.datasets import make_classification

from fastcls import MLPClassifier
from tests.quality.data import far_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = make_classification(450, 9, n_informative=6, n_classes=4, random_state=0)
TARGETS = {"four": y, "two": y % 2, "labels": np.c_[y % 2, y // 2, y > 0]}


def both(**settings):
    return (
        kind(random_state=0, **settings) for kind in (MLPClassifier, neural_network.MLPClassifier)
    )


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(
            {"hidden_layer_sizes": (40, 24), "alpha": 0.5}, marks=pytest.mark.every_target
        ),
        {"activation": "tanh", "batch_size": 7, "shuffle": False},
        {"activation": "logistic", "solver": "sgd", "learning_rate": "invscaling"},
        {"hidden_layer_sizes": (), "solver": "sgd", "nesterovs_momentum": False},
        {
            "activation": "identity",
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 9,
            "n_iter_no_change": 1,
            "max_iter": 99,
        },
    ],
    ids=str,
)
def test_every_epoch_is_scikit_learns(settings, targets, rng):
    weights = rng.uniform(0.5, 2, len(y))
    ours, theirs = (m.fit(X, TARGETS[targets], weights) for m in both(**{"max_iter": 6} | settings))
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, 1e-9)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(ours, name) == getattr(theirs, name)


def test_float32_stays_float32():
    ours, theirs = (m.fit(X.astype(np.float32), y) for m in both(max_iter=5))
    assert ours.coefs_[0].dtype == np.float32
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, 1e-4)


@pytest.mark.parametrize("targets", TARGETS)
def test_lbfgs_is_as_good_as_scipys(targets):
    ours, theirs = (
        m.fit(X, TARGETS[targets])
        for m in both(solver="lbfgs", alpha=3, activation="tanh", hidden_layer_sizes=12)
    )
    assert ours.loss_ < 1.05 * theirs.loss_
    assert (np.diff(ours.loss_curve_) <= 0).all()


def test_early_stopping_keeps_the_best_weights():
    settings = {"early_stopping": True, "learning_rate_init": 0.05, "random_state": 0}
    model = MLPClassifier(**settings).fit(X, y)
    assert model.converged_
    assert model.best_validation_score_ == max(model.validation_scores_) > 0.6
    stopped = MLPClassifier(**settings, max_iter=int(np.argmax(model.validation_scores_)) + 1).fit(
        X, y
    )
    assert_array_equal(model.coefs_[0], stopped.coefs_[0])


def test_partial_fit_continues_the_optimiser():
    partial, whole = (MLPClassifier(shuffle=False, random_state=0, max_iter=3) for _ in range(2))
    for _ in range(3):
        partial.partial_fit(X, y, classes=range(4))
    assert_array_equal(partial.loss_curve_, whole.fit(X, y).loss_curve_)


def test_warm_start():
    model = MLPClassifier(max_iter=5, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    assert len(model.loss_curve_) == 10
    assert model.loss_curve_[5] < model.loss_curve_[4]
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X, y % 2)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_threads_change_no_bit(solver):
    one, every = (
        MLPClassifier((90, 50), solver=solver, max_iter=4, random_state=0, n_jobs=n).fit(X, y)
        for n in (1, None)
    )
    assert_array_equal(one.predict_proba(X), every.predict_proba(X))


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        MLPClassifier(solver="sgd", learning_rate_init=1e30, tol=0).fit(X * 1e30, y)


@pytest.mark.parametrize(
    "parameters",
    [
        {"hidden_layer_sizes": (5, 0)},
        {"activation": "gelu"},
        {"batch_size": 0},
        {"beta_1": 1},
        {"alpha": -1},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        MLPClassifier(**parameters).fit(X, y)


def test_partial_fit_keeps_its_task_and_takes_any_random_state():
    model = MLPClassifier(random_state=np.random.RandomState(np.random.PCG64(0)))
    model.partial_fit(X, y, classes=range(4)).partial_fit(X, y)
    with pytest.raises(ValueError, match="multilabel"):
        model.partial_fit(X, np.eye(4, dtype=int)[y])


def test_wild_rows_do_not_end_the_fit_early(rng):
    rows, labels, _ = far_rows(rng, 2000)
    ours, theirs = (
        kind(max_iter=12, random_state=0).fit(rows, labels).loss_curve_
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert_allclose(ours, theirs, rtol=1e-3)
