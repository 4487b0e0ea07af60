"""One step or epoch of each learner, on plain arrays. Each returns new arrays.

Labels are class numbers from 0. `order` lists the rows to present, by default each once in turn.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fastcls.kernels.data.checks import (
    as_csr,
    as_floats,
    as_indices,
    as_rows,
    as_weights,
    check_choice,
    check_real,
)
from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import ACTIVATIONS, Layout, layout
from fastcls.kernels.dense.passes import Examples
from fastcls.kernels.linear.logistic.loss import log_loss
from fastcls.kernels.linear.perceptron import epochs as linear
from fastcls.kernels.pairwise.kernel_functions import kernel_function
from fastcls.kernels.prototypes import kmeans, lvq, nearest
from fastcls.kernels.svm.perceptron import KernelPerceptrons
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads


def _order(order: Any, n_rows: int) -> np.ndarray:
    return as_indices(np.arange(n_rows) if order is None else order, "order", n_rows)


def _matrix(X: Any, threads: Threads) -> Any:
    return as_csr(X, "X", threads) if hasattr(X, "tocsr") else as_rows(X, "X", threads=threads)


def _one_against_all(n_problems: int) -> np.ndarray:
    """Each problem's positive label: a lone problem is for label 1."""
    return np.arange(n_problems) + (n_problems == 1)


def kmeans_step(
    X: Any, centres: Any, *, sample_weight: Any = None, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One step of Lloyd's iteration: the new centres, and each row's nearest old one."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    centres, weights = (
        as_floats(centres, "centres", None, rows.shape[1]),
        as_weights(sample_weight, len(rows)),
    )
    scale = min(nearest.scale_for(rows), nearest.scale_for(centres))
    return kmeans.lloyd(rows, weights, centres, 1, 0, scale, Loop(Threads(n_jobs)))[:2]


def lvq_epoch(
    X: Any,
    y: Any,
    prototypes: Any,
    prototype_labels: Any,
    rate: float,
    final_rate: float = 0.0,
    *,
    order: Any = None,
    rule: str = "lvq1",
) -> np.ndarray:
    """The prototypes after LVQ updates whose rate falls evenly from `rate` towards `final_rate`."""
    check_choice("rule", rule, *lvq.RULES)
    rows, schedule = (
        as_rows(X, "X"),
        (check_real("rate", rate, 0), check_real("final_rate", final_rate, 0)),
    )
    points = as_floats(prototypes, "prototypes", None, rows.shape[1])
    owners = as_indices(prototype_labels, "prototype_labels", 2**31, len(points))
    data = rows, as_indices(y, "y", 2**31, len(rows)), _order(order, len(rows))
    corners = np.r_[lvq.bounding_box(rows, np.ones(len(rows))), points]
    box = np.array([corners.min(axis=0), corners.max(axis=0)])
    return lvq.present(
        rule,
        points,
        owners,
        lvq.first_rates_and_credits(len(points), schedule[0]),
        box,
        data,
        schedule,
    )


def perceptron_epoch(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    rate: float = 1.0,
    *,
    order: Any = None,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new coef and intercept, and each problem's mistakes. X may be sparse.

    Row c of `coef` is class c against the rest; a single row is class 1 against class 0.
    """
    rows = design(_matrix(X, Threads(n_jobs)))
    coef = as_floats(coef, "coef", None, rows.n_features)
    count = len(coef)
    models = linear.new_perceptrons(count, padded_width(rows), False, False, False)
    models.weights[:, : rows.n_features] = coef
    models.scalars[:, linear.INTERCEPT] = as_floats(intercept, "intercept", count)
    labels, rates = (
        as_indices(y, "y", max(2, count), rows.n_rows),
        np.full(rows.n_rows, check_real("rate", rate, 0)),
    )
    problems = linear.Problems(
        labels, rates, _one_against_all(count), np.ones((count, 2)), 1.0, 1.0, 0.0
    )
    linear.epoch(
        rows, problems, np.arange(count), _order(order, rows.n_rows), 0, models, Threads(n_jobs)
    )
    table = linear.current(models, np.ones(count), rows.n_features)
    return table[:, :-1], table[:, -1], models.scalars[:, linear.MISTAKES].astype(int)


def kernel_perceptron_epoch(
    X: Any,
    y: Any,
    dual_coef: Any,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The new (problems, rows) coefficients after a pass in row order, and each problem's mistakes.

    Problems are as in `perceptron_epoch`. A problem's intercept is the sum of its coefficients.
    """
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    coefs = as_floats(dual_coef, "dual_coef", None, len(rows))
    function = kernel_function(kernel, 1 / rows.shape[1] if gamma is None else gamma, degree, coef0)
    is_positive = (
        as_indices(y, "y", max(2, len(coefs)), len(rows)) == _one_against_all(len(coefs))[:, None]
    )
    mean = rows.mean(axis=0, dtype=float)
    models = KernelPerceptrons(
        function, rows, np.arange(len(rows)), mean, 2.0 * is_positive - 1, 1.0, Threads(n_jobs)
    )
    models.start_from(coefs)
    mistakes = models.epoch(np.ones(len(coefs), bool))
    return models.coefs, mistakes


def logistic_gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The summed multinomial log loss, and its gradients in (classes, d) `coef` and `intercept`."""
    rows = _matrix(X, Threads(n_jobs))
    (n_rows, n_features), coef = rows.shape, as_floats(coef, "coef", None, rows.shape[1])
    labels, weights = as_indices(y, "y", len(coef), n_rows), as_weights(sample_weight, n_rows)
    loss = log_loss(rows, labels, weights, len(coef), np.zeros(n_features), Threads(n_jobs))
    value, gradient = loss(np.c_[coef, as_floats(intercept, "intercept", len(coef))].T)
    return value, gradient[:-1].T, gradient[-1]


def _network(
    rows: np.ndarray, coefs: Any, intercepts: Any, activation: str
) -> tuple[Layout, np.ndarray]:
    check_choice("activation", activation, *ACTIVATIONS)
    biases = [as_floats(bias, "intercepts", None) for bias in intercepts]
    sizes = [rows.shape[1], *map(len, biases)]
    if len(coefs) != len(biases) or not biases:
        raise ValueError("coefs and intercepts must each have an array for every layer.")
    matrices = [
        as_floats(coef, "coefs", *shape) for coef, shape in zip(coefs, pairwise(sizes), strict=True)
    ]
    net = layout(sizes, activation, sizes[-1] > 1, rows.dtype)
    return net, net.packed(matrices, biases)


def mlp_forward(
    X: Any, coefs: Any, intercepts: Any, activation: str = "relu", *, n_jobs: int | None = None
) -> np.ndarray:
    """The last layer's scores, before the softmax, for weights laid out as in `MLPClassifier`."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    return batch.outputs(*_network(rows, coefs, intercepts, activation), rows, Threads(n_jobs))


def mlp_gradient(
    X: Any,
    y: Any,
    coefs: Any,
    intercepts: Any,
    activation: str = "relu",
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> tuple[float, list[np.ndarray], list[np.ndarray]]:
    """The summed cross-entropy and its gradients. A single output is the log-odds of label 1."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    net, flat = _network(rows, coefs, intercepts, activation)
    labels = as_indices(y, "y", max(2, net.sizes[-1]), len(rows)).astype(np.int32)
    examples = Examples(rows, labels[:, None], as_weights(sample_weight, len(rows)))
    value, gradient = batch.Loss(net, examples, Threads(n_jobs))(flat)
    return value, *net.unpacked(gradient)
