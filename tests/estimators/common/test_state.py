"""A model is its state: it answers as its own pickle would, whatever was done to it."""

import copy
import inspect
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastcls
from tests.estimators.common.test_contract import X, queries, y
from tests.models import ESTIMATORS, TRANSFORMERS, outputs

X, y, queries = X[:90, :5], y[:90], queries[:20, :5]
MODELS = [*ESTIMATORS, *TRANSFORMERS, fastcls.SVC(kernel="linear", probability=True)]
each = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def outcome(model):
    try:
        with np.errstate(all="ignore"):
            return outputs(model, queries)
    except (ValueError, IndexError, AttributeError, TypeError) as reason:
        return type(reason).__name__


def in_place(model, name):
    value = getattr(model, name)
    (value[0] if isinstance(value, list) else value)[...] = np.zeros((), value[0].dtype)


def reversed_items(model, name):
    getattr(model, name).reverse()


def replaced(change):
    return lambda model, name: setattr(model, name, change(getattr(model, name)))


EDITS = [
    in_place,
    reversed_items,
    delattr,
    replaced(lambda value: value[:-1]),
    replaced(lambda value: value[..., :-1]),
    replaced(lambda value: value[::-1]),
    replaced(lambda value: value * 2),
    replaced(lambda value: value + 10**6),
]


@each
def test_any_edit_takes_effect_or_raises(model):
    fitted, n_edits = clone(model).fit(X, y), 0
    for name in [name for name in vars(fitted) if name.endswith("_") and name[0] != "_"]:
        for edit in EDITS:
            edited = copy.deepcopy(fitted)
            outputs(edited, queries)
            try:
                edit(edited, name)
            except (ValueError, TypeError, IndexError, AttributeError, KeyError):
                continue
            assert_array_equal(outcome(edited), outcome(pickle.loads(pickle.dumps(edited))), name)
            n_edits += 1
    assert n_edits


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (fastcls.LogisticRegression(), "coef_"),
        (fastcls.LinearSVC(), "intercept_"),
        (fastcls.SVC(), "intercept_"),
        (fastcls.KernelPerceptron(), "dual_coef_"),
        (fastcls.QuadraticDiscriminantAnalysis(), "priors_"),
        (fastcls.FlexibleDiscriminantAnalysis(), "centroids_"),
        (fastcls.LVQClassifier(), "prototypes_"),
        (fastcls.AdaBoostClassifier(n_estimators=5), "estimator_weights_"),
        (fastcls.RangeScaler(), "data_min_"),
    ],
)
def test_a_replacement_takes_effect(model, name):
    before = outputs(model.fit(X, y), queries)
    setattr(model, name, getattr(model, name)[::-1] * 1.5)
    assert not np.allclose(outputs(model, queries), before)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (fastcls.SVC(), "dual_coef_"),
        (fastcls.QuadraticDiscriminantAnalysis(), "means_"),
        (fastcls.GaussianMixtureClassifier(), "n_components_"),
        (fastcls.ParzenClassifier(), "bandwidth_"),
        (fastcls.KNeighborsClassifier(), "n_features_in_"),
    ],
)
def test_a_replacement_that_cannot_be_followed_is_refused_until_undone(model, name):
    before, value = outputs(model.fit(X, y), queries), getattr(model, name)
    setattr(model, name, value[:-1] if np.ndim(value) else 2 * value)
    with pytest.raises(ValueError, match=name):
        model.predict(queries)
    setattr(model, name, value)
    assert_array_equal(outputs(model, queries), before)


def test_a_tree_is_sealed():
    forest = fastcls.RandomForestClassifier(2).fit(X, y)
    for model in fastcls.DecisionTreeClassifier().fit(X, y), pickle.loads(pickle.dumps(forest))[0]:
        with pytest.raises(ValueError, match="read-only"):
            model.tree_.children_left[0] = -1
        with pytest.raises(ValueError, match="WRITEABLE"):
            model.tree_.threshold.setflags(write=True)


def test_an_ensemble_follows_its_members():
    forest = fastcls.RandomForestClassifier(1).fit(X, y)
    forest.predict(queries)
    expected = forest[0].fit(-X, y).predict_proba(queries)
    assert_array_equal(forest.predict_proba(queries), expected)


def test_weights_are_edited_where_they_lie():
    linear, network = fastcls.LogisticRegression().fit(X, y), fastcls.MLPClassifier(4).fit(X, y)
    for model, arrays in (linear, [linear.coef_]), (network, network.coefs_):
        model.set_params(max_iter=9).predict(queries)
        arrays[0][...] = 0
        assert not np.ptp(model.predict_proba(queries), axis=0).any()


@pytest.mark.parametrize(
    "model",
    [
        fastcls.Perceptron(max_iter=1),
        fastcls.OneVsRestClassifier(fastcls.Perceptron(max_iter=1)),
        fastcls.MLPClassifier(2, max_iter=1),
        "sparsified",
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sparse_row_costs_no_scan_of_the_model(model, n_classes, rng):
    rows = scipy.sparse.random_array((30, 2**17), density=1e-4, format="csr", rng=rng)
    fitted = clone(fastcls.Perceptron(max_iter=1) if model == "sparsified" else model)
    expected = outputs(fitted.fit(rows, np.arange(30) % n_classes), rows[:1])
    fitted = pickle.loads(pickle.dumps(fitted.sparsify() if model == "sparsified" else fitted))
    tracemalloc.start()
    found = outputs(fitted, rows[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**17
    assert_allclose(found, expected)


@each
def test_a_prediction_beside_a_refit_comes_from_one_model(model, monkeypatch):
    """The refit happens in the midst of the prediction, and before anything was derived."""
    first, second = (X, y), (X[::-1, ::-1] + 1, y % 2)
    model = clone(model)
    model.set_params(**{"random_state": 0} if hasattr(model, "random_state") else {})
    old, new = (outputs(clone(model).fit(*data), queries) for data in (first, second))

    class Interrupting:
        shape, is_due = queries.shape, True

        def __array__(self, dtype=None, copy=None):
            if Interrupting.is_due:
                Interrupting.is_due = False
                model.fit(*second)
            return queries

    assert_array_equal(outputs(model.fit(*first), Interrupting()), old)
    assert_array_equal(outputs(model, queries), new)


@pytest.mark.parametrize("model", [fastcls.QuadraticDiscriminantAnalysis(), fastcls.SVC()], ids=str)
def test_refits_beside_a_predicting_thread(model):
    sets, is_over = [(X, y), (-X, y)], threading.Event()
    expected = [outputs(model.fit(*data), queries).tobytes() for data in sets]

    def predict():
        seen = set()
        while not is_over.is_set():
            seen.add(outputs(model, queries).tobytes())
        return seen

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(predict)
        try:
            for n in range(60):
                assert outputs(model.fit(*sets[n % 2]), queries).tobytes() == expected[n % 2]
        finally:
            is_over.set()
    assert seen.result() <= set(expected)


@each
def test_every_public_method_that_needs_a_fit_says_so(model):
    own = "predict", "decision", "transform", "staged", "kneighbors", "apply", "inverse", "local"
    names = [
        name for name in dir(model) if name.startswith(own) and callable(getattr(model, name, 0))
    ]
    assert names
    for method in (getattr(clone(model), name) for name in names):
        with pytest.raises(NotFittedError):
            method(queries, *[y] * ("y" in inspect.signature(method).parameters))


@each
def test_a_subclass_keeps_its_attributes(model):
    class Counting(type(model)):
        def fit(self, X, y):
            self.seen_ = getattr(self, "seen_", np.zeros(1))
            self.seen_[0] += 1
            self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
            return super().fit(X, y)

    counting = Counting(**clone(model).get_params(deep=False))
    counting.fit(X, y).fit(X[:, :4], y % 2)
    assert counting.seen_ == 2
    assert len(outputs(counting, queries[:, :4])) == len(queries)


class Penalised(fastcls.LinearSVC):
    def __init__(self, lambda_=1.0):
        super().__init__(C=1 / lambda_)
        self.lambda_ = lambda_


def test_a_parameter_may_end_in_an_underscore():
    with pytest.raises(NotFittedError):
        Penalised(2.0).predict(queries)
    model = pickle.loads(pickle.dumps(Penalised(2.0).fit(X, y).fit(X, y)))
    assert clone(model).lambda_ == 2


def test_a_stored_model_gets_newer_parameters():
    state = fastcls.SVC().fit(X, y).__getstate__()
    del state["max_time"]
    model = object.__new__(fastcls.SVC)
    model.__setstate__(state)
    assert model.get_params()["max_time"] is None
    assert model.fit(X, y).score(X, y) > 0.7
