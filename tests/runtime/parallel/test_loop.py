import threading
import time

import pytest

from fastcls.runtime import Loop, Outcome, Threads
from fastcls.runtime.parallel.threads import poll

needs_two = pytest.mark.skipif(Threads().allowed() < 2, reason="it takes two threads to tell")


def test_rounds_poll_and_show_progress(polls, capsys):
    with Loop(Threads(verbose=True)) as loop:
        assert list(loop.rounds(4)) == [1, 2, 3, 4]
    assert loop.outcome(4, False) == Outcome(4, converged=False, timed_out=False)
    assert polls.count == 4
    assert "100%" in capsys.readouterr().err


def test_an_overdue_fit_runs_one_round():
    loop = Loop(Threads(), max_time=0)
    assert list(loop.rounds(4)) == list(loop.inner().rounds(4)) == [1]
    assert loop.outcome(1, False).timed_out and not loop.outcome(1, True).timed_out


def test_quick_problems_go_in_turn_with_all_threads():
    sizes = Loop(Threads()).each(lambda _, loop: loop.threads.size, range(3), 3)
    assert sizes == [Threads().size] * 3


@needs_two
def test_long_problems_go_side_by_side_on_a_thread_each():
    pair = threading.Barrier(2, timeout=30)

    def fit(problem, loop):
        pair.wait() if problem else time.sleep(0.05)
        return problem, loop.threads.size, Threads().size

    assert Loop(Threads(2)).each(fit, range(11), 11)[1:] == [(n, 1, 1) for n in range(1, 11)]


@needs_two
def test_a_failure_stops_the_problems_beside_it():
    has_begun, has_stopped = threading.Event(), threading.Event()

    def fit(problem, _):
        time.sleep(0.05)
        if problem == 1 and has_begun.wait(30):
            raise ArithmeticError
        if problem == 2:
            has_begun.set()
            with pytest.raises(KeyboardInterrupt):
                for _ in range(3000):
                    time.sleep(0.01)
                    poll()
            has_stopped.set()

    with pytest.raises(ArithmeticError):
        Loop(Threads(2)).each(fit, range(11), 11)
    assert has_stopped.wait(30)
