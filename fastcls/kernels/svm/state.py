"""What the parts of the solver share."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.runtime import GROUP, Array, aligned, require_memory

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
    rows: Array
    panels: Array
    labels: Array
    costs: Array
    starts: Array  # of the blocks
    # A row a problem: its positive label; two blocks, the second perhaps -1; where each one's
    # coefficients go in a `Solution`.
    problems: Array
    tol: float
    max_iter: int
    shrinking: bool
    entry_cost: float  # of computing a kernel value, over that of reading it from the cache


class Solution(NamedTuple):
    coefs: Array  # (outputs, rows); a feasible start on entry
    gradients: Array
    is_known: bool  # whether `gradients` holds on entry
    intercepts: Array  # one a problem, as are the rest
    violations: Array
    n_iter: Array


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

    progress: Array
    members: Array  # (levels, places): the row at each place
    vectors: Array  # (levels, 5, places)
    origins: Array  # each SHRUNK place's WHOLE place
    panels: Array  # of the SHRUNK level
    staging: Array
    moved: Array  # the rows whose coefficients have changed,
    steps: Array  # and by how much


class WorkingSet(NamedTuple):
    places: Array
    rows: Array
    missing: Array  # the slots whose kernel values are not in the cache
    is_chosen: Array  # for each place in the level
    entries: Array
    panels: Array
    gram: Array  # flat
    exact: Array  # COEF to UPPER, in float64
    rough: Array  # in the kernel's precision: see `working_set`


class KernelRowCache(NamedTuple):
    """Two rings of rows of kernel values, the oldest overwritten first.

    Ring 0 has each row's values within its own block, which every problem on that block shares.
    Ring 1 has the rest, for the current problem and level.
    """

    values: Array  # scratch for each thread, then the rings
    rings: Array  # (rings, 3): start in `values`, capacity, and how much was ever written
    written_at: Array  # (rings, rows): that count when the row was written
    addresses: Array  # of the moved rows in `values`; -1 if they are not kept
    is_missing: Array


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

    def array(kind: Any, *shape: int) -> Array:
        return aligned((n_solvers, *shape), kind)

    # Each ring takes what it could ever need, or a share of the budget. Only pages in use count.
    sizes = np.diff(duals.starts).astype(float)
    slack = 2 * (set_size + 1) * longest
    budget = cache_bytes / dtype.itemsize / n_solvers
    needs = (sizes @ sizes + slack, longest**2 + slack)
    second = int(min(needs[1], max(budget / 2, budget - needs[0]))) // ALIGN * ALIGN
    first = int(min(needs[0], budget - second)) // ALIGN * ALIGN
    scratch = n_threads * GROUP * CHUNK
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
