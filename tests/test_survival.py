"""Each scenario of tests/survival.py, in a fresh interpreter."""

import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def survives(python):
    return lambda name, **environment: python(
        f"from tests.survival import *; {name}()", **environment
    )


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_forks(layer, survives):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    survives("threads_and_forks", NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


def test_equal_bits_on_any_number_of_threads(survives):
    survives("thread_counts", NUMBA_NUM_THREADS=5, OMP_WAIT_POLICY="passive")


@pytest.mark.parametrize("scenario", ["joblib_backends", "many_calls", "ctrl_c"])
def test_hosts(scenario, survives):
    survives(scenario)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_impossible_jobs_are_refused(survives):
    survives("memory_cap")
