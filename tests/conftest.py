import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from asv_benchmarks import datasets
from fastcls.kernels.data import sparse_rows
from fastcls.runtime.parallel import loop, threads

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

os.environ["MPLBACKEND"] = "agg"

ROOT = Path(__file__).parents[1]


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no core idles at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_targets.py", "test_upstream.py"))


@pytest.fixture(autouse=True)
def sparse_rows_stay_sparse(request, monkeypatch):
    """Or small tests would never reach the code for them."""
    if not request.node.get_closest_marker("densifies"):
        monkeypatch.setattr(sparse_rows, "_FEW_CELLS", 0)
        monkeypatch.setattr(sparse_rows, "_CELLS_A_VALUE", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


class Polls:
    """Counts the times that Python gets control back, and can play Ctrl-C at one of them."""

    count, interrupt_at, poll = 0, None, staticmethod(threads.poll)

    def __call__(self):
        self.count += 1
        if self.count == self.interrupt_at:
            raise KeyboardInterrupt
        self.poll()

    def during(self, call):
        before = self.count
        call()
        return self.count - before


@pytest.fixture
def polls(monkeypatch):
    """With time slices of no length, compiled code pauses wherever it can."""
    counter = Polls()
    monkeypatch.setattr(threads, "SLICE_NANOSECONDS", -1)
    monkeypatch.setattr(threads, "_THREAD_NANOSECONDS", 1e-9)
    monkeypatch.setattr(threads, "_TRIAL_NANOSECONDS", -1)
    for module in threads, loop:
        monkeypatch.setattr(module, "poll", counter)
    return counter


@pytest.fixture
def pool_sizes(monkeypatch):
    """The number of threads that each job asks the pool for."""
    sizes, with_pool = [1], threads.with_pool

    def noting(size, *arguments):
        sizes.append(size)
        return with_pool(size, *arguments)

    monkeypatch.setattr(threads, "with_pool", noting)
    return sizes


def _or_skip(load):
    def loader(name):
        try:
            return load(name)
        except datasets.MissingData as reason:
            pytest.skip(str(reason))

    return loader


@pytest.fixture
def real():
    return _or_skip(datasets.real)


@pytest.fixture
def data_file():
    return _or_skip(datasets.data_file)


@pytest.fixture
def python():
    """Run code in a fresh interpreter with more environment variables, and return its output."""

    def run(code, cwd=ROOT, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        done = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1500
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run
