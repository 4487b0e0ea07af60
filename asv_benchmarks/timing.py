"""Timing a call, and printing the result."""

import time

import numba


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_time(call, count=3, seconds=1.5):
    """The best of at least `count` calls; of more, while they are quick."""
    time.sleep(min(0.3, seconds / 2))  # lets the last library's threads stop spinning
    times = []
    while len(times) < count or sum(times) < seconds:
        times.append(seconds_of(call))
    return min(times)


def on_threads(call, n_threads):
    def limited():
        everyone = numba.get_num_threads()
        numba.set_num_threads(n_threads)
        try:
            return call()
        finally:
            numba.set_num_threads(everyone)

    return limited


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def table_row(*cells):
    return f"| {' | '.join(cells)} |"
