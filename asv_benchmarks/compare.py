"""Print the table of ratios: python -m asv_benchmarks.compare [part of a workload's name ...]"""

import logging
import sys
import time
import tracemalloc
import warnings

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from fastcls.runtime.compiler.target import HAS_BYTE_DOT

from .datasets import MissingData
from .limits import limit
from .timing import best_time, duration, on_threads, table_row
from .workloads import WORKLOADS

HEADINGS = (
    "Work",
    "Ours",
    "Fastest peer",
    "Ratio",
    "Goal",
    "Quality, ours / peer",
    "Threads",
    "Memory",
    "Limit",
)


def measure(workload, data, prepare, to_beat=float("inf")):
    """Seconds and quality. A peer whose first call is far behind another's best is not repeated."""
    call = prepare(data)
    start = time.perf_counter()
    answer = call()
    first = time.perf_counter() - start
    quality = workload.quality(data, answer)
    del answer
    if first > 1 + 1.5 * to_beat:
        return first, quality
    return min(first, best_time(call, 1 if first > 2 else 3)), quality


def traced(workload, data, call):
    """Peak bytes beyond the input, all of them NumPy's and so traced, and the quality."""
    small = data.head(3000, 100)
    workload.ours(data if workload.peers else small)()  # compiles
    tracemalloc.start()
    answer = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, workload.quality(data, answer)


def compare(name, workload):
    data = workload.data()
    call, bound = workload.ours(data), ""
    peak, quality = traced(workload, data, call)
    ours = best_time(call, 3 if workload.peers else 1)
    best = float("inf"), None, None
    for peer, prepare in workload.peers.items():
        best = min(best, (*measure(workload, data, prepare, best[0]), peer))
    if workload.demand and HAS_BYTE_DOT:  # the demands count 8-bit products
        resource, amount = workload.demand(data)
        bound = f"{amount / ours / limit(resource):.0%} of {resource}"
    return (
        name,
        duration(ours),
        f"{best[2]}: {duration(best[0])}" if workload.peers else "",
        f"**{best[0] / ours:.1f}x**" if workload.peers else "",
        f"{workload.goal:g}x" if workload.peers else "",
        f"{quality:.6g} / {best[1]:.6g}" if workload.peers else f"{quality:.6g}",
        f"{best_time(on_threads(call, 1), 2) / ours:.2f}x" if ours < 3 else "",
        f"{peak / 1e6:.1f} MB",
        bound,
    )


def main(parts):
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore", ConvergenceWarning)  # some rows fix the number of epochs
    names = [name for name in WORKLOADS if not parts or any(part in name for part in parts)]
    for cells in HEADINGS, ["---"] * len(HEADINGS):
        print(table_row(*cells))
    for name in tqdm(names, disable=None, leave=False):
        try:
            tqdm.write(table_row(*compare(name, WORKLOADS[name])))
            sys.stdout.flush()
        except MissingData as reason:
            tqdm.write(f"Skipped {name}: {reason}", sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
