"""A quick run of tests/properties.py."""

import pytest

from fastcls.runtime import Threads
from fastcls.runtime.parallel import threads
from tests.properties import MODELS, check


@pytest.mark.parametrize("first", range(len(MODELS)), ids=[type(m).__name__ for m in MODELS])
def test_properties(first):
    for seed in range(first, 20 * len(MODELS), len(MODELS)):
        check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(len(MODELS)), ids=[type(m).__name__ for m in MODELS])
def test_properties_on_large_data(first, pool_sizes, monkeypatch):
    monkeypatch.setattr(threads, "_THREAD_NANOSECONDS", 1)  # however fast this machine is
    for seed in range(first, 3 * len(MODELS), len(MODELS)):
        check(seed, is_large=True)
    if type(MODELS[first]).__name__ != "MAPClassifier":  # whose densities are not ours
        assert max(pool_sizes) >= min(2, Threads().allowed())


@pytest.mark.parametrize(
    "seed", [3042, 6401, 8369, 9860, 12279, 16243, 21077, 21219, 22018, 23730, 42917, 44656]
)
def test_a_single_row_in_each_class_and_other_rare_cases(seed):
    check(seed, models=MODELS[:48])  # as they were found
