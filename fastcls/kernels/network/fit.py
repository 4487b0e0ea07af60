"""The multi-layer perceptron on plain arrays."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastcls.kernels.data.design import design
from fastcls.kernels.data.parameters import (
    as_random_state,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_share,
    check_start,
    draw_seed,
)
from fastcls.kernels.data.types import Rows, Seed
from fastcls.kernels.dense.layout import ACTIVATIONS
from fastcls.kernels.dense.passes import Examples
from fastcls.kernels.network.descent import Optimiser
from fastcls.kernels.network.model import History, NetworkModel
from fastcls.kernels.network.training import MLPOptions, by_epochs, by_lbfgs
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import Array, Threads, require_memory

_AUTOMATIC_BATCH = 200


def _saved(random: np.random.RandomState) -> tuple:
    """A stream as plain values; one of another kind goes on as a Mersenne Twister."""
    if random.get_state(legacy=False)["bit_generator"] != "MT19937":
        random = np.random.RandomState(draw_seed(random))
    return tuple(random.get_state())


def _stream(history: History | None, random_state: Seed) -> np.random.RandomState:
    if history is None or history.random is None:
        return as_random_state(random_state)
    random = np.random.RandomState(0)
    random.set_state(history.random)
    return random


def layer_sizes(hidden: int | Sequence[int], data: TrainingSet) -> list[int]:
    listed = hidden if np.iterable(hidden) else [hidden]
    n_outputs = 1 if data.n_classes == 2 and data.part.labels.ndim == 1 else data.n_classes
    return [
        data.n_features,
        *(check_integer("hidden_layer_sizes", n, 1) for n in listed),
        n_outputs,
    ]


def _glorot(
    sizes: list[int], activation: str, dtype: DTypeLike, random: np.random.RandomState
) -> tuple[list, list]:
    """Uniform weights (Glorot and Bengio, 2010), drawn in scikit-learn's order."""
    require_memory(64 * sum(a * b for a, b in pairwise(sizes)), f"A network with layers {sizes}")
    coefs, intercepts = [], []
    for shape in pairwise(sizes):
        bound = np.sqrt((2 if activation == "logistic" else 6) / sum(shape))
        coefs.append(random.uniform(-bound, bound, shape).astype(dtype))
        intercepts.append(random.uniform(-bound, bound, shape[1]).astype(dtype))
    return coefs, intercepts


def multilabel_set(rows: Rows, y: ArrayLike, weights: Array, threads: Threads) -> TrainingSet:
    if np.shape(y)[0] != rows.shape[0] or np.shape(y)[1] < 2 or not np.isin(y, [0, 1]).all():
        raise ValueError("A 2-D y must hold 0 or 1 for each row, in a column for each label.")
    data = TrainingSet(rows, np.ascontiguousarray(y, np.int32), weights, np.shape(y)[1], threads)
    data.totals = np.full(data.n_classes, weights.sum())  # every row tells of every label
    return data


def fit_mlp(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    hidden_layer_sizes: int | Sequence[int] = (100,),
    activation: str = "relu",
    solver: str = "adam",
    alpha: float = 1e-4,
    batch_size: int | str = "auto",
    learning_rate: str = "constant",
    learning_rate_init: float = 1e-3,
    power_t: float = 0.5,
    momentum: float = 0.9,
    nesterovs_momentum: bool = True,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-8,
    shuffle: bool = True,
    max_iter: int = 200,
    max_fun: int = 15000,
    tol: float = 1e-4,
    n_iter_no_change: float = 10,
    early_stopping: bool = False,
    validation_fraction: float = 0.1,
    start: NetworkModel | None = None,
    n_classes: int | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NetworkModel:
    """As `MLPClassifier`; X may be sparse, and y a 0/1 matrix with a column for each label.

    With `start`, it goes on where that model ended, with its layers and activation.
    """
    check_choice("activation", activation, *ACTIVATIONS)
    check_choice("solver", solver, "adam", "sgd", "lbfgs")
    check_choice("learning_rate", learning_rate, "constant", "invscaling", "adaptive")
    if max(check_share("beta_1", beta_1), check_share("beta_2", beta_2)) == 1:
        raise ValueError("beta_1 and beta_2 must be under 1.")
    momentum, is_patient = check_share("momentum", momentum), n_iter_no_change == np.inf
    rule = Optimiser(
        is_adam=solver == "adam",
        rate=check_real("learning_rate_init", learning_rate_init, 0, strict=True),
        momentum=float(beta_1) if solver == "adam" else momentum,
        is_nesterov=check_flag("nesterovs_momentum", nesterovs_momentum),
        beta_2=float(beta_2),
        epsilon=check_real("epsilon", epsilon, 0, strict=True),
        alpha=check_real("alpha", alpha, 0),
    )
    options = MLPOptions(
        rule=rule,
        schedule=learning_rate if solver == "sgd" else "constant",
        power_t=check_real("power_t", power_t, 0),
        batch_size=_AUTOMATIC_BATCH
        if batch_size == "auto"
        else check_integer("batch_size", batch_size, 1),
        shuffle=check_flag("shuffle", shuffle),
        tol=check_real("tol", tol, 0),
        patience=np.inf if is_patient else check_integer("n_iter_no_change", n_iter_no_change, 1),
        validation_fraction=validation_fraction
        if check_flag("early_stopping", early_stopping)
        else None,
        max_iter=check_integer("max_iter", max_iter, 1),
        max_fun=check_integer("max_fun", max_fun, 1),
    )
    matrix = None if y is None or np.ndim(y) < 2 else np.asarray(y)
    y = y if matrix is None else np.zeros(len(matrix), int)
    check_start(start, NetworkModel)
    data = as_training_set(
        X, y, sample_weight, n_jobs, verbose, takes="sparse", start=start, n_classes=n_classes
    )
    if matrix is not None:
        data = multilabel_set(data.part.rows, matrix, data.part.weights, data.threads)
    rows, labels, weights = data.whole("A network")
    random = _stream(start.history if start else None, random_state)
    if start is None:
        layers = _glorot(layer_sizes(hidden_layer_sizes, data), activation, rows.dtype, random)
        start = NetworkModel(data.domain(), *layers, activation, is_multilabel=labels.ndim == 2)
    if (start.is_multilabel, len(start.domain.is_absent)) != (labels.ndim == 2, data.n_classes):
        raise ValueError("y must be a multilabel matrix of one width in every batch, or in none.")
    inputs = rows if isinstance(rows, np.ndarray) else design(rows)
    examples = Examples(inputs, labels.astype(np.int32).reshape(len(labels), -1), weights)
    with data.loop(max_time) as loop:
        if solver == "lbfgs":
            model = by_lbfgs(start, examples, options, loop)
        else:
            model = by_epochs(start, examples, options, random, loop)
    history = model.history._replace(random=_saved(random))
    return replace(model, domain=data.domain(start), history=history)
