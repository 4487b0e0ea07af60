"""Large data: python -m asv_benchmarks.growth [giant]

Without an argument: what ten times the rows cost, and the longest wait that Ctrl-C would have.
"giant" fits an array of more than 2^31 cells, which takes 9 GB and up to 8 GB more.
"""

import signal
import sys
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import fastcls

from .datasets import standardised, synthetic
from .timing import duration, seconds_of, table_row

# Rows, and settings that fix the number of passes. The last few need more than linear time.
MODELS = {
    "KNeighborsClassifier": (100_000, {}),
    "DANNClassifier": (100_000, {}),
    "LinearSVC": (100_000, {}),
    "GolubClassifier": (100_000, {}),
    "KMeansPrototypeClassifier": (100_000, {"max_iter": 20, "random_state": 0}),
    "LVQClassifier": (100_000, {"max_iter": 3, "random_state": 0}),
    "Perceptron": (100_000, {"max_iter": 5, "tol": None}),
    "LogisticRegression": (100_000, {}),
    "MLPClassifier": (100_000, {"max_iter": 2}),
    "LinearDiscriminantAnalysis": (100_000, {}),
    "QuadraticDiscriminantAnalysis": (100_000, {}),
    "FlexibleDiscriminantAnalysis": (30_000, {}),
    "PenalizedDiscriminantAnalysis": (100_000, {}),
    "GaussianMixtureClassifier": (100_000, {"max_iter": 5, "tol": 0, "random_state": 0}),
    "ParzenClassifier": (30_000, {}),
    "RangeScaler": (100_000, {}),
    "CorrelationFilter": (100_000, {}),
    "FeatureSelector": (30_000, {}),
    "DecisionTreeClassifier": (100_000, {}),
    "BaggingClassifier": (100_000, {"n_estimators": 2}),
    "RandomForestClassifier": (100_000, {"n_estimators": 4}),
    "AdaBoostClassifier": (100_000, {"n_estimators": 10}),
    "HistGradientBoostingClassifier": (100_000, {"max_iter": 10}),
    "SVC": (7_000, {}),
    "KernelPerceptron": (7_000, {"max_iter": 3, "tol": None}),
    "KNeighborsClassifierCV": (10_000, {}),
    "GaussianProcessClassifier": (500, {}),
}


def _use(model, X):
    return (getattr(model, "predict", None) or model.transform)(X)


def _watch(call):
    """The peak of allocated bytes, and the longest time in which no signal was handled."""
    beats = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: beats.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return peak, np.diff([*beats, time.perf_counter()]).max()


def tenfold(name, n_rows, settings, data):
    model, costs = getattr(fastcls, name)(**settings), []
    for part in data.head(n_rows), data.head(10 * n_rows):

        def call(part=part):
            return _use(model.fit(part.X, part.y), part.X_test)

        if not costs:
            call()  # compiles
        peak, wait = _watch(call)
        costs.append((seconds_of(call), peak))
    (time_before, peak_before), (seconds, peak) = costs
    return table_row(
        name,
        f"{10 * n_rows:,}",
        f"{duration(seconds)}, {seconds / time_before:.0f}x",
        f"{peak / 1e6:.0f} MB, {peak / peak_before:.0f}x",
        f"{wait:.2f} s",
    )


def giant():
    """Class 2 lies wholly past cell 2^31, where a 32-bit offset would miss it."""
    block = np.random.default_rng(0).standard_normal((2**14, 256), np.float32)
    block[1::2, :8] += 4
    X, y = np.tile(block, (2**9 + 1, 1)), np.arange(2**23 + 2**14) % 2
    X[2**23 :, 8:16] += 8
    y[2**23 :] = 2
    probes = np.r_[:50, len(y) - 50 : len(y)]
    for model in (
        fastcls.LinearDiscriminantAnalysis(),
        fastcls.QuadraticDiscriminantAnalysis(),
        fastcls.GolubClassifier(),
        fastcls.LogisticRegression(max_iter=4),
        fastcls.LinearSVC(max_iter=3),
        fastcls.Perceptron(max_iter=1, average=True),
        fastcls.MLPClassifier(8, max_iter=1, random_state=0),
        fastcls.DecisionTreeClassifier(max_depth=4),
        fastcls.HistGradientBoostingClassifier(max_iter=2, max_depth=2, early_stopping=False),
    ):
        start = time.perf_counter()
        is_right = model.fit(X, y).predict(X) == y
        seconds = time.perf_counter() - start
        print(
            table_row(type(model).__name__, duration(seconds), f"{is_right[2**23 :].mean():.4f}"),
            flush=True,
        )
    found = fastcls.kernels.nearest_neighbors(X, X[probes], 1)[1][:, 0]
    print(table_row("nearest_neighbors", "", f"{np.mean(found == probes):.4f}"))


def main(arguments):
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments == ["giant"]:
        print(table_row("Estimator", "Fit and predict", "Accuracy past cell 2^31"))
        print(table_row(*["---"] * 3))
        return giant()
    data = standardised(synthetic(1_000_000, 2_000, 24))
    print(table_row("Estimator", "Rows", "Time, growth", "Peak memory, growth", "Longest wait"))
    print(table_row(*["---"] * 5))
    for name in arguments or MODELS:
        print(tenfold(name, *MODELS[name], data), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
