"""Fill the compile cache by taking each default path once."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

import fastcls
from fastcls.kernels import gram_matrix
from fastcls.kernels.checks import as_rows
from fastcls.kernels.neighbors.index import METHODS, NeighborIndex
from fastcls.runtime import cache
from fastcls.runtime.threads import Team, compile_driver


def _use(name: str, X: Any, y: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = getattr(fastcls, name)().fit(X, y)
    for method in "predict", "predict_proba", "decision_function", "transform":
        if hasattr(model, method):
            getattr(model, method)(X)
            getattr(model, method)(X[:1])


def _steps(dtype: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    random = np.random.default_rng(0)
    X, large, wide = (
        as_rows(random.normal(size=shape).astype(dtype), "X")
        for shape in ((300, 10), (2000, 64), (300, 900))
    )
    for method in METHODS:
        yield f"neighbours by {method}", partial(NeighborIndex(X).search, X, 5, Team(), method)
    for kernel in "linear", "poly", "rbf", "sigmoid":
        yield f"{kernel} kernel", partial(gram_matrix, X[:50], kernel=kernel)
    yield "large rbf kernel", partial(gram_matrix, large)
    outliers, either = np.r_[large[:-1], 50 * large[-1:]], [X, csr_array(X)]
    cases = {
        "KNeighborsClassifierCV": [X],
        "DANNClassifier": [X],
        "SVC": [X, large, large.round(), outliers],
        "LinearSVC": [*either, wide, csr_array(wide)],
        "GolubClassifier": [wide],
        "LVQClassifier": [X],
        "Perceptron": either,
        "KernelPerceptron": [X],
        "LogisticRegression": [*either, wide, csr_array(wide)],
        "MLPClassifier": [X],
        "LinearDiscriminantAnalysis": [X, wide],
        "QuadraticDiscriminantAnalysis": [X, wide],
        "FlexibleDiscriminantAnalysis": [X, large],
        "GaussianMixtureClassifier": [X],
        "ParzenClassifier": [X, large],
        "RangeScaler": [X],
        "CorrelationFilter": [X, wide],
        "FeatureSelector": [X],
        "DecisionTreeClassifier": [X, large],
        "RandomForestClassifier": [X],
        "AdaBoostClassifier": [X],
        "HistGradientBoostingClassifier": [X],
        "GaussianProcessClassifier": [X],
    }
    for name, sets in cases.items():
        for rows, n_classes in product(sets, (2, 3)):
            yield name, partial(_use, name, rows, np.arange(rows.shape[0]) % n_classes)


def run() -> None:
    steps: list[tuple[str, Callable[[], Any]]] = [("threads", compile_driver)]
    steps += [
        (f"{name}, {dtype}", step)
        for dtype in ("float32", "float64")
        for name, step in _steps(dtype)
    ]
    for name, step in (bar := tqdm(steps, unit="step")):
        bar.set_postfix_str(name)
        step()
    if not any(cache.FOLDER.glob("fastcls.*")):
        raise SystemExit(
            f"Cannot write to {cache.FOLDER}: set NUMBA_CACHE_DIR to a writable folder."
        )
    print(f"The kernels are cached in {cache.FOLDER}")
