"""A quick run of tests/properties.py."""

import pytest

from tests.properties import MODELS, check


@pytest.mark.parametrize("first", range(len(MODELS)), ids=[type(m).__name__ for m in MODELS])
def test_properties(first):
    for seed in range(first, 20 * len(MODELS), len(MODELS)):
        check(seed)


@pytest.mark.parametrize(
    "seed", [3042, 6401, 8369, 9860, 12279, 16243, 21077, 21219, 22018, 23730, 42917, 44656]
)
def test_a_single_row_in_each_class_and_other_rare_cases(seed):
    check(seed)
