"""The linear perceptron on plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dense_or_sparse, as_floats, as_indices, as_order
from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.data.parameters import (
    check_choice,
    check_flag,
    check_real,
    check_share,
    check_start,
    draw_seed,
)
from fastcls.kernels.data.splits import hold_out
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.linear.perceptron.epochs import (
    INTERCEPT,
    LOSS,
    MISTAKES,
    Perceptrons,
    Problems,
    current,
    epoch,
    new_perceptrons,
)
from fastcls.kernels.linear.perceptron.pocket import ErrorRate, Pocket
from fastcls.kernels.multiclass.coding import positive_classes, problem_classes
from fastcls.kernels.solvers.plateau import run_to_plateaus
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import Array, Threads
from fastcls.runtime.random import shuffled


@dataclass(frozen=True, eq=False)
class PerceptronModel(LinearModel):
    """A `LinearModel` that can go on learning."""

    is_separated: bool  # whether no problem's last epoch made a mistake
    state: Perceptrons
    n_steps: Array  # of each problem
    seed: int


def _penalties(penalty: str | None, alpha: float, l1_ratio: float) -> tuple[float, float]:
    """The factors of |w|_1 and |w|^2 / 2."""
    check_choice("penalty", penalty, None, "l2", "l1", "elasticnet")
    alpha, share = check_real("alpha", alpha, 0), check_share("l1_ratio", l1_ratio)
    share = {"l1": 1.0, "l2": 0.0}.get(str(penalty), share)
    return (0.0, 0.0) if penalty is None else (alpha * share, alpha * (1 - share))


def _set_weights(name: str, given: ArrayLike | None, target: Array) -> None:
    if given is not None:
        shape = target.squeeze().shape
        target[:] = as_floats(np.squeeze(given), name, *shape).reshape(target.shape)


def fit_perceptron(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    penalty: str | None = None,
    alpha: float = 1e-4,
    l1_ratio: float = 0.15,
    eta0: float = 1.0,
    fit_intercept: bool = True,
    average: bool = False,
    pocket: bool = False,
    shuffle: bool = True,
    max_iter: int = 1000,
    tol: float | None = 1e-3,
    n_iter_no_change: int = 5,
    early_stopping: bool = False,
    validation_fraction: float = 0.1,
    coef_init: ArrayLike | None = None,
    intercept_init: ArrayLike | None = None,
    start: PerceptronModel | None = None,
    n_classes: int | None = None,
    random_state: Seed = 0,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PerceptronModel:
    """As `Perceptron`; X may be sparse. With `start`, it goes on where that model ended."""
    (l1, l2), rate = _penalties(penalty, alpha, l1_ratio), check_real("eta0", eta0, 0, strict=True)
    average, pocket = check_flag("average", average), check_flag("pocket", pocket)
    if average and (pocket or penalty):
        raise ValueError("average=True is not supported with a pocket or a penalty.")
    check_flag("shuffle", shuffle)
    check_start(start, PerceptronModel)
    data = as_training_set(
        X, y, sample_weight, n_jobs, verbose, takes="sparse", start=start, n_classes=n_classes
    )
    (matrix, labels, weights), size = data.whole("A perceptron"), data.n_features
    rows, picks = design(matrix), np.flatnonzero(weights)
    positives, factors = positive_classes(data.n_classes), class_factors(class_weight, data.totals)
    # As in scikit-learn, a class's weight counts in its own problem only.
    negatives = factors[:1] if len(positives) == 1 else np.ones(len(positives))
    problems = Problems(
        labels=labels,
        rates=rate * weights,
        positives=positives,
        factors=np.c_[negatives, factors[positives]],
        bias=float(check_flag("fit_intercept", fit_intercept)),
        decay=max(0.0, 1 - rate * l2),
        l1_step=rate * l1,
    )
    state = new_perceptrons(len(positives), padded_width(rows), l1 > 0, average, pocket)
    if start is not None and np.array_equal(
        np.c_[start.coef, start.intercept], current(start.state, start.n_steps, size)
    ):
        n_steps, seed = start.n_steps.copy(), start.seed
        for new, old in zip(state, start.state, strict=True):
            if new.shape == old.shape:  # else that variant was off
                new[:] = old
    else:  # a model whose weights were changed begins anew from those
        n_steps, seed = np.zeros(len(positives), int), draw_seed(random_state)
        _set_weights("coef_init", start.coef if start else coef_init, state.weights[:, :size])
        intercept = start.intercept if start else intercept_init
        _set_weights("intercept_init", intercept, state.scalars[:, INTERCEPT])
    if check_flag("early_stopping", early_stopping):
        picks, held = hold_out(labels, picks, validation_fraction, seed)
        validation = ErrorRate(matrix[held], problems, held, data.threads)
    best = Pocket(ErrorRate(matrix, problems, None, data.threads), size) if pocket else None

    def present(live: Array) -> tuple[Array, Array]:
        step = int(n_steps.max())
        order = shuffled(picks, seed + step) if shuffle else picks
        epoch(rows, problems, live, order, step, state, data.threads)
        n_steps[live] += len(picks)
        losses = state.scalars[:, LOSS] / len(picks)
        if early_stopping:
            losses = validation.errors(current(state, n_steps, size))
        elif l1 or l2:
            losses += (l1 * np.abs(state.weights) + l2 * state.weights**2 / 2).sum(axis=1)
        if best:
            best.review(state)
        return losses, (state.scalars[:, MISTAKES] == 0) & (tol is None or not (l1 or l2))

    with data.loop(max_time) as loop:
        outcome = run_to_plateaus(present, len(positives), max_iter, tol, n_iter_no_change, loop)
    table = best.table if best else current(state, n_steps, size)
    return PerceptronModel(
        domain=data.domain(start),
        coef=table[:, :-1].copy(),
        intercept=table[:, -1].copy(),
        outcome=outcome,
        is_separated=not state.scalars[:, MISTAKES].any(),
        state=state,
        n_steps=n_steps,
        seed=seed,
    )


def perceptron_epoch(
    X: Matrix,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    rate: float = 1.0,
    *,
    order: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, Array, Array]:
    """The new coef and intercept, and each problem's mistakes. X may be sparse.

    Row c of `coef` is class c against the rest; a single row is class 1 against class 0.
    """
    rows = design(as_dense_or_sparse(X, None, Threads(n_jobs)))
    coef = as_floats(coef, "coef", None, rows.n_features)
    count = len(coef)
    models = new_perceptrons(count, padded_width(rows), False, False, False)
    models.weights[:, : rows.n_features] = coef
    models.scalars[:, INTERCEPT] = as_floats(intercept, "intercept", count)
    labels = as_indices(y, "y", max(2, count), rows.n_rows)
    rates = np.full(rows.n_rows, check_real("rate", rate, 0))
    problems = Problems(
        labels=labels,
        rates=rates,
        positives=problem_classes(count),
        factors=np.ones((count, 2)),
        bias=1.0,
        decay=1.0,
        l1_step=0.0,
    )
    epoch(
        rows, problems, np.arange(count), as_order(order, rows.n_rows), 0, models, Threads(n_jobs)
    )
    table = current(models, np.ones(count), rows.n_features)
    return table[:, :-1], table[:, -1], models.scalars[:, MISTAKES].astype(int)
