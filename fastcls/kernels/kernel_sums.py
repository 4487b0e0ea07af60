"""Kernel values times coefficients, without storing the kernel matrix."""

from typing import Any

import numpy as np

from fastcls.kernels.embedding import Embedding
from fastcls.kernels.kernel_functions import write_values
from fastcls.runtime.access import load
from fastcls.runtime.memory import aligned
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import group_from, pack, panel_width
from fastcls.runtime.vectors import fill, fma, lane_sum, minimum

_CHUNK = 512  # rows whose kernel values for a group of queries wait in the L1 cache
_CHUNK_BYTES = 2**18  # or fewer, so that their panels stay in the L2 cache
_TASK_NANOSECONDS = 2e6


def pad_blocks(starts: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lengthen blocks to a multiple: the new starts, each place's old place, and which are real."""
    sizes = np.diff(starts)
    lengths = -(-sizes // multiple) * multiple
    new_starts = np.append(0, lengths.cumsum())
    offsets = np.arange(new_starts[-1]) - np.repeat(new_starts[:-1], lengths)
    last = np.repeat(sizes - 1, lengths)
    return new_starts, np.repeat(starts[:-1], lengths) + np.minimum(offsets, last), offsets <= last


@worker
def _sum_block(
    task: int,
    thread: int,
    function: Any,
    queries: np.ndarray,
    per_task: int,
    panels: np.ndarray,
    starts: np.ndarray,
    coefs: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    first, block = divmod(task, len(starts) - 1)
    first *= per_task
    stop, values, width = minimum(first + per_task, len(queries)), scratch[thread], panels.shape[2]
    chunk = len(values) // GROUP
    addresses = 0, chunk, 2 * chunk, 3 * chunk, 4 * chunk, 5 * chunk
    for left in range(starts[block], starts[block + 1], chunk):
        right = minimum(left + chunk, starts[block + 1])
        for query in range(first, stop, GROUP):
            group = group_from(query, stop)
            write_values(
                function, panels[left // width : right // width], queries, group, values, addresses
            )
            for member in range(minimum(GROUP, stop - query)):
                for output in range(len(coefs)):
                    totals = fill(values, 0.0)
                    for at in range(right - left, 0, -width):
                        part = load(values, member * chunk + at - width)
                        totals = fma(part, load(coefs, (output, left + at - width)), totals)
                    out[query + member, block, output] += lane_sum(totals)


class KernelSums:
    """For each block of rows and each row of `coefs`, the sum of coef_i K(row_i, query)."""

    def __init__(
        self,
        embedding: Embedding,
        rows: np.ndarray,
        picks: np.ndarray,
        starts: np.ndarray,
        coefs: np.ndarray,
        team: Team,
    ) -> None:
        width = panel_width(embedding.dtype)
        self.starts, places, is_real = pad_blocks(starts, width)
        self.embedding, self.panels = (
            embedding,
            pack(embedding.apply(rows, team, picks), team, places),
        )
        self.coefs = aligned((len(coefs), len(places)), embedding.dtype)
        np.multiply(coefs[:, places], is_real, out=self.coefs, casting="same_kind")
        depth, itemsize = self.panels.shape[1], self.panels.itemsize
        self.chunk = max(width, min(_CHUNK, _CHUNK_BYTES // (depth * itemsize)) // width * width)
        self.nanoseconds = 1 + len(places) * (depth + len(coefs) + 20) * itemsize / 230

    def __call__(self, queries: np.ndarray, team: Team, function: Any = None) -> np.ndarray:
        """Shape (queries, blocks, outputs), in float64. `function` replaces the embedding's."""
        n_queries, n_blocks = len(queries), len(self.starts) - 1
        out = np.zeros((n_queries, n_blocks, len(self.coefs)))
        per_task = GROUP * min(
            32, max(8, int(_TASK_NANOSECONDS * n_blocks / self.nanoseconds / GROUP))
        )
        team.run(
            _sum_block,
            -(-n_queries // per_task) * n_blocks,
            (n_queries + GROUP) * self.nanoseconds,
            function or self.embedding.function,
            self.embedding.apply(queries, team),
            per_task,
            self.panels,
            self.starts,
            self.coefs,
            np.empty((team.size, GROUP * self.chunk), self.panels.dtype),
            out,
        )
        return out
