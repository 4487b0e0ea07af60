"""A model stored by a release opens in every later one, and gives the same answers.

`python -m tests.test_stored_models` stores those that the current state version still lacks.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fastcls
from fastcls.estimators.base import STATE_VERSION
from tests.estimators.test_contract import ESTIMATORS, TRANSFORMERS, X, queries, scores, y

FOLDER = Path(__file__).parent / "stored"


def path_for(name):
    return FOLDER / f"{name}-v{STATE_VERSION}.pickle"


def labels_from(model, rows):
    return model.predict(rows) if is_classifier(model) else None


def test_every_class_is_stored():
    assert all(path_for(name).exists() for name in fastcls.__all__)


@pytest.mark.slow
def test_they_open_on_another_cpu(python):
    code = """
        import pytest
        options = ["-q", "-p", "no:cacheprovider", "-k", "as_it_did"]
        raise SystemExit(pytest.main([*options, "tests/test_stored_models.py"]))
    """
    assert " passed" in python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_stored_model_answers_as_it_did(path):
    model, rows, labels, values = pickle.loads(path.read_bytes())
    assert_array_equal(labels_from(model, rows), labels)
    assert_allclose(scores(model, rows), values, 1e-9, 1e-9)
    if hasattr(model, "partial_fit"):
        assert np.isfinite(scores(model.partial_fit(rows, labels), rows)).all()


if __name__ == "__main__":
    for estimator in ESTIMATORS + TRANSFORMERS:
        if not (path := path_for(type(estimator).__name__)).exists():
            model, rows = clone(estimator).fit(X[:60, :4], y[:60]), queries[:10, :4].copy()
            path.write_bytes(
                pickle.dumps((model, rows, labels_from(model, rows), scores(model, rows)), 4)
            )
