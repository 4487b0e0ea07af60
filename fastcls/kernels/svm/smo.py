"""The solver's loop.

A few large problems are solved in turn, with all threads inside each. Many small ones get a
solver for each thread. The arithmetic is the same either way.
"""

import numpy as np

from fastcls.kernels.svm import gradient, state, working_set
from fastcls.kernels.svm.shrinking import publish, shrink, shrinking_pays
from fastcls.kernels.svm.state import (
    APPLIED,
    COEF,
    GRADIENT,
    LOWER,
    SHRUNK,
    UPPER,
    WHOLE,
    Duals,
    KernelRowCache,
    Solution,
    Solver,
    WorkingSet,
)
from fastcls.runtime import GROUP, SERIAL, Array, Loop, PoolHandle, closeness, driver, inline
from fastcls.runtime.simd.access import element, own
from fastcls.runtime.simd.vectors import maximum, minimum
from fastcls.runtime.tile import pack_panels

_DIVISIBLE_ROWS = 500
_COSTLY = 6  # the entry cost above which scattered reads of the cache beat computing
_SET_REDUCTION = 0.2  # a working set is solved until the violation has fallen to this share


@inline
def _begin(duals: Duals, solution: Solution, solver: Solver, problem: int) -> None:
    progress, vectors, size = solver.progress[0], solver.vectors[WHOLE], 0
    for side in range(2):
        block, output = duals.problems[problem, 1 + side], duals.problems[problem, 3 + side]
        progress.first_size = size
        if block < 0:
            break
        for row in range(duals.starts[block], duals.starts[block + 1]):
            sign = 1.0 if duals.labels[row] == duals.problems[problem, 0] else -1.0
            bound = sign * duals.costs[row]
            solver.members[WHOLE, size] = row
            vectors[COEF, size], vectors[APPLIED, size] = solution.coefs[output, row], 0.0
            vectors[LOWER, size], vectors[UPPER, size] = minimum(0.0, bound), maximum(0.0, bound)
            vectors[GRADIENT, size] = -sign
            if solution.is_known:
                vectors[APPLIED, size] = vectors[COEF, size]
                vectors[GRADIENT, size] = solution.gradients[output, row]
            size += 1
    progress.problem, progress.whole_size, progress.is_stuck = problem, size, 0
    progress.recheck_at, progress.work = 10 * duals.tol, 0.0
    _resume_whole(solver)


@inline
def _resume_whole(solver: Solver) -> None:
    progress = solver.progress[0]
    progress.level, progress.size = WHOLE, progress.whole_size
    progress.applied = progress.set_size = 0


@inline
def _finish(duals: Duals, solution: Solution, solver: Solver, low: float, high: float) -> None:
    progress, vectors = solver.progress[0], solver.vectors[WHOLE]
    total, weight = 0.0, 0.0
    for at in range(progress.size):
        output = duals.problems[progress.problem, 3 + (at >= progress.first_size)]
        solution.coefs[output, solver.members[WHOLE, at]] = vectors[COEF, at]
        solution.gradients[output, solver.members[WHOLE, at]] = vectors[GRADIENT, at]
        if vectors[LOWER, at] < vectors[COEF, at] < vectors[UPPER, at]:
            total, weight = total + vectors[GRADIENT, at], weight + 1
    if weight == 0:  # any level between the two sides is optimal; a side may have no rows
        total = (low if low < np.inf else 0.0) + (high if high > -np.inf else 0.0)
        weight = 2.0 if low < np.inf and high > -np.inf else 1.0
    solution.intercepts[progress.problem] = -total / weight
    solution.violations[progress.problem] = high - low
    progress.problem = -1


@inline
def _catch_up(solver: Solver) -> int:
    """List the next coefficients that the whole gradient does not know of."""
    progress, vectors, count = solver.progress[0], solver.vectors[WHOLE], 0
    while progress.applied < progress.size and count < len(solver.moved) // GROUP * GROUP:
        solver.moved[count] = solver.members[WHOLE, progress.applied]
        solver.steps[count] = vectors[COEF, progress.applied] - vectors[APPLIED, progress.applied]
        count += solver.steps[count] != 0
        progress.applied += 1
    return count


@inline
def _recall_gram(
    solver: Solver, work: WorkingSet, count: int, cache: KernelRowCache, is_costly: bool
) -> int:
    """Copy what rows of the set's kernel matrix the cache has; list and count the others."""
    progress, stride, n_missing = solver.progress[0], working_set.padded(count), 0
    split = progress.first_size if progress.level == WHOLE else progress.size
    for slot in range(count):
        row, is_first = work.rows[slot], work.places[slot] < split
        near = gradient.cached_at(cache, 0 if progress.level == WHOLE else 1, row)
        far = gradient.cached_at(cache, 1, row) if split < progress.size else near
        if not is_costly or near < 0 or far < 0:
            work.missing[n_missing] = slot
            n_missing += 1
            continue
        first, second = (near, far - split) if is_first else (far, near - split)
        for other in range(count):
            at = element(work.places, other)
            work.gram[np.uintp(slot * stride + other)] = element(
                cache.values, at + (first if at < split else second)
            )
        for other in range(count, stride):
            work.gram[slot * stride + other] = 0.0
    return n_missing


@inline
def _improve(
    pool: PoolHandle,
    duals: Duals,
    n_iter: Array,
    solver: Solver,
    work: WorkingSet,
    cache: KernelRowCache,
    extremes: tuple[float, float],
    budget: int,
) -> int:
    """Solve one working set, list its moves, and return their number."""
    progress = solver.progress[0]
    vectors, members = solver.vectors[progress.level], solver.members[progress.level]
    (low, high), goal = extremes, 0.9 * duals.tol
    if progress.size <= len(work.places):
        count, budget = 0, minimum(budget, 100_000)
        for at in range(progress.size):
            work.places[count] = at
            count += vectors[LOWER, at] < vectors[UPPER, at]
    else:
        count = working_set.choose(work, progress.set_size, vectors, progress.size, low, high)
        goal = maximum(goal / 2, _SET_REDUCTION * (high - low))
        budget = minimum(budget, 20 * count)
    for slot in range(count):
        work.rows[slot] = members[work.places[slot]]
    rows, width = work.rows[:count], work.panels.shape[2]
    n_missing = _recall_gram(
        solver, work, count, cache, duals.entry_cost > _COSTLY + progress.size / 1000
    )
    if n_missing:
        panels, slots = work.panels[: working_set.padded(count) // width], work.missing[:n_missing]
        pack_panels(pool, duals.rows, rows, solver.staging, panels)
        arguments = duals.function, duals.rows, rows, slots, panels, work.gram
        working_set.fill_gram(pool, (n_missing + GROUP - 1) // GROUP, arguments)
    n_steps = working_set.solve(work, count, vectors, (low + high) / 2, goal, budget)

    n_moved = 0
    for slot in range(count):
        at, coef = work.places[slot], work.exact[COEF, slot]
        solver.moved[n_moved], solver.steps[n_moved] = rows[slot], coef - vectors[COEF, at]
        n_moved += coef != vectors[COEF, at]
        # A row that enters the model counts as computed: the real cache must not steer the solver.
        if coef != vectors[COEF, at]:
            progress.work += 1 if vectors[COEF, at] else duals.entry_cost
        vectors[COEF, at] = coef
    n_iter[progress.problem] += n_steps
    progress.set_size, progress.is_stuck = count, n_moved == 0
    return n_moved


@driver
def _advance(
    problem: int,
    number: int,
    pool: PoolHandle,
    duals: Duals,
    solution: Solution,
    memory: tuple[Solver, WorkingSet, KernelRowCache],
    max_iter: Array,
) -> bool:
    """`max_iter` holds the budget of steps, which Python may cut while the solvers pause."""
    solver, work, cache = own(memory[0], number), own(memory[1], number), own(memory[2], number)
    progress, width = solver.progress[0], duals.panels.shape[2]
    if progress.problem != problem:
        gradient.forget(cache, solver.members[WHOLE, : progress.whole_size])
        _begin(duals, solution, solver, problem)
    helpers = pool if progress.whole_size > _DIVISIBLE_ROWS else SERIAL
    while True:
        budget = max_iter[0] - solution.n_iter[problem]
        everyone = solver.members[WHOLE, : progress.whole_size]
        if progress.applied < progress.whole_size:
            n_moved = _catch_up(solver)
        else:
            low, high = working_set.extremes(solver.vectors[progress.level], progress.size)
            progress.violation = high - low
            is_over = progress.is_stuck or budget <= 0
            is_over |= not duals.tol <= high - low < np.inf
            if progress.level == SHRUNK and (is_over or high - low < progress.recheck_at):
                publish(solver)
                gradient.forget(cache, everyone)
                _resume_whole(solver)
                progress.recheck_at, progress.is_stuck = 0.0, progress.is_stuck > 0
                continue
            if is_over:
                _finish(duals, solution, solver, low, high)
                return True
            if duals.shrinking and shrinking_pays(solver, low, high, duals.entry_cost):
                shrink(solver, low, high)
                gradient.forget(cache, everyone)
                picks = solver.members[SHRUNK, : progress.size]
                panels = solver.panels[: progress.size // width]
                pack_panels(helpers, duals.rows, picks, solver.staging, panels)
                if high - low < progress.recheck_at:
                    progress.recheck_at = 0.0
            n_moved = _improve(
                helpers, duals, solution.n_iter, solver, work, cache, (low, high), budget
            )

        moves = (solver.moved[:n_moved], solver.steps[:n_moved])
        gradients = solver.vectors[progress.level, GRADIENT]
        first = 0
        while n_moved and first < progress.size:  # a block at a time, or all the shrunken rows
            stop, block, panels = progress.size, (0, 0), solver.panels[: progress.size // width]
            if progress.level == WHOLE:
                stop = progress.first_size if first < progress.first_size else stop
                block = everyone[first], everyone[first] + stop - first
                panels = duals.panels[block[0] // width : block[1] // width]
            gradient.update(helpers, duals, panels, block, moves, cache, gradients[first:stop])
            first = stop
        if pool.is_due():
            return False


def _set_size(longest: int, entry_cost: float) -> int:
    """Larger sets save passes over the rows, but their own kernel matrices grow."""
    if longest <= 256:
        return longest
    return 64 * max(1, min(8, round((longest / entry_cost) ** 0.5 / 12)))


def solve(
    duals: Duals,
    coefs: Array,
    dtype: np.dtype,
    cache_bytes: float,
    loop: Loop,
    gradients: Array | None = None,
) -> Solution:
    """Solve every problem, starting from `coefs` and perhaps their `gradients`, in place."""
    n_problems, threads = len(duals.problems), loop.threads
    solution = Solution(
        coefs=coefs,
        gradients=np.zeros_like(coefs) if gradients is None else gradients,
        is_known=gradients is not None,
        intercepts=np.zeros(n_problems),
        violations=np.zeros(n_problems),
        n_iter=np.zeros(n_problems, np.intp),
    )
    longest = int(np.append(np.diff(duals.starts), 0)[duals.problems[:, 1:3]].sum(axis=1).max())
    # Solvers divide the cache, and problems on the same rows would each compute the same values.
    is_crowded = longest**2 * threads.size > max(1e8, cache_bytes)
    is_crowded |= len(duals.starts) == 2 and longest > 3000
    schedule = threads.schedule(n_problems, longest > _DIVISIBLE_ROWS, not is_crowded)
    set_size = _set_size(longest, duals.entry_cost)
    n_threads = threads.size if schedule.n_apart < n_problems else 1
    memory = state.allocate(
        duals, dtype, longest, set_size, cache_bytes, schedule.n_solvers, n_threads
    )
    progress = memory[0].progress[:, 0]
    max_iter = np.array([0 if loop.is_overdue else duals.max_iter])
    for n_solved in threads.slices(_advance, schedule, duals, solution, memory, max_iter):
        if loop.is_overdue:  # each problem still needs its intercept
            max_iter[0] = 0
        under_way = progress["violation"][progress["problem"] >= 0]
        loop.report((n_solved + sum(closeness(v, 2, duals.tol) for v in under_way)) / n_problems)
    return solution
