"""Classifying by the nearest prototype."""

from dataclasses import dataclass

import numpy as np

from fastcls.kernels.prototypes.nearest import (
    Prototypes,
    nearest_prototypes,
    packed,
    scale_for,
    scaled_squares,
)
from fastcls.kernels.stats.model import Model
from fastcls.runtime import Array, Outcome, Threads, cached, new_result

_BATCH_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class PrototypeModel(Model):
    """A class scores minus its least squared distance. Ties go to the first class."""

    prototypes: Array
    labels: Array  # ascending
    outcome: Outcome

    @cached
    def _packed(self) -> Prototypes:
        return packed(self.prototypes, scale_for(self.prototypes))

    def winners_of(self, rows: Array, threads: Threads) -> Array:
        return self.labels[nearest_prototypes(self._packed, rows, threads)]

    def scores_of(self, rows: Array, threads: Threads) -> Array:
        present, firsts = np.unique(self.labels, return_index=True)
        scores = new_result((len(rows), len(self.domain.is_absent)), make=np.zeros)
        # Outside this range, true squares would not fit float64.
        scale = self._packed.scale if 1e-100 < self._packed.scale < 1e100 else 1.0
        for batch in threads.batches(len(rows), _BATCH_CELLS // len(self.labels)):
            squares = scaled_squares(self._packed, len(self.labels), rows[batch], threads)
            scores[batch, present] = np.minimum.reduceat(squares, firsts, axis=1) / -scale / scale
        return scores
