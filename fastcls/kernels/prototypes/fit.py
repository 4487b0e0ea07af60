"""k-means prototypes and learning vector quantisation, on plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_indices, as_rows
from fastcls.kernels.data.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_start,
    counts_per_class,
    draw_seed,
)
from fastcls.kernels.data.types import Seed
from fastcls.kernels.prototypes import lvq
from fastcls.kernels.prototypes.kmeans import KMeansOptions, cluster_classes, refine_by_passes
from fastcls.kernels.prototypes.model import PrototypeModel
from fastcls.kernels.stats.model import Domain
from fastcls.kernels.stats.samples import Samples, ordered
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import NOT_RUN, Array

_RATES = {"lvq1": 0.03, "olvq1": 0.3, "glvq": 0.1}
_ROUGH_START = KMeansOptions(n_init=1, max_iter=20, tol=1e-3)
_SETTLING = 100  # rows a prototype, after which a stream's rate has begun to fall


def fit_kmeans(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_prototypes: int | Sequence[int] = 5,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PrototypeModel:
    """k-means in each class, as `KMeansPrototypeClassifier`. With y all 0, it is plain k-means."""
    options = KMeansOptions(
        n_init=check_integer("n_init", n_init, 1),
        max_iter=check_integer("max_iter", max_iter, 1),
        tol=check_real("tol", tol, 0),
    )
    data, seed = as_training_set(X, y, sample_weight, n_jobs, verbose), draw_seed(random_state)
    counts = counts_per_class("n_prototypes", n_prototypes, data.n_classes)
    with data.loop(max_time) as loop:
        if data.is_in_memory:
            rows, samples = data.part.rows, ordered(*data.part[:4], loop.threads)
        else:
            rows, samples, _ = data.preview(50 * sum(counts))
        centres, labels, outcome = cluster_classes(rows, samples, counts, options, seed, loop)
        if not data.is_in_memory:
            centres, outcome = refine_by_passes(data, centres, labels, options, loop)
    return PrototypeModel(data.domain(), centres, labels, outcome)


@dataclass(frozen=True, eq=False)
class LVQModel(PrototypeModel):
    """A `PrototypeModel` that can go on learning."""

    rates_and_credits: Array
    box: Array  # round all rows so far
    n_updates: int
    seed: int


def _given(init: tuple[ArrayLike, ArrayLike], data: TrainingSet) -> tuple[Array, Array]:
    points = as_rows(init[0], "init", data.n_features).astype(float)
    labels = as_indices(init[1], "init's labels", data.n_classes, len(points))
    if len(missing := np.setdiff1d(np.flatnonzero(data.totals), labels)):
        raise ValueError(f"init has no prototype for the classes {missing}.")
    return points, labels


def _drawn(rows: Array, samples: Samples, counts: list[int], seed: int) -> tuple[Array, Array]:
    random, chosen = np.random.default_rng(seed), []
    for count, (start, stop) in zip(counts, pairwise(samples.starts), strict=True):
        race = random.exponential(size=stop - start) / samples.weights[start:stop]
        chosen.append(start + np.argsort(race)[:count])
    places = np.concatenate(chosen)
    return rows[samples.picks[places]].astype(float), samples.labels[places]


def _joined(model: LVQModel, points: Array, labels: Array, rate: float) -> LVQModel:
    order = np.argsort(labels := np.r_[model.labels, labels], kind="stable")
    rates = np.r_[model.rates_and_credits, lvq.first_rates_and_credits(len(points), rate)]
    points = np.r_[model.prototypes, points]
    return replace(
        model, prototypes=points[order], labels=labels[order], rates_and_credits=rates[order]
    )


def fit_lvq(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_prototypes: int | Sequence[int] = 5,
    rule: str = "lvq1",
    init: str | tuple[ArrayLike, ArrayLike] = "kmeans",
    max_iter: int = 20,
    learning_rate: float | None = None,
    is_stream: bool = False,
    start: LVQModel | None = None,
    n_classes: int | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LVQModel:
    """As `LVQClassifier`. With `start`, it goes on where that model ended.

    With `is_stream` it runs one epoch, whose rate follows the updates so far, as in `partial_fit`.
    """
    check_choice("rule", rule, *lvq.RULES)
    rate = check_real(
        "learning_rate", _RATES[rule] if learning_rate is None else learning_rate, 0, strict=True
    )
    if rate >= 1:
        raise ValueError(f"learning_rate must be under 1, got {rate!r}.")
    if not isinstance(init, tuple | list) or len(init) != 2:
        check_choice("init", init, "kmeans", "random")
    n_epochs = 1 if check_flag("is_stream", is_stream) else check_integer("max_iter", max_iter, 0)
    check_start(start, LVQModel)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, start=start, n_classes=n_classes)
    (rows, labels, weights), nothing = data.whole("LVQ"), np.empty((0, data.n_features))
    model = start or LVQModel(
        domain=data.domain(),
        prototypes=nothing,
        labels=np.empty(0, np.intp),
        outcome=NOT_RUN,
        rates_and_credits=np.empty((0, 2)),
        box=nothing,
        n_updates=0,
        seed=draw_seed(random_state),
    )
    with data.loop(max_time) as loop:
        if not isinstance(init, str):
            model = start or _joined(model, *_given(init, data), rate)
        elif (newcomers := weights * ~np.isin(labels, model.labels)).any():
            samples = ordered(rows, labels, newcomers, data.n_classes, loop.threads)
            counts = counts_per_class("n_prototypes", n_prototypes, data.n_classes)
            if init == "random":
                found = _drawn(rows, samples, counts, model.seed)
            else:
                found = cluster_classes(
                    rows, samples, counts, _ROUGH_START, model.seed, loop.inner()
                )[:2]
            model = _joined(model, *found, rate)
        points, n_updates, n_iter = model.prototypes, model.n_updates, 0
        credits = model.rates_and_credits.copy()
        box = lvq.bounding_box(rows, weights, np.r_[model.box, points])
        for n_iter in loop.rounds(n_epochs):
            rates = rate * (1 - np.array([n_iter - 1, n_iter]) / n_epochs)
            if is_stream:
                seen = np.array([n_updates, n_updates + len(rows)])
                rates = rate / np.sqrt(1 + seen / (_SETTLING * len(points)))
            order = lvq.draw_rows(weights, np.random.default_rng([model.seed, n_updates]))
            schedule = (rate, 0.0) if rule == "olvq1" else tuple(rates)
            points = lvq.present(
                rule, points, model.labels, credits, box, (rows, labels, order), schedule
            )
            n_updates += len(order)
    return replace(
        model,
        domain=Domain(data.n_features, np.bincount(model.labels, minlength=data.n_classes) == 0),
        prototypes=points,
        outcome=loop.outcome(model.outcome.n_iter + n_iter, n_iter == n_epochs and not is_stream),
        rates_and_credits=credits,
        box=box,
        n_updates=n_updates,
    )
