"""The outer loop of an iterative fit: its time budget and its progress bar."""

import math
import time
from typing import Any, Self

from tqdm import tqdm

from fastcls.runtime.parallel.threads import Threads


class Loop:
    """Use as a context, and `report` after each slice of compiled work."""

    def __init__(self, threads: Threads, max_time: float | None = None) -> None:
        self.threads = threads
        self._deadline = math.inf if max_time is None else time.perf_counter() + max_time
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self.threads.verbose:
            self._bar = tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}")
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        if self._bar is not None:
            self.report(0 if failure else 1)
            self._bar.close()

    @property
    def is_overdue(self) -> bool:
        return time.perf_counter() > self._deadline

    def report(self, share_done: float) -> None:
        if self._bar is not None:
            self._bar.update(max(0, min(100, int(100 * share_done)) - self._bar.n))


def closeness(error: Any, first: float, goal: float) -> float:
    """How far an error has come from `first` to `goal`, on a log scale: a share done."""
    if not error > goal:
        return 1.0
    return max(0.0, math.log(first / error) / math.log(first / goal)) if first > goal else 0.0
