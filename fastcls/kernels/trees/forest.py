"""One tree, and forests (Breiman, 2001), on plain arrays."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dense_or_sparse, as_rows
from fastcls.kernels.data.parameters import (
    as_random_state,
    check_flag,
    check_integer,
    check_real,
    count_of,
    draw_seed,
)
from fastcls.kernels.data.types import Matrix, Rows, Seed
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.stats.model import ProbabilityModel
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.kernels.trees.bootstrap import Draws, draw_features, plan_draws
from fastcls.kernels.trees.growing import grower_for
from fastcls.kernels.trees.options import tree_options
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime import Array, Threads, cached

_MOST_SAMPLES = 16  # of rows that lie elsewhere: each costs a task's result from every part


@dataclass(frozen=True, eq=False)
class TreeModel(ProbabilityModel):
    """The scores are the mean of the trees' leaves. NaN is a missing value."""

    trees: list[Tree]

    @cached
    def predictor(self) -> TreePredictor:
        return TreePredictor(self.trees)

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        if scipy.sparse.issparse(X):
            return as_dense_or_sparse(X, self.domain.n_features, threads)
        return as_rows(X, "X", self.domain.n_features, threads, allow="nan")

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        zeros = np.zeros(len(self.domain.is_absent))
        return self.predictor.sums(rows, zeros, threads) / len(self.trees)

    def probabilities_of(self, rows: Rows, threads: Threads) -> Array:
        return self.scores_of(rows, threads)

    def apply(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """Each row's leaf in each tree."""
        return self._answer(self.predictor.leaves, X, n_jobs)


@dataclass(frozen=True, eq=False)
class ForestModel(TreeModel):
    seeds: Array
    draws: Draws | None  # None if the rows were not in memory
    features: Array | None  # that each tree could use, if not all


def fit_tree(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    monotonic_cst: ArrayLike | None = None,
    n_categories: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> TreeModel:
    """As `DecisionTreeClassifier`, whose parameters from `criterion` to `ccp_alpha` are options.

    X may be sparse. A feature with `n_categories` above 0 holds their numbers.
    """
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse or nan")
    rows, _, weights = data.whole("A tree")
    checked = tree_options(*rows.shape, **options)
    is_random = checked.is_random or checked.max_features < rows.shape[1]
    seed = draw_seed(random_state) if is_random or random_state is not None else 0
    # An integer is the seed itself, so that a forest's member grows again from its parameters.
    seeds = np.array([random_state if isinstance(random_state, Integral) else seed])
    with data.loop():
        grower = grower_for(data, checked, 1, monotonic_cst, n_categories)
        return TreeModel(data.domain(), grower.grow(weights[None], seeds))


def weighed(class_weight: ArrayLike | None, labels: Array, weights: Array, n_classes: int) -> Array:
    """One tree's weights, with the factors of every output."""
    if class_weight is None:
        return weights
    result = weights
    for own in labels.reshape(len(labels), -1).T:
        result = result * class_factors(class_weight, np.bincount(own, weights, n_classes))[own]
    return result


def fit_forest(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_estimators: int = 100,
    bootstrap: bool = True,
    max_samples: float | None = None,
    max_features: float | str | None = "sqrt",
    tree_features: float | None = None,
    bootstrap_features: bool = False,
    class_weight: ArrayLike | None = None,
    monotonic_cst: ArrayLike | None = None,
    n_categories: ArrayLike | None = None,
    first: int = 0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> ForestModel:
    """As `RandomForestClassifier`, with the options of `fit_tree`.

    Each node draws `max_features` of the `tree_features` that its tree has drawn, as in bagging.
    `class_weight` applies within each tree's sample. The trees before number `first` are left out.
    """
    count = check_integer("n_estimators", n_estimators, 1)
    replaces = check_flag("bootstrap", bootstrap)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse or nan")
    if not data.is_in_memory:
        if first or not replaces or tree_features is not None:
            raise ValueError("On Dask a forest needs bootstrap, and has no warm_start.")
        size = None if max_samples is None else count_of("max_samples", max_samples, data.n_rows)
        options |= {"max_features": max_features, "class_weight": class_weight}
        options |= {"monotonic_cst": monotonic_cst, "n_categories": n_categories}
        return _on_samples(data, count, size, as_random_state(random_state), options)
    (rows, labels, weights), features = data.whole("A forest"), None
    trees: list[Tree] = []
    draws = plan_draws(
        weights, count, check_integer("first", first, 0), max_samples, replaces, random_state
    )
    if tree_features is not None:
        check_real("tree_features", tree_features)
        with_repeats = check_flag("bootstrap_features", bootstrap_features)
        features = draw_features(draws.seeds, data.n_features, tree_features, with_repeats)
    size = data.n_features if features is None else features.shape[1]
    is_all = features is None or (features.shape[1] == data.n_features and not bootstrap_features)
    checked = tree_options(rows.shape[0], size, max_features=max_features, **options)
    with data.loop() as loop:
        n_trees = len(draws.seeds)
        grower = grower_for(data, checked, max(1, n_trees), monotonic_cst, n_categories)
        for _ in loop.rounds(-(-n_trees // grower.batch_size)):
            own = slice(len(trees), len(trees) + grower.batch_size)
            lines = draws.row_weights(own, loop.threads)
            if class_weight is not None:
                lines = np.array(
                    [weighed(class_weight, labels, line, data.n_classes) for line in lines]
                )
            trees += grower.grow(
                lines, draws.seeds[own], None if is_all or features is None else features[own]
            )
    return ForestModel(data.domain(), trees, draws.seeds, draws, features)


def _fit_group(sample: TrainingSet, options: dict) -> ForestModel:
    return fit_forest(sample, **options)


def _on_samples(
    data: TrainingSet, count: int, size: int | None, random: np.random.RandomState, options: dict
) -> ForestModel:
    """The trees are in groups. Each group bootstraps from its own sample of all the parts."""
    groups = np.array_split(range(count), min(count, _MOST_SAMPLES))
    jobs = [
        options | {"n_estimators": len(own), "random_state": draw_seed(random)} for own in groups
    ]
    forests = data.on_samples(_fit_group, jobs, size, draw_seed(random))
    trees, seeds = [tree for own in forests for tree in own.trees], [own.seeds for own in forests]
    return ForestModel(data.domain(), trees, np.concatenate(seeds), None, None)
