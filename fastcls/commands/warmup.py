"""Fill the compile cache by taking each default path once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from tqdm import tqdm

import fastcls
from fastcls.kernels import gram_matrix
from fastcls.kernels.checks import as_rows
from fastcls.kernels.neighbors.index import METHODS, NeighborIndex
from fastcls.runtime import cache
from fastcls.runtime.threads import Team, compile_driver


def _fit_and_predict(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    model.fit(X, y).predict(X)


def _steps(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Callable[[], Any]]]:
    for method in METHODS:
        yield f"neighbours by {method}", partial(NeighborIndex(X).search, X, 5, Team(), method)
    for kernel in "linear", "poly", "rbf", "sigmoid":
        yield f"{kernel} kernel", partial(gram_matrix, X[:50], kernel=kernel)
    yield "large rbf kernel", partial(gram_matrix, X)
    for name in "KNeighborsClassifierCV", "DANNClassifier", "GolubClassifier":
        yield name, partial(_fit_and_predict, getattr(fastcls, name)(), X, y)
    yield "finite check", partial(as_rows, np.zeros((2**10, 2**9), X.dtype), "X")
    random = np.random.default_rng(0)
    large = random.normal(size=(2000, 64)).astype(X.dtype)
    outliers = np.r_[large[:-1], 50 * large[-1:]]
    sets = {
        "small": X,
        "large": large,
        "pixels": large.round(),
        "outliers": outliers,
        "few outliers": outliers[-300:],
    }
    for name, rows in sets.items():
        yield (
            f"SVC, {name}",
            partial(_fit_and_predict, fastcls.SVC(), rows, np.arange(len(rows)) % 3),
        )
    wide = random.normal(size=(len(X), 700)).astype(X.dtype)
    for name, rows in {
        "narrow": X,
        "wide": wide,
        "sparse": csr_array(X),
        "wide sparse": csr_array(wide),
    }.items():
        for labels in y, y == 0:
            yield f"LinearSVC, {name}", partial(_fit_and_predict, fastcls.LinearSVC(), rows, labels)


def run() -> None:
    X, y = np.random.default_rng(0).normal(size=(300, 10)), np.arange(300) % 3
    steps: list[tuple[str, Callable[[], Any]]] = [("threads", compile_driver)]
    for dtype in "float32", "float64":
        steps += [
            (f"{name}, {dtype}", step) for name, step in _steps(as_rows(X.astype(dtype), "X"), y)
        ]
    for name, step in (bar := tqdm(steps, unit="step")):
        bar.set_postfix_str(name)
        step()
    if not any(cache.FOLDER.glob("fastcls.*")):
        raise SystemExit(
            f"Cannot write to {cache.FOLDER}: set NUMBA_CACHE_DIR to a writable folder."
        )
    print(f"The kernels are cached in {cache.FOLDER}")
