"""A quick run of tests/properties.py."""

import pytest

from tests.properties import MODELS, check


@pytest.mark.parametrize("first", range(len(MODELS)), ids=[type(m).__name__ for m in MODELS])
def test_properties(first):
    for seed in range(first, 20 * len(MODELS), len(MODELS)):
        check(seed)
