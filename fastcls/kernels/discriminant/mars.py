"""Multivariate adaptive regression splines for several responses (Friedman, 1991).

The forward pass adds the pair b (x - t)+ and b (t - x)+ that most lowers the squared residuals,
over all terms b so far, features x and knots t. With c = b (x - t)+, that gain needs only the
products of c with itself, with b x and with the residuals, all made orthogonal to the terms so far.
They are kept for every candidate and updated from histograms over the knots, so a step reads the
rows once for each 16 updates. The backward pass then drops terms by generalised cross-validation.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.weights import weight_unit
from fastcls.kernels.discriminant.bases import Products
from fastcls.runtime import Array, Loop, aligned, inline, require_memory, worker
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.arrays import dot
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma, minimum

N_KNOTS = 32
_WIDE, _LANES = 16, 8
_FEATURES_PER_TASK = 4
_DEPENDENT = 1e-8  # a candidate with less of its square left than this share is in the span
_LEAST_GAIN = 1e-3  # of the first residual
_OWN, _CROSS, _WHOLE = range(3)  # c.c and c.(b x) made orthogonal; c.c as it was, or inf if barred

Factor = tuple[int, float, float]  # a hinge's feature, knot and slope


class _Grid(NamedTuple):
    """Standardised features. The first knot is the least value, so that its hinge is b x."""

    bins: Array  # (features, rows): the last knot at or under the value
    offsets: Array  # the value less that knot
    steps: Array  # (features, knots): to the next knot


class _Candidates(NamedTuple):
    squares: Array  # (parents, features, knots, 3)
    products: Array  # (parents, features, knots, responses)
    gains: Array  # (parents, features): at the best knot
    knots: Array


@worker
def _hinge_products(
    task: int, thread: int, grid: _Grid, table: Array, jobs: Array, scratch: Array, out: Array
) -> None:
    """Job (a, b): the sums of (x - t)+ times column a times each of the 16 columns from b on."""
    group, job = divmod(task, len(jobs))
    first, sums, zeros = group * _FEATURES_PER_TASK, scratch[thread], fill(table, 0.0, _WIDE)
    count, (single, several) = minimum(_FEATURES_PER_TASK, len(grid.bins) - first), jobs[job]
    for j in range(count):
        for knot in range(N_KNOTS):
            store(sums, (j, knot, 0), zeros)
            store(sums, (j, knot, _WIDE), zeros)
    for row in range(table.shape[1]):
        factor = element(table, (single // _WIDE, row, single % _WIDE))
        if factor != 0:
            values = load(table, (several // _WIDE, row, 0), _WIDE) * factor
            for j in range(count):
                knot = element(grid.bins, (first + j, row))
                offset = element(grid.offsets, (first + j, row))
                store(sums, (j, knot, 0), load(sums, (j, knot, 0), _WIDE) + values)
                store(
                    sums, (j, knot, _WIDE), fma(values, offset, load(sums, (j, knot, _WIDE), _WIDE))
                )
    for j in range(count):
        above = hinge = zeros
        for knot in range(N_KNOTS - 1, -1, -1):
            hinge = fma(
                above, grid.steps[first + j, knot], hinge + load(sums, (j, knot, _WIDE), _WIDE)
            )
            above += load(sums, (j, knot, 0), _WIDE)
            store(out, (first + j, job, knot, 0), hinge)


@inline
def _open(
    grid: _Grid,
    feature: int,
    parent: Array,
    counts: Array,
    span: float,
    sums: Array,
    squares: Array,
) -> None:
    """A new parent's plain products. A knot needs `span` of its rows on either side."""
    for knot in range(N_KNOTS):
        store(sums, (knot, 0), fill(sums, 0.0, 4))
    total = 0.0
    for row in range(len(parent)):
        if parent[row] != 0:
            knot = grid.bins[feature, row]
            offset = grid.offsets[feature, row]
            square = parent[row] ** 2
            sums[knot, 0] += square
            sums[knot, 1] += square * offset
            sums[knot, 2] += square * offset * offset
            sums[knot, 3] += counts[row]
            total += counts[row]
    above = first = second = rows_above = place = 0.0
    for knot in range(N_KNOTS - 1, -1, -1):
        step = grid.steps[feature, knot]
        second += step * (2 * first + step * above) + sums[knot, 2]
        first += step * above + sums[knot, 1]
        above, rows_above = above + sums[knot, 0], rows_above + sums[knot, 3]
        is_allowed = knot == 0 or (span <= rows_above <= total - span and sums[knot, 3] > 0)
        squares[knot, _OWN], squares[knot, _CROSS] = second, first
        squares[knot, _WHOLE] = second if is_allowed else np.inf
    for knot in range(N_KNOTS):
        squares[knot, _CROSS] = squares[knot, _OWN] + place * squares[knot, _CROSS]
        place += grid.steps[feature, knot]


@inline
def _best_knot(squares: Array, products: Array) -> tuple[float, int]:
    is_new = squares[0, _OWN] > _DEPENDENT * squares[0, _WHOLE]
    inverse, linear, best, chosen = 1 / squares[0, _OWN] if is_new else 0.0, 0.0, 0.0, 0
    for at in range(0, products.shape[1], _LANES):
        linear += lane_sum(load(products, (0, at), _LANES) * load(products, (0, at), _LANES))
    for knot in range(1, N_KNOTS):
        slope = squares[knot, _CROSS] * inverse
        rest = squares[knot, _OWN] - slope * squares[knot, _CROSS]
        total = fill(products, 0.0, _LANES)
        if rest > _DEPENDENT * squares[knot, _WHOLE]:
            for at in range(0, products.shape[1], _LANES):
                part = fma(
                    load(products, (0, at), _LANES), -slope, load(products, (knot, at), _LANES)
                )
                total = fma(part, part, total)
            if lane_sum(total) > best * rest * (1 + 1e-7):  # rounding must not decide a tie
                best, chosen = lane_sum(total) / rest, knot
    return linear * inverse + best, chosen


@worker
def _update(
    feature: int,
    thread: int,
    grid: _Grid,
    fresh: tuple[Array, Array, float, int],
    hinges: Array,
    updates: tuple[Array, Array],
    scratch: Array,
    state: _Candidates,
) -> None:
    """Each update (job, lane, parent, is_basis) adds its effect times a hinge's product."""
    (parents, counts, span, n_old), (places, effects) = fresh, updates
    for parent in range(n_old, len(parents)):
        _open(
            grid,
            feature,
            parents[parent],
            counts,
            span,
            scratch[thread, 0],
            state.squares[parent, feature],
        )
    for n in range(len(places)):
        job, lane, parent, is_basis = places[n]
        squares, products = state.squares[parent, feature], state.products[parent, feature]
        linear = hinges[feature, job, 0, lane] * is_basis
        for knot in range(N_KNOTS):
            value = element(hinges, (feature, job, knot, lane))
            squares[knot, _OWN] -= value * value * is_basis
            squares[knot, _CROSS] -= value * linear
            for at in range(0, products.shape[1], _LANES):
                change = load(effects, (n, at), _LANES)
                store(products, (knot, at), fma(change, value, load(products, (knot, at), _LANES)))
    for parent in range(len(parents)):
        if state.gains[parent, feature] >= 0:
            best = _best_knot(state.squares[parent, feature], state.products[parent, feature])
            state.gains[parent, feature], state.knots[parent, feature] = best


@worker
def _take_out(
    task: int, _: int, basis: Array, vector: Array, along: Array, residuals: Array, effect: Array
) -> None:
    """Orthogonalise `vector` to the basis, twice; if it is new, take it out of the residuals."""
    for _sweep in range(2):
        for k in range(len(basis)):
            along[k] += _project_out(basis[k], vector)
    along[len(basis)] = np.sqrt(dot(vector, vector))
    for at in range(0, len(vector), _WIDE):
        store(vector, at, load(vector, at, _WIDE) / (along[len(basis)] + 1e-300))
    whole = 0.0
    for k in range(len(basis) + 1):
        whole += along[k] ** 2
    if along[len(basis)] ** 2 > _DEPENDENT / 10 * whole:
        for r in range(len(residuals)):
            effect[r] = -_project_out(vector, residuals[r])
    else:
        along[len(basis)] = 0


@inline
def _project_out(unit: Array, vector: Array) -> float:
    along = dot(unit, vector)
    for at in range(0, len(vector), _WIDE):
        store(vector, at, fma(load(unit, at, _WIDE), -along, load(vector, at, _WIDE)))
    return along


class _ForwardPass:
    """Every vector over the rows is multiplied by the roots of the weights, and padded with zeros.

    `table` holds them as columns, 16 to a plane: the parents, the residuals, then the basis.
    """

    def __init__(
        self,
        columns: Array,
        knots: Array,
        responses: Array,
        weights: Array,
        most: int,
        degree: int,
        loop: Loop,
    ) -> None:
        (size, n_rows), n_responses, self.threads = columns.shape, len(responses), loop.threads
        self.columns, self.knots, self.degree, self.n_rows = columns, knots, degree, n_rows
        n_parents = 1 if degree == 1 else most + 1
        length = -(-n_rows // _WIDE) * _WIDE
        shape, width = (n_parents, size, N_KNOTS), -(-n_responses // _LANES) * _LANES
        require_memory(8 * (np.prod(shape) * (width + 4) + (4 * most + 2 * size) * length), "MARS")
        bins = np.array(
            [np.searchsorted(k, x, "right") - 1 for k, x in zip(knots, columns, strict=True)]
        )
        steps = np.diff(knots, append=knots[:, -1:])
        self.grid = _Grid(
            bins.astype(np.uint8), columns - np.take_along_axis(knots, bins, 1), steps
        )
        self.state = _Candidates(
            np.zeros((*shape, 3)),
            np.zeros((*shape, width)),
            np.zeros(shape[:2]),
            np.zeros(shape[:2], np.intp),
        )
        self.first_residual = -(-n_parents // _WIDE) * _WIDE
        self.first_basis = self.first_residual + n_responses
        n_planes = -(-(self.first_basis + most + 1) // _WIDE)
        self.table = aligned((n_planes, n_rows, _WIDE), float, zeroed=True)
        self.basis, self.parents = np.zeros((most + 2, length)), np.zeros((n_parents, n_rows))
        self.residuals = np.zeros((n_responses, length))
        self.residuals[:, :n_rows] = responses * np.sqrt(weights)
        self.counts = weights / weight_unit(weights)
        self.triangle = np.zeros((most + 2, most + 2))
        self.effects = np.zeros((most + 2, width))
        self.terms: list[list[Factor]] = []
        self.parent_terms: list[list[Factor]] = []
        self.n_known = 0, 0  # the parents and terms that the candidates reflect
        self.add([], np.sqrt(weights))

    def _set_column(self, column: int, values: Array) -> None:
        self.table[column // _WIDE, :, column % _WIDE] = values[: self.n_rows]

    def add(self, term: list[Factor], values: Array) -> None:
        """Take a term in, unless the others span it."""
        n, n_parents = len(self.terms), len(self.parent_terms)
        self.basis[n, : self.n_rows], self.triangle[n] = values, 0
        arguments = self.basis[:n], self.basis[n], self.triangle[n], self.residuals, self.effects[n]
        self.threads.run(_take_out, 1, *arguments)
        if self.triangle[n, n] > 0:
            self.terms.append(term)
            self._set_column(self.first_basis + n, self.basis[n])
            if len(term) < self.degree:
                self.parent_terms.append(term)
                self.parents[n_parents] = values
                self._set_column(n_parents, values)
                self.state.gains[n_parents, [feature for feature, *_ in term]] = -1

    def _refresh(self) -> None:
        (n_old, n_seen), n_parents, n_terms = self.n_known, len(self.parent_terms), len(self.terms)
        n_responses, places, effects = len(self.residuals), [], []
        jobs: list[tuple[int, int]] = []
        for k in range(n_seen, n_terms):
            old = np.arange(n_old)
            places.append(np.c_[len(jobs) + old // _WIDE, old % _WIDE, old, np.ones(n_old, int)])
            effects.append(np.tile(self.effects[k], (n_old, 1)))
            jobs += [(self.first_basis + k, at) for at in range(0, n_old, _WIDE)]
        if n_parents > n_old:
            for r, residuals in enumerate(self.residuals):
                self._set_column(self.first_residual + r, residuals)
        for parent in range(n_old, n_parents):
            own = np.arange(n_responses + n_terms)
            places.append(
                np.c_[len(jobs) + own // _WIDE, own % _WIDE, 0 * own + parent, own >= n_responses]
            )
            effects.append(np.eye(len(own), self.effects.shape[1]) * (own < n_responses)[:, None])
            jobs += [(parent, self.first_residual + at) for at in range(0, len(own), _WIDE)]
        size, threads, self.n_known = len(self.columns), self.threads, (n_parents, n_terms)
        hinges = aligned((size, len(jobs), N_KNOTS, _WIDE), float)
        scratch = aligned((threads.size, _FEATURES_PER_TASK, N_KNOTS, 2 * _WIDE), float)
        n_tasks = len(jobs) * -(-size // _FEATURES_PER_TASK)
        pairs = np.array(jobs, np.intp)
        threads.run(
            _hinge_products, n_tasks, self.grid, self.table, pairs.reshape(-1, 2), scratch, hinges
        )
        span = 3 + np.log2(20 * size)  # Friedman's end span, for a chance of 0.05
        fresh = self.parents[:n_parents], self.counts, span, n_old
        updates = np.concatenate(places), np.concatenate(effects)
        threads.run(_update, size, self.grid, fresh, hinges, updates, scratch, self.state)

    def step(self, least_gain: float, room: int) -> bool:
        """Add the best pair, or as much of it as there is room for. Say whether there was one."""
        self._refresh()
        gains, n_terms = self.state.gains[: len(self.parent_terms)], len(self.terms)
        if not gains.max() > least_gain:
            return False
        parent, feature = divmod(int(np.argmax(gains > gains.max() * (1 - 1e-7))), gains.shape[1])
        knot = self.state.knots[parent, feature]
        place, base = self.knots[feature, knot], self.parent_terms[parent]
        for slope in (1.0, -1.0)[: min(room, 1 + (knot > 0))]:
            hinge = np.maximum(0, slope * (self.columns[feature] - place))
            self.add(
                [*base, (feature, place if knot else -np.inf, slope)], self.parents[parent] * hinge
            )
        return len(self.terms) > n_terms


def _prune(
    triangle: Array, effects: Array, residual: float, total: float, knot_cost: float
) -> Array:
    """The terms to keep, given each in the orthonormal basis, and the responses' parts in it."""
    inverse = np.linalg.inv(triangle / np.linalg.norm(triangle, axis=1, keepdims=True))
    precision, coefs = inverse.T @ inverse, inverse.T @ effects
    kept = np.arange(len(triangle))
    best = (np.inf, np.arange(min(2, len(triangle))))
    while len(kept) > 1:
        free = 1 - (len(kept) + knot_cost * (len(kept) - 1) / 2) / total
        if free > 0 and (score := max(residual, 1e-9 * total) / free**2) <= best[0]:
            best = score, kept
        losses = (coefs[kept[1:]] ** 2).sum(axis=1) / precision[kept[1:], kept[1:]]
        drop = kept[1 + losses.argmin()]
        residual = residual + losses.min()
        along = precision[drop] / precision[drop, drop]
        precision = precision - np.outer(along, precision[drop])
        coefs = coefs - np.outer(along, coefs[drop])
        kept = kept[kept != drop]
    return best[1][1:]


def choose_terms(
    rows: Array,
    responses: Array,
    weights: Array,
    quantiles: Array,
    limits: tuple[int, int],
    loop: Loop,
) -> Products:
    """`responses` is (responses, rows), `quantiles` (features, N_KNOTS) from the least value up,
    and `limits` the most terms, the constant among them, and the most factors in one."""
    (most, degree), lows = limits, quantiles[:, :1]
    spans = rows.max(axis=0)[:, None] - lows
    spans[spans == 0] = 1
    most = min(most, len(rows))
    columns = np.ascontiguousarray((rows.T - lows) / spans)
    knots = (quantiles - lows) / spans
    forward = _ForwardPass(columns, knots, responses, weights, most, degree, loop)
    least_gain = _LEAST_GAIN * (forward.residuals**2).sum()
    for _ in loop.rounds(most):
        if (room := most - len(forward.terms)) == 0 or not forward.step(least_gain, room):
            break
    n, residual = len(forward.terms), (forward.residuals**2).sum()
    knot_cost = 2 if degree == 1 else 3  # in degrees of freedom: interactions are a wider search
    kept = _prune(
        forward.triangle[:n, :n], forward.effects[:n], residual, forward.counts.sum(), knot_cost
    )
    shape = max(map(len, forward.terms)) or 1, len(kept) or 1
    basis = Products(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape), np.ones(shape))
    for column, term in enumerate(kept):
        for at, (feature, place, slope) in enumerate(forward.terms[term]):
            basis.features[at, column] = feature
            basis.slopes[at, column] = slope / spans[feature, 0]
            basis.knots[at, column] = lows[feature, 0] + max(place, 0) * spans[feature, 0]
            basis.floors[at, column] = min(place, 0)
    return basis
