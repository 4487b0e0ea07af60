"""Parzen densities: the log of the sum of w_i N(x; x_i, h_i^2 I) over each class."""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.pairwise.kernel_functions import Gaussian
from fastcls.kernels.pairwise.kernel_sums import pad_blocks
from fastcls.kernels.stats.samples import Samples
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, task_range, worker
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.integer_dots import add_word_dot
from fastcls.runtime.simd.lanes import bits, lane_max, lane_sum
from fastcls.runtime.simd.maths import exp
from fastcls.runtime.simd.vectors import Lanes, fill, fma, maximum, minimum, reinterpret, where
from fastcls.runtime.tile import Tile, group_from, pack, panel_width, tile, tile_of

_CHUNK = 512  # rows whose exponents for a group of queries wait in the L1 cache
_SEGMENT_CELLS = 2**16  # of the rows of a task, which stay in the L2 cache
_PER_TASK = 8 * GROUP
_REACH = 24_000  # of a rounded row's length, so that no exponent overflows int32


class _Exact(NamedTuple):
    """A window's log at squared distance s is slope s + height."""

    panels: Array
    slopes: Array
    heights: Array
    lowest: float  # a finite number below every exponent that matters
    unit: float
    negligible: float  # the log of the precision
    copy_square: float  # rows within this squared distance are left out, unless it is negative

    @inline
    def totals(self, at: int, queries: Array, group: tuple[int, ...]) -> Tile:
        rule, panel = Gaussian(0.0, 0.0, 0), self.panels[at // self.panels.shape[2]]
        if group[0] != group[1]:
            return rule.totals(panel, queries, group)
        total = self.zeros()  # a lone query
        for j in range(len(panel)):
            total = rule.fold(total, load(panel, (j, 0)), element(queries, (group[0], j)))
        return tile_of(total)

    @inline
    def exponent(self, square: Lanes, at: int) -> Lanes:
        value = fma(square, load(self.slopes, at), load(self.heights, at))
        return value if self.copy_square < 0 else where(square <= self.copy_square, -np.inf, value)

    @inline
    def add_power(self, total: Lanes, gap: Lanes) -> Lanes:
        return total + exp(gap) if bits(gap > self.negligible) else total

    @inline
    def zeros(self) -> Lanes:
        return fill(self.heights, 0.0)


class _Rough(NamedTuple):
    """Rows rounded to 16 bits. An exponent is an integer, in units of 2^-precision octaves."""

    panels: Array
    heights: Array
    lowest: float
    unit: float
    precision: int

    @inline
    def fold(self, total: Lanes, x: Lanes, y: int) -> Lanes:
        return add_word_dot(total, x, y)

    @inline
    def totals(self, at: int, queries: Array, group: tuple[int, ...]) -> Tile:
        panel = self.panels[at // self.panels.shape[2]]
        return tile(self, tile_of(load(self.heights, at)), panel, queries, group, 0, len(panel))

    @inline
    def exponent(self, total: Lanes, at: int) -> Lanes:
        return total

    @inline
    def add_power(self, total: Lanes, gap: Lanes) -> Lanes:
        """An exponent written into a float's bits is up to 6.2% above its power of two."""
        biased = maximum(gap + (127 << self.precision), 1 << self.precision)
        return total + reinterpret(biased << (23 - self.precision))

    @inline
    def zeros(self) -> Lanes:
        return fill(np.float32, 0.0)


@worker
def _sum_windows(
    task: int,
    thread: int,
    windows: _Exact | _Rough,
    cuts: Array,
    queries: Array,
    scratch: Array,
    tops: Array,
    sums: Array,
) -> None:
    """For each query, one segment's sum as exp(unit top) sum."""
    batch, segment = divmod(task, len(cuts) - 1)
    logs, width, stop = scratch[thread], windows.panels.shape[2], cuts[segment + 1]
    last = minimum((batch + 1) * _PER_TASK, len(queries))
    for left in range(cuts[segment], stop, _CHUNK):
        length = minimum(_CHUNK, stop - left)
        for first in range(batch * _PER_TASK, last, GROUP):
            group = group_from(first, last)
            for at in range(0, length, width):
                totals = windows.totals(left + at, queries, group)
                for member in range(GROUP):
                    if first + member < last:
                        store(logs, (member, at), windows.exponent(totals[member], left + at))
            for member in range(minimum(GROUP, last - first)):
                place = first + member, segment
                before = windows.lowest if left == cuts[segment] else tops[place]
                highest = fill(logs, before)
                for at in range(0, length, width):
                    highest = maximum(load(logs, (member, at)), highest)
                top, total = lane_max(highest), windows.zeros()
                for at in range(0, length, width):
                    total = windows.add_power(total, load(logs, (member, at)) - top)
                if top > before:
                    sums[place] *= math.exp((before - top) * windows.unit)
                tops[place], sums[place] = top, sums[place] + lane_sum(total)


@worker
def _join_segments(
    task: int, _: int, ends: Array, unit: float, tops: Array, sums: Array, out: Array
) -> None:
    """Class c has the segments ends[c] to ends[c + 1]."""
    for query in task_range(task, _PER_TASK, len(out)):
        for c in range(out.shape[1]):
            highest, total = -np.inf, 0.0
            for top in tops[query, ends[c] : ends[c + 1]]:
                highest = maximum(top, highest)
            for segment in range(ends[c], ends[c + 1]):
                total += sums[query, segment] * math.exp((tops[query, segment] - highest) * unit)
            out[query, c] = math.log(total) + highest * unit


class _Layout:
    """Each class's rows padded to whole panels, and cut into segments."""

    def __init__(self, samples: Samples, size: int, dtype: type) -> None:
        width, self.size = panel_width(dtype), size
        starts, self.places, is_real = pad_blocks(samples.starts, width)
        self.cuts = np.union1d(
            starts, range(0, starts[-1], max(1, _SEGMENT_CELLS // size // width) * width)
        )
        self.ends = np.searchsorted(self.cuts, starts)
        shares = samples.weights / np.bincount(samples.labels, samples.weights)[samples.labels]
        self.log_shares = np.where(is_real, np.log(shares)[self.places], -np.inf)

    def log_sums(self, windows: _Exact | _Rough, queries: Array, threads: Threads) -> Array:
        """(queries, classes)."""
        n_segments, dtype = len(self.cuts) - 1, windows.panels.dtype
        scratch = aligned((threads.size, GROUP, _CHUNK), dtype)

        def add(part: Array, threads: Threads) -> Array:
            part, out = as_dtype(part, dtype), np.empty((len(part), len(self.ends) - 1))
            tops, sums = np.zeros((2, len(part), n_segments))
            n_batches = -(-len(part) // _PER_TASK)
            arguments = (self.cuts, part, scratch, tops, sums)
            threads.run(_sum_windows, n_batches * n_segments, windows, *arguments)
            threads.run(_join_segments, n_batches, self.ends, windows.unit, tops, sums, out)
            return out

        return threads.map_rows(add, queries, max(_PER_TASK, 2**20 // n_segments))


class Parzen(_Layout):
    """The windows of weighted rows, packed in one precision."""

    def __init__(self, rows: Array, samples: Samples, dtype: type, threads: Threads) -> None:
        super().__init__(samples, rows.shape[1], dtype)
        self.panels = pack(as_dtype(rows, dtype), threads, samples.picks[self.places])

    def windows(self, bandwidths: Array, copy_square: float = -1.0) -> tuple[_Exact, float]:
        """And the part of the heights that is left out of them, to keep float32's digits."""
        widths, dtype = bandwidths[self.places], self.panels.dtype
        heights = self.log_shares - self.size * np.log(widths * math.sqrt(2 * math.pi))
        level, limits = float(heights.max()), np.finfo(dtype)
        slopes = (-0.5 / widths**2).astype(dtype)
        heights = (heights - level).astype(dtype)
        lowest = float(limits.min) / 4
        negligible = math.log(limits.eps) - 8
        return _Exact(self.panels, slopes, heights, lowest, 1.0, negligible, copy_square), level

    def log_densities(
        self, windows: tuple[_Exact, float], queries: Array, threads: Threads
    ) -> Array:
        return self.log_sums(windows[0], queries, threads) + windows[1]


class RoughParzen(_Layout):
    """Finds the winning class where a rough sum leaves no doubt. All bandwidths must be equal."""

    def __init__(self, rows: Array, samples: Samples, bandwidth: float, threads: Threads) -> None:
        self.centre = rows.mean(axis=0, dtype=float)
        gaps = rows - self.centre
        reach = 1.3 * math.sqrt(np.einsum("ij,ij->i", gaps, gaps).max()) / bandwidth + 1
        precision = int(np.clip(np.log2(math.log(2) * (_REACH / reach) ** 2), 0, 21))
        unit = math.log(2) / 2**precision
        self.step = bandwidth * math.sqrt(unit)
        self.error = math.sqrt(unit * rows.shape[1])
        self.is_useful = self.error < 0.02
        if not self.is_useful:
            return
        super().__init__(samples, rows.shape[1], np.int32)
        words, squares = self._round(rows[samples.picks])
        heights = np.maximum(self.log_shares / unit, -(2**28)) - squares[self.places] / 2
        self.windows = _Rough(
            pack(words, threads, self.places), heights.astype(np.int32), -(2.0**31), unit, precision
        )

    def _round(self, rows: Array) -> tuple[Array, Array]:
        """Two coordinates to an int32, and the squared lengths. A row out of reach becomes 0."""
        with np.errstate(over="ignore"):
            steps = np.rint((rows - self.centre) / self.step)
            squares = np.einsum("ij,ij->i", steps, steps)
        words = np.zeros((len(rows), self.size + self.size % 2), np.int16)
        np.copyto(words[:, : self.size], steps, "unsafe", squares[:, None] <= _REACH**2)
        return words.view(np.int32), np.minimum(squares, 2 * _REACH**2)

    def winners(self, queries: Array, log_priors: Array, threads: Threads) -> Array:
        """Each query's class, or -1."""
        words, squares = self._round(queries)
        logs = self.log_sums(self.windows, words, threads) + log_priors
        second, first = np.partition(logs, -2, axis=1)[:, -2:].T
        # Windows further off than this add under e^-8 of the winner's sum.
        heights = first - squares * self.windows.unit / 2
        distances = np.sqrt(2 * np.maximum(0, 8 - heights)) + self.error
        is_clear = first - second > 2 * distances * self.error + 0.07
        is_clear &= (squares <= _REACH**2) & (heights > 8 - 2**28 * self.windows.unit)
        return np.where(is_clear, logs.argmax(axis=1), -1)


def precision_for(rows: Array, bandwidths: Array) -> type:
    is_in_range = bandwidths.min() > 1e-12 and bandwidths.max() < 1e12
    return np.float32 if rows.dtype == np.float32 and is_in_range else np.float64
