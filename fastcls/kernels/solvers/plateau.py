"""When each of several problems stops."""

import numpy as np

from fastcls.kernels.data.checks import check_integer, check_real


class Patience:
    """A problem ends after `n_iter_no_change` epochs that beat its best loss by less than `tol`."""

    def __init__(self, count: int, tol: float | None, n_iter_no_change: int) -> None:
        self.tol = -np.inf if tol is None else check_real("tol", tol, 0)
        self.most = check_integer("n_iter_no_change", n_iter_no_change, 1)
        self.live, self.best, self.n_idle = (
            np.arange(count),
            np.full(count, 1e308),
            np.zeros(count, int),
        )

    def record(self, losses: np.ndarray, is_done: np.ndarray) -> None:
        self.n_idle = (self.n_idle + 1) * (losses > self.best - self.tol)
        self.best = np.minimum(self.best, losses)
        self.live = self.live[(~is_done & (self.n_idle < self.most))[self.live]]
