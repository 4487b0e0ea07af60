"""Fill the compile cache by taking each default path once."""

import warnings
from itertools import product
from typing import Any

import joblib
import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

import fastcls
from fastcls import kernels
from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.neighbors.index import METHODS, NeighborIndex
from fastcls.runtime import Threads
from fastcls.runtime.compiler import cache
from fastcls.runtime.parallel.pool import start_helpers
from fastcls.runtime.parallel.threads import available_threads

_MOST_PROCESSES = 8
# The kinds of data, beyond "small", on which an estimator takes another path. The slowest is first.
_KINDS = {
    "SVC": "large grid outlier sparse wide",
    "DecisionTreeClassifier": "large",
    "HistGradientBoostingClassifier": "",
    "MLPClassifier": "sparse",
    "LogisticRegression": "wide sparse many",
    "LinearSVC": "wide sparse",
    "KNeighborsClassifier": "sparse",
    "Perceptron": "sparse",
    "LinearDiscriminantAnalysis": "wide",
    "QuadraticDiscriminantAnalysis": "wide",
    "FlexibleDiscriminantAnalysis": "large",
    "ParzenClassifier": "large",
    "CorrelationFilter": "wide",
    "DANNClassifier": "large",
    "KNeighborsClassifierCV": "",
    "GolubClassifier": "",
    "LVQClassifier": "",
    "KernelPerceptron": "",
    "GaussianMixtureClassifier": "",
    "GaussianProcessClassifier": "",
    "RangeScaler": "columns",
    "FeatureSelector": "",
    "RandomForestClassifier": "",
    "AdaBoostClassifier": "",
}


def _rows(kind: str, dtype: str) -> Any:
    shape = {"small": (300, 10), "many": (300, 10), "wide": (300, 900), "sparse": (300, 900)}
    rows = np.random.default_rng(0).normal(size=shape.get(kind, (2000, 64))).astype(dtype)
    rows[-1] *= 50 if kind == "outlier" else 1
    if kind == "sparse":
        return csr_array(rows * (rows > 1))
    if kind == "columns":
        return np.asfortranarray(rows)
    return as_dtype(rows.round() if kind == "grid" else rows, dtype)


def _use_estimator(name: str, dtype: str) -> None:
    for kind, n_classes in product(["small", *_KINDS[name].split()], (2, 3)):
        rows = _rows(kind, dtype)
        labels = np.arange(rows.shape[0]) % (n_classes + 30 * (kind == "many"))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = getattr(fastcls, name)().fit(rows, labels)
        for method in "predict", "predict_proba", "decision_function", "transform":
            if hasattr(model, method):
                getattr(model, method)(rows)
                getattr(model, method)(rows[:1])


def _use_kernels(dtype: str) -> None:
    small, large = _rows("small", dtype), _rows("large", dtype)
    start_helpers(1)
    as_dtype(np.asfortranarray(large), dtype, threads=Threads())
    for method, k in product(METHODS, (5, 50)):
        NeighborIndex(small).search(small, k, Threads(), method)
    for kernel in "linear", "poly", "rbf", "sigmoid":
        kernels.gram_matrix(small[:50], kernel=kernel)
    kernels.gram_matrix(large)


def run() -> None:
    dtypes = "float64", "float32"
    jobs = [joblib.delayed(_use_kernels)(dtype) for dtype in dtypes]
    jobs += [joblib.delayed(_use_estimator)(*job) for job in product(_KINDS, dtypes)]
    size = min(available_threads(), _MOST_PROCESSES)
    pool = joblib.Parallel(size, batch_size=1, return_as="generator_unordered")
    list(tqdm(pool(jobs), total=len(jobs), unit="step"))
    if not any(cache.FOLDER.glob("fastcls.*")):
        raise SystemExit(
            f"Cannot write to {cache.FOLDER}: set NUMBA_CACHE_DIR to a writable folder."
        )
    print(f"The kernels are cached in {cache.FOLDER}")
