"""Fitting and querying the binary members of an ensemble, which may be anyone's classifiers."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter, validate_data

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.validation import check_labels
from fastcls.kernels.data.types import Matrix
from fastcls.runtime import Loop, Result

_WORTH_PROCESSES = 4.0  # seconds of work left: starting workers takes one or two


def rows_of(estimator: BaseEstimator, X: Matrix, rows: np.ndarray | None) -> Any:
    """Some training rows; for a pairwise estimator, the same columns too."""
    return X if rows is None else columns_for(estimator, _safe_indexing(X, rows), rows)


def columns_for(estimator: BaseEstimator, X: Matrix, rows: np.ndarray | None) -> Any:
    is_pairwise = rows is not None and get_tags(estimator).input_tags.pairwise
    return _safe_indexing(X, rows, axis=1) if is_pairwise else X


def fit_weighted(
    estimator: BaseEstimator,
    X: np.ndarray,
    y: np.ndarray | None,
    weights: np.ndarray,
    may_ignore: bool = False,
) -> Any:
    """Fit anyone's estimator. One that takes no weights can still leave out rows of weight 0."""
    arguments = (X,) if y is None else (X, y)
    if (weights != 1).any() and has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(*arguments, sample_weight=weights)
    elif np.ptp(weights[weights > 0]) and not may_ignore:
        raise ValueError(f"{type(estimator).__name__} cannot take unequal sample weights.")
    else:
        estimator.fit(*(arguments if weights.all() else (a[weights > 0] for a in arguments)))
    return estimator


def seeded(estimator: BaseEstimator, seed: int) -> Any:
    """A clone whose every `random_state`, at any depth, is the seed."""
    names = [name for name in estimator.get_params() if name.rpartition("__")[2] == "random_state"]
    return clone(estimator).set_params(**dict.fromkeys(names, int(seed)))


def takes_what(tags: Any, member: BaseEstimator) -> Any:
    """An ensemble's tags, with the kinds of input that its member takes."""
    for name in "sparse", "allow_nan", "positive_only":
        setattr(tags.input_tags, name, getattr(get_tags(member).input_tags, name))
    return tags


def check_for_members(ensemble: Any, X: Matrix, *y: ArrayLike) -> Any:
    """X as an array, CSR or CSC, whose values the members check. With y it is for training."""
    kinds = {"accept_sparse": ["csr", "csc"], "allow_nd": True, "ensure_all_finite": False}
    checked = validate_data(ensemble, X, *y, reset=bool(y), dtype=None, **kinds)
    return (checked[0], check_labels(checked[1])) if y else checked


def confidence(member: BaseEstimator, X: Matrix) -> np.ndarray:
    """A member's signed confidence in label 1."""
    if hasattr(member, "decision_function") and not is_regressor(member):
        return np.ravel(member.decision_function(X))
    if hasattr(member, "predict_proba"):
        return 2 * member.predict_proba(X)[:, 1] - 1
    return 2.0 * np.ravel(member.predict(X)) - 1


def _configured(config: dict[str, object], job: Callable[[], Result], _: Loop) -> Result:
    with config_context(**config):  # each thread has its own
        return job()


def _in_processes(jobs: Iterator[Callable[[], Result]], n_processes: int) -> Iterable[Result]:
    can_stream = joblib.parallel.get_active_backend()[0].supports_return_generator
    pool = Parallel(n_processes, return_as="generator" if can_stream else "list")
    return pool(delayed(job)() for job in jobs)


def run_jobs(
    estimator: BaseEstimator, jobs: Iterator[Callable[[], Result]], count: int, loop: Loop
) -> list[Result]:
    """The results of jobs that each fit a copy of the estimator.

    Our own kernels release the GIL, so they share threads. Others go to joblib's processes, which
    limits the threads inside each: libsvm and liblinear share one random state between threads.
    """
    is_chosen = joblib.parallel.get_active_backend()[1] is not None  # by a joblib.parallel_config
    if isinstance(estimator, Estimator) and not is_chosen:
        return loop.each(partial(_configured, get_config()), jobs, count)
    started, size = time.perf_counter(), loop.threads.allowed()
    results = [next(jobs)()]
    is_long = (time.perf_counter() - started) * (count - 1) > _WORTH_PROCESSES
    is_shared = size > 1 and (is_chosen or is_long)
    for result in _in_processes(jobs, size) if is_shared else (job() for job in jobs):
        results.append(result)
        loop.report(len(results) / count)
    return results
