import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from asv_benchmarks import datasets

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

os.environ["MPLBACKEND"] = "agg"

ROOT = Path(__file__).parents[1]


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no core idles at the end."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    quick = [item for item in items if not item.get_closest_marker("slow")]
    items[:] = slow + quick


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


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
