"""Gradient boosting of the log loss: each round adds a tree for each class, or one for two."""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.trees import gradients
from fastcls.kernels.trees.bins import QUAD, Bins
from fastcls.kernels.trees.gains import LINE, Scales
from fastcls.kernels.trees.gradients import Constraints, GradientRule
from fastcls.kernels.trees.grower import Grower, Limits
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime.memory import aligned
from fastcls.runtime.parallel.threads import Threads, worker
from fastcls.runtime.simd.access import load_rest, store_rest
from fastcls.runtime.simd.maths import exp, log
from fastcls.runtime.simd.vectors import (
    convert,
    fill,
    fma,
    interleave,
    lane_sum,
    maximum,
    minimum,
    rint,
    where,
)

# Newton's step for a class of chance p is about 1 / p, and overshoots without bound if p is small.
_MOST_STEP = 10.0
_MOST_CAUTION, _RARE_SHARE, _COMMON_SHARE = 20.0, 0.005, 0.05
_LANES = 16
_PER_TASK = 4096
_SLOT_BYTES = 2**28  # for the histograms of a tree's open leaves
_APART_CELLS = 2**25  # up to this much data, the classes' trees may each take one thread


class Settings(NamedTuple):
    limits: Limits
    min_leaf: int
    l2: float
    rate: float


@worker
def _differentiate(
    task: int,
    _: int,
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    scales: Scales,
    pairs: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Scores are (classes, rows), or the second class's alone. With no `pairs`, only the loss."""
    zeros, is_binary = fill(scores, 0.0, _LANES), int(len(scores) == 1)
    loss = zeros
    for at in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, len(labels)), _LANES):
        label, weight = load_rest(labels, at, _LANES) - is_binary, load_rest(weights, at, _LANES)
        top, own = zeros if is_binary else zeros - np.inf, zeros
        for k in range(len(scores)):
            score = load_rest(scores, (k, at), _LANES)
            top, own = maximum(top, score), where(label == k, score, own)
        total = power = exp(-abs(load_rest(scores, (0, at), _LANES))) if is_binary else zeros
        for k in range(0 if is_binary else len(scores)):
            total += exp(load_rest(scores, (k, at), _LANES) - top)
        inverse = 1.0 / (total + is_binary)
        if len(losses):
            loss = fma(log(total + is_binary) + (top - own), weight, loss)
        for k in range(len(pairs)):
            probability = inverse * (
                where(top > 0.0, 1.0, power)
                if is_binary
                else exp(load_rest(scores, (k, at), _LANES) - top)
            )
            gradient = rint(
                where(label == k, probability - 1.0, probability) * (weight * (1 / scales.gradient))
            )
            hessian = rint(probability * (1.0 - probability) * (weight * (1 / scales.hessian)))
            counted = (convert(hessian, np.int64) << scales.count_bits) + 1
            store_rest(pairs, (k, 2 * at), interleave(convert(gradient, np.int64), counted))
    if len(losses):
        losses[task] = lane_sum(loss)


def mean_loss(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, threads: Threads
) -> float:
    losses, no_pairs = np.empty(-(-len(labels) // _PER_TASK)), np.empty((0, 0), np.int64)
    scales = Scales(1.0, 1.0, 0, 0.0, 0, False, 1.0)
    threads.run(
        _differentiate,
        len(losses),
        3 * scores.size,
        scores,
        labels,
        weights,
        scales,
        no_pairs,
        losses,
    )
    return float(losses.sum() / weights.sum())


def baseline(totals: np.ndarray) -> np.ndarray:
    """The best constant scores, from the classes' weights."""
    logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()


def _cautions(labels: np.ndarray, weights: np.ndarray, n_trees: int) -> np.ndarray:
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
        rows: np.ndarray,
        bins: Bins,
        labels: np.ndarray,
        weights: np.ndarray,
        scores: np.ndarray,
        settings: Settings,
        constraints: Constraints,
        threads: Threads,
    ) -> None:
        # Light rows count as one each, as the floor on a leaf's Hessian is absolute.
        unit = mean if not 1 <= (mean := weights.sum() / np.count_nonzero(weights)) < 1e30 else 1
        weights, settings = weights / unit, settings._replace(l2=settings.l2 / unit)
        self.labels, self.weights, self.scores, self.threads = labels, weights, scores, threads
        picks = np.flatnonzero(weights).astype(np.int32)
        n_trees, n_rows = scores.shape
        size = bins.codes.shape[1]
        is_even = n_trees >= 0.7 * -(-n_trees // threads.size) * threads.size
        is_apart = n_trees > 1 and rows.size <= _APART_CELLS and (is_even or rows.size < 2**19)
        self.batch_size = n_trees if is_apart else 1
        self.has_categories = bool(constraints.is_categorical.any())
        self.grower = Grower(
            rows,
            bins,
            settings.limits,
            settings.min_leaf,
            self.batch_size,
            gradients.WIDTHS,
            threads,
        )
        # No sum of gradients exceeds the total weight, and none of Hessians a quarter of it.
        count_bits, whole = len(picks).bit_length(), 2.0 ** math.ceil(math.log2(weights.sum()))
        scales = Scales(
            whole * 2.0**-62,
            whole * 2.0 ** (count_bits - 64),
            count_bits,
            settings.l2,
            settings.min_leaf,
            bool(constraints.signs.any()),
            float(weights.sum() / len(picks)),
        )
        n_slots = 3 + min(settings.limits.max_leaves or 64, _SLOT_BYTES // (4096 * size))
        n = threads.size
        n_growers = threads.size if is_apart else 1
        n_parts = 0 if is_apart else -(-32 * threads.size // size)
        scratch = gradients.Scratch(
            aligned((n, gradients.CHUNK, gradients.SPAN), np.int32),
            aligned((n, gradients.CHUNK, 2), np.int64),
            np.empty((n, 256), np.intp),
            np.empty((n, 256)),
            aligned((n_growers, n_slots + min(n_parts, n), size // QUAD, 256, LINE), np.int64),
            np.empty((n_growers, n_slots + 16), np.intp),
            np.zeros((n_growers, 2, size + 64), bool),
            np.empty((n_growers, size + 16), np.intp),
            np.empty((n_growers, 2, 3, size)),
            np.empty((n_growers, 2, 2, size), np.int64),
            np.zeros((n_growers, 2, size, 4), np.int64),
        )
        self.pairs = aligned((n_trees, n_rows, 2), np.int64)
        self.rule = GradientRule(
            bins,
            bins.codes.view(np.int32),
            picks,
            self.pairs,
            scores,
            _cautions(labels, weights, n_trees),
            scales,
            constraints,
            settings.rate,
            _MOST_STEP,
            0,
            n_slots,
            scratch,
        )

    def add_round(self, seed: int) -> list[Tree]:
        trees, scales, flat = [], self.rule.scales, self.pairs.reshape(len(self.pairs), -1)
        n_tasks, nanoseconds = -(-len(self.labels) // _PER_TASK), 3 * self.scores.size
        self.threads.run(
            _differentiate,
            n_tasks,
            nanoseconds,
            self.scores,
            self.labels,
            self.weights,
            scales,
            flat,
            np.empty(0),
        )
        for first in range(0, len(self.scores), self.batch_size):
            own = slice(first, first + self.batch_size)
            rule = self.rule._replace(
                pairs=self.pairs[own],
                scores=self.scores[own],
                cautions=self.rule.cautions[own],
                seed=seed + (first << 48),
            )
            trees += self.grower.grow(rule, self.batch_size, False, self.has_categories)
        return trees
