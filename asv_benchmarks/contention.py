"""Fits beside a busy process on every core: python -m asv_benchmarks.contention [a name ...]

A fair scheduler leaves a fit half of each core, so twice the quiet time is the most that is due.
"""

import subprocess
import sys
import warnings
from contextlib import ExitStack, contextmanager
from statistics import median

from sklearn.exceptions import ConvergenceWarning

from fastcls.runtime.parallel.threads import available_threads

from .timing import duration, seconds_of, table_row
from .workloads import WORKLOADS

FITS = (
    "kNN 100k x 32, float32",
    "SVC RBF 30k x 32, fit",
    "k-means prototypes 200k x 32, 20 a class, fit",
    "Logistic 500k x 50, fit",
    "MLP 500k x 50, fit",
    "Mixtures 200k x 20, 4 a class, fit",
    "Tree 100k x 32, fit",
    "Forest 100k x 32, fit",
    "Boosting satimage, fit",
)


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for _ in range(available_threads()):
            process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(process)
            stack.callback(process.kill)
        yield


def main(names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # some rows fix the number of epochs
    print(table_row("Work", "Quiet", "Busy", "Slowed by"))
    print(table_row(*["---"] * 4))
    for name in names or FITS:
        call = WORKLOADS[name].ours(WORKLOADS[name].data())
        call()
        quiet = median(seconds_of(call) for _ in range(3))
        with busy_cores():
            busy = median(seconds_of(call) for _ in range(3))
        print(table_row(name, duration(quiet), duration(busy), f"{busy / quiet:.1f}x"), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
