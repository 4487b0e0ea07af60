import numpy as np
import pytest

from fastcls.runtime.compiler import target
from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads
from fastcls.runtime.simd.access import load, store
from fastcls.runtime.simd.integer_dots import add_byte_dot, add_word_dot
from fastcls.runtime.simd.vectors import fill
from fastcls.runtime.tile import Product, group_from, pack, panel_width, tile, tile_of

pytestmark = pytest.mark.every_target


@worker
def _multiply(task, _, panels, rows, out):
    group = group_from(0, len(rows))
    totals = tile(Product(), tile_of(fill(out, 0)), panels[task], rows, group, 0, rows.shape[1])
    for member in range(len(rows)):
        store(out, (member, task * panels.shape[2]), totals[member])


@worker
def _integer_dots(task, _, x, y, out):
    store(out, (0, 0), add_byte_dot(fill(out, 7), load(x, 0), y[0]))
    store(out, (1, 0), add_word_dot(fill(out, 7), load(x, 0), y[0]))


@pytest.mark.parametrize("shape", [(1, 1), (63, 7), (64, 8), (65, 9), (130, 67), (700, 300)])
def test_pack_and_tile(shape, dtype, rng):
    X, rows = (rng.integers(-9, 9, size).astype(dtype) for size in (shape, (5, shape[1])))
    picks = rng.permutation(len(X))
    panels = pack(X, Threads(), picks)
    filled = X[np.pad(picks, (0, -len(X) % panel_width(dtype)), "edge")]
    np.testing.assert_array_equal(panels.transpose(0, 2, 1).reshape(filled.shape), filled)
    out = np.empty((5, len(filled)), dtype)
    Threads().run(_multiply, len(panels), panels, rows, out)
    np.testing.assert_array_equal(out, rows @ filled.T)


def test_integer_dot_products(rng):
    x = rng.integers(-(2**31), 2**31, panel_width(np.int32), np.int32)
    y, out = np.array([200, 3, 255, 129], np.uint8), np.empty((2, len(x)), np.int32)
    Threads().run(_integer_dots, 1, x, y.view(np.int32), out)
    np.testing.assert_array_equal(out[0], 7 + x.view(np.int8).reshape(-1, 4) @ y.astype(int))
    words = x.view(np.int16).reshape(-1, 2) @ y.view(np.int16).astype(int)
    np.testing.assert_array_equal(out[1], 7 + words)


@pytest.mark.skipif(not target.TRIPLE.startswith("x86"), reason="reads x86 assembly")
def test_the_tile_is_vector_code_at_full_width():
    fresh = _multiply.launch
    arrays = np.zeros((1, 1, 64), "f4"), np.zeros((1, 1), "f4"), np.zeros((1, 64), "f4")
    fresh(0, 1, 0, 0, 0, 0, arrays)
    register = {64: "zmm", 32: "ymm", 16: "xmm"}[target.VECTOR_BYTES]
    lines = "".join(fresh.inspect_asm().values()).splitlines()
    products = [line for line in lines if ("fmadd" in line or "mulps" in line) and register in line]
    assert len(products) >= target.GROUP * target.PANEL_BYTES // target.VECTOR_BYTES
