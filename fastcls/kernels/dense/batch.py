"""A network over all rows: its scores, or its loss and gradient from one fused pass."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.design import Sparse
from fastcls.kernels.dense.layout import Layout, line_of
from fastcls.kernels.dense.passes import (
    Examples,
    add_input_gradient,
    backward,
    forward,
    total_loss,
    weight_gradient,
)
from fastcls.kernels.dense.scores import Answers, answers, not_finite
from fastcls.kernels.solvers.lbfgs import LBFGS, inner
from fastcls.runtime.memory import aligned
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads, worker
from fastcls.runtime.simd.access import as_matrix, load, own
from fastcls.runtime.simd.vectors import convert, lane_count, lane_sum, minimum

_CHUNK = 48  # rows that go through together


class _Scratch(NamedTuple):
    picks: np.ndarray
    units: np.ndarray
    deltas: np.ndarray
    terms: np.ndarray


def row_nanoseconds(net: Layout) -> float:
    """Sparse inputs are taken to have 200 entries a row."""
    unread = 0 if net.widths[0] else max(0, net.starts[1] - 200 * net.widths[1])
    return 20 + int(net.starts[-1] - unread) * net.centre.itemsize / 200


@worker
def _score(
    task: int,
    thread: int,
    net: Layout,
    parameters: np.ndarray,
    rows: np.ndarray,
    picks: np.ndarray,
    units: np.ndarray,
    out: Answers,
) -> None:
    start, own_units, first = net.columns[len(net.sizes) - 1], units[thread], task * _CHUNK
    forward(net, parameters, rows, picks[first : first + _CHUNK], own_units)
    probe = line = line_of(units)
    for n in range(minimum(_CHUNK, len(picks) - first)):
        for j in range(0, net.widths[0], lane_count(line)):
            probe += load(own_units, (n, j), line) * 0.0  # an activation could hide an infinity
        for j in range(0, out.scores.shape[1], 8):
            values = convert(load(own_units, (n, start + j), 8), np.float64)
            out.record(values, first + n, j, out.scores.shape[1] - j, thread)
    if lane_sum(probe) != 0:
        out.is_finite[0] = False


def outputs(
    net: Layout,
    parameters: np.ndarray,
    rows: Any,
    threads: Threads,
    picks: np.ndarray | None = None,
    only_winners: bool = False,
) -> np.ndarray:
    """The last layer's inputs in float64, or their arg-max. It checks that rows are finite."""
    count = (
        len(picks) if picks is not None else rows.n_rows if isinstance(rows, Sparse) else len(rows)
    )
    out, allocate = (
        answers(count, net.sizes[-1], only_winners, threads),
        aligned if count > _CHUNK else np.empty,
    )
    units = allocate((threads.size, min(count, _CHUNK), net.columns[-1]), net.centre.dtype)
    picks, nanoseconds = np.arange(count) if picks is None else picks, count * row_nanoseconds(net)
    threads.run(_score, -(-count // _CHUNK), nanoseconds, net, parameters, rows, picks, units, out)
    if not out.is_finite[0]:
        raise not_finite(rows.values if isinstance(rows, Sparse) else rows)
    return out.winners if only_winners else out.scores


@worker
def _accumulate(
    task: int,
    thread: int,
    net: Layout,
    parameters: tuple[np.ndarray, np.ndarray],
    examples: Examples,
    scratches: _Scratch,
    losses: np.ndarray,
    gradients: np.ndarray,
) -> None:
    (picks, units, deltas, terms), n_rows, loss = own(scratches, thread), len(examples.weights), 0.0
    start, stop = n_rows * task // len(losses), n_rows * (task + 1) // len(losses)
    for first in range(start, stop, _CHUNK):
        count = minimum(_CHUNK, stop - first)
        for n in range(count):
            picks[n] = first + n
        forward(net, parameters[0], examples.rows, picks[:count], units)
        backward(net, parameters[1], examples, picks[:count], units, deltas, terms, 0)
        loss += total_loss(terms, count, np.inf)
        inputs = as_matrix(gradients[task], net.matrix(0))
        add_input_gradient(examples.rows, net, picks[:count], deltas, inputs, first > start)
        for layer in range(net.widths[0] == 0, len(net.sizes) - 1):
            out = as_matrix(gradients[task], net.matrix(layer))
            weight_gradient(net, layer, 0, units[:count], deltas[:count], out, first > start)
    losses[task] = loss


class Loss:
    """The weighted sum of the cross-entropies, as a function of flat parameters."""

    def __init__(self, net: Layout, examples: Examples, threads: Threads) -> None:
        n_rows, size = len(examples.weights), int(net.starts[-1])
        self.net, self.examples, self.threads, self.nanoseconds = (
            net,
            examples,
            threads,
            3 * n_rows * row_nanoseconds(net),
        )
        # The sizes alone set the number of partial sums, so threads change no bit.
        n_tasks = max(
            1, int(min(n_rows // 200, max(32, self.nanoseconds / 2e7), max(2, 2**24 // size)))
        )
        self._losses, self._gradients = (
            np.empty(min(n_tasks, n_rows)),
            net.zeros(min(n_tasks, n_rows), size),
        )
        shape = threads.size, _CHUNK, int(net.columns[-1])
        picks, terms = np.empty(shape[:2], np.intp), np.ones((threads.size, 3, _CHUNK))
        self._scratch = _Scratch(picks, net.zeros(*shape), net.zeros(*shape), terms)

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        arguments = (
            (flat, self.net.mirrored(flat)),
            self.examples,
            self._scratch,
            self._losses,
            self._gradients,
        )
        self.threads.run(_accumulate, len(self._losses), self.nanoseconds, self.net, *arguments)
        return float(self._losses.sum()), self._gradients.sum(axis=0, dtype=float)


def accuracy(
    net: Layout, parameters: np.ndarray, examples: Examples, picks: np.ndarray, threads: Threads
) -> float:
    values = outputs(net, parameters, examples.rows, threads, picks)
    guesses = values.argmax(axis=1)[:, None] if net.is_softmax else values > 0
    return float(
        np.average(
            (guesses == examples.targets[picks]).all(axis=1), weights=examples.weights[picks]
        )
    )


def minimise(
    net: Layout,
    flat: np.ndarray,
    examples: Examples,
    alpha: float,
    budget: tuple[float, int, int],
    loop: Loop,
) -> tuple[np.ndarray, list[float], bool]:
    """L-BFGS on the mean loss with weight decay: the parameters, each step's loss, and convergence.

    `budget` is (tol, steps, evaluations); it has converged when no slope exceeds tol.
    """
    loss, total, (tol, max_iter, max_calls) = (
        Loss(net, examples, loop.threads),
        examples.weights.sum(),
        budget,
    )
    decays = net.packed([alpha] * len(net.views(flat)), [0] * len(net.views(flat))).astype(float)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        flat[:] = x
        value, gradient = loss(flat)
        return (value + inner(decays * x, x) / 2) / total, (gradient + decays * x) / total

    solver = LBFGS(objective, flat.astype(float))
    curve, is_converged = [solver.value], False
    if not np.isfinite(solver.value):
        raise ValueError("The network's scores overflow: scale the features.")
    while (
        not is_converged
        and len(curve) <= max_iter
        and solver.n_calls <= max_calls
        and not loop.is_overdue
    ):
        is_converged = not solver.step() or np.abs(solver.gradient).max() <= tol
        is_converged |= curve[-1] - solver.value <= 2.2e-9 * max(1, solver.value)  # as in SciPy
        curve.append(solver.value)
        loop.report(len(curve) / max_iter)
    flat[:] = solver.x
    return flat, curve, bool(is_converged)
