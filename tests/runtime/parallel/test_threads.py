import threading
import time

import numba
import numpy as np
import pytest

from fastcls.runtime import Schedule, Threads, driver, parallel_for, worker
from fastcls.runtime.parallel import threads as threads_module
from fastcls.runtime.parallel.clock import clock
from fastcls.runtime.parallel.threads import available_threads
from fastcls.runtime.simd.access import fetch_add

needs_two = pytest.mark.skipif(Threads().allowed() < 2, reason="it takes two threads to tell")


@worker
def _count(task, thread, counts, owners):
    counts[task] += 1
    owners[task] = thread


@worker
def _fail(task, _, culprit):
    if task == culprit:
        raise ValueError


def meet(task, thread, arrivals, owners):
    """No task ends before all have begun, which takes a thread for each; or half a minute."""
    owners[task], deadline = thread, clock() + 30 * 10**9
    fetch_add(arrivals, 0, np.intp(1))
    while fetch_add(arrivals, 0, np.intp(0)) < len(owners) and clock() < deadline:
        pass


_meet, _meet_inside = worker(meet), parallel_for(meet)


@driver
def _call_a_meeting(problem, solver, pool, arrivals, owners):
    _meet_inside(pool, len(owners), (arrivals, owners))
    return True


@driver
def _count_down(problem, solver, pool, steps_left, helpers):
    helpers[problem] = pool.size - 1
    while steps_left[problem]:
        steps_left[problem] -= 1
        if pool.is_due():
            return False
    return True


def costly(work):
    """As after a job of long tasks, so that the next one gets helpers from the start."""
    work.nanoseconds = 10**6
    return work


def threads_that_meet(count, run=None):
    arrivals, owners = np.zeros(1, np.intp), np.zeros(count, np.intp)
    if run is None:
        Threads().run(costly(_meet), count, arrivals, owners)
    else:
        run(costly(_call_a_meeting), arrivals, owners)
    return sorted(owners.tolist())


@pytest.mark.parametrize("nanoseconds", [0, 10**6, 10**12])
@pytest.mark.parametrize("n_tasks", [1, 2, 100_001])
def test_each_task_runs_once(n_tasks, nanoseconds):
    counts, owners = np.zeros(n_tasks, int), np.zeros(n_tasks, int)
    before, _count.nanoseconds = numba.get_num_threads(), nanoseconds
    Threads().run(_count, n_tasks, counts, owners)
    assert (counts == 1).all()
    assert owners.max() < Threads().size
    assert numba.get_num_threads() == before


@needs_two
@pytest.mark.parametrize("run", [None, Threads().run_driver], ids=["worker", "driver"])
def test_helpers_run_tasks_also_after_they_have_slept(run):
    for _ in range(3):
        assert threads_that_meet(2, run) == [0, 1]
        time.sleep(0.05)


def test_each_of_64_threads_is_woken(python):
    code = """
        import os, time, joblib
        joblib.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(64)
        from tests.runtime.parallel.test_threads import threads_that_meet
        for count in 64, 5, 22, 64:
            assert threads_that_meet(count) == list(range(count))
            time.sleep(0.3)
    """
    assert python(code, NUMBA_NUM_THREADS=64) == ""


@needs_two
def test_a_job_that_turns_out_long_recruits_helpers(pool_sizes):
    counts, owners = np.zeros(10**6, int), np.zeros(10**6, int)
    _count.nanoseconds = 0
    Threads().run(_count, len(counts), counts, owners)
    assert max(pool_sizes) > 1
    assert _count.nanoseconds > 0


@pytest.mark.parametrize("nanoseconds", [0, 10**6])
def test_an_error_in_a_task_is_not_lost(nanoseconds):
    _fail.nanoseconds = nanoseconds
    with pytest.raises(RuntimeError, match="_fail"):
        Threads().run(_fail, 100, 77)


def test_n_jobs():
    everyone = available_threads()
    sizes = [Threads(n).size for n in (None, -1, 1, -2, 10_000)]
    assert sizes == [everyone, everyone, 1, max(1, everyone - 1), everyone]
    for bad in 0, 1.5, "all":
        with pytest.raises(ValueError, match="n_jobs"):
            Threads(bad)


def test_batches_cover_the_rows_and_show_progress(capsys):
    batches = list(Threads(verbose=True).batches(1000, 300))
    assert [(b.start, b.stop) for b in batches] == [(0, 250), (250, 500), (500, 750), (750, 1000)]
    assert "1000/1000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n_problems", "is_divisible", "expected"),
    [
        (1, True, Schedule(1)),
        (20, True, Schedule(20)),
        (20, False, Schedule(20, 20, 20)),
        (45, True, Schedule(45, 45, 45)),
        (130, True, Schedule(130, 128, 64)),
    ],
)
def test_schedules_for_64_threads(n_problems, is_divisible, expected, monkeypatch):
    monkeypatch.setattr(threads_module, "available_threads", lambda: 64)
    assert Threads().schedule(n_problems, is_divisible) == expected
    assert Threads().schedule(n_problems, is_divisible, fits_apart=False) == Schedule(n_problems)


@needs_two
def test_problems_go_side_by_side_and_the_last_gets_all_threads(polls):
    threads, steps_left, helpers = Threads(2), np.full(5, 100), np.full(5, -1)
    threads.run_driver(costly(_count_down), steps_left, helpers, schedule=threads.schedule(5, True))
    assert not steps_left.any()
    assert helpers.tolist() == [0, 0, 0, 0, 1]
    assert polls.count >= 100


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
    counts, owners = np.zeros(10**6, int), np.zeros(10**6, int)
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        Threads().run(costly(_count), len(counts), counts, owners)
    finally:
        numba.set_num_threads(before)
    assert not owners.any()


def test_helpers_that_sleep_or_come_late_lose_no_task(rng):
    counts, owners = np.zeros(3, int), np.zeros(3, int)
    for pause in rng.choice([0, 0.003], 20_000, p=[0.99, 0.01]):
        Threads().run(costly(_count), 3, counts, owners)
        if pause:
            time.sleep(pause)
    assert (counts == 20_000).all()


def test_a_cancelled_job_stops_at_its_next_poll(polls):
    counts, owners, event = np.zeros(1000, int), np.zeros(1000, int), threading.Event()
    event.set()
    token = threads_module.cancellation.set(event)
    with pytest.raises(KeyboardInterrupt):
        Threads(1).run(costly(_count), len(counts), counts, owners)
    threads_module.cancellation.reset(token)
    assert counts.sum() == polls.count == 1
