"""The best split of a node on one sorted column.

Rows are moved one by one to the *near* side, from either end towards the zeros, which are never
touched. A move changes one class's term in each output, so it costs the same for any number of
classes. With several outputs, the impurity is their mean.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.sorting import shell_sort
from fastcls.kernels.trees.bins import MISSING, threshold_between
from fastcls.kernels.trees.columns import Columns
from fastcls.kernels.trees.grower import UNSEEN
from fastcls.kernels.trees.impurity import TIE, Entropy, Gini
from fastcls.runtime import Array, inline
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, maximum, minimum

# A split. Of equal scores the higher RANK wins, which is drawn for each column. MIDDLE lies between
# the sides' shares of the second class, and the 256 cells from GOES_LEFT are the categories'.
SCORE, RANK, COLUMN, LIMIT, SIDE, MIDDLE, GOES_LEFT = range(7)
SPLIT_CELLS = GOES_LEFT + 256 + 9  # the spares keep threads off each other's cache lines


class Node(NamedTuple):
    rows: Array
    weights: Array  # by row number
    totals: Array  # each class's weight, output after output
    weight: float
    heaviest: float  # of its rows
    terms: float  # of its classes, summed
    score: float  # as it is, without a split
    min_weight: float  # of a side
    lower: float  # the bounds that monotonic features put on the second class's share
    upper: float
    seed: int


class Side(NamedTuple):
    """The near side. Its class weights are in the scratch memory."""

    weight: float
    n_rows: float
    terms: float
    far_terms: float


class Scratch(NamedTuple):
    """One thread's."""

    near: Array
    table: Array  # (categories, classes + 2): then their weights and counts
    keys: Array
    order: Array


class Scanner(NamedTuple):
    columns: Columns
    labels: Array  # (rows, outputs): each class's place in a node's totals
    criterion: Gini | Entropy
    is_random: bool
    signs: Array  # of each column: 1 or -1 if the second class's share may only rise or fall
    is_categorical: Array

    @inline
    def term(self, weight: float) -> float:
        return lane_sum(self.criterion.term(fill(self.columns.values, weight, 1)))

    @inline
    def score(self, weight: float, terms: float) -> float:
        """Of a side. Rounding can leave a light one more terms than a pure one would have."""
        own = fill(self.columns.values, weight, 1)
        mean = minimum(self.criterion.term(own), terms * (1 / self.labels.shape[1]))
        return lane_sum(self.criterion.side(own, mean))

    @inline
    def could_win(self, node: Node, n_entries: int, best: Array) -> bool:
        moved = fill(best, minimum(n_entries * node.heaviest, node.weight), 1)
        gain = lane_sum(self.criterion.reach(moved, node))
        return node.score + gain + TIE * node.weight >= best[SCORE]

    @inline
    def _shift(self, node: Node, side: Side, near: Array, place: int, weight: float) -> Side:
        held = element(near, place)
        rest = maximum(element(node.totals, place) - held, weight)
        near[np.uintp(place)] = held + weight
        terms = side.terms + (self.term(held + weight) - self.term(held))
        far_terms = side.far_terms + (self.term(rest - weight) - self.term(rest))
        return Side(side.weight, side.n_rows, terms, far_terms)

    @inline
    def _move(self, node: Node, side: Side, near: Array, entry: int) -> Side:
        row = element(self.columns.rows, entry)
        weight = element(node.weights, row)
        for output in range(self.labels.shape[1]):
            side = self._shift(node, side, near, element(self.labels, (row, output)), weight)
        return Side(side.weight + weight, side.n_rows + 1, side.terms, side.far_terms)

    @inline
    def _move_back(self, near: Array, entries: Array) -> None:
        if len(near) < 2 * len(entries):
            for place in range(len(near)):
                near[place] = 0
        else:
            for entry in entries:
                for place in self.labels[element(self.columns.rows, entry)]:
                    near[np.uintp(place)] = 0

    @inline
    def _offer(
        self, node: Node, column: int, side: Side, is_left: bool, near: Array, best: Array
    ) -> bool:
        """Say whether this is the best split so far, and if so note all but its place."""
        far, least = maximum(node.weight - side.weight, 0.0), self.criterion.min_leaf
        score = self.score(side.weight, side.terms) + self.score(far, side.far_terms)
        tie = TIE * node.weight
        if score + tie < best[SCORE]:
            return False
        score = np.rint(score / tie) * tie  # so that rounding breaks no tie
        if score < best[SCORE] or minimum(side.weight, far) < node.min_weight:
            return False
        if not least <= side.n_rows <= len(node.rows) - least:
            return False
        rank = below(node.seed, ~column, 2**50)
        if score == best[SCORE] and rank <= best[RANK]:
            return False
        if len(self.signs):
            own, other = near[1] / side.weight, (node.totals[1] - near[1]) / maximum(far, 1e-300)
            rise = other - own if is_left else own - other
            is_inside = node.lower <= minimum(own, other) and maximum(own, other) <= node.upper
            if self.signs[column] and not (is_inside and rise * self.signs[column] >= 0):
                return False
            best[MIDDLE] = (own + other) / 2
        best[SCORE], best[RANK], best[COLUMN] = score, rank, column
        return True

    @inline
    def _by_value(self, node: Node, column: int, found: Array, near: Array, best: Array) -> None:
        values, stop, has_zeros = self.columns.values, len(found), len(found) < len(node.rows)
        while stop and np.isnan(element(values, element(found, stop - 1))):
            stop -= 1
        if not (stop or has_zeros):
            return
        n_negative, has_missing, limit = 0, stop < len(found), np.nan
        while n_negative < stop and element(values, element(found, n_negative)) < 0:
            n_negative += 1
        if self.is_random:
            low = values[found[0]] if n_negative or not has_zeros else 0.0
            high = values[found[stop - 1]] if stop > n_negative or not has_zeros else 0.0
            share = below(~node.seed, column, 2**50) / 2**50
            limit = maximum(low * (1 - share) + high * share, low)
            limit = minimum(limit, np.nextafter(high, -np.inf))
        # From the top and from the bottom; and each again with the missing values on the near side.
        for turn in range(4 if has_missing else 2):
            is_left, takes_missing = turn & 1 == 1, turn > 1
            count = n_negative if is_left else stop - n_negative
            if self.is_random and has_zeros and (limit < 0) != is_left:
                count = 0
            if not (count or turn == 2):
                continue
            side = Side(0.0, 0.0, 0.0, node.terms)
            if takes_missing:
                for entry in found[stop:]:
                    side = self._move(node, side, near, entry)
            if turn == 2 and self._offer(node, column, side, is_left, near, best):
                best[LIMIT], best[SIDE] = np.inf, 0
            step = 1 if is_left else -1
            at = 0 if is_left else stop - 1
            for n_moved in range(1, count + 1):
                side = self._move(node, side, near, element(found, at))
                value, following = element(values, element(found, at)), 0.0
                at += step
                if n_moved < count or (not has_zeros and 0 <= at < stop):
                    following = element(values, element(found, at))
                elif not has_zeros:
                    break
                low, high = minimum(value, following), maximum(value, following)
                is_cut = low <= limit < high if self.is_random else low < high
                if is_cut and self._offer(node, column, side, is_left, near, best):
                    best[LIMIT] = limit if self.is_random else threshold_between(low, high)
                    best[SIDE] = int(takes_missing == is_left) if has_missing else UNSEEN
                if is_cut and self.is_random:
                    break
            self._move_back(near, found)

    @inline
    def _tabulate(self, node: Node, found: Array, scratch: Scratch) -> int:
        """Fill the table, list the node's categories in `order`, and count them."""
        table, width, count = scratch.table, len(node.totals), 0
        for entry in found:
            row, value = element(self.columns.rows, entry), element(self.columns.values, entry)
            code = int(value) if value == value else MISSING
            if table[code, width + 1] == 0:
                scratch.order[count] = code
                count += 1
            for place in self.labels[row]:
                table[code, place] += node.weights[row]
            table[code, width] += node.weights[row]
            table[code, width + 1] += 1
        if len(found) < len(node.rows):  # category 0 has no entries
            for place in range(width + 1):
                rest = node.totals[place] if place < width else node.weight
                for code in scratch.order[:count]:
                    rest -= table[code, place]
                table[0, place] = maximum(rest, 1e-300)
            table[0, width + 1], scratch.order[count] = len(node.rows) - len(found), 0
            count += 1
        return count

    @inline
    def _by_category(
        self, node: Node, column: int, found: Array, scratch: Scratch, best: Array
    ) -> None:
        """In the order of one class's share, for each class: exact for two (Breiman, 1984)."""
        near, table, width = scratch.near, scratch.table, len(node.totals)
        order = scratch.order[: self._tabulate(node, found, scratch)]
        keys, drawn = scratch.keys[: len(order)], below(~node.seed, column, len(order) - 1)
        for leader in range(1 if width == 2 or self.is_random else width):
            if node.totals[leader] == 0 and not self.is_random:
                continue
            for at, code in enumerate(order):
                keys[at] = table[code, leader] / table[code, width]
                if self.is_random:
                    keys[at] = below(node.seed + column, code, 2**50)
            shell_sort(keys, order)
            side, chosen = Side(0.0, 0.0, 0.0, node.terms), -1
            is_heavier = False
            for at, code in enumerate(order[:-1]):
                for place in range(width):
                    side = self._shift(node, side, near, place, table[code, place])
                weight, count = side.weight + table[code, width], side.n_rows + table[code, -1]
                side = Side(weight, count, side.terms, side.far_terms)
                is_cut = at == drawn or not self.is_random
                if is_cut and self._offer(node, column, side, True, near, best):
                    chosen, is_heavier = at, 2 * count > len(node.rows)
            if chosen >= 0:
                for code in range(256):  # those that the node lacks follow the majority
                    best[GOES_LEFT + code] = is_heavier
                for at, code in enumerate(order):
                    best[GOES_LEFT + code] = at <= chosen
                best[LIMIT], best[SIDE] = np.nan, best[GOES_LEFT + MISSING]
            for place in range(width):
                near[place] = 0
        for code in order:
            for place in range(width + 2):
                table[code, place] = 0

    @inline
    def scan(self, node: Node, column: int, found: Array, scratch: Scratch, best: Array) -> None:
        """Improve `best` by the node's entries in a column."""
        if len(found) and self.could_win(node, len(found), best):
            if len(self.is_categorical) and self.is_categorical[column]:
                self._by_category(node, column, found, scratch, best)
            else:
                self._by_value(node, column, found, scratch.near, best)
