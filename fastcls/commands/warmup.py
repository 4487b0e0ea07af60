"""Fill the compile cache by taking each default path once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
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
    for name in fastcls.__all__:
        yield name, partial(_fit_and_predict, getattr(fastcls, name)(), X, y)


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
