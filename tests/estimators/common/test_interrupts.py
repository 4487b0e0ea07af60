"""Ctrl-C is heard when Python gets control back, at a poll. Here a poll follows every task."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification

from fastcls import MAPClassifier
from tests.models import ESTIMATORS, TRANSFORMERS, outputs

X, y = make_classification(256_000, 12, n_informative=8, n_classes=3, class_sep=2, random_state=0)
ROWS = {"GaussianProcessClassifier": 400, "RangeScaler": len(X), "GolubClassifier": len(X)}
BUDGETS = {"max_iter": 3, "n_estimators": 3}

# MAPClassifier's densities are the user's own code.
MODELS = [model for model in ESTIMATORS + TRANSFORMERS if not isinstance(model, MAPClassifier)]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    """On one thread, as the tasks between two polls are one for each."""
    known = request.param.get_params(deep=False)
    settings = {name: value for name, value in BUDGETS.items() if name in known}
    return clone(request.param).set_params(n_jobs=1, **settings)


def fit(model, share=16):
    rows = slice(ROWS.get(type(model).__name__, 8000) * share // 16)
    return model.fit(X[rows], y[rows])


def test_polls_come_with_the_work(model, polls):
    few, many = (polls.during(lambda share=share: fit(model, share)) for share in (1, 16))
    assert many > few
    n_rows = len(X) if type(model).__name__ in ROWS else 32_000
    outputs(fit(model, 2), X[:999])  # the first prediction may build an index
    few, many = (polls.during(lambda n=n: outputs(model, X[:n])) for n in (n_rows // 32, n_rows))
    assert many >= 4 * few


def test_pauses_change_no_bit(model, request):
    expected = outputs(fit(model, 4), X[:300])
    request.getfixturevalue("polls")
    assert_array_equal(outputs(fit(model, 4), X[:300]), expected)


def test_an_interrupt_ends_the_fit_at_once_and_leaves_the_model(model, polls):
    n_polls = polls.during(lambda: fit(model, 4))
    expected = outputs(fit(model, 2), X[:300])
    for chosen in {1, (n_polls + 1) // 2, n_polls} if n_polls else ():
        polls.interrupt_at = polls.count + chosen
        with pytest.raises(KeyboardInterrupt):
            fit(model, 4)
        assert polls.count == polls.interrupt_at
    assert_array_equal(outputs(model, X[:300]), expected)
