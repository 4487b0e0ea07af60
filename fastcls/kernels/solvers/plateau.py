"""Noticing that a loss has stopped falling."""

from collections.abc import Callable

import numpy as np

from fastcls.kernels.data.parameters import check_integer, check_real
from fastcls.runtime import Array, Loop, Outcome


class Plateau:
    """A round is idle unless it beats the best loss so far by `tol`. Losses may be arrays.

    With `is_window`, as in gradient boosting, only the loss from `patience` rounds ago counts.
    """

    def __init__(self, tol: float, patience: float, is_window: bool = False) -> None:
        self.tol, self.patience, self.is_window = tol, patience, is_window
        self.best: float | Array = 1e308
        self.n_idle: int | Array = 0
        self._recent: list = []

    def update(self, loss: float | Array) -> Array:
        """Take in a round, and say whether `patience` rounds have gained nothing."""
        if self.is_window:
            first, *later = self._recent = [*self._recent[-int(self.patience) :], loss]
            self.n_idle = len(later) * ~np.any(np.less(later, first - self.tol), axis=0)
        else:
            self.n_idle = (self.n_idle + 1) * np.greater(loss, self.best - self.tol)
        self.best = np.minimum(self.best, loss)
        return np.greater_equal(self.n_idle, self.patience)


def run_to_plateaus(
    epoch: Callable[[Array], tuple[Array, Array]],
    n_problems: int,
    max_iter: int,
    tol: float | None,
    n_iter_no_change: int,
    loop: Loop,
) -> Outcome:
    """Run epoch(the live problems), which gives every problem's loss and whether it is done."""
    least_gain = -np.inf if tol is None else check_real("tol", tol, 0)
    plateau = Plateau(least_gain, check_integer("n_iter_no_change", n_iter_no_change, 1))
    live = np.arange(n_problems)
    for n_iter in loop.rounds(check_integer("max_iter", max_iter, 1)):
        losses, is_done = epoch(live)
        if not len(live := live[~(plateau.update(losses) | is_done)[live]]):
            return loop.outcome(n_iter, True)
    return loop.outcome(n_iter, False)
