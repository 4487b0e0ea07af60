"""The rule of boosted trees: a leaf's value is -G / (H + l2), for the sums G and H of the loss's
gradients and Hessians, and a split gains the rise in the sum of G^2 / (H + l2) (Friedman, 2001).

A row's gradient is a fixed-point int64, and its Hessian another with a count of 1 in the low bits.
One 128-bit addition then updates a bin. The sums are exact, so a child's histogram is its parent's
less its sibling's, and no order of addition changes a bit.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.trees.bins import MISSING, QUAD, Bins, threshold_between
from fastcls.kernels.trees.gains import (
    CHOICE,
    GAIN,
    GRADIENT,
    HESSIAN,
    LINE,
    SIDE,
    Node,
    Scales,
    scan_categories,
    scan_quad,
)
from fastcls.kernels.trees.grower import BY_CATEGORY, CUT, N_GROWING, PARENT, Nodes
from fastcls.kernels.trees.tree import (
    COUNT,
    FEATURE,
    IMPURITY,
    LEFT,
    MISSING_LEFT,
    THRESHOLD,
    VALUES,
    WEIGHT,
)
from fastcls.runtime import SERIAL, Array, PoolHandle, inline, parallel_for
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element, load, load_rest, own, prefetch, store
from fastcls.runtime.simd.vectors import fill, maximum, minimum

# A node's further links: its histogram's slot, its two sums, and those of its split's left side.
_SLOT, _SUMS, _LEFT_SUMS = N_GROWING, N_GROWING + 1, N_GROWING + 3
_LOWER, _UPPER = VALUES + 1, VALUES + 2  # the bounds that monotony sets on its value
WIDTHS = 1, 5, 2
CHUNK, SPAN = 2048, 8  # the rows and the quads of features that are gathered at a time
PART_ROWS = 1024
_AHEAD = 24


class Constraints(NamedTuple):
    is_categorical: Array
    signs: Array  # of monotony, for each padded feature
    groups: Array  # (groups, features): a branch's features lie in one; no lines for any
    most_distinct: int  # features on a branch
    feature_share: float  # of those allowed, that each node draws


class Scratch(NamedTuple):
    """For each thread. Those from `slots` on belong to the thread that grows the tree."""

    codes: Array  # (CHUNK, SPAN)
    pairs: Array  # (CHUNK, 2)
    ranked: Array
    keys: Array
    slots: Array  # (slots, quads, 256, LINE): the last hold the parts of a new histogram
    free: Array  # their count, then the slots
    is_allowed: Array  # (2, padded features)
    drawn: Array
    found: Array  # (2, 3, padded features)
    left_sums: Array  # (2, padded features and two sums)
    sets: Array  # (2, padded features, 4): the categories that go left


class GradientRule(NamedTuple):
    rows: Array
    bins: Bins
    quads: Array  # the codes, four to an int32
    picks: Array  # the training rows
    pairs: Array  # (trees, rows, 2)
    scores: Array  # (trees, rows): each finished tree is added to its line
    cautions: Array  # for each tree: see `Scales.curvature`
    scales: Scales
    constraints: Constraints
    rate: float
    most_step: float
    seed: int
    n_slots: int
    scratch: Scratch

    @inline
    def start(self, nodes: Nodes, number: int, thread: int) -> int:
        free, sums = self.scratch.free[thread], fill(self.pairs, 0, 2)
        free[0] = self.n_slots
        for slot in range(self.n_slots):
            free[1 + slot] = self.n_slots - 1 - slot
        for at in range(len(self.picks)):
            nodes.order[at] = self.picks[at]
            sums += load(self.pairs, (number, self.picks[at], 0), 2)
        store(nodes.links, (0, _SUMS), sums)
        return len(self.picks)

    @inline
    def column(self, nodes: Nodes, node: int, number: int) -> tuple[Array, Array, int]:
        return self.rows, self.bins.codes, nodes.links[node, FEATURE]

    @inline
    def finish(self, pool: PoolHandle, nodes: Nodes, number: int) -> None:
        for node in range(nodes.size()):
            step = nodes.numbers[node, VALUES] * self.rate
            nodes.numbers[node, VALUES] = minimum(maximum(step, -self.most_step), self.most_step)
        n_parts = maximum(1, minimum(pool.size, len(self.picks) // PART_ROWS))
        _add_leaves(pool, n_parts, (nodes, n_parts, self.scores[number]))

    @inline
    def _describe(self, nodes: Nodes, caution: float, first: int, stop: int) -> None:
        links, numbers, parent = nodes.links, nodes.numbers, nodes.links[first, PARENT]
        if first:
            left = load(links, (parent, _LEFT_SUMS), 2)
            store(links, (first, _SUMS), left)
            store(links, (first + 1, _SUMS), load(links, (parent, _SUMS), 2) - left)
        for node in range(first, stop):
            lower, upper = (
                (numbers[parent, _LOWER], numbers[parent, _UPPER]) if first else (-np.inf, np.inf)
            )
            gradient, hessian = self.scales.decode(links[node, _SUMS], links[node, _SUMS + 1])
            curvature = self.scales.curvature(gradient, hessian, links[node, COUNT], caution)
            numbers[node, VALUES] = self.scales.value(gradient, curvature, lower, upper)
            numbers[node, IMPURITY], numbers[node, WEIGHT] = 0, hessian
            numbers[node, _LOWER], numbers[node, _UPPER] = lower, upper
        sign = self.constraints.signs[links[parent, FEATURE]] if first else 0.0
        if sign:
            middle = (numbers[first, VALUES] + numbers[first + 1, VALUES]) / 2
            numbers[first + (sign < 0), _UPPER] = numbers[first + (sign > 0), _LOWER] = middle

    @inline
    def _allow(self, nodes: Nodes, node: int, number: int, drawn: Array, is_allowed: Array) -> None:
        """Mark the features that the node may split on."""
        groups, size, n_used, above = self.constraints.groups, len(self.bins.sizes), 0, node
        for j in range(size):
            is_allowed[j] = False
        while above:
            above = nodes.links[above, PARENT]
            drawn[n_used] = feature = nodes.links[above, FEATURE]
            n_used, is_allowed[feature] = n_used + (not is_allowed[feature]), True
        if n_used < self.constraints.most_distinct:
            if len(groups) == 0:
                for j in range(size):
                    is_allowed[j] = True
            for group in groups:
                if _holds_all(group, drawn[:n_used]):
                    for j in range(size):
                        is_allowed[j] |= group[j]
        if self.constraints.feature_share < 1:
            count = 0
            for j in range(size):
                drawn[count], count, is_allowed[j] = j, count + is_allowed[j], False
            for at in range(math.ceil(count * self.constraints.feature_share)):
                other = at + below(self.seed + (number << 48), node * size + at, count - at)
                is_allowed[drawn[other]], drawn[other] = True, drawn[at]

    @inline
    def open(
        self, pool: PoolHandle, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        scratch, links, n_quads = own(self.scratch, thread), nodes.links, self.quads.shape[1]
        self._describe(nodes, self.cautions[number], first, stop)
        free, inherited = scratch.free, links[links[first, PARENT], _SLOT] if first else -1
        small = first + (stop - first > 1 and links[first + 1, COUNT] < links[first, COUNT])
        large = first + stop - 1 - small
        is_wanted = nodes.may_split(first) or nodes.may_split(stop - 1)
        for node in range(first, stop):
            links[node, _SLOT] = inherited if node == large else -1
            if is_wanted and links[node, _SLOT] < 0:
                links[node, _SLOT], free[0] = free[free[0]], free[0] - 1
            if is_wanted:
                self._allow(nodes, node, number, scratch.drawn, scratch.is_allowed[node - first])
        for node in range(first, stop):
            if is_wanted and (node == small or inherited < 0):
                rows = nodes.order[nodes.span(node)]
                n_spans = (n_quads + SPAN - 1) // SPAN
                most = minimum(
                    len(scratch.slots) - self.n_slots + 1, (pool.size + n_spans - 1) // n_spans
                )
                n_parts = maximum(1, minimum(most, len(rows) // PART_ROWS))
                _count(
                    pool,
                    n_parts * n_spans,
                    (self, thread, number, rows, n_parts, links[node, _SLOT]),
                )
                helpers = pool if n_parts > 1 or n_quads > 3 else SERIAL
                sibling = large if inherited >= 0 else -1
                arguments = self, thread, number, nodes, first, node, sibling, n_parts
                _search(helpers, n_quads, arguments)
        for node in range(first, stop):
            if is_wanted and nodes.may_split(node):
                self._choose(nodes, node, node - first, scratch)
            # Two slots stay free, so that both children of a node without one can be counted.
            if links[node, _SLOT] >= 0 and (links[node, FEATURE] < 0 or free[0] < 2):
                free[0] += 1
                free[free[0]], links[node, _SLOT] = links[node, _SLOT], -1

    @inline
    def _choose(self, nodes: Nodes, node: int, side: int, scratch: Scratch) -> None:
        found, links, best, gain = scratch.found[side], nodes.links[node], -1, 0.0
        for j in range(len(self.bins.sizes)):
            if scratch.is_allowed[side, j] and found[GAIN, j] > gain * (1 + 1e-6):
                best, gain = j, found[GAIN, j]
        if best < 0:
            return
        links[FEATURE] = best
        links[CUT] = found[CHOICE, best]
        links[MISSING_LEFT] = found[SIDE, best]
        nodes.gains[node], cut = gain, links[CUT]
        links[_LEFT_SUMS] = scratch.left_sums[side, GRADIENT, best]
        links[_LEFT_SUMS + 1] = scratch.left_sums[side, HESSIAN, best]
        store(nodes.categories, (node, 0), load(scratch.sets, (side, best, 0), 4))
        if cut == BY_CATEGORY or cut + 1 >= self.bins.sizes[best]:
            nodes.numbers[node, THRESHOLD] = np.nan if cut == BY_CATEGORY else np.inf
        else:
            nodes.numbers[node, THRESHOLD] = threshold_between(
                self.bins.highs[best, cut], self.bins.lows[best, cut + 1]
            )


@inline
def _holds_all(group: Array, features: Array) -> bool:
    count = 0
    while count < len(features) and group[features[count]]:
        count += 1
    return count == len(features)


@parallel_for
def _count(
    task: int,
    helper: int,
    rule: GradientRule,
    thread: int,
    number: int,
    rows: Array,
    n_parts: int,
    slot: int,
) -> None:
    """One part of the rows on one span of features. A quad's histogram stays in the L1 cache."""
    span, part = divmod(task, n_parts)
    codes, pairs = rule.scratch.codes[thread + helper], rule.scratch.pairs[thread + helper]
    tables = rule.scratch.slots[thread, rule.n_slots + part - 1 if part else slot]
    quads = range(span * SPAN, minimum((span + 1) * SPAN, rule.quads.shape[1]))
    for quad in quads:
        for code in range(top_of(rule.bins, quad)):
            store(tables, (quad, code, 0), fill(tables, 0, LINE))
        store(tables, (quad, MISSING, 0), fill(tables, 0, LINE))
    stop = len(rows) * (part + 1) // n_parts
    for first in range(len(rows) * part // n_parts, stop, CHUNK):
        count = minimum(CHUNK, stop - first)
        for at in range(count):
            row = element(rows, first + at)
            later = element(rows, minimum(first + at + _AHEAD, stop - 1))
            prefetch(rule.quads, (later, quads.start))
            prefetch(rule.pairs, (number, later, 0))
            store(codes, (at, 0), load_rest(rule.quads, (row, quads.start), SPAN))
            store(pairs, (at, 0), load(rule.pairs, (number, row, 0), 2))
        for quad in quads:
            table = tables[quad].reshape(-1)
            for at in range(count):
                word = np.intp(element(codes, (at, quad - quads.start)))
                pair = load(pairs, (at, 0), 2)
                for lane in range(QUAD):
                    place = (word >> (8 * lane) & 255) * LINE + 2 * lane
                    store(table, place, load(table, place, 2) + pair)


@inline
def top_of(bins: Bins, quad: int) -> int:
    top = 1
    for size in bins.sizes[quad * QUAD : (quad + 1) * QUAD]:
        top = maximum(top, size)
    return top


@parallel_for
def _search(
    quad: int,
    helper: int,
    rule: GradientRule,
    thread: int,
    number: int,
    nodes: Nodes,
    first: int,
    counted: int,
    sibling: int,
    n_parts: int,
) -> None:
    """Join the parts of a node's histogram, take it from its parent's for any sibling, and scan."""
    scratch, links, top = own(rule.scratch, thread), nodes.links, top_of(rule.bins, quad)
    slots = scratch.slots
    for step in range(top + 1):
        code = step if step < top else MISSING
        sums = load(slots, (links[counted, _SLOT], quad, code, 0), LINE)
        for part in range(1, n_parts):
            sums += load(slots, (rule.n_slots + part - 1, quad, code, 0), LINE)
        store(slots, (links[counted, _SLOT], quad, code, 0), sums)
        if sibling >= 0:
            at = links[sibling, _SLOT], quad, code, 0
            store(slots, at, load(slots, at, LINE) - sums)
    for node in counted, sibling:
        if node >= 0 and nodes.may_split(node):
            table = slots[links[node, _SLOT], quad]
            numbers = nodes.numbers[node]
            side = node - first
            whole = Node(
                gradient=links[node, _SUMS],
                hessian=links[node, _SUMS + 1],
                value=numbers[VALUES],
                lower=numbers[_LOWER],
                upper=numbers[_UPPER],
                caution=rule.cautions[number],
            )
            out = scratch.found[side], scratch.left_sums[side]
            scan_quad(rule.scales, whole, table, top, quad * QUAD, rule.constraints.signs, out)
            for j in range(quad * QUAD, minimum((quad + 1) * QUAD, len(rule.bins.sizes))):
                if rule.constraints.is_categorical[j]:
                    ranking = (
                        rule.scratch.ranked[thread + helper],
                        rule.scratch.keys[thread + helper],
                    )
                    scan_categories(
                        rule.scales, whole, table, top, j, ranking, out, scratch.sets[side, j]
                    )


@parallel_for
def _add_leaves(part: int, _: int, nodes: Nodes, n_parts: int, scores: Array) -> None:
    """Parts go by row number, so that no two threads write to one cache line."""
    first = len(scores) * part // n_parts
    stop = len(scores) * (part + 1) // n_parts
    for node in range(nodes.size()):
        if nodes.links[node, LEFT] < 0:
            rows, value = nodes.order[nodes.span(node)], nodes.numbers[node, VALUES]
            at, size = 0, len(rows)
            while size:
                at, size = (
                    (at + size // 2 + 1, (size - 1) // 2)
                    if rows[at + size // 2] < first
                    else (at, size // 2)
                )
            while at < len(rows) and element(rows, at) < stop:
                scores[np.uintp(element(rows, at))] += value
                at += 1
