import numpy as np
import pytest

from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads
from fastcls.runtime.simd import maths
from fastcls.runtime.simd.access import load_rest, store_rest

pytestmark = pytest.mark.every_target


@worker
def _apply(task, _, x, out):
    values = load_rest(x, 16 * task, 16)
    store_rest(out, (0, 16 * task), maths.exp(values))
    store_rest(out, (1, 16 * task), maths.log(values))
    store_rest(out, (2, 16 * task), maths.tanh(values))


def apply(name, x):
    out = np.empty((3, len(x)), x.dtype)
    Threads().run(_apply, -(-len(x) // 16), x, out)
    return out[["exp", "log", "tanh"].index(name)]


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_error_is_within_four_units_in_the_last_place(name, dtype, rng):
    limits = np.finfo(dtype)
    low, high = np.log(float(limits.tiny) * 1.5), np.log(float(limits.max)) - 1e-4
    sizes = np.exp(rng.uniform(np.log(float(limits.smallest_subnormal)), high, 100_000))
    x = {
        "exp": np.r_[rng.uniform(low, high, 100_000), rng.normal(size=100_001), low, high],
        "log": np.r_[sizes, rng.uniform(0.5, 2, 100_001), 1 + 1e-5 * rng.normal(size=1000)],
        "tanh": np.r_[sizes, -sizes, 3 * rng.normal(size=100_001)],
    }[name].astype(dtype)
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert (abs(apply(name, x) - exact) / np.spacing(abs(exact).astype(dtype))).max() <= 4


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", [0, -0.0, 1e3, -1e3, 1e30, -1e30]),
        ("log", [0, -0.0, 1, -1]),
        ("tanh", [0, -0.0, 1e3, -1e30]),
    ],
)
def test_special_values_are_numpys(name, x, dtype):
    x = np.array([*x, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(apply(name, x), getattr(np, name)(x))
