"""python -m tests.quality [--slice SEED] [PART OF A NAME ...]

A cell is a classifier on a kind of data, against its peer; or on the sparse twin of that data,
against itself on the dense rows. It fails if some mean score over the seeds is worse by more than
the seeds' spread. With thousands of scores some would by chance, so a cell that looks worse on a
few seeds is judged on more.
"""

import argparse
import sys
from itertools import product
from typing import NamedTuple

import joblib
import numpy as np
import scipy.sparse
from sklearn.utils import get_tags

from asv_benchmarks.datasets import MissingData
from tests.quality.data import KINDS
from tests.quality.peers import PEERS
from tests.quality.scores import METRICS, draw, our_model, our_scores, peer_scores

FIRST_SEEDS, ALL_SEEDS = 3, 10
SLICE_SHARE = 0.04
_RESOLUTION = 0.005  # of a score, or for a log loss of its size: less is no difference


class Verdict(NamedTuple):
    cell: str
    ours: np.ndarray
    theirs: np.ndarray
    spread: np.ndarray

    @property
    def is_worse(self):
        return self.theirs - self.ours > self.spread

    def __str__(self):
        parts = zip(METRICS, self.ours, self.theirs, self.spread, self.is_worse, strict=True)
        return f"{self.cell}: " + "; ".join(
            f"{metric} {ours:.4f} against {theirs:.4f}" + f" (spread {spread:.4f})" * bool(is_worse)
            for metric, ours, theirs, spread, is_worse in parts
            if np.isfinite(ours + theirs)
        )


def judge(cell, ours, theirs):
    """From scores of shape (seeds, metrics). The spread is the larger standard deviation."""
    deviations = np.std([ours, theirs], axis=1, ddof=1).max(axis=0)
    ours, theirs = np.mean(ours, axis=0), np.mean(theirs, axis=0)
    floors = _RESOLUTION * np.array([1, 1, abs(theirs[2]) + 0.01])
    return Verdict(cell, ours, theirs, np.maximum(deviations, floors))


def run_cells(name, kind):
    """The verdicts of a classifier on a kind of data and on its twin."""
    ours, theirs, twins = [], [], []
    for seed in range(ALL_SEEDS):
        try:
            if (rows := draw(name, kind, seed)) is None:
                return []
        except MissingData:
            return []
        theirs.append(peer_scores(name, kind, rows, seed))
        ours.append(our_scores(name, rows, seed))
        has_twin = not any(scipy.sparse.issparse(own.X) or np.isnan(own.X).any() for own in rows)
        if has_twin and get_tags(our_model(name)).input_tags.sparse:
            twins.append(our_scores(name, rows, seed, as_sparse=True))
        if seed + 1 in (FIRST_SEEDS, ALL_SEEDS):
            verdicts = [judge(f"{name} on {kind}", ours, theirs)]
            if twins:
                verdicts.append(judge(f"{name} on {kind}, sparse", twins, ours))
            if not any(verdict.is_worse.any() for verdict in verdicts):
                break
    return verdicts


def _or_failure(name, kind):
    try:
        return run_cells(name, kind)
    except Exception as reason:  # one refusal must not hide the other cells
        worst = np.full(len(METRICS), -1.0)
        return [Verdict(f"{name} on {kind} raised {reason!r}", worst, 0 * worst, 0 * worst)]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--slice", type=int, help="run a random share of the cells, by this seed")
    parser.add_argument("--verbose", action="store_true", help="print the passing cells too")
    parser.add_argument("parts", nargs="*", help="run the cells whose name has one of these")
    options = parser.parse_args()
    cells = [
        (name, kind)
        for kind, name in product(KINDS, PEERS)
        if any(part in f"{name} on {kind}" for part in options.parts or [""])
    ]
    if options.slice is not None:
        is_drawn = np.random.default_rng(options.slice).random(len(cells)) < SLICE_SHARE
        cells = [cell for cell, drawn in zip(cells, is_drawn, strict=True) if drawn]
    jobs = (joblib.delayed(_or_failure)(*cell) for cell in cells)
    n_passed = n_failed = 0
    for verdicts in joblib.Parallel(-1, return_as="generator_unordered", batch_size=1)(jobs):
        for verdict in verdicts:
            has_failed = bool(verdict.is_worse.any())
            n_passed, n_failed = n_passed + (not has_failed), n_failed + has_failed
            if has_failed or options.verbose:
                print("FAILED" if has_failed else "passed", verdict, flush=True)
    print(f"quality: {n_passed} passed, {n_failed} failed")
    return int(n_failed > 0 or n_passed == 0)


if __name__ == "__main__":
    sys.exit(main())
