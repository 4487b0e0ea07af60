"""Print speed-ups by thread count: python -m asv_benchmarks.scaling [a workload's name ...]"""

import sys
import warnings

from sklearn.exceptions import ConvergenceWarning

from fastcls.runtime.parallel.threads import available_threads

from .timing import best_time, duration, on_threads, table_row
from .workloads import WORKLOADS

HEADLINES = (
    "kNN 100k x 128, float32",
    "kNN 500k x 6",
    "DANN predict 20k x 16",
    "RBF 10k x 10k x 32, float32",
    "SVC RBF 30k x 32, fit",
    "SVC RBF 30k x 32, predict",
    "LinearSVC 200k x 50, 5 classes, fit",
    "k-means prototypes 200k x 32, 20 a class, fit",
    "Perceptron 500k x 50, fit",
    "Logistic 500k x 50, fit",
    "MLP 500k x 50, fit",
    "LDA 500k x 50, fit",
    "QDA 500k x 50, predict",
    "Mixtures 200k x 20, 4 a class, fit",
    "Parzen 50k x 16, predict_proba",
    "Tree 100k x 32, fit",
    "Forest 100k x 32, fit",
    "Forest 100k x 32, predict",
    "AdaBoost 100k x 32, fit",
    "Boosting 300k x 32, fit",
)


def main(names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # some rows fix the number of epochs
    counts = [2**power for power in range(1, available_threads().bit_length())]
    print(table_row("Work", "One thread", *map(str, counts)))
    print(table_row(*["---"] * (len(counts) + 2)))
    for name in names or HEADLINES:
        call = WORKLOADS[name].ours(WORKLOADS[name].data())
        call()
        alone, *times = (best_time(on_threads(call, n), 2, 0.3) for n in (1, *counts))
        ratios = (f"{alone / seconds:.1f}x" for seconds in times)
        print(table_row(name, duration(alone), *ratios), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
