import numba
import numpy as np
import pytest

from fastcls.runtime.threads import Team, available_threads, worker


@worker
def _count(task, thread, counts, threads):
    counts[task] += 1
    threads[task] = thread


@worker
def _fail(task, _, culprit):
    if task == culprit:
        raise ValueError


@pytest.mark.parametrize("nanoseconds", [0, 1e6, 1e12])
def test_each_task_runs_once(nanoseconds):
    counts, threads, team = np.zeros(1001, int), np.zeros(1001, int), Team()
    before = numba.get_num_threads()
    team.run(_count, len(counts), nanoseconds, counts, threads)
    assert (counts == 1).all()
    assert threads.max() < team.size
    assert numba.get_num_threads() == before


@pytest.mark.parametrize("nanoseconds", [0, 1e6])
def test_an_error_in_a_task_is_not_lost(nanoseconds):
    with pytest.raises(RuntimeError, match="_fail"):
        Team().run(_fail, 100, nanoseconds, 77)


def test_n_jobs():
    everyone = available_threads()
    sizes = [Team(n).size for n in (None, -1, 1, -2, 10_000)]
    assert sizes == [everyone, everyone, 1, max(1, everyone - 1), everyone]
    for bad in 0, 1.5, "all":
        with pytest.raises(ValueError, match="n_jobs"):
            Team(bad)


def test_batches_cover_the_rows_and_show_progress(capsys):
    batches = list(Team(verbose=True).batches(1000, 1, 300))
    assert [(b.start, b.stop) for b in batches] == [(0, 250), (250, 500), (500, 750), (750, 1000)]
    assert "1000/1000" in capsys.readouterr().err


SEARCH = """
import os, numba, numpy as np
from fastcls.kernels import nearest_neighbors
X = np.random.default_rng(0).normal(size=(6000, 20))
search = lambda *_: nearest_neighbors(X, X[:900], 5)[1].tobytes()
expected = search()
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_python_threads_and_fork(layer, python):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = """
from concurrent.futures import ThreadPoolExecutor
assert set(ThreadPoolExecutor(4).map(search, range(40))) == {expected}
if (child := os.fork()) == 0:
    os._exit(search() != expected)
print(os.waitpid(child, 0)[1], search() == expected)
"""
    assert python(SEARCH + code, NUMBA_THREADING_LAYER=layer) == "0 True"


def test_small_work_leaves_the_threading_layer_alone(python):
    code = """
        import numba, pytest
        from fastcls.kernels import gram_matrix
        print(gram_matrix([[1.0, 2.0]], kernel="linear"))
        pytest.raises(ValueError, numba.threading_layer)
    """
    assert python(code) == python(code) == "[[5.]]"


def test_ctrl_c_interrupts_a_long_search(python):
    code = """
import _thread, threading, time
X = np.random.default_rng(0).normal(size=(200_000, 100))
threading.Timer(1, _thread.interrupt_main).start()
try:
    nearest_neighbors(X, X, 5)
except KeyboardInterrupt:
    print("interrupted")
X = np.random.default_rng(0).normal(size=(6000, 20))
assert search() == expected
"""
    assert python(SEARCH + code) == "interrupted"
