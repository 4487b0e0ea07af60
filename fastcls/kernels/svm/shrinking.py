"""Setting aside the rows that no violating pair can include, and bringing them back.

The rest are copied together and packed anew, so a shrunken problem runs as dense code.
"""

from fastcls.kernels.svm.state import (
    APPLIED,
    COEF,
    GRADIENT,
    LANES,
    LOWER,
    SHRUNK,
    UPPER,
    WHOLE,
    Solver,
)
from fastcls.kernels.svm.working_set import movable_gradients, padded
from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import load
from fastcls.runtime.simd.lanes import bits, count_bits, lowest_bit
from fastcls.runtime.simd.vectors import minimum


@inline
def _in_play(vectors: Array, at: int, low: float, high: float) -> int:
    rising, falling = movable_gradients(vectors, at)
    return bits((rising <= high) | (falling >= low))


@inline
def shrinking_pays(solver: Solver, low: float, high: float, entry_cost: float) -> bool:
    """Whether the work lost on idle rows has reached that of refilling the cache without them."""
    progress = solver.progress[0]
    vectors, n_playing, n_free = solver.vectors[progress.level], 0, 0
    for at in range(0, progress.size, LANES):
        n_playing += count_bits(_in_play(vectors, at, low, high))
        coef = load(vectors, (COEF, at), LANES)
        is_free = (coef > load(vectors, (LOWER, at), LANES)) & (
            coef < load(vectors, (UPPER, at), LANES)
        )
        n_free += count_bits(bits(is_free))
    n_idle = progress.size - padded(n_playing)
    return (
        3 * n_idle >= progress.size
        and n_idle * progress.work >= n_playing * (n_free + 64) * entry_cost
    )


@inline
def publish(solver: Solver) -> None:
    """Copy the shrunken problem's coefficients to the whole, whose gradient then lags."""
    for at in range(solver.progress[0].size):
        if solver.vectors[SHRUNK, LOWER, at] < solver.vectors[SHRUNK, UPPER, at]:
            solver.vectors[WHOLE, COEF, solver.origins[at]] = solver.vectors[SHRUNK, COEF, at]


@inline
def shrink(solver: Solver, low: float, high: float) -> None:
    progress = solver.progress[0]
    level, shrunk, count = progress.level, solver.vectors[SHRUNK], 0
    if level == SHRUNK:
        publish(solver)
    else:
        for at in range(progress.size):
            solver.vectors[WHOLE, APPLIED, at] = solver.vectors[WHOLE, COEF, at]
    for first in range(0, progress.size, LANES):
        lanes = _in_play(solver.vectors[level], first, low, high)
        while lanes:
            at = first + lowest_bit(lanes)
            lanes &= lanes - 1
            solver.origins[count] = solver.origins[at] if level == SHRUNK else at
            solver.members[SHRUNK, count] = solver.members[level, at]
            for vector in range(APPLIED):
                shrunk[vector, count] = solver.vectors[level, vector, at]
            count += 1
    for at in range(count, padded(count)):
        solver.members[SHRUNK, at] = solver.members[SHRUNK, minimum(at, count - 1)]
        shrunk[COEF, at] = shrunk[GRADIENT, at] = shrunk[LOWER, at] = shrunk[UPPER, at] = 0.0
    progress.level, progress.size, progress.set_size, progress.work = SHRUNK, padded(count), 0, 0.0
