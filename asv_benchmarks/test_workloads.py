"""The workloads, for pytest-benchmark: `make bench`."""

from .datasets import MissingData
from .workloads import WORKLOADS


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", WORKLOADS)


def test_workload(benchmark, name):
    import pytest  # asv imports every module here, in environments without pytest

    workload = WORKLOADS[name]
    try:
        data = workload.data()
    except MissingData as reason:
        pytest.skip(str(reason))
    call = workload.ours(data)
    expected = workload.quality(data, call())
    benchmark.extra_info["quality"] = expected
    assert workload.quality(data, benchmark(call)) == expected > 0
