"""Drawing the rows of an ensemble's members, as a count for each row."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.parameters import MOST_SEED, as_random_state, count_of
from fastcls.kernels.data.types import Seed
from fastcls.kernels.data.weights import weight_unit
from fastcls.runtime import Array, Threads, frozen, worker
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element

N_TURNS = 8  # a heavy row sits out one member in this many
_HEAVY = np.log(N_TURNS)  # expected draws, above which chance would leave it out less often
MOST_DRAWS_A_ROW = 16  # above it, the counts are drawn whole rather than one by one


@worker
def _draw(task: int, _: int, seeds: Array, count: int, totals: Array, out: Array) -> None:
    """`totals` has each task's running sums of the rows' weights, or no columns for even ones."""
    counts, sums = out[task], totals[task]
    n_drawable = len(sums)
    while n_drawable > 1 and sums[n_drawable - 2] == sums[-1]:
        n_drawable -= 1
    for draw in range(count):
        if n_drawable:
            mark = below(~seeds[task], draw, 2**52) * 2.0**-52 * sums[-1]
            row, size = 0, n_drawable
            while size > 1:  # to the first sum above the mark
                row += (size >> 1) * (element(sums, row + (size >> 1) - 1) <= mark)
                size -= size >> 1
        else:
            row = below(~seeds[task], draw, len(counts))
        counts[np.uintp(row)] += 1


class Draws(NamedTuple):
    """How some members' rows are drawn. A stored ensemble draws them again from this."""

    seeds: Array
    size: int
    n_rows: int
    weights: Array | None  # with replacement they are probabilities; without, they weigh the rows
    replaces: bool
    first: int  # the first member's number in the ensemble
    heavy_rows: Array  # they take turns to sit out, so that each is out of some bags
    is_drawn_whole: bool

    def _probabilities(self, member: int) -> Array:
        probabilities = np.ones(self.n_rows) if self.weights is None else self.weights.copy()
        resting = self.heavy_rows[(self.first + member) % N_TURNS :: N_TURNS]
        if len(resting) < np.count_nonzero(probabilities):
            probabilities[self.heavy_rows] *= N_TURNS / (N_TURNS - 1)
            probabilities[resting] = 0
        return probabilities

    def counts(self, members: slice, threads: Threads) -> Array:
        """(members, rows)."""
        numbers, seeds = range(len(self.seeds))[members], np.array(self.seeds[members], np.int64)
        out = np.zeros((len(seeds), self.n_rows))
        if not self.replaces:
            usable = np.flatnonzero(self._probabilities(0))
            for own, random in zip(out, map(np.random.default_rng, seeds), strict=True):
                is_all = self.size >= len(usable)
                own[usable if is_all else random.choice(usable, self.size, replace=False)] = 1
        elif self.is_drawn_whole:
            for own, seed, probabilities in zip(
                out, seeds, map(self._probabilities, numbers), strict=True
            ):
                usable = np.flatnonzero(probabilities)
                shares = probabilities[usable] / probabilities.sum()
                own[usable] = np.random.default_rng(seed).multinomial(self.size, shares)
        else:
            totals = np.empty((len(seeds), 0 if self.weights is None else self.n_rows))
            if self.weights is not None:
                for own, number in zip(totals, numbers, strict=True):
                    np.cumsum(self._probabilities(number), out=own)
            threads.run(_draw, len(seeds), seeds, self.size, frozen(totals), out)
        return out

    def row_weights(self, members: slice, threads: Threads) -> Array:
        counts = self.counts(members, threads)
        return counts if self.replaces or self.weights is None else counts * self.weights


def plan_draws(
    weights: Array,
    n_estimators: int,
    first: int,
    max_samples: float | None,
    replaces: bool,
    random_state: Seed,
) -> Draws:
    """For the members from number `first` on. `max_samples` is a count or a share of the weight."""
    size = n_rows = len(weights)
    if max_samples is not None:
        total = weights.sum() / weight_unit(weights) if replaces else n_rows
        if replaces and isinstance(max_samples, float) and 1 < max_samples < np.inf:
            max_samples, total = 1.0, max_samples * total
        size = min(count_of("max_samples", max_samples, total * (1 + 1e-12)), 2**53)
    if not replaces and size > n_rows:
        raise ValueError(f"max_samples={size} must be at most {n_rows} without replacement.")
    is_weighted = bool((weights != 1).any())
    is_heavy = weights / weights.sum() * size > _HEAVY if is_weighted and replaces else []
    return Draws(
        seeds=as_random_state(random_state).randint(MOST_SEED, size=n_estimators)[first:],
        size=size,
        n_rows=n_rows,
        weights=weights if is_weighted else None,
        replaces=replaces,
        first=first,
        heavy_rows=np.flatnonzero(is_heavy),
        is_drawn_whole=size > MOST_DRAWS_A_ROW * n_rows,
    )


def draw_features(seeds: Array, size: int, wanted: float, replaces: bool) -> Array:
    """(members, features), each line ascending."""
    if (count := count_of("max_features", wanted, size)) > size:
        raise ValueError(f"max_features={count} must be at most the {size} features.")
    drawn = [np.random.default_rng([seed, 1]).choice(size, count, replaces) for seed in seeds]
    return np.sort(np.array(drawn, np.intp).reshape(-1, count))


def each_count(batches: Iterable[Draws]) -> Iterator[Array]:
    """How often each member drew each row."""
    for draws in batches:
        for at in range(len(draws.seeds)):
            yield draws.counts(slice(at, at + 1), Threads(1))[0]


def out_of_bag(
    batches: Iterable[Draws], vote: Callable[[int, Array], Array], shape: tuple[int, int]
) -> Array:
    """Each row's mean of vote(member, rows) over the members that did not draw it, or zeros."""
    sums = np.zeros(shape)
    for member, counts in enumerate(each_count(batches)):
        if len(counts) != len(sums):
            raise ValueError("oob_score needs the same rows in every warm start.")
        if len(unseen := np.flatnonzero(counts == 0)):
            sums[unseen] += vote(member, unseen)
    return sums / np.where(sums.any(axis=1), sums.sum(axis=1), 1)[:, None]
