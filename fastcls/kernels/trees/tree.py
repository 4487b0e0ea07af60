"""A grown tree, as two tables with a line for each node. A node comes before all those below it."""

from typing import NamedTuple

import numpy as np

from fastcls.runtime import Array

# The columns of `links`. A leaf has -1 for children and -2 for a feature.
LEFT, RIGHT, FEATURE, MISSING_LEFT, COUNT = range(5)
N_LINKS = 5
# The columns of `numbers`. A value up to the threshold goes left.
THRESHOLD, IMPURITY, WEIGHT, VALUES = range(4)


class _Tables(NamedTuple):
    links: Array
    numbers: Array
    categories: Array  # if any, 256 bits a node: those that go left if the threshold is NaN


class Tree(_Tables):
    """The properties are named as in scikit-learn. `value` has all outputs' classes in one line."""

    children_left = property(lambda self: self.links[:, LEFT])
    children_right = property(lambda self: self.links[:, RIGHT])
    feature = property(lambda self: self.links[:, FEATURE])
    missing_go_to_left = property(lambda self: self.links[:, MISSING_LEFT])
    n_node_samples = property(lambda self: self.links[:, COUNT])
    threshold = property(lambda self: self.numbers[:, THRESHOLD])
    impurity = property(lambda self: self.numbers[:, IMPURITY])
    weighted_n_node_samples = property(lambda self: self.numbers[:, WEIGHT])
    value = property(lambda self: self.numbers[:, None, VALUES:])
    node_count = property(lambda self: len(self.links))
    n_leaves = property(lambda self: (len(self.links) + 1) // 2)

    @property
    def parents(self) -> Array:
        parents = np.full(len(self.links), -1)
        forks = np.flatnonzero(self.children_left >= 0)
        parents[self.links[forks, :2]] = forks[:, None]
        return parents

    @property
    def max_depth(self) -> int:
        level, depth = np.zeros(1, int), 0
        while len(level := (children := self.links[level, :2])[children >= 0]):
            depth += 1
        return depth

    def importances(self, n_features: int) -> Array:
        """Each feature's share of the fall in impurity."""
        risks, forks = self.impurity * self.weighted_n_node_samples, self.children_left >= 0
        falls = risks[forks] - risks[self.links[forks, :2]].sum(axis=1)
        totals = np.bincount(self.feature[forks], np.maximum(falls, 0), n_features)
        return totals / (totals.sum() or 1)

    def paths(self, leaves: Array) -> tuple[Array, Array]:
        """The nodes from the root to each leaf, as the column indices and row starts of CSR."""
        parents, levels, rows = self.parents, [], np.arange(len(leaves))
        while len(rows):
            levels.append((rows, leaves))
            rows, leaves = rows[leaves > 0], parents[leaves[leaves > 0]]
        starts = np.append(0, np.bincount(np.concatenate([rows for rows, _ in levels])).cumsum())
        columns = np.empty(starts[-1], np.intp)
        for height, (rows, nodes) in enumerate(levels):
            columns[starts[rows + 1] - 1 - height] = nodes
        return columns, starts

    def pruning_path(self) -> tuple[Array, Array]:
        """The alphas at which the weakest links go, and the leaves' impurity after each."""
        risks = (self.impurity * self.weighted_n_node_samples / self.numbers[0, WEIGHT]).tolist()
        parents, is_fork = self.parents.tolist(), self.children_left >= 0
        below = np.where(is_fork, 0, risks).tolist()
        n_leaves = np.where(is_fork, 0, 1).tolist()
        for node in range(len(risks) - 1, 0, -1):
            below[parents[node]] += below[node]
            n_leaves[parents[node]] += n_leaves[node]
        ends = np.arange(len(risks)) + 2 * np.array(n_leaves) - 1
        path = [(0.0, below[0])]
        alphas = np.where(
            is_fork, np.subtract(risks, below) / np.maximum(np.array(n_leaves) - 1, 1), np.inf
        )
        while n_leaves[0] > 1:
            node = int(alphas.argmin())
            alpha, rise, lost = alphas[node], risks[node] - below[node], n_leaves[node] - 1
            alphas[node : ends[node]] = np.inf
            while node >= 0:
                below[node], n_leaves[node] = below[node] + rise, n_leaves[node] - lost
                if n_leaves[node] > 1:
                    alphas[node] = (risks[node] - below[node]) / (n_leaves[node] - 1)
                node = parents[node]
            path.append((max(0.0, alpha), below[0]))
        ccp_alphas, impurities = np.array(path).T
        return ccp_alphas, impurities
