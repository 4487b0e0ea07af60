"""Minimising a network's mean cross-entropy plus alpha |weights|^2 / 2, by L-BFGS or by epochs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.design import Sparse
from fastcls.kernels.data.parameters import draw_seed
from fastcls.kernels.data.splits import hold_out
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import Layout
from fastcls.kernels.dense.passes import Examples
from fastcls.kernels.network.descent import Descent, Optimiser, State
from fastcls.kernels.network.model import History, NetworkModel
from fastcls.kernels.solvers.lbfgs import LBFGS, inner
from fastcls.kernels.solvers.plateau import Plateau
from fastcls.runtime import Array, Loop, Threads

_LEAST_RELATIVE_GAIN = 2.2e-9  # of an L-BFGS step, as in SciPy
_LEAST_RATE, _RATE_CUT = 1e-6, 5  # of the adaptive schedule


class MLPOptions(NamedTuple):
    rule: Optimiser
    schedule: str  # of the learning rate
    power_t: float
    batch_size: int
    shuffle: bool
    tol: float
    patience: float
    validation_fraction: float | None  # None for no early stopping
    max_iter: int
    max_fun: int


def by_lbfgs(
    model: NetworkModel, examples: Examples, options: MLPOptions, loop: Loop
) -> NetworkModel:
    """It has converged when no slope exceeds tol."""
    net, n_layers = model.layout(isinstance(examples.rows, Sparse)), len(model.coefs)
    flat, total = net.packed(model.coefs, model.intercepts), examples.weights.sum()
    loss = batch.Loss(net, examples, loop.threads)
    decays = net.packed([options.rule.alpha] * n_layers, [0] * n_layers).astype(float)

    def objective(x: Array) -> tuple[float, Array]:
        flat[:] = x
        value, gradient = loss(flat)
        return (value + inner(decays * x, x) / 2) / total, (gradient + decays * x) / total

    solver = LBFGS(objective, flat.astype(float))
    curve = [solver.value]
    if not np.isfinite(solver.value):
        raise ValueError("The network's scores overflow: scale the features.")
    for _ in loop.rounds(options.max_iter):
        is_converged = not solver.step() or np.abs(solver.gradient).max() <= options.tol
        is_converged |= curve[-1] - solver.value <= _LEAST_RELATIVE_GAIN * max(1, solver.value)
        curve.append(solver.value)
        if is_converged or solver.n_calls > options.max_fun:
            break
    flat[:] = solver.x
    coefs, intercepts = net.unpacked(flat)
    history = model.history._replace(loss_curve=tuple(curve))
    outcome = loop.outcome(len(curve) - 1, is_converged)
    return replace(model, coefs=coefs, intercepts=intercepts, history=history, outcome=outcome)


def _accuracy(
    net: Layout, flat: Array, examples: Examples, picks: Array, threads: Threads
) -> float:
    values = batch.outputs(net, flat, examples.rows, threads, picks)
    guesses = values.argmax(axis=1)[:, None] if net.is_softmax else values > 0
    is_right = (guesses == examples.targets[picks]).all(axis=1)
    return float(np.average(is_right, weights=examples.weights[picks]))


def by_epochs(
    model: NetworkModel,
    examples: Examples,
    options: MLPOptions,
    random: np.random.RandomState,
    loop: Loop,
) -> NetworkModel:
    """Until the loss, or the accuracy on held-out rows, reaches a plateau."""
    net, history = model.layout(isinstance(examples.rows, Sparse)), model.history
    flat = best = net.packed(model.coefs, model.intercepts)
    n_steps, rate, *moments = history.moments or (0, options.rule.rate, None, None)
    velocities, squares = (net.zeros(len(flat)) if m is None else net.packed(*m) for m in moments)
    order, held = np.flatnonzero(examples.weights), None
    plateau = Plateau(options.tol, options.patience + 1)
    if options.validation_fraction is None:
        plateau.best, plateau.n_idle = history.best_loss, history.n_idle
    else:
        order, held = hold_out(
            examples.targets[:, 0], order, options.validation_fraction, draw_seed(random)
        )
    size = min(options.batch_size, len(order))
    state = State(flat, velocities, squares, net.mirrored(flat))
    descent = Descent(net, state, examples, size, loop.threads)
    curve, scores, n_seen = [*history.loss_curve], [*history.validation_scores], history.n_seen
    for _ in loop.rounds(options.max_iter):
        if options.shuffle:
            random.shuffle(order)
        curve.append(loss := descent.epoch(options.rule._replace(rate=rate), order, n_steps))
        if not np.isfinite(loss) or not np.isfinite(flat).all():
            raise ValueError(
                "The weights overflowed: scale the features, or lower learning_rate_init."
            )
        n_steps += -(-len(order) // size)
        n_seen += len(order)
        if held is not None:
            scores.append(_accuracy(net, flat, examples, held, loop.threads))
            loss = -scores[-1]
            best = flat.copy() if loss < plateau.best else best
        has_stalled = bool(plateau.update(loss))
        if options.schedule == "invscaling":
            rate = options.rule.rate / (n_seen + 1) ** options.power_t
        if has_stalled and options.schedule == "adaptive" and rate > _LEAST_RATE:
            rate, plateau.n_idle, has_stalled = rate / _RATE_CUT, 0, False
        if has_stalled:
            break
    outcome = loop.outcome(len(curve) - len(history.loss_curve), has_stalled)
    history = History(
        loss_curve=tuple(curve),
        validation_scores=tuple(scores),
        best_loss=float(plateau.best) if held is None else np.inf,
        n_seen=n_seen,
        n_idle=int(plateau.n_idle),
        moments=(n_steps, rate, net.unpacked(velocities), net.unpacked(squares)),
    )
    coefs, intercepts = net.unpacked(best)
    return replace(model, coefs=coefs, intercepts=intercepts, history=history, outcome=outcome)
