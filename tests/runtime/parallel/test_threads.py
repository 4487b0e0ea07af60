import time

import numba
import numpy as np
import pytest

from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads, available_threads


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
    counts, threads, threads = np.zeros(1001, int), np.zeros(1001, int), Threads()
    before = numba.get_num_threads()
    threads.run(_count, len(counts), nanoseconds, counts, threads)
    assert (counts == 1).all()
    assert threads.max() < threads.size
    assert numba.get_num_threads() == before


@pytest.mark.parametrize("nanoseconds", [0, 1e6])
def test_an_error_in_a_task_is_not_lost(nanoseconds):
    with pytest.raises(RuntimeError, match="_fail"):
        Threads().run(_fail, 100, nanoseconds, 77)


def test_n_jobs():
    everyone = available_threads()
    sizes = [Threads(n).size for n in (None, -1, 1, -2, 10_000)]
    assert sizes == [everyone, everyone, 1, max(1, everyone - 1), everyone]
    for bad in 0, 1.5, "all":
        with pytest.raises(ValueError, match="n_jobs"):
            Threads(bad)


def test_batches_cover_the_rows_and_show_progress(capsys):
    batches = list(Threads(verbose=True).batches(1000, 1, 300))
    assert [(b.start, b.stop) for b in batches] == [(0, 250), (250, 500), (500, 750), (750, 1000)]
    assert "1000/1000" in capsys.readouterr().err


SEARCH = """
import os, numba, numpy as np
from fastcls.kernels import nearest_neighbors
X = np.random.default_rng(0).normal(size=(6000, 20))
search = lambda *_: nearest_neighbors(X, X[:900], 5)[1].tobytes()
expected = search()
"""


def test_only_large_work_starts_helpers_and_a_forked_child_gets_its_own(python):
    code = """
        import os, joblib, psutil, numpy as np
        from fastcls.kernels import gram_matrix
        joblib.cpu_count, X = lambda: 3, np.ones((999, 9))

        def added_by(rows):
            before = psutil.Process().num_threads()
            gram_matrix(rows, kernel="linear")
            return psutil.Process().num_threads() - before

        print(added_by(X[:2]), added_by(X), added_by(X))
        if (child := os.fork()) == 0:
            os._exit(added_by(X))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(code, NUMBA_NUM_THREADS=3).split() == ["0", "2", "0", "2"]


def test_numbas_limit_holds():
    counts, threads = np.zeros(10**6, int), np.zeros(10**6, int)
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        Threads().run(_count, len(counts), 1e7, counts, threads)
    finally:
        numba.set_num_threads(before)
    assert not threads.any()


def test_helpers_that_sleep_or_come_late_lose_no_task(rng):
    counts, threads = np.zeros(3, int), np.zeros(3, int)
    for pause in rng.choice([0, 0.003], 20_000, p=[0.99, 0.01]):
        Threads().run(_count, 3, 1e6, counts, threads)
        if pause:
            time.sleep(pause)
    assert (counts == 20_000).all()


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
