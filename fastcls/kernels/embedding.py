"""Rows in the form that a kernel function works on: picked, centred, scaled and rounded."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.kernel_functions import ExpandedGaussian, Gaussian, Linear
from fastcls.runtime.access import load_rest, store_rest
from fastcls.runtime.memory import aligned, frozen
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.vectors import convert, fill, fma, lane_sum, maximum, minimum

_LANES = 16
_PER_TASK = 256
_MOST_EXPONENT = {4: 64, 8: 2048}  # of gamma |x - centre|^2, by the bytes in a float
_FAR = 1e6  # an expanded row this far out has a kernel value of 0 with all that pass that test


@worker
def _embed(
    task: int,
    _: int,
    rows: np.ndarray,
    picks: np.ndarray,
    centre: np.ndarray,
    scale: float,
    out: np.ndarray,
) -> None:
    is_expanded = out.shape[1] > rows.shape[1]
    reach = _FAR if is_expanded else np.inf
    for at in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, len(picks))):
        squares = fill(centre, 0.0, _LANES)
        for j in range(0, rows.shape[1], _LANES):
            gap = convert(load_rest(rows, (picks[at], j), _LANES), centre) - load_rest(
                centre, j, _LANES
            )
            rounded = convert(minimum(maximum(gap * scale, -reach), reach), out)
            store_rest(out, (at, j), rounded)
            squares = fma(convert(rounded, centre), convert(rounded, centre), squares)
        if is_expanded:
            out[at, rows.shape[1]] = lane_sum(squares) / -2


class Embedding(NamedTuple):
    """function(embedded x, embedded y) is the kernel's value for x - centre and y - centre."""

    function: Any
    centre: np.ndarray
    dtype: Any

    @property
    def form(self) -> tuple[str, bool]:
        """The last two arguments of `embedding` that make this one again."""
        return np.dtype(self.dtype).name, isinstance(self.function, ExpandedGaussian)

    def apply(self, rows: np.ndarray, team: Team, picks: np.ndarray | None = None) -> np.ndarray:
        picks = np.arange(len(rows)) if picks is None else picks
        is_expanded = isinstance(self.function, ExpandedGaussian)
        scale = math.sqrt(2 * self.function.gamma) if is_expanded else 1.0
        out = aligned((len(picks), rows.shape[1] + is_expanded), self.dtype)
        n_tasks = -(-len(picks) // _PER_TASK)
        team.run(_embed, n_tasks, out.size / 2, rows, picks, self.centre, scale, out)
        return frozen(out)

    def is_accurate(self, embedded: np.ndarray) -> bool:
        """The expanded Gaussian's rounding error grows with a row's distance from the centre."""
        if not isinstance(self.function, ExpandedGaussian):
            return True
        return bool(embedded[:, -1].min() >= -_MOST_EXPONENT[embedded.itemsize])


def embedding(function: Any, mean: np.ndarray, dtype: Any, expand: bool = True) -> Embedding:
    """Centres on the mean where that is harmless: for the linear kernel, only given an intercept."""
    dtype = np.dtype(dtype)
    if isinstance(function, Gaussian) and expand:
        function = ExpandedGaussian(*function)
    # Plain float64 subtraction is exact enough anywhere; a far mean would only add rounding.
    is_centred = isinstance(function, ExpandedGaussian | Linear) or (
        isinstance(function, Gaussian) and dtype == np.float32
    )
    return Embedding(function, frozen(np.array(mean if is_centred else 0 * mean, float)), dtype)
