"""The local metric S = W^-1 B W^-1 + epsilon W^-1 of one neighbourhood.

W and B are its weighted within- and between-class covariances; W gets a ridge of `shrinkage`
times its mean variance. S is kept factored, as diag(diagonal) + sum of sign_i a_i a_i':

- W^-1 = F'F, with F the inverse of W's Cholesky factor, which is triangular;
- or, with far more features than neighbours, W = Z'Z + ridge I and W^-1 = (I - P'P) / ridge,
  with P = L^-1 Z and L L' = Z Z' + ridge I (Woodbury), so that no d x d matrix is formed;
- B = M'M has a row for each local class but the first, so W^-1 B W^-1 = G'G for G = M W^-1.
"""

from typing import NamedTuple

import numpy as np

from fastcls.runtime import Array, aligned, inline, worker
from fastcls.runtime.simd.access import element, load, load_rest, own, store
from fastcls.runtime.simd.arrays import clear, dot
from fastcls.runtime.simd.lanes import lane_max, lane_numbers, lane_sum
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, maximum, sqrt, where

LANES = 16  # working rows are padded with zeros to a multiple of this
FULL, WIDE, DIAGONAL = range(3)

# Floors that keep a singular W usable, relative to the neighbourhood's own variances.
_PIVOT_FLOOR = 1e-12
_WIDE_RIDGE_FLOOR = 1e-8


class Neighborhoods(NamedTuple):
    """The training set, the settings, and each query's neighbours with weights that sum to 1."""

    rows: Array
    labels: Array
    members: Array
    weights: Array
    epsilon: float
    shrinkage: float
    form: int


class Workspace(NamedTuple):
    """One thread's matrices; `workspaces` stacks them."""

    residuals: Array  # Z
    means: Array  # the local classes' means, then M
    shares: Array
    classes: Array  # (2, neighbours): each member's local class; each local class's label
    system: Array
    factor: Array  # the rows a_i
    vectors: Array  # `diagonal`, and two more for working


class LocalMetric(NamedTuple):
    """S for gaps measured in `unit`."""

    diagonal: Array
    factor: Array
    n_inverse: int  # the first rows of `factor` come from W^-1 and have `sign`; the rest, G, have +
    sign: float
    unit: float
    least: float  # no eigenvalue of S is smaller


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def workspaces(neighborhoods: Neighborhoods, n_classes: int, n_threads: int) -> Workspace:
    n_features, n_members = neighborhoods.rows.shape[1], neighborhoods.members.shape[1]
    size, n_local = (n_features, n_members, 0)[neighborhoods.form], min(n_classes, n_members)
    width = padded(n_features)

    def zeros(*shape: int, dtype: type = np.float64) -> Array:
        return aligned((n_threads, *shape), dtype, zeroed=True)

    return Workspace(
        residuals=zeros(n_members, width),
        means=zeros(n_local, width),
        shares=zeros(padded(n_local)),
        classes=zeros(2, padded(n_members), dtype=np.intp),
        system=zeros(size, padded(size) + width),
        factor=zeros(size + n_local, width),
        vectors=zeros(3, width),
    )


@inline
def _blend(target: Array, keep: float, source: Array, take: float) -> None:
    """target = keep target + take source."""
    for j in range(0, len(target), LANES):
        store(target, j, fma(load(target, j, LANES), keep, load(source, j, LANES) * take))


@inline
def combine(matrix: Array, column: int, amounts: Array) -> Lanes:
    """amounts @ matrix[:, column : column + LANES], in two strands to hide the latency."""
    even = odd = fill(matrix, 0.0, LANES)
    last = len(matrix) - 1
    for i in range(0, last, 2):
        even = fma(load(matrix, (i, column), LANES), element(amounts, i), even)
        odd = fma(load(matrix, (i + 1, column), LANES), element(amounts, i + 1), odd)
    if last & 1 == 0:
        even = fma(load(matrix, (last, column), LANES), element(amounts, last), even)
    return even + odd


@inline
def _add_products(target: Array, sign: float, matrix: Array, column: int, stop: int) -> None:
    """target += sign matrix[:, column] @ matrix, over at least the columns `column`..stop."""
    for j in range(column & -LANES, stop, LANES):
        store(target, j, fma(combine(matrix, j, matrix[:, column]), sign, load(target, j, LANES)))


@inline
def _scatter(neighborhoods: Neighborhoods, query: int, space: Workspace) -> tuple[int, float]:
    """Fill Z and M, in units of the neighbourhood's extent; return the class count and the unit."""
    rows = neighborhoods.rows
    members = neighborhoods.members[query]
    weights = neighborhoods.weights[query]
    residuals, means, shares, classes = space.residuals, space.means, space.shares, space.classes
    extents, n_local = fill(residuals, 0.0, LANES), 0
    for j in range(0, rows.shape[1], LANES):
        origin = convert(load_rest(rows, (members[0], j), LANES), extents)
        for i in range(len(members)):
            gaps = convert(load_rest(rows, (members[i], j), LANES), extents) - origin
            store(residuals, (i, j), gaps)
            extents = maximum(extents, abs(gaps))
    unit = lane_max(extents)
    unit = maximum(unit, 1e-300) if unit > 0 else 1.0
    for i in range(len(members)):
        local = 0
        if weights[i] > 0:
            while local < n_local and classes[1, local] != neighborhoods.labels[members[i]]:
                local += 1
            if local == n_local:
                n_local += 1
                classes[1, local], shares[local] = neighborhoods.labels[members[i]], 0.0
                clear(means[local])
            shares[local] += weights[i]
            step = weights[i] / shares[local]
            _blend(means[local], 1 - step, residuals[i], step / unit)
        classes[0, i] = local
    for i in range(len(members)):
        root = sqrt(weights[i])
        _blend(residuals[i], root / unit, means[classes[0, i]], -root)
    # Merging the classes one by one into the first splits B into a row for each merger.
    for local in range(1, n_local):
        step = shares[local] / (shares[0] + shares[local])
        _blend(means[local], 1.0, means[0], -1.0)
        _blend(means[0], 1.0, means[local], step)
        _blend(means[local], sqrt(shares[0] * step), means[0], 0.0)
        shares[0] += shares[local]
    return n_local, unit


@inline
def column_squares(matrix: Array, out: Array) -> float:
    """Each column's sum of squares, and their total."""
    overall = fill(out, 0.0, LANES)
    for j in range(0, len(out), LANES):
        totals = fill(out, 0.0, LANES)
        for i in range(len(matrix)):
            part = load(matrix, (i, j), LANES)
            totals = fma(part, part, totals)
        store(out, j, totals)
        overall += totals
    return lane_sum(overall)


@inline
def _invert_within(neighborhoods: Neighborhoods, space: Workspace, between: Array) -> float:
    """Write W^-1 into the diagonal and the factor; return a bound on W's largest eigenvalue."""
    residuals, system, factor = space.residuals, space.system, space.factor
    diagonal, within, floors = space.vectors[0], space.vectors[1], space.vectors[2]
    n_features, size, is_wide = neighborhoods.rows.shape[1], len(system), neighborhoods.form == WIDE
    trace = column_squares(residuals, within)
    level = maximum(trace, 1e-6 * column_squares(between, floors)) / n_features
    level = level if level > 0 else 1.0
    ridge = level * maximum(neighborhoods.shrinkage, _WIDE_RIDGE_FLOOR if is_wide else 0.0)
    largest = 0.0
    for j in range(n_features):
        variance = within[j] + floors[j]
        floors[j] = _PIVOT_FLOOR * (variance if variance > 0 else level)
        variance = maximum(within[j] + ridge, floors[j])
        largest = maximum(largest, variance)
        diagonal[j] = 0.0 if neighborhoods.form == FULL else 1 / ridge if is_wide else 1 / variance

    # Eliminating in [A | R], for A = L L', leaves [L' | L^-1 R].
    squares = fill(diagonal, 0.0, LANES)  # of A's entries
    for i in range(size):
        row = system[i]
        clear(row)
        if is_wide:
            for j in range(i, size):
                row[j] = dot(residuals[i], residuals[j])
            for j in range(n_features):
                row[size + j] = residuals[i, j]
        else:
            _add_products(row, 1.0, residuals, i, size)
            row[size + i] = 1.0
        for j in range(i & -LANES, size, LANES):
            part = load(row, j, LANES)
            at = lane_numbers(part) + j
            squares += where(at == i, part, where((at > i) & (at < size), part + part, 0.0)) * part
        row[i] += ridge
        _add_products(row, -1.0, system[:i], i, size + (n_features if is_wide else i))
        floor = ridge if is_wide else floors[i]
        if row[i] < floor:  # the feature depends on the earlier ones: the rest is rounding noise
            for j in range(i, size):
                row[j] = floor if j == i else row[j] if is_wide else 0.0
        _blend(row, 1 / sqrt(row[i]), row, 0.0)
        scale = 1 / sqrt(ridge) if is_wide else 1.0
        for j in range(0, n_features, LANES):
            store(factor, (i, j), load(row, size + j, LANES) * scale)
    return largest if size == 0 else sqrt(lane_sum(squares)) + ridge + 2 * _PIVOT_FLOOR * n_features


@inline
def local_metric(neighborhoods: Neighborhoods, query: int, space: Workspace) -> LocalMetric:
    """The query's metric, which lives in `space` until the next call."""
    n_local, unit = _scatter(neighborhoods, query, space)
    between, diagonal, factor = space.means[1:n_local], space.vectors[0], space.factor
    largest = _invert_within(neighborhoods, space, between)
    size, sign = len(space.system), -1.0 if neighborhoods.form == WIDE else 1.0
    for local in range(len(between)):
        row = factor[size + local]
        for j in range(len(row)):
            row[j] = between[local, j] * diagonal[j]
        for i in range(size):
            _blend(row, 1.0, factor[i], sign * dot(factor[i], between[local]))
    for i in range(size):
        _blend(factor[i], sqrt(neighborhoods.epsilon), factor[i], 0.0)
    _blend(diagonal, neighborhoods.epsilon, diagonal, 0.0)
    least = neighborhoods.epsilon / largest
    return LocalMetric(diagonal, factor[: size + n_local - 1], size, sign, unit, least)


@worker
def write_metric(
    query: int, thread: int, neighborhoods: Neighborhoods, spaces: Workspace, out: Array
) -> None:
    """S as a matrix, in the data's units."""
    metric = local_metric(neighborhoods, query, own(spaces, thread))
    for a in range(out.shape[1]):
        row = out[query, a]
        for b in range(len(row)):
            row[b] = metric.diagonal[a] if a == b else 0.0
        for i in range(len(metric.factor)):
            along = metric.factor[i, a] * (metric.sign if i < metric.n_inverse else 1.0)
            for b in range(len(row)):
                row[b] += along * metric.factor[i, b]
        for b in range(len(row)):
            row[b] = row[b] / metric.unit / metric.unit
