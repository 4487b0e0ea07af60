import tomllib
from pathlib import Path

import pytest
import sklearn

from tests.upstream.run import outcomes

REASONS = tomllib.loads(Path(__file__).with_name("failures.toml").read_text())


@pytest.mark.slow
@pytest.mark.upstream
def test_each_failure_has_a_reason_and_most_pass():
    errors = outcomes()
    known = {
        f"{module}::test_{name}"
        for modules in REASONS.values()
        for module, names in modules.items()
        for name in names
    }
    failed = {test: error for test, error in errors.items() if error is not None}
    assert {test: error for test, error in failed.items() if test.split("[")[0] not in known} == {}
    assert len(errors) > 1400
    assert len(failed) <= 0.15 * len(errors) or not sklearn.__version__.startswith("1.9")
