"""Basis expansions h(x). Each is a few plain arrays, and maps a block of rows to a block."""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.pairwise.gram import evaluate
from fastcls.kernels.pairwise.kernel_functions import Gaussian
from fastcls.runtime import (
    Array,
    Threads,
    Worker,
    aligned,
    frozen,
    require_memory,
    task_range,
    worker,
)
from fastcls.runtime.simd.access import element, gather, load, load_rest, store_rest
from fastcls.runtime.simd.lanes import bits, count_bits
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum

_LANES = 8
_PER_TASK = 64


def _inverses(deviations: Array) -> Array:
    return np.divide(1, deviations, out=np.zeros(len(deviations)), where=deviations > 0)


def _expand(
    work: Worker, rows: Array, size: int, tables: tuple[Array, ...], threads: Threads
) -> Array:
    out = aligned((len(rows), size), float)
    tables = tuple(map(frozen, tables))
    threads.run(work, -(-len(rows) // _PER_TASK), as_dtype(rows, float), tables, out)
    return out


@worker
def _multiply_factors(task: int, _: int, rows: Array, tables: tuple, out: Array) -> None:
    features, knots, slopes, floors = tables
    for row in task_range(task, _PER_TASK, len(rows)):
        for term in range(0, out.shape[1], _LANES):
            product = fill(out, 1.0, _LANES)
            for factor in range(len(features)):
                at = factor, term
                values = gather(rows, (row, 0), load_rest(features, at, _LANES))
                line = (values - load_rest(knots, at, _LANES)) * load_rest(slopes, at, _LANES)
                product *= maximum(load_rest(floors, at, _LANES), line)
            store_rest(out, (row, term), product)


class Products(NamedTuple):
    """Terms that are products of max(floor, slope (x[feature] - knot)); arrays (factors, terms).

    A floor of -inf makes a linear factor, 0 a hinge, and 1 with no slope a factor to ignore.
    """

    features: Array
    knots: Array
    slopes: Array
    floors: Array

    def __call__(self, rows: Array, threads: Threads) -> Array:
        return _expand(_multiply_factors, rows, self.knots.shape[1], tuple(self), threads)


def polynomial(means: Array, deviations: Array, degree: int) -> Products:
    """All monomials of the standardised features, from degree 1 up to `degree`."""
    size = len(means)
    count = math.comb(size + degree, degree) - 1
    require_memory(min(count, 10**30) * (100 * degree + 2000), f"A basis of {count:,} monomials")
    terms = np.array(list(combinations_with_replacement(range(-1, size), degree))[1:], np.int32)
    features = np.ascontiguousarray(terms.T)
    is_used = features >= 0
    slopes = _inverses(deviations)[features] * is_used
    return Products(features * is_used, means[features], slopes, np.where(is_used, -np.inf, 1.0))


@worker
def _evaluate_splines(task: int, _: int, rows: Array, tables: tuple, out: Array) -> None:
    knots, slopes, pieces = tables
    count = pieces.shape[3]
    for feature in range(rows.shape[1]):
        for row in task_range(task, _PER_TASK, len(rows)):
            value, piece = element(rows, (row, feature)), 0
            for at in range(0, knots.shape[1], _LANES):
                piece += count_bits(bits(load(knots, (feature, at), _LANES) <= value))
            piece = minimum(piece, pieces.shape[1] - 1)
            step = (value - knots[feature, maximum(piece - 1, 0)]) * slopes[feature]
            own = out[row, feature * count : (feature + 1) * count]
            for at in range(0, count, _LANES):
                total = convert(load_rest(pieces, (feature, piece, 0, at), _LANES), out)
                for power in range(1, 4):
                    total = fma(total, step, load_rest(pieces, (feature, piece, power, at), _LANES))
                store_rest(own, at, total)


class Splines(NamedTuple):
    """For each feature, natural cubic splines: the straight line first, then ever rougher ones."""

    knots: Array  # (features, padded with infinity)
    slopes: Array  # 1 / deviation
    pieces: Array  # (features, knots + 1, powers from 3 down, splines), about the knot before

    def __call__(self, rows: Array, threads: Threads) -> Array:
        size = len(self.pieces) * self.pieces.shape[3]
        return _expand(_evaluate_splines, rows, size, tuple(self), threads)


def splines(quantiles: Array, deviations: Array) -> tuple[Splines, Array]:
    """And the diagonal penalty: the integral of f''^2, with x in standard deviations.

    The line is charged a thousandth of the gentlest curve, so that wide data has a solution.
    """
    size, most = quantiles.shape
    slopes = _inverses(deviations)
    is_new = np.diff(quantiles, prepend=-np.inf) > 1e-3 * deviations[:, None]
    table = np.full((size, -(-most // _LANES) * _LANES), np.inf)
    table[:, 0] = quantiles[:, 0]
    pieces = np.zeros((size, most + 1, 4, most - 1))
    penalty = np.ones((size, most - 1))
    for n in np.setdiff1d(is_new.sum(axis=1), 1):
        own = np.flatnonzero(is_new.sum(axis=1) == n)
        knots = table[own, :n] = quantiles[own][is_new[own]].reshape(-1, n)
        shapes, penalty[own, : n - 1] = _natural_splines(np.diff(knots) * slopes[own, None])
        pieces[own, : n + 1, :, : n - 1] = shapes
    return Splines(table, slopes, pieces), penalty.ravel()


def _natural_splines(widths: Array) -> tuple[Array, Array]:
    """The pieces and penalties for knots these (features, intervals) apart.

    Values v at the knots give second derivatives R^-1 Q'v at the inner ones, and the penalty
    v'Q R^-1 Q'v (Green and Silverman, 1994). The splines are its eigenvectors.
    """
    n, steps = widths.shape[1] + 1, widths[:, :, None]
    differences = np.diff(np.diff(np.eye(n), axis=0) / steps, axis=1)
    band = (
        np.eye(n - 2) * (steps[:, 1:] + steps[:, :-1]) / 6 + np.eye(n - 2, k=1) * steps[:, 1:] / 6
    )
    curvatures = np.linalg.solve(band + band.mT, differences)
    penalties, values = np.linalg.eigh(differences.mT @ curvatures)
    penalties, values = penalties[:, 1:], values[:, :, 1:]
    line = np.pad(widths, ((0, 0), (1, 0))).cumsum(axis=1)
    values[:, :, 0] = line / np.linalg.norm(line, axis=1, keepdims=True)
    penalties[:, 0] = 1e-3 * penalties[:, 1] if n > 2 else 1e-3
    bends = np.pad(curvatures @ values, ((0, 0), (1, 1), (0, 0)))
    rises = np.diff(values, axis=1) / steps
    pieces = np.zeros((len(widths), n + 1, 4, n - 1))
    pieces[:, 1:n, 0] = np.diff(bends, axis=1) / steps / 6
    pieces[:, 1:, 1] = bends / 2
    pieces[:, 1:n, 2] = rises - steps * (2 * bends[:, :-1] + bends[:, 1:]) / 6
    pieces[:, n, 2] = rises[:, -1] + steps[:, -1] * bends[:, -2] / 6
    pieces[:, 1:, 3] = values
    pieces[:, 0, 2:] = pieces[:, 1, 2:]
    return pieces, np.maximum(penalties, 1e-300)


class Landmarks(NamedTuple):
    """The Gaussian kernel's values with some rows, once all are centred and scaled."""

    centre: Array
    scales: Array
    points: Array

    def __call__(self, rows: Array, threads: Threads) -> Array:
        scaled = as_dtype((rows - self.centre) * self.scales, float)
        return evaluate(
            Gaussian(1.0, 0.0, 0), scaled, frozen(self.points), threads, may_expand=False
        )


def landmarks(
    rows: Array, deviations: Array, gamma: float, threads: Threads
) -> tuple[Landmarks, Array]:
    """And the penalty, which is the kernel's own norm: its matrix of these rows."""
    centre = rows.mean(axis=0, dtype=float)
    scales = math.sqrt(gamma) * _inverses(deviations)
    basis = Landmarks(centre, scales, (rows - centre) * scales)
    return basis, basis(rows, threads) + 1e-8 * np.eye(len(rows))


Basis = Products | Splines | Landmarks
BASES: dict[str, type[Basis]] = {basis.__name__: basis for basis in (Products, Splines, Landmarks)}
