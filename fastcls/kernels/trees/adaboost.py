"""AdaBoost by SAMME (Zhu, Zou, Rosset and Hastie, 2009)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import as_random_state, check_integer, check_real, draw_seed
from fastcls.kernels.data.types import Rows, Seed
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.kernels.trees.forest import TreeModel, weighed
from fastcls.kernels.trees.growing import grower_for
from fastcls.kernels.trees.options import tree_options
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.kernels.trees.tree import VALUES, Tree
from fastcls.runtime import Array, Outcome, Threads, cached

Member = TypeVar("Member")


def samme(
    learn: Callable[[Array, int], tuple[Member, Array]],
    data: TrainingSet,
    n_estimators: int,
    learning_rate: float,
    random_state: Seed,
    max_time: float | None,
) -> tuple[list[Member], Array, Array, Outcome]:
    """The members, their alphas and their weighted errors.

    learn(weights, seed) gives a fitted member, and the mask of the rows that it gets wrong.
    """
    count, random = check_integer("n_estimators", n_estimators, 1), as_random_state(random_state)
    rate = check_real("learning_rate", learning_rate, 0, strict=True)
    weights = data.part.weights / data.part.weights.sum()
    n_rivals = max(1, int(np.count_nonzero(data.totals)) - 1)
    floors = weights * np.finfo(float).eps
    members, alphas, errors, is_over = [], [], [], False
    with data.loop(max_time) as loop:
        for number in loop.rounds(count):
            member, is_wrong = learn(weights, draw_seed(random))
            error = float(np.einsum("r,r", weights, is_wrong.astype(float)))
            if is_over := error >= n_rivals / (n_rivals + 1):
                if number == 1:
                    raise ValueError(
                        "The first member is no better, or worse than random: it cannot be boosted."
                    )
                break
            members.append(member)
            errors.append(error)
            alphas.append(rate * math.log(n_rivals * (1 - error) / error) if error > 0 else 1.0)
            if is_over := error == 0:
                break
            # Lowering the others' weights, rather than raising these, cannot overflow.
            weights = weights * np.array([math.exp(-alphas[-1]), 1]).take(is_wrong)
            weights = np.maximum(weights / weights.sum(), floors)
    outcome = loop.outcome(len(members), is_over or len(members) == count)
    return members, np.array(alphas), np.array(errors), outcome


def voting_trees(trees: list[Tree], alphas: Array) -> list[Tree]:
    """With each leaf's vote as its values."""
    voters = []
    for tree, alpha in zip(trees, alphas, strict=False):
        numbers = tree.numbers.copy()
        values = numbers[:, VALUES:]
        values[:] = alpha * (values.argmax(axis=1)[:, None] == range(values.shape[1]))
        voters.append(tree._replace(numbers=numbers))
    return voters


def vote_margins(votes: Array) -> Array:
    """A vote counts 1 for its class, and -1 / (n_classes - 1) for each other."""
    return (votes / votes.sum(axis=1, keepdims=True) * votes.shape[1] - 1) / max(
        1, votes.shape[1] - 1
    )


@dataclass(frozen=True, eq=False)
class AdaBoostModel(TreeModel):
    """The scores are the margins of the trees' weighted vote."""

    seeds: list[int]
    alphas: Array
    errors: Array
    outcome: Outcome

    @cached
    def _votes(self) -> TreeModel:
        return TreeModel(self.domain, voting_trees(self.trees, self.alphas))

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        return vote_margins(self._votes.scores_of(rows, threads))

    def probabilities_of(self, rows: Rows, threads: Threads) -> Array:
        return softmax(self.logits_of(rows, threads) / (len(self.domain.is_absent) - 1), threads)


def fit_adaboost(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_estimators: int = 50,
    learning_rate: float = 1.0,
    max_depth: int | None = 1,
    class_weight: ArrayLike | None = None,
    monotonic_cst: ArrayLike | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> AdaBoostModel:
    """As `AdaBoostClassifier`, of trees with the options of `fit_tree` and this `class_weight`."""
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse or nan")
    (rows, labels, _), threads = data.whole("AdaBoost"), data.threads.quiet()
    checked = tree_options(*rows.shape, max_depth=max_depth, **options)
    grower = grower_for(data, checked, 1, monotonic_cst, None)

    def learn(weights: Array, seed: int) -> tuple[tuple[Tree, int], Array]:
        (tree,) = grower.grow(
            weighed(class_weight, labels, weights, data.n_classes)[None], np.array([seed])
        )
        leaves = TreePredictor([tree]).leaves(rows, threads)[:, 0]
        return (tree, seed), tree.value[:, 0].argmax(axis=1)[leaves] != labels

    members, alphas, errors, outcome = samme(
        learn, data, n_estimators, learning_rate, random_state, max_time
    )
    trees, seeds = map(list, zip(*members, strict=True))
    return AdaBoostModel(data.domain(), trees, seeds, alphas, errors, outcome)
