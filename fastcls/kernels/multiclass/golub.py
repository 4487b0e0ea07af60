"""Weighted votes of single features (Golub et al., Science 286, 1999)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import check_choice, check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.data.weights import weight_unit
from fastcls.kernels.multiclass.coding import Code, all_pairs, one_against_all
from fastcls.kernels.stats.model import Domain, Model, rule_out
from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.kernels.stats.samples import Samples
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import Array, Threads, cached, require_memory

_LEAST_SPREAD = 1e-9  # of sd1 + sd2, relative to the gap between the means
_BATCH_CELLS = 2**20


class Voters(NamedTuple):
    """Each is (machines, genes). A positive vote is for the machine's first side."""

    genes: Array
    weights: Array
    midpoints: Array

    def totals(self, rows: Array) -> tuple[Array, Array]:
        """The sums of the votes and of their sizes, each (rows, machines)."""
        sums, sizes = np.empty((2, len(rows), len(self.genes)))
        step = max(1, _BATCH_CELLS // self.genes.size)
        for at in range(0, len(rows), step):
            votes = (rows[at : at + step].take(self.genes, axis=1) - self.midpoints) * self.weights
            sums[at : at + step] = votes.sum(axis=2)
            sizes[at : at + step] = np.abs(votes).sum(axis=2)
        return sums, sizes


def _strongest(values: Array, count: int) -> Array:
    """The places of the largest values, in falling order; ties go to the lower place."""
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _choose_genes(weights: Array, n_genes: int) -> Array:
    """Half from each end of the ranking; an odd one out goes to the end with the stronger."""
    half = n_genes // 2
    top = _strongest(weights, n_genes - half)
    others = -weights
    others[top[:half]] = -np.inf
    bottom = _strongest(others, n_genes - half)
    if n_genes % 2 and weights[top[-1]] >= others[bottom[-1]] and top[-1] not in bottom[:half]:
        return np.append(top, bottom[:half])
    return np.append(top[:half], bottom)


def sides(moments: Moments, by_pairs: bool) -> Iterator[tuple[Moments, Moments]]:
    classes = np.arange(len(moments.counts))
    if by_pairs or len(classes) == 2:
        for i, j in zip(*np.triu_indices(len(classes), 1), strict=True):
            yield moments.take(slice(i, i + 1)), moments.take(slice(j, j + 1))
    else:
        for i in classes:
            yield moments.take(classes != i).pooled(), moments.take(slice(i, i + 1))


def signal_to_noise(first: Moments, second: Moments, unit: float) -> tuple[Array, Array]:
    """Each feature's weight, and the gap between the sides' means."""
    gap = (first.means[0] - second.means[0]) * bool(first.counts[0] and second.counts[0])
    spread = sum(
        np.sqrt(side.squares[0] / max(side.counts[0] - unit, unit)) for side in (first, second)
    )
    return gap / np.maximum(spread, _LEAST_SPREAD * np.abs(gap) + 1e-300), gap


def elect(moments: Moments, unit: float, n_genes: int, by_pairs: bool) -> Voters:
    """The voters of each machine of a code. `unit` is the weight that counts as one row."""
    n_classes, n_features = moments.means.shape
    n_genes = min(n_genes, n_features)
    require_memory(
        12 * n_classes ** (2 if by_pairs else 1) * (n_genes + 30),
        f"Voters for {n_classes:,} classes",
    )
    machines = []
    for first, second in sides(moments, by_pairs):
        weights, gap = signal_to_noise(first, second, unit)
        genes = _choose_genes(weights, n_genes)
        machines.append((genes, weights[genes], second.means[0, genes] + gap[genes] / 2))
    return Voters(*map(np.array, zip(*machines, strict=True)))


def leave_each_out(
    rows: Array, samples: Samples, threads: Threads
) -> Iterator[tuple[int, Moments]]:
    """Each sample's row number, and the class moments without it, valid until the next."""
    whole = samples.moments(rows, threads)
    fold = Moments(*(part.copy() for part in whole))
    for c, (start, stop) in enumerate(zip(samples.starts[:-1], samples.starts[1:], strict=True)):
        for place in range(start, stop):
            row, weight = samples.picks[place], samples.weights[place]
            gap, rest = rows[row] - whole.means[c], whole.counts[c] - weight
            fold.counts[c] = rest if stop - start > 1 else 0
            if stop - start > 1:
                fold.means[c] = whole.means[c] - gap * (weight / rest)
                fold.squares[c] = whole.squares[c] - gap * gap * (weight * whole.counts[c] / rest)
                # Where this row made nearly all the spread, subtraction leaves only rounding.
                if len(lost := np.flatnonzero(fold.squares[c] < 1e-6 * whole.squares[c])):
                    others = np.delete(np.arange(start, stop), place - start)
                    part = np.ascontiguousarray(rows[np.ix_(samples.picks[others], lost)])
                    part.setflags(write=False)
                    picks = np.arange(len(others))
                    ends = np.array([0, len(others)])
                    fresh = class_moments(part, picks, samples.weights[others], ends, threads)
                    fold.means[c, lost], fold.squares[c, lost] = fresh.means[0], fresh.squares[0]
            yield row, fold
        fold.counts[c], fold.means[c], fold.squares[c] = (part[c] for part in whole)


@dataclass(frozen=True, eq=False)
class GolubModel(Model):
    voters: Voters
    by_pairs: bool
    decode: str

    @cached
    def _code(self) -> Code:
        return (all_pairs if self.by_pairs else one_against_all)(len(self.domain.is_absent))

    def _decoded(self, sums: Array) -> Array:
        rule, confidences = self.decode if self.by_pairs and len(sums.T) > 1 else "sum", -sums
        if rule == "vote":  # they break ties, and in extreme units would be lost to rounding
            largest = np.abs(sums).max(axis=1, keepdims=True) + 1e-300
            confidences *= np.clip(largest, 1e-4, 1e4) / largest
        return rule_out(self._code.decode(confidences, rule), self.domain.is_absent)

    def scores_of(self, rows: Array, threads: Threads) -> Array:
        return self._decoded(self.voters.totals(rows)[0])

    def verdicts_of(self, rows: Array) -> tuple[Array, Array]:
        """Each row's class, and its prediction strength."""
        sums, sizes = self.voters.totals(rows)
        winners = self._decoded(sums).argmax(axis=1)
        machines = self._code.machines[winners]
        strengths = np.divide(-sums, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        own = np.take_along_axis(strengths, machines, axis=1) * self._code.signs[winners]
        is_real = np.take_along_axis(sizes, machines, axis=1) > 0
        weakest = own.min(axis=1, where=is_real, initial=1) * is_real.any(axis=1)
        return winners, np.maximum(weakest, 0)

    def prediction_strength(self, X: Matrix) -> Array:
        """(V_win - V_lose) / (V_win + V_lose); for many classes, in the closest contest."""
        return self._answer(lambda rows, _: self.verdicts_of(rows)[1], X, None)


def golub_model(
    moments: Moments, unit: float, n_genes: int = 50, multiclass: str = "ovo", decode: str = "vote"
) -> GolubModel:
    """`unit` is the weight that counts as one row."""
    check_choice("multiclass", multiclass, "ovo", "ovr")
    check_choice("decode", decode, "vote", "sum")
    by_pairs = multiclass == "ovo" or len(moments.counts) == 2
    voters = elect(moments, unit, check_integer("n_genes", n_genes, 1), by_pairs)
    return GolubModel(Domain(moments.means.shape[1], moments.counts == 0), voters, by_pairs, decode)


def fit_golub(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_genes: int = 50,
    multiclass: str = "ovo",
    decode: str = "vote",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> GolubModel:
    """The weighted votes of the most informative features, as `GolubClassifier`."""
    data = as_training_set(X, y, sample_weight, n_jobs, verbose)
    with data.loop():
        return golub_model(
            data.moments(), weight_unit(data.totals, data.n_rows), n_genes, multiclass, decode
        )


def golub_leave_one_out(data: TrainingSet, **options: Any) -> tuple[Array, Array]:
    """Each row's class and prediction strength, from the `golub_model` of all others."""
    rows = data.part.rows
    winners = np.empty(len(rows), np.intp)
    strengths = np.empty(len(rows))
    with data.loop() as loop:
        folds = leave_each_out(rows, data.part.by_class(), loop.threads)
        for _, (row, moments) in zip(loop.rounds(len(rows)), folds, strict=True):
            model = golub_model(moments, 1.0, **options)
            (winners[row],), (strengths[row],) = model.verdicts_of(rows[row : row + 1])
    return winners, strengths
