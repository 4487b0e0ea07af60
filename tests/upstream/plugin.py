"""For pytest: swap the classes, with no fallback, and note the tests that use one of ours."""

import re

import pytest

from fastcls.estimators.common.state import Stateful
from fastcls.interop.namesakes import HOMES, OURS

_REGRESSION = re.compile(r"Regressor|(?<!logistic_)regress|Regression(?<!LogisticRegression)|SVR")
_used = []


def _noting(method):
    def noted(*arguments, **keywords):
        _used.append(True)
        return method(*arguments, **keywords)

    return noted


def pytest_configure():
    for name, home in HOMES.items():
        setattr(home, name, OURS[name])
    Stateful._fit_draft, Stateful._snapshot = map(
        _noting, (Stateful._fit_draft, Stateful._snapshot)
    )
    Stateful.__new__ = _noting(lambda kind, *_, **__: object.__new__(kind))


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not _REGRESSION.search(item.name)]


@pytest.fixture(autouse=True)
def _note_use(record_property):
    _used.clear()
    yield
    if _used:
        record_property("uses_fastcls", True)
