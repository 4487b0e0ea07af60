"""What the parts of the solver share."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.memory import aligned, require_memory

ALIGN = 64  # blocks of rows are padded to this: whole panels on every CPU
LANES = 16
CHUNK = 1024  # the most columns in a task of a gradient update
NOWHERE = -(2**62)

# The rows of `Solver.vectors`. The whole problem's gradient holds for the coefficients APPLIED.
COEF, GRADIENT, LOWER, UPPER, APPLIED = range(5)
WHOLE, SHRUNK = range(2)


class Duals(NamedTuple):
    """Binary problems, each on one or two blocks of the same rows. Padding has cost 0."""

    function: Any
    rows: np.ndarray
    panels: np.ndarray
    labels: np.ndarray
    costs: np.ndarray
    starts: np.ndarray  # of the blocks
    # A row a problem: its positive label; two blocks, the second perhaps -1; where each one's
    # coefficients go in a `Solution`.
    problems: np.ndarray
    tol: float
    max_iter: int
    shrinking: bool
    entry_cost: float  # of computing a kernel value, over that of reading it from the cache


class Solution(NamedTuple):
    coefs: np.ndarray  # (outputs, rows); a feasible start on entry
    gradients: np.ndarray
    is_known: bool  # whether `gradients` holds on entry
    intercepts: np.ndarray  # one a problem, as are the rest
    violations: np.ndarray
    n_iter: np.ndarray


_PROGRESS = np.dtype(
    [
        ("problem", np.intp),  # -1 between problems
        ("level", np.intp),  # WHOLE or SHRUNK
        ("size", np.intp),  # of that level
        ("whole_size", np.intp),
        ("first_size", np.intp),  # of the problem's first block
        ("applied", np.intp),  # how many places the whole gradient has caught up with
        ("set_size", np.intp),
        ("is_stuck", np.intp),
        ("violation", np.float64),
        ("recheck_at", np.float64),  # the violation at which a shrunken problem is made whole
        ("work", np.float64),  # on each row since the last shrinking, in cache reads
    ]
)


class Solver(NamedTuple):
    """The memory for one problem at a time. Rows are known by their place in a level."""

    progress: np.ndarray
    members: np.ndarray  # (levels, places): the row at each place
    vectors: np.ndarray  # (levels, 5, places)
    origins: np.ndarray  # each SHRUNK place's WHOLE place
    panels: np.ndarray  # of the SHRUNK level
    staging: np.ndarray
    moved: np.ndarray  # the rows whose coefficients have changed,
    steps: np.ndarray  # and by how much


class WorkingSet(NamedTuple):
    places: np.ndarray
    rows: np.ndarray
    missing: np.ndarray  # the slots whose kernel values are not in the cache
    is_chosen: np.ndarray  # for each place in the level
    entries: np.ndarray
    panels: np.ndarray
    gram: np.ndarray  # flat
    exact: np.ndarray  # COEF to UPPER, in float64
    rough: np.ndarray  # in the kernel's precision: see `working_set`


class KernelRowCache(NamedTuple):
    """Two rings of rows of kernel values, the oldest overwritten first.

    Ring 0 has each row's values within its own block, which every problem on that block shares.
    Ring 1 has the rest, for the current problem and level.
    """

    values: np.ndarray  # scratch for each thread, then the rings
    rings: np.ndarray  # (rings, 3): start in `values`, capacity, and how much was ever written
    written_at: np.ndarray  # (rings, rows): that count when the row was written
    addresses: np.ndarray  # of the moved rows in `values`; -1 if they are not kept
    is_missing: np.ndarray


def allocate(
    duals: Duals,
    dtype: np.dtype,
    longest: int,
    set_size: int,
    cache_bytes: float,
    n_solvers: int,
    n_threads: int,
) -> tuple[Solver, WorkingSet, KernelRowCache]:
    """Stacked memory for solvers that each have `n_threads` and a cache of `dtype`."""
    row_dtype, (_, depth, width) = duals.rows.dtype, duals.panels.shape

    def array(kind: Any, *shape: int) -> np.ndarray:
        return aligned((n_solvers, *shape), kind)

    # Each ring takes what it could ever need, or a share of the budget. Only pages in use count.
    sizes, slack = np.diff(duals.starts).astype(float), 2 * (set_size + 1) * longest
    budget = cache_bytes / dtype.itemsize / n_solvers
    needs = (sizes @ sizes + slack, longest**2 + slack)
    second = int(min(needs[1], max(budget / 2, budget - needs[0]))) // ALIGN * ALIGN
    first, scratch = int(min(needs[0], budget - second)) // ALIGN * ALIGN, n_threads * GROUP * CHUNK
    require_memory(
        n_solvers * (first + second) * dtype.itemsize, "The kernel cache (see cache_size)"
    )
    solver = Solver(
        progress=np.zeros((n_solvers, 2), _PROGRESS),  # the spare keeps them off each other's lines
        members=array(np.intp, 2, longest),
        vectors=array(float, 2, 5, longest),
        origins=array(np.intp, longest),
        panels=array(row_dtype, longest // width if duals.shrinking else 0, depth, width),
        staging=array(row_dtype, n_threads, width, width),
        moved=array(np.intp, set_size),
        steps=array(float, set_size),
    )
    working_set = WorkingSet(
        places=array(np.intp, set_size),
        rows=array(np.intp, set_size),
        missing=array(np.intp, set_size),
        is_chosen=np.zeros((n_solvers, longest), bool),
        entries=array(np.int64, longest),
        panels=array(row_dtype, set_size // width, depth, width),
        gram=array(dtype, set_size**2),
        exact=array(float, 4, set_size),
        rough=array(dtype, 4, set_size),
    )
    cache = KernelRowCache(
        values=array(dtype, scratch + first + second),
        rings=np.tile([[scratch, first, 0], [scratch + first, second, 0]], (n_solvers, 1, 1)),
        written_at=np.full((n_solvers, 2, len(duals.rows)), NOWHERE),
        addresses=array(np.intp, set_size),
        is_missing=array(bool, set_size),
    )
    solver.progress["problem"] = -1
    return solver, working_set, cache
