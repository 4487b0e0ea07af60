"""python -m asv_benchmarks.sweep [part of a method's name ...] [--cases NAME ...] [--cells FILE]"""

import argparse
import csv
import logging
import os
import time
import warnings
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..datasets import MissingData
from ..timing import duration, seconds_of, table_row
from .cases import CASES
from .methods import METHODS


class Cell(NamedTuple):
    method: str
    case: str
    interface: str
    ours: float
    theirs: float
    peer: str
    accuracy_gain: float  # of `predict`, over that peer's

    @property
    def ratio(self):
        return self.theirs / self.ours


def measure(contender, data, is_ours=False):
    """Each interface's best time, and the accuracy. Slow calls of a peer are not repeated."""
    time.sleep(0.12)  # lets the last library's threads stop spinning
    best, accuracy = {}, np.nan
    for interface, call in contender(data):
        start = time.perf_counter()
        answer = call()
        times = [time.perf_counter() - start]
        if interface == "predict":
            accuracy = np.mean(answer == data.y_test)
        while (is_ours and len(times) < 2) or sum(times) < (0.2 if len(times) < 3 else 0.02):
            times.append(seconds_of(call))
        best[interface] = min(times)
    return best, accuracy


def cells_of(name, case):
    method = METHODS[name]
    data, peers = CASES[case](method.n_rows), {}
    ours, accuracy = measure(method.ours, data, is_ours=True)
    for peer, contender in method.peers.items():
        try:
            peers[peer] = measure(contender, data)
        except (ValueError, np.linalg.LinAlgError):  # it refuses this data
            continue
    for interface, seconds in ours.items():
        offers = [
            (times[interface], peer, accuracy - theirs)
            for peer, (times, theirs) in peers.items()
            if interface in times
        ]
        if offers:
            yield Cell(name, case, interface, seconds, *min(offers))


def summary(name, cells):
    ratios, worst = np.array([cell.ratio for cell in cells]), min(cells, key=lambda c: c.ratio)
    return table_row(
        name,
        str(len(cells)),
        f"**{geometric_mean(ratios):.1f}x**",
        f"{np.mean(ratios >= 2):.0%}",
        str(np.sum(ratios < 1)),
        f"{worst.ratio:.1f}x: {worst.interface}, {worst.case} "
        f"({duration(worst.ours)}; {worst.peer} {duration(worst.theirs)})",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=[""])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--cells", default=os.devnull, help="write each cell to this CSV file")
    options, everything = parser.parse_args(), []
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print(table_row("Method", "Cells", "Geometric mean", "At 2x", "Slower", "Worst cell"))
    print(table_row(*["---"] * 6))
    with open(options.cells, "w", buffering=1, newline="") as file:
        (writer := csv.writer(file)).writerow(Cell._fields)
        for name in (name for name in METHODS if any(part in name for part in options.parts)):
            cases, cells = METHODS[name].only or CASES, []
            cases = [c for c in cases if c in options.cases and c not in METHODS[name].skip]
            for case in tqdm(cases, name, disable=None, leave=False):
                try:
                    cells += cells_of(name, case)
                except MissingData as reason:
                    tqdm.write(f"Skipped {case}: {reason}")
            if cells:
                writer.writerows(cells)
                print(summary(name, cells), flush=True)
            everything += cells
    print(summary("**All**", everything))


if __name__ == "__main__":
    main()
