"""The best split of a histogram of gradients: on four features at once, or on categories."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.trees.bins import MISSING, QUAD
from fastcls.kernels.trees.grower import BY_CATEGORY, UNSEEN
from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import load, store
from fastcls.runtime.simd.lanes import bits, evens_and_odds, lane_sum
from fastcls.runtime.simd.vectors import Lanes, convert, fill, maximum, minimum, where

GAIN, CHOICE, SIDE = range(3)  # the lines of a result
GRADIENT, HESSIAN = range(2)
LINE = 2 * QUAD  # a bin of a histogram holds these two sums for each feature of a quad
_LEAST_HESSIAN = 1e-3
_FEW_SURPRISES = 8.0  # the number at which `curvature` has half of its floor
_SUPPORT = 10  # a rarer category goes right; it also damps the ranking of the others

Found = tuple[np.ndarray, np.ndarray]  # by feature: the result, and the sums of its left side


class Node(NamedTuple):
    gradient: int
    hessian: int  # with the count
    value: float
    lower: float
    upper: float
    caution: float


class Scales(NamedTuple):
    gradient: float  # of one unit
    hessian: float
    count_bits: int
    l2: float
    min_leaf: int
    is_monotone: bool
    row_weight: float  # the mean

    @inline
    def decode(self, gradient: int, hessian: int) -> tuple[float, float]:
        return gradient * self.gradient, (hessian >> self.count_bits) * self.hessian

    @inline
    def curvature(self, gradient: Any, hessian: Any, count: Any, caution: float) -> Any:
        """H + l2, raised where a few surprising rows would take a step that they cannot support.

        A row of a class with chance p asks for a step of about 1 / p. With this floor, s of them
        among many others take about (s + _FEW_SURPRISES) / caution. A pure leaf is not held back.
        """
        surprises = maximum(gradient, -gradient) / self.row_weight
        floor = (1.0 - surprises / count) * surprises / (surprises + _FEW_SURPRISES)
        return maximum(floor * (caution * self.row_weight), hessian + self.l2)

    @inline
    def value(self, gradient: Any, curvature: Any, lower: float, upper: float) -> Any:
        return minimum(maximum(-gradient / (curvature + 1e-15), lower), upper)

    @inline
    def gain(self, node: Node, gradient: Lanes, hessian: Lanes, signs: Lanes) -> Lanes:
        """For these sums on the left; 0 where the split is not allowed."""
        mask = (1 << self.count_bits) - 1
        whole, curvature = self.decode(node.gradient, node.hessian)
        count, g = hessian & mask, convert(gradient, np.float64) * self.gradient
        h = convert(hessian >> self.count_bits, np.float64) * self.hessian
        is_valid = (count >= self.min_leaf) & (count <= (node.hessian & mask) - self.min_leaf)
        is_valid &= (h >= _LEAST_HESSIAN) & (curvature - h >= _LEAST_HESSIAN)
        a, b = h + self.l2, (curvature + self.l2) - h
        if node.caution:
            n_left = convert(count, np.float64)
            a = self.curvature(g, h, n_left, node.caution)
            b = self.curvature(
                whole - g, curvature - h, (node.hessian & mask) - n_left, node.caution
            )
        if self.is_monotone:
            left = self.value(g, a, node.lower, node.upper)
            right = self.value(whole - g, b, node.lower, node.upper)
            is_valid &= signs * (right - left) >= 0.0
            score = -(g * left + (whole - g) * right)
        else:
            score = (g * g * b + (whole - g) * (whole - g) * a) / (a * b)
        return where(is_valid, score + whole * node.value * (1 + 1e-7), 0.0)  # rounding is no gain


@inline
def scan_quad(
    scales: Scales, node: Node, table: Array, top: int, first: int, signs: Array, out: Found
) -> None:
    """Missing values are tried on the right, and then on the left."""
    found, left_sums = out
    missing = load(table, (MISSING, 0), LINE)
    own_signs = load(signs, first, QUAD)
    best = cut = side = fill(signs, 0.0, QUAD)
    best_gradient = best_hessian = fill(table, 0, QUAD)
    has_missing = evens_and_odds(missing)[1] > 0
    for is_left in range(2 if bits(has_missing) else 1):
        sums = missing if is_left else missing - missing
        for code in range(top):
            sums += load(table, (code, 0), LINE)
            gradient, hessian = evens_and_odds(sums)
            gain = scales.gain(node, gradient, hessian, own_signs)
            is_better = gain > best * (1 + 1e-7)
            best = where(is_better, gain, best)
            cut = where(is_better, code, cut)
            side = where(is_better, is_left, side)
            best_gradient = where(is_better, gradient, best_gradient)
            best_hessian = where(is_better, hessian, best_hessian)
    store(found, (GAIN, first), best)
    store(found, (CHOICE, first), cut)
    store(found, (SIDE, first), where(has_missing, side, UNSEEN))
    store(left_sums, (GRADIENT, first), best_gradient)
    store(left_sums, (HESSIAN, first), best_hessian)


@inline
def scan_categories(
    scales: Scales,
    node: Node,
    table: Array,
    top: int,
    feature: int,
    ranking: tuple[Array, Array],
    out: Found,
    chosen: Array,
) -> None:
    """Rank them by G / H, and try up to half from either end on the left (Fisher, 1958)."""
    (ranked, keys), (found, left_sums), lane, count = ranking, out, 2 * (feature % QUAD), 0
    n_rows = node.hessian & ((1 << scales.count_bits) - 1)
    least = _SUPPORT * (1 - 1e-6) * scales.decode(node.gradient, node.hessian)[1] / n_rows
    for step in range(top + 1):
        code = step if step < top else MISSING
        gradient, hessian = scales.decode(table[code, lane], table[code, lane + 1])
        if hessian >= least and hessian > 0:
            key, at = gradient / (hessian + _SUPPORT), count
            while at and keys[at - 1] > key:
                keys[at], ranked[at], at = keys[at - 1], ranked[at - 1], at - 1
            keys[at], ranked[at], count = key, code, count + 1
    found[GAIN, feature], found[CHOICE, feature], first, stop = 0, BY_CATEGORY, 0, 0
    for is_from_top in range(2 if count > 1 else 0):
        sums = fill(table, 0, 2)
        for taken in range(1, (count + 1) // 2 + 1 - is_from_top):
            sums += load(table, (ranked[count - taken if is_from_top else taken - 1], lane), 2)
            gradients, hessians = evens_and_odds(sums)
            gain = lane_sum(scales.gain(node, gradients, hessians, fill(keys, 0.0, 1)))
            if gain > found[GAIN, feature] * (1 + 1e-7):
                found[GAIN, feature] = gain
                first, stop = (count - taken, count) if is_from_top else (0, taken)
                left_sums[GRADIENT, feature] = lane_sum(gradients)
                left_sums[HESSIAN, feature] = lane_sum(hessians)
    store(chosen, 0, fill(chosen, 0, 4))
    for code in ranked[first:stop]:
        chosen[code >> 6] |= 1 << (code & 63)
    found[SIDE, feature] = chosen[-1] < 0 if table[MISSING, lane + 1] else UNSEEN
