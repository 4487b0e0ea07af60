"""Squared distances from a group of rows to a few prototypes, by subtraction in float64."""

import math
from typing import NamedTuple

import numpy as np

from fastcls.kernels.pairwise.kernel_functions import Gaussian
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, worker
from fastcls.runtime.simd.access import load, load_rest, own, store, store_rest
from fastcls.runtime.simd.lanes import lane_min, lane_numbers
from fastcls.runtime.simd.vectors import convert, fill, minimum, where
from fastcls.runtime.tile import group_from, tile, tile_of

LANES = 8
_PER_TASK = 64 * GROUP


class Prototypes(NamedTuple):
    """Scaled by a power of two, so that squares stay in range. Spare lanes lie at infinity."""

    blocks: Array  # (blocks, features, LANES)
    scale: float

    def unpacked(self, count: int) -> Array:
        return self.blocks.transpose(0, 2, 1).reshape(-1, self.blocks.shape[1])[:count] / self.scale


class Scratch(NamedTuple):
    rows: Array  # a group's rows, scaled
    squares: Array  # (GROUP, prototypes)


def scale_for(points: Array) -> float:
    return math.ldexp(1, -max(-1000, math.frexp(max(points.max(), -points.min()))[1]))


def packed(points: Array, scale: float) -> Prototypes:
    table = np.full((-(-len(points) // LANES) * LANES, points.shape[1]), np.inf)
    np.multiply(points, scale, out=table[: len(points)], dtype=float)
    blocks = aligned((len(table) // LANES, points.shape[1], LANES), float)
    blocks[:] = table.reshape(len(blocks), LANES, -1).transpose(0, 2, 1)
    return Prototypes(blocks, scale)


def scratch_for(n_features: int, n_prototypes: int, n_threads: int) -> Scratch:
    widths = (-(-n // LANES) * LANES for n in (n_features, n_prototypes))
    return Scratch(*(aligned((n_threads, GROUP, width), float) for width in widths))


@inline
def stage(rows: Array, row: int, scale: float, scratch: Scratch, member: int) -> None:
    for j in range(0, rows.shape[1], LANES):
        store(
            scratch.rows, (member, j), convert(load_rest(rows, (row, j), LANES), np.float64) * scale
        )


@inline
def measure(blocks: Array, first: int, stop: int, scratch: Scratch, count: int) -> None:
    """The squares from the first `count` staged rows to blocks first..stop."""
    zeros, group = tile_of(fill(blocks, 0.0, LANES)), group_from(0, count)
    for block in range(first, stop):
        squares = tile(
            Gaussian(0.0, 0.0, 0), zeros, blocks[block], scratch.rows, group, 0, blocks.shape[1]
        )
        for member in range(GROUP):
            store(scratch.squares, (member, block * LANES), squares[member])


@inline
def least(squares: Array) -> tuple[int, float]:
    """The first place of the least value, and that value."""
    best, places = load(squares, 0, LANES), fill(squares, 0.0, LANES)
    for at in range(LANES, len(squares), LANES):
        values = load(squares, at, LANES)
        best, places = minimum(values, best), where(values < best, at, places)
    value = lane_min(best)
    return int(lane_min(where(best > value, float(2**40), places + lane_numbers(places)))), value


@worker
def _search(
    task: int,
    thread: int,
    prototypes: Prototypes,
    rows: Array,
    scratches: Scratch,
    nearest: Array,
    squares: Array,
) -> None:
    scratch = own(scratches, thread)
    stop = minimum((task + 1) * _PER_TASK, len(rows))
    for first in range(task * _PER_TASK, stop, GROUP):
        count = minimum(GROUP, stop - first)
        for member in range(count):
            stage(rows, first + member, prototypes.scale, scratch, member)
        measure(prototypes.blocks, 0, len(prototypes.blocks), scratch, count)
        for member in range(count):
            if len(nearest):
                nearest[first + member] = least(scratch.squares[member])[0]
            for at in range(0, squares.shape[1], LANES):
                store_rest(
                    squares, (first + member, at), load(scratch.squares, (member, at), LANES)
                )


def _run(
    prototypes: Prototypes, rows: Array, nearest: Array, squares: Array, threads: Threads
) -> None:
    scratch = scratch_for(rows.shape[1], LANES * len(prototypes.blocks), threads.size)
    threads.run(_search, -(-len(rows) // _PER_TASK), prototypes, rows, scratch, nearest, squares)


def nearest_prototypes(prototypes: Prototypes, rows: Array, threads: Threads) -> Array:
    """Each row's nearest; ties go to the first."""
    nearest = np.empty(len(rows), np.intp)
    _run(prototypes, rows, nearest, np.empty((0, 0)), threads)
    return nearest


def scaled_squares(prototypes: Prototypes, count: int, rows: Array, threads: Threads) -> Array:
    """Squared distances to the first `count` prototypes, times the square of their scale."""
    squares = np.empty((len(rows), count))
    _run(prototypes, rows, np.empty(0, np.intp), squares, threads)
    return squares
