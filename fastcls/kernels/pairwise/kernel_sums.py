"""Kernel values times coefficients, without storing the kernel matrix."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.pairwise.embedding import Embedding, FloatCoder
from fastcls.kernels.pairwise.grid import GridCoder
from fastcls.kernels.pairwise.kernel_functions import TileRule, write_values
from fastcls.runtime import GROUP, Array, Threads, aligned, worker
from fastcls.runtime.compiler.target import PANEL_BYTES
from fastcls.runtime.simd.access import load
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma, minimum
from fastcls.runtime.tile import group_from, pack, panel_width

_CHUNK = 512  # rows whose kernel values for a group of queries wait in the L1 cache
_CHUNK_BYTES = 2**18  # or fewer, so that their panels stay in the L2 cache
_TASK_BYTES = 2**29  # of panels, times the queries that pass over them


def pad_blocks(starts: Array, multiple: int) -> tuple[Array, Array, Array]:
    """Lengthen blocks to a multiple: the new starts, each place's old place, and which are real."""
    sizes = np.diff(starts)
    lengths = -(-sizes // multiple) * multiple
    new_starts = np.append(0, lengths.cumsum())
    offsets = np.arange(new_starts[-1]) - np.repeat(new_starts[:-1], lengths)
    last = np.repeat(sizes - 1, lengths)
    return new_starts, np.repeat(starts[:-1], lengths) + np.minimum(offsets, last), offsets <= last


class _Terms(NamedTuple):
    function: TileRule
    coder: FloatCoder | GridCoder
    panels: Array
    starts: Array
    coefs: Array


@worker
def _sum_block(
    task: int,
    thread: int,
    terms: _Terms,
    queries: Array,
    embedded: Array,
    scratch: Array,
    out: Array,
) -> None:
    rows = embedded[thread]
    values = scratch[thread]
    coefs = terms.coefs
    width = terms.panels.shape[2]
    first, block = divmod(task, len(terms.starts) - 1)
    first *= len(rows)
    count = minimum(len(rows), len(queries) - first)
    chunk = len(values) // GROUP
    end = terms.starts[block + 1]
    addresses = (0, chunk, 2 * chunk, 3 * chunk, 4 * chunk, 5 * chunk)
    lanes = PANEL_BYTES // values.itemsize
    for n in range(count):
        terms.coder.write(queries[first + n], rows[n])
    for left in range(terms.starts[block], end, chunk):
        right = minimum(left + chunk, end)
        for n in range(0, count, GROUP):
            panels = terms.panels[left // width : right // width]
            write_values(terms.function, panels, rows, group_from(n, count), values, addresses)
            for member in range(minimum(GROUP, count - n)):
                for output in range(len(coefs)):
                    totals = fill(values, 0.0)
                    for at in range(0, right - left, lanes):
                        part = load(values, member * chunk + at)
                        totals = fma(part, load(coefs, (output, left + at)), totals)
                    out[first + n + member, block, output] += lane_sum(totals)


class KernelSums:
    """For each block of rows and each row of `coefs`, the sum of coef_i K(row_i, query)."""

    def __init__(
        self,
        embedding: Embedding,
        rows: Array,
        picks: Array,
        starts: Array,
        coefs: Array,
        threads: Threads,
    ) -> None:
        width = panel_width(embedding.row_dtype)
        row_bytes = embedding.depth * embedding.row_dtype.itemsize
        starts, places, is_real = pad_blocks(starts, width)
        panels = pack(embedding.apply(rows, threads, picks), threads, places)
        padded = aligned((len(coefs), len(places)), embedding.dtype)
        np.multiply(coefs[:, places], is_real, out=padded, casting="same_kind")
        self.terms = _Terms(embedding.function, embedding.coder, panels, starts, padded)
        self.chunk = max(width, min(_CHUNK, _CHUNK_BYTES // row_bytes) // width * width)
        n_bytes = 1 + len(places) * (row_bytes + (len(coefs) + 20) * padded.itemsize)
        groups = _TASK_BYTES * (len(starts) - 1) / n_bytes / GROUP
        self.per_task = GROUP * min(32, max(8, int(groups)))

    def __call__(self, queries: Array, threads: Threads, function: TileRule | None = None) -> Array:
        """Shape (queries, blocks, outputs), in float64. `function` replaces the embedding's."""
        terms = self.terms if function is None else self.terms._replace(function=function)
        n_queries = len(queries)
        n_blocks = len(terms.starts) - 1
        per_task = min(len(queries), self.per_task)
        out = np.zeros((n_queries, n_blocks, len(terms.coefs)))
        embedded = np.empty((threads.size, per_task, terms.panels.shape[1]), terms.panels.dtype)
        scratch = np.empty((threads.size, GROUP * self.chunk), terms.coefs.dtype)
        n_tasks = -(-n_queries // per_task) * n_blocks
        threads.run(_sum_block, n_tasks, terms, queries, embedded, scratch, out)
        return out
