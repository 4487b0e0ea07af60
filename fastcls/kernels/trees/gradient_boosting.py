"""Gradient boosting on plain arrays: its rounds, and stopping them early."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import all_finite, as_rows
from fastcls.kernels.data.parameters import (
    check_flag,
    check_integer,
    check_real,
    check_start,
    draw_seed,
)
from fastcls.kernels.data.splits import hold_out
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.solvers.plateau import Plateau
from fastcls.kernels.stats.model import Model
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import Data, Part, as_training_set
from fastcls.kernels.trees.bins import MISSING, bin_rows
from fastcls.kernels.trees.boosting import Booster, BoostingOptions, baseline, mean_loss
from fastcls.kernels.trees.constraints import (
    check_categories,
    checked_constraints,
    count_categories,
)
from fastcls.kernels.trees.forest import TreeModel
from fastcls.kernels.trees.grower import size_limits
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime import NOT_RUN, Array, Outcome, Threads, frozen, require_memory

_SCORED_ROWS = 10_000  # of the training rows, for a caller's scorer


def without_infinity(rows: Array, threads: Threads) -> Array:
    """Infinity as the largest float64, which falls on the same side of every threshold."""
    if all_finite(rows, threads) or not np.isinf(rows).any():
        return rows
    return frozen(np.clip(rows.astype(float), np.finfo(float).min, np.finfo(float).max))


@dataclass(frozen=True, eq=False)
class BoostingModel(TreeModel):
    """The scores are the baseline plus the leaves. A round has a tree for each score."""

    baseline: Array
    n_categories: Array
    seed: int
    train_scores: tuple[float, ...] = ()  # with early stopping: at the start, and after each round
    validation_scores: tuple[float, ...] = ()
    outcome: Outcome = NOT_RUN

    def checked(self, X: Matrix, threads: Threads) -> Array:
        rows = as_rows(X, "X", self.domain.n_features, threads, allow="all")
        check_categories(rows, self.n_categories)
        return rows

    def scores_of(self, rows: Array, threads: Threads) -> Array:
        if not self.trees:
            return np.tile(self.baseline, (len(rows), 1))
        try:
            return self.predictor.sums(rows, self.baseline, threads)
        except ValueError:  # the predictor met infinity, which is too rare to look for first
            return self.predictor.sums(without_infinity(rows, threads), self.baseline, threads)

    def staged_scores_of(self, rows: Array, threads: Threads) -> Iterator[Array]:
        scores, size = np.tile(self.baseline, (len(rows), 1)), len(self.baseline)
        rows = without_infinity(rows, threads)
        for at in range(0, len(self.trees), size):
            yield TreePredictor(self.trees[at : at + size]).add_to(scores, rows, threads).copy()

    def probabilities_of(self, rows: Array, threads: Threads) -> Array:
        return softmax(self.logits_of(rows, threads), threads)


# From the model so far, some rows and their scores to a number, of which more is better.
Scorer = Callable[[BoostingModel, Part, np.ndarray], float]


def _take(part: Part, picks: Array | slice) -> Part:
    return Part(frozen(part.rows[picks]), part.labels[picks], part.weights[picks], part.n_classes)


class EarlyStopping:
    """Scores the model after each round, on training rows and on any that are held out."""

    def __init__(
        self,
        model: BoostingModel,
        training: Part,
        held: Part | None,
        scorer: Scorer | None,
        plateau: Plateau,
        threads: Threads,
    ) -> None:
        self.scorer, self.plateau, self.threads, self.held = scorer, plateau, threads, held
        used = np.flatnonzero(training.weights)
        self.picks = used[:: len(used) // _SCORED_ROWS + 1] if scorer else slice(None)
        self.training = _take(training, self.picks)
        self.held_scores = model.scores_of(held.rows, threads) if held else np.empty(0)
        for score in model.validation_scores if held else model.train_scores:
            plateau.update(-score)

    def _score(self, model: BoostingModel, part: Part, scores: Array) -> float:
        if self.scorer:
            return self.scorer(model, part, scores)
        return -mean_loss(np.ascontiguousarray(scores.T), part.labels, part.weights, self.threads)

    def review(
        self, model: BoostingModel, trees: list[Tree], scores: Array
    ) -> tuple[BoostingModel, bool]:
        """The model with its scores after these new trees, and whether those have stalled."""
        score = self._score(model, self.training, scores[:, self.picks].T)
        model = replace(model, train_scores=(*model.train_scores, score))
        if self.held:
            if trees:
                TreePredictor(trees).add_to(self.held_scores, self.held.rows, self.threads)
            score = self._score(model, self.held, self.held_scores)
            model = replace(model, validation_scores=(*model.validation_scores, score))
        return model, bool(self.plateau.update(-score))


def fit_boosting(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    learning_rate: float = 0.1,
    max_iter: int = 100,
    max_leaf_nodes: int | None = 31,
    max_depth: int | None = None,
    min_samples_leaf: int = 20,
    l2_regularization: float = 0.0,
    max_features: float = 1.0,
    max_bins: int = 255,
    n_categories: ArrayLike | None = None,
    monotonic_cst: ArrayLike | None = None,
    interaction_cst: str | Sequence[Iterable[int]] | None = None,
    early_stopping: bool = False,
    validation: tuple | None = None,
    validation_fraction: float | None = 0.1,
    scorer: Scorer | None = None,
    n_iter_no_change: int = 10,
    tol: float = 1e-7,
    start: BoostingModel | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BoostingModel:
    """As `HistGradientBoostingClassifier`. With `start`, it adds rounds up to `max_iter` in all.

    A feature with `n_categories` above 0 holds their numbers. Early stopping watches the loss or
    `scorer`, on `validation` = (X, y, sample_weight) or else on rows that it holds out.
    """
    if check_integer("max_bins", max_bins, 2) > MISSING:
        raise ValueError(f"max_bins must be at most {MISSING}, got {max_bins}.")
    leaf = min(2**31, check_integer("min_samples_leaf", min_samples_leaf, 1))
    options = BoostingOptions(
        limits=size_limits(max_leaf_nodes, max_depth, 2 * leaf),
        min_leaf=leaf,
        l2=check_real("l2_regularization", l2_regularization, 0),
        rate=check_real("learning_rate", learning_rate, 0, strict=True),
    )
    plateau = Plateau(
        check_real("tol", tol, 0),
        check_integer("n_iter_no_change", n_iter_no_change, 1),
        is_window=True,
    )
    check_start(start, BoostingModel)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="all", start=start)
    (rows, labels, weights), threads = data.whole("Boosting"), data.threads.quiet()
    rows = without_infinity(rows, threads)
    sizes = count_categories(start.n_categories if start else n_categories, rows)
    constraints = checked_constraints(
        sizes > 0, data.n_classes, monotonic_cst, interaction_cst, max_features
    )
    seed, held = start.seed if start else draw_seed(random_state), None
    training = Part(rows, labels.astype(np.int64), weights, data.n_classes)
    if validation is not None:
        if len(validation) != 3:
            raise ValueError("validation must be (X, y, sample_weight), the last perhaps None.")
        own = as_training_set(*validation, n_jobs, takes="all", start=Model(data.domain())).part
        check_categories(own.rows, sizes)
        held = own._replace(
            rows=without_infinity(own.rows, threads), labels=own.labels.astype(np.int64)
        )
    elif check_flag("early_stopping", early_stopping) and validation_fraction is not None:
        usable = np.flatnonzero(weights)
        share = validation_fraction / (
            len(usable) if isinstance(validation_fraction, Integral) else 1
        )
        picks = hold_out(labels, usable, share, seed)[1]
        held, training = _take(training, picks), training._replace(weights=weights.copy())
        training.weights[picks] = 0
    first = baseline(np.bincount(labels, training.weights, data.n_classes))
    model = replace(
        start or BoostingModel(data.domain(), [], first, sizes, seed), domain=data.domain(start)
    )
    n_iter = len(model.trees) // len(first)
    if (n_due := check_integer("max_iter", max_iter, 1) - n_iter) < 0:
        raise ValueError(
            f"max_iter={max_iter} must be larger than or equal to n_iter_={n_iter} "
            "when warm_start==True."
        )
    require_memory(32 * len(rows) * len(first), f"Boosting {data.n_classes:,} classes")
    with data.loop(max_time) as loop:
        bins = bin_rows(rows, training.weights, threads, int(max_bins), sizes)
        scores = np.ascontiguousarray(model.scores_of(rows, threads).T)
        booster = Booster(
            rows, bins, training.labels, training.weights, scores, options, constraints, threads
        )
        stopping, has_stalled = None, False
        if early_stopping or held:
            stopping = EarlyStopping(model, training, held, scorer, plateau, threads)
            model = model if model.train_scores else stopping.review(model, [], scores)[0]
        for _ in loop.rounds(n_due):
            trees = booster.add_round(seed + (n_iter << 31))
            model, n_iter = replace(model, trees=model.trees + trees), n_iter + 1
            if stopping:
                model, has_stalled = stopping.review(model, trees, scores)
            if has_stalled:
                break
    return replace(model, outcome=loop.outcome(n_iter, has_stalled or n_iter == max_iter))
