"""Gradient boosting of the log loss: each round adds a tree for each class, or one for two."""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.weights import weight_unit
from fastcls.kernels.stats.softmax import softmax_lanes
from fastcls.kernels.trees import gradients
from fastcls.kernels.trees.bins import QUAD, Bins
from fastcls.kernels.trees.gains import LINE, Scales
from fastcls.kernels.trees.gradients import Constraints, GradientRule
from fastcls.kernels.trees.grower import Grower, Limits, schedule_trees
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime import ONE_PROBLEM, Array, Threads, aligned, worker
from fastcls.runtime.simd.access import load, load_rest, store, store_rest
from fastcls.runtime.simd.lanes import interleave, lane_sum
from fastcls.runtime.simd.maths import exp, log
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum, rint, where

# Newton's step for a class of chance p is about 1 / p, and overshoots without bound if p is small.
_MOST_STEP = 10.0
_MOST_CAUTION, _RARE_SHARE, _COMMON_SHARE = 20.0, 0.005, 0.05
_LANES = 16
_PER_TASK = 4096
_SLOT_BYTES = 2**28  # for the histograms of a tree's open leaves
_APART_CELLS = 2**25  # up to this much data, the classes' trees may each take one thread


class BoostingOptions(NamedTuple):
    limits: Limits
    min_leaf: int
    l2: float
    rate: float


@worker
def _differentiate(
    task: int,
    thread: int,
    scores: Array,
    labels: Array,
    weights: Array,
    scales: Scales,
    scratch: Array,
    pairs: Array,
    losses: Array,
) -> None:
    """Scores are (classes, rows), or the second class's alone. With no `pairs`, only the loss."""
    powers = scratch[thread]
    loss = zeros = fill(scores, 0.0, _LANES)
    for at in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, len(labels)), _LANES):
        label, weight = load_rest(labels, at, _LANES), load_rest(weights, at, _LANES)
        if len(scores) == 1:  # one of the two powers is 1
            score, label = load_rest(scores, (0, at), _LANES), label - 1
            top, own = maximum(zeros, score), where(label == 0, score, zeros)
            lesser = exp(-abs(score))
            total = lesser + 1.0
            store(powers, (0, 0), where(top > 0.0, 1.0, lesser))
        else:
            own = zeros
            for k in range(len(scores)):
                store(powers, (k, 0), load_rest(scores, (k, at), _LANES))
                own = where(label == k, load(powers, (k, 0), _LANES), own)
            top, total = softmax_lanes(powers, powers, zeros)
        inverse = 1.0 / total
        if len(losses):
            loss = fma(log(total) + (top - own), weight, loss)
        for k in range(len(pairs)):
            p = inverse * load(powers, (k, 0), _LANES)
            gradient = rint(where(label == k, p - 1.0, p) * (weight * (1 / scales.gradient)))
            hessian = rint(p * (1.0 - p) * (weight * (1 / scales.hessian)))
            counted = (convert(hessian, np.int64) << scales.count_bits) + 1
            store_rest(pairs, (k, 2 * at), interleave(convert(gradient, np.int64), counted))
    if len(losses):
        losses[task] = lane_sum(loss)


def mean_loss(scores: Array, labels: Array, weights: Array, threads: Threads) -> float:
    losses = np.empty(-(-len(labels) // _PER_TASK))
    no_pairs = np.empty((0, 0), np.int64)
    scratch = aligned((threads.size, len(scores), _LANES), float)
    unused = Scales(1.0, 1.0, 0, 0.0, 0, False, 1.0)
    arguments = scores, labels, weights, unused, scratch, no_pairs, losses
    threads.run(_differentiate, len(losses), *arguments)
    return float(losses.sum() / weights.sum())


def baseline(totals: Array) -> Array:
    """The best constant scores, from the classes' weights."""
    logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()


def _cautions(labels: Array, weights: Array, n_trees: int) -> Array:
    """For each tree: 0 for a common class, and ever more as it gets rarer."""
    shares = np.bincount(labels, weights, max(2, n_trees)) / weights.sum()
    shares = np.maximum(shares if n_trees > 1 else shares.min(keepdims=True), _RARE_SHARE)
    return (
        _MOST_CAUTION
        * (np.maximum(1 / shares - 1 / _COMMON_SHARE, 0) / (1 / _RARE_SHARE - 1 / _COMMON_SHARE))
        ** 2
    )


class Booster:
    """Rows of weight 0 are left out. `scores`, (trees of a round, rows), follows the trees."""

    def __init__(
        self,
        rows: Array,
        bins: Bins,
        labels: Array,
        weights: Array,
        scores: Array,
        options: BoostingOptions,
        constraints: Constraints,
        threads: Threads,
    ) -> None:
        # The floor on a leaf's Hessian is absolute, and huge sums would overflow their squares.
        unit = weight_unit(weights) if weights.mean() < 1e30 else weights.mean()
        weights, options = weights / unit, options._replace(l2=options.l2 / unit)
        self.labels, self.weights, self.scores, self.threads = labels, weights, scores, threads
        picks = np.flatnonzero(weights).astype(np.int32)
        n_trees, n_rows = scores.shape
        size = bins.codes.shape[1]
        schedule = schedule_trees(n_trees, rows.size, threads)
        if rows.size > _APART_CELLS or not schedule.n_apart:
            schedule = ONE_PROBLEM
        self.batch_size = schedule.n_problems
        self.has_categories = bool(constraints.is_categorical.any())
        self.grower = Grower(
            n_rows,
            rows.size,
            options.limits,
            options.min_leaf,
            self.batch_size,
            gradients.WIDTHS,
            threads,
        )
        # No sum of gradients exceeds the total weight, and none of Hessians a quarter of it.
        count_bits = len(picks).bit_length()
        whole = 2.0 ** math.ceil(math.log2(weights.sum()))
        scales = Scales(
            gradient=whole * 2.0**-62,
            hessian=whole * 2.0 ** (count_bits - 64),
            count_bits=count_bits,
            l2=options.l2,
            min_leaf=options.min_leaf,
            is_monotone=bool(constraints.signs.any()),
            row_weight=float(weights.sum() / len(picks)),
        )
        n_slots = 3 + min(options.limits.max_leaves or 64, _SLOT_BYTES // (4096 * size))
        n, n_growers = threads.size, schedule.n_solvers
        n_parts = 0 if schedule.n_apart == n_trees else min(n, -(-32 * n // size))
        scratch = gradients.Scratch(
            codes=aligned((n, gradients.CHUNK, gradients.SPAN), np.int32),
            pairs=aligned((n, gradients.CHUNK, 2), np.int64),
            ranked=np.empty((n, 256), np.intp),
            keys=np.empty((n, 256)),
            slots=aligned((n_growers, n_slots + n_parts, size // QUAD, 256, LINE), np.int64),
            free=np.empty((n_growers, n_slots + 16), np.intp),
            is_allowed=np.zeros((n_growers, 2, size + 64), bool),
            drawn=np.empty((n_growers, size + 16), np.intp),
            found=np.empty((n_growers, 2, 3, size)),
            left_sums=np.empty((n_growers, 2, 2, size), np.int64),
            sets=np.zeros((n_growers, 2, size, 4), np.int64),
        )
        self.pairs = aligned((n_trees, n_rows, 2), np.int64)
        self.powers = aligned((n, n_trees, _LANES), float)
        self.rule = GradientRule(
            rows=rows,
            bins=bins,
            quads=bins.codes.view(np.int32),
            picks=picks,
            pairs=self.pairs,
            scores=scores,
            cautions=_cautions(labels, weights, n_trees),
            scales=scales,
            constraints=constraints,
            rate=options.rate,
            most_step=_MOST_STEP,
            seed=0,
            n_slots=n_slots,
            scratch=scratch,
        )

    def add_round(self, seed: int) -> list[Tree]:
        trees, scales, flat = [], self.rule.scales, self.pairs.reshape(len(self.pairs), -1)
        arguments = self.scores, self.labels, self.weights, scales, self.powers, flat, np.empty(0)
        self.threads.run(_differentiate, -(-len(self.labels) // _PER_TASK), *arguments)
        for first in range(0, len(self.scores), self.batch_size):
            own = slice(first, first + self.batch_size)
            rule = self.rule._replace(
                pairs=self.pairs[own],
                scores=self.scores[own],
                cautions=self.rule.cautions[own],
                seed=seed + (first << 48),
            )
            trees += self.grower.grow(rule, self.batch_size, self.has_categories)
        return trees
