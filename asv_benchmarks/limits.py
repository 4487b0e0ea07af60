"""What this machine can do at best, per second on all cores, to set beside our results."""

import functools
import time

import numpy as np

from fastcls.kernels.neighbors.integer_screen import ByteProduct
from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.memory import aligned
from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads
from fastcls.runtime.simd.access import store
from fastcls.runtime.simd.vectors import fill
from fastcls.runtime.tile import Product, group_from, panel_width, tile, tile_of

_DEPTH, _REPEATS, _TASKS = 64, 5000, 64


@worker
def _multiply(task, _, rule, panel, rows, out):
    totals = tile_of(fill(panel, 0))
    for _ in range(_REPEATS):
        totals = tile(rule, totals, panel, rows, group_from(0, GROUP), 0, len(panel))
    store(out, (task, 0), totals[0] + totals[1] + totals[2] + totals[3] + totals[4] + totals[5])


@worker
def _write(task, _, out):
    for at in range(0, out.shape[1], 16):
        store(out, (task, at), fill(out, 1.0, 16))


def _rate(amount, call):
    times = []
    for _ in range(8):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return amount / min(times)


def _products(rule, dtype, per_lane):
    width = panel_width(dtype)
    panel, rows, out = (
        aligned(s, dtype) for s in ((_DEPTH, width), (GROUP, _DEPTH), (_TASKS, width))
    )
    panel[:] = rows[:] = 1
    amount = _TASKS * _REPEATS * GROUP * panel.size * per_lane
    return _rate(amount, lambda: Threads().run(_multiply, _TASKS, rule, panel, rows, out))


def _memory_writes():
    """Into a fresh array, as a result is: the system zeroes each page first."""
    shape = _TASKS, 2**21
    return _rate(4 * np.prod(shape), lambda: Threads().run(_write, _TASKS, aligned(shape, "f4")))


@functools.cache
def limit(name):
    return {
        "8-bit products": lambda: _products(ByteProduct(), np.int32, 4),
        "float32 products": lambda: _products(Product(), np.float32, 1),
        "memory writes": _memory_writes,
    }[name]()
