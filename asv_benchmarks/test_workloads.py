"""The workloads, for pytest-benchmark: `make bench`."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from .datasets import MissingData
from .workloads import WORKLOADS


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", WORKLOADS)


def test_workload(benchmark, name):
    import pytest  # asv imports every module here, in environments without pytest

    warnings.simplefilter("ignore", ConvergenceWarning)  # some rows fix the number of epochs
    workload = WORKLOADS[name]
    try:
        data = workload.data()
    except MissingData as reason:
        pytest.skip(str(reason))
    call = workload.ours(data)
    expected = workload.quality(data, call())
    benchmark.extra_info["quality"] = expected
    assert workload.quality(data, benchmark(call)) == expected > 0
