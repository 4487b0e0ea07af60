"""The binary problems of a training set, laid out for the solver."""

import numpy as np

from fastcls.kernels.pairwise.kernel_sums import pad_blocks
from fastcls.kernels.stats.samples import Samples
from fastcls.kernels.svm.state import ALIGN
from fastcls.runtime import Array, require_memory


class Problems:
    """A problem for each pair of classes, each class a padded block of rows; or one for each class.

    A problem is a row of `table`: see `Duals.problems`. Arrays over the padded rows have the shape
    (rows,) or (outputs, rows).
    """

    def __init__(self, samples: Samples, by_pairs: bool) -> None:
        n_classes = len(samples.starts) - 1
        self.n_outputs = n_classes - by_pairs
        count = n_classes * (n_classes - 1) // 2 if by_pairs else n_classes
        n_cells = self.n_outputs * (len(samples.picks) + ALIGN * n_classes)
        require_memory(32 * n_cells + 128 * count, f"Training {count:,} binary machines")
        blocks = samples.starts if by_pairs and n_classes > 2 else samples.starts[[0, -1]]
        self.starts, self.places, self.is_real = pad_blocks(blocks, ALIGN)
        self.picks, self.labels = samples.picks[self.places], samples.labels[self.places]
        self.blocks = np.repeat(np.arange(len(blocks) - 1), np.diff(self.starts))
        if len(blocks) > 2:
            i, j = np.triu_indices(n_classes, 1)
            self.table = np.stack([i, i, j, j - 1, i], axis=1)
        else:
            i = np.arange(self.n_outputs)
            self.table = np.stack([i, 0 * i, 0 * i - 1, i, i], axis=1)

    def padded(self, values: Array) -> Array:
        """Values for the samples, along the last axis, with 0 for the padding."""
        return values.take(self.places, axis=-1) * self.is_real

    def numbers(self) -> Array:
        """(outputs, rows): the problem that each coefficient belongs to."""
        by_block = np.empty((len(self.starts) - 1, self.n_outputs), np.intp)
        for side in range(2 if len(by_block) > 1 else 1):
            by_block[self.table[:, 1 + side], self.table[:, 3 + side]] = np.arange(len(self.table))
        return by_block.T[:, self.blocks]

    def _parts(self, problem: Array) -> list[tuple[int, slice]]:
        sides = zip(problem[1:3], problem[3:], strict=True)
        return [(out, slice(*self.starts[block : block + 2])) for block, out in sides if block >= 0]

    def gather(self, problem: Array, array: Array) -> Array:
        parts = self._parts(problem)
        return np.concatenate([array[part if array.ndim == 2 else part[1]] for part in parts])

    def scatter(self, problem: Array, values: Array, array: Array) -> None:
        for part in self._parts(problem):
            array[part], values = np.split(values, [len(array[part])])

    def signs(self, problem: Array) -> Array:
        return np.where(self.gather(problem, self.labels) == problem[0], 1, -1)

    def feasible(self, problem: Array, coefs: Array, costs: Array) -> Array:
        """A problem's `coefs` brought within the bounds, and to a sum of 0."""
        signs = self.signs(problem)
        sizes = np.clip(coefs * signs, 0, self.gather(problem, costs))
        excess = (sizes * signs).sum()
        # Take the excess from the smallest, to leave the rest at their bounds.
        heavy = np.flatnonzero(signs == np.sign(excess))
        heavy = heavy[np.argsort(sizes[heavy], kind="stable")]
        before = sizes[heavy].cumsum() - sizes[heavy]
        sizes[heavy] -= np.clip(abs(excess) - before, 0, sizes[heavy])
        return sizes * signs
