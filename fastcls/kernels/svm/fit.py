"""The support vector classifier and the kernel perceptron, on plain arrays."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_start,
    draw_seed,
)
from fastcls.kernels.data.sparse_rows import canonical, filled_means, fingerprints, shifted
from fastcls.kernels.data.types import Rows, Seed, SparseMatrix
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.multiclass.coding import positive_classes
from fastcls.kernels.pairwise.choice import KernelLike, choose_kernel, kernel_name
from fastcls.kernels.solvers.plateau import run_to_plateaus
from fastcls.kernels.stats.model import Domain
from fastcls.kernels.stats.samples import Samples, by_class, distinct
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.kernels.svm import primal
from fastcls.kernels.svm.model import SVMModel, public_sign
from fastcls.kernels.svm.perceptron import KernelPerceptrons
from fastcls.kernels.svm.prediction import KernelModel, pair_cells
from fastcls.kernels.svm.training import Trainer, smo_options
from fastcls.runtime import Array, frozen, require_memory
from fastcls.runtime.random import shuffled

_HARD_C = 1e12


def _for_linear_kernel(rows: SparseMatrix) -> tuple[Rows, Array | None]:
    """Sparse rows get what makes dense ones accurate. Also returns any origin that they get."""
    if rows.shape[1] <= primal.MOST_FEATURES:
        require_memory(32 * rows.shape[0] * rows.shape[1], "The linear kernel's primal solver")
        return frozen(rows.toarray()), None
    origin = filled_means(rows)
    return shifted(rows, origin), origin


def _start(earlier: SVMModel | None, samples: Samples, n_outputs: int, C: float) -> Array | None:
    """The earlier coefficients on the new samples, scaled as the bound C has changed."""
    if earlier is None:
        return None
    if len(earlier.dual_coef) != n_outputs or earlier.support.max(initial=0) >= len(samples.places):
        raise ValueError("start must come from a fit with as many rows and classes.")
    places, start = samples.places.take(earlier.support), np.zeros((n_outputs, len(samples.picks)))
    np.add.at(start.T, places[places >= 0], earlier.dual_coef.T[places >= 0])
    return start * (public_sign(len(samples.starts) - 1) * C / earlier.C)


def _with_weights(model: SVMModel, centre: Array) -> SVMModel:
    """For the linear kernel. Sum the centred vectors, which loses no digits to a shift."""
    vectors, coefs = model.support_vectors[model.distinct], model.distinct_coef
    blocks = [slice(*ends) for ends in pairwise(model.starts)]
    n_classes = len(model.starts) - 1
    if isinstance(vectors, np.ndarray):
        sums = np.array([np.einsum("os,sf->of", coefs[:, b], vectors[b] - centre) for b in blocks])
    else:
        vectors = shifted(vectors, centre)
        sums = np.array([coefs[:, b] @ vectors[b] for b in blocks])
    if model.by_pairs:
        sums = sums.reshape(-1, vectors.shape[1])[pair_cells(n_classes)]
    coef = public_sign(n_classes) * sums.sum(axis=0)
    return replace(model, coef=coef, intercept=model.intercept - (coef * centre).sum(axis=1))


def fit_svm(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    C: float = 1.0,
    kernel: KernelLike = "rbf",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    multiclass: str = "ovo",
    decode: str = "vote",
    break_ties: bool = True,
    probability: bool = False,
    tol: float = 1e-3,
    max_iter: int = -1,
    shrinking: bool = True,
    cache_size: float = 200,
    start: SVMModel | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> SVMModel:
    """As `SVC`; X may be sparse. `start` is a model of the same rows, to begin from."""
    C = _HARD_C if np.inf == C else check_real("C", C, 0, strict=True)
    budget = None if max_iter == -1 else check_integer("max_iter", max_iter, 0)
    options, name = smo_options(tol, budget, shrinking, cache_size), kernel_name(kernel)
    check_start(start, SVMModel)
    check_choice("multiclass", multiclass, "ovo", "ovr")
    check_choice("decode", decode, "vote", "sum")
    probability = check_flag("probability", probability)
    break_ties = check_flag("break_ties", break_ties)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse")
    (rows, labels, weights), n_classes = data.whole("An SVM"), data.n_classes
    factors = class_factors(class_weight, data.totals)
    by_pairs = multiclass == "ovo" or n_classes == 2
    weights, is_sparse = weights * (factors > 0)[labels], not isinstance(rows, np.ndarray)
    rows = canonical(rows) if is_sparse else rows
    with data.loop(max_time) as loop:
        if name == "precomputed":
            samples = by_class(labels, weights, n_classes)
        else:
            keys = fingerprints(rows) if is_sparse else rows
            samples = distinct(keys, labels, weights, n_classes, loop.threads)
        points, origin = (
            _for_linear_kernel(rows) if is_sparse and name == "linear" else (rows, None)
        )
        choice, function, points, moments = choose_kernel(
            kernel, gamma, degree, coef0, points, samples, loop.threads
        )
        costs = C * (samples.weights * factors[samples.labels])
        trainer = Trainer(points, samples, costs, by_pairs, options, loop)
        machines = trainer.train(function, moments, _start(start, samples, n_classes - by_pairs, C))
        sigmoids = np.empty((2, 0))
        if probability:
            sigmoids = -trainer.calibrate(samples.weights, draw_seed(random_state)).T
    # Copies of a row share its coefficient, and prediction uses each distinct row once.
    is_used, sign = np.asarray(machines.coefs.any(axis=0)), public_sign(n_classes)
    support = np.flatnonzero((samples.places >= 0) & is_used[samples.places])
    support = support[np.argsort(labels[support], kind="stable")]
    places = samples.places[support]
    used = np.flatnonzero(is_used)
    positions = np.empty(len(labels), np.intp)
    positions[support] = np.arange(len(support))
    is_absent = data.totals * factors == 0
    model = SVMModel(
        domain=Domain(data.n_features, is_absent),
        kernel=choice,
        support=support,
        support_vectors=np.empty((0, 0)) if name == "precomputed" else rows[support],
        dual_coef=machines.coefs[:, places] * (sign * weights[support] / samples.weights[places]),
        intercept=sign * machines.intercepts,
        mean=machines.embedding.mean,
        form=machines.embedding.form,
        outcome=loop.outcome(machines.n_iter.max(), machines.is_converged.all()),
        coef=None,
        by_pairs=by_pairs,
        distinct=positions[samples.picks[used]],
        starts=np.searchsorted(used, samples.starts),
        distinct_coef=machines.coefs[:, used],
        sigmoids=sigmoids,
        # Probabilities follow the true rates, and labels the classes' weights.
        follows_probabilities=bool(probability and np.ptp(factors[~is_absent]) == 0),
        decode=decode,
        break_ties=break_ties,
        C=C,
        n_steps=machines.n_iter,
    )
    if name == "linear":
        return _with_weights(model, machines.embedding.centre if origin is None else origin)
    return model


@dataclass(frozen=True, eq=False)
class KernelPerceptronModel(KernelModel):
    is_separated: bool  # whether no problem's last epoch made a mistake


def fit_kernel_perceptron(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    kernel: str = "rbf",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    fit_intercept: bool = True,
    max_iter: int = 1000,
    tol: float | None = 1e-3,
    n_iter_no_change: int = 5,
    shuffle: bool = True,
    random_state: Seed = 0,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> KernelPerceptronModel:
    """As `KernelPerceptron`."""
    bias = float(check_flag("fit_intercept", fit_intercept))
    data = as_training_set(X, y, sample_weight, n_jobs, verbose)
    rows, labels, weights = data.whole("A perceptron")
    factors = class_factors(class_weight, data.totals)
    samples = by_class(labels, weights * (factors > 0)[labels], data.n_classes)
    rates = weights * factors[labels]
    order = np.flatnonzero(rates)
    if check_flag("shuffle", shuffle):
        order = shuffled(order, draw_seed(random_state))
    is_positive = labels[order] == positive_classes(data.n_classes)[:, None]
    updates = np.where(is_positive, rates[order], -rates[order])
    mistakes = np.ones(len(is_positive))

    def present(live: Array) -> tuple[Array, Array]:
        mistakes[live] = machines.epoch(np.isin(np.arange(len(updates)), live))[live]
        return mistakes / len(order), mistakes == 0

    with data.loop(max_time) as loop:
        choice, function, points, moments = choose_kernel(
            str(kernel), gamma, degree, coef0, rows, samples, loop.threads
        )
        machines = KernelPerceptrons(
            function, points, order, moments.means[0], updates, bias, loop.threads
        )
        outcome = run_to_plateaus(present, len(updates), max_iter, tol, n_iter_no_change, loop)
    used = np.flatnonzero(machines.coefs.any(axis=0))
    used = used[np.argsort(order[used])]
    return KernelPerceptronModel(
        domain=Domain(data.n_features, data.totals * factors == 0),
        kernel=choice,
        support=order[used],
        support_vectors=np.empty((0, 0)) if kernel == "precomputed" else rows[order[used]],
        dual_coef=machines.coefs[:, used],
        intercept=bias * machines.coefs[:, used].sum(axis=1),
        mean=machines.embedding.mean,
        form=machines.embedding.form,
        outcome=outcome,
        is_separated=not mistakes.any(),
    )
