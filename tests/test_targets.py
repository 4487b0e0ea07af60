"""The kernels' tests again, compiled for other CPUs and with bounds checks."""

import platform

import pytest

pytestmark = pytest.mark.slow
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")

RUN = """
import pytest
from fastcls.runtime.compiler import target
print(target.VECTOR_BYTES, target.HAS_BYTE_DOT)
raise SystemExit(pytest.main(["-q", "-m", "every_target", "-p", "no:cacheprovider"]))
"""


@pytest.mark.parametrize(
    ("cpu", "expected"),
    [pytest.param("haswell", "32 False", marks=x86_only), ("generic", "16 False")],
)
def test_other_cpus(cpu, expected, python):
    assert python(RUN, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES="").startswith(expected)


def test_with_bounds_checks(python):
    assert " passed" in python(RUN, NUMBA_BOUNDSCHECK=1)


def test_bounds_checks_cover_vectors(python):
    code = """
        import numpy as np, pytest
        from tests.runtime.test_tile import Threads, _integer_dots, panel_width
        width = panel_width("i4")
        arrays = np.zeros(width - 1, "i4"), np.zeros(1, "i4"), np.zeros((2, width), "i4")
        print(pytest.raises(RuntimeError, Threads().run, _integer_dots, 1, *arrays).value)
    """
    assert "_integer_dots failed" in python(code, NUMBA_BOUNDSCHECK=1)
