"""What a host program may do to every estimator. tests/test_survival.py runs each in a process."""

import gc
import hashlib
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import psutil
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

import fastcls
from tests.models import ESTIMATORS, TRANSFORMERS, outputs

warnings.simplefilter("ignore", ConvergenceWarning)

MODELS = ESTIMATORS + TRANSFORMERS
X, y = make_classification(6000, 12, n_informative=8, n_classes=3, class_sep=2, random_state=0)
# These take time with the square of the rows, or more.
SLOW = "GaussianProcessClassifier", "MAPClassifier", "KNeighborsTransformer"


def name_of(model):
    return type(model).__name__


def fitted(model, n_rows=6000):
    n_rows = min(n_rows, 400) if name_of(model) in SLOW else n_rows
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(model).fit(X[:n_rows], y[:n_rows])


def bits(model):
    values = outputs(model, X[:1000])
    if name_of(model) == "GaussianProcessClassifier":  # LAPACK's threads change its rounding
        values = values.round(4)
    return name_of(model), hashlib.sha256(values.tobytes()).hexdigest()


def fresh_bits(model):
    return bits(fitted(model))


def threads_and_forks():
    """In a program that uses Numba's own threads too."""
    assert numba.njit(parallel=True)(lambda x: x.sum())(y) == y.sum()
    blas, expected = threadpool_info()[0], list(map(fresh_bits, MODELS))
    assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh_bits, 2 * MODELS)) == 2 * expected
        for model, own in zip(map(fitted, MODELS), expected, strict=True):
            assert set(pool.map(bits, [model] * 4)) == {own}  # its first predictions, at once
        busy = pool.map(fresh_bits, MODELS)
        time.sleep(0.2)
        if (child := os.fork()) == 0:
            signal.alarm(120)
            os._exit(list(map(fresh_bits, MODELS)) != expected)
        assert list(busy) == expected
    assert threadpool_info()[0] == blas
    assert os.waitpid(child, 0)[1] == 0


def joblib_backends():
    expected = list(map(fresh_bits, MODELS))
    for backend in "threading", "loky", "multiprocessing":
        jobs = map(joblib.delayed(fresh_bits), MODELS)
        assert joblib.Parallel(2, backend=backend)(jobs) == expected


def thread_counts():
    joblib.cpu_count = lambda: 5  # more threads than this machine may have cores
    for model in MODELS:
        found = {fresh_bits(clone(model).set_params(n_jobs=count)) for count in (1, 2, 5)}
        assert len(found) == 1, found
    assert fitted(MODELS[0])._threads().size == 5


def many_calls():
    process = psutil.Process()
    for model in MODELS:
        model = fitted(model, 100)
        call = getattr(model, "predict", None) or model.transform
        sizes = []
        for n_calls, n_fits in (100, 2), (5000, 10), (5000, 10):
            for _ in range(n_calls):
                call(X[:1])
            for _ in range(n_fits):
                outputs(fitted(model, 100), X[:1])
            gc.collect()
            sizes.append(process.memory_info().rss)
        assert np.diff(sizes).min() < 2**19, (model, sizes)  # a leak would show in both


def interrupted(call):
    """Whether Ctrl-C arrives while `call` is repeated."""
    threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        while True:
            call()


def ctrl_c():
    for model in map(fitted, MODELS):
        expected, rows = bits(model), slice(400 if name_of(model) in SLOW else None)
        interrupted(lambda model=model, rows=rows: model.fit(X[rows], y[rows]))
        interrupted(lambda model=model: outputs(model, X))
        assert bits(model) == fresh_bits(model) == expected


def memory_cap():
    """Jobs that need many gigabytes, in a process that may map two more."""
    process, rows = psutil.Process(), np.random.default_rng(0).normal(size=(200_000, 2))
    labels, wide = np.arange(len(rows)), rows.reshape(10, -1)
    jobs = [
        lambda: fastcls.kernels.gram_matrix(rows[:25_000]),
        lambda: fastcls.kernels.nearest_neighbors(rows, rows, 2000),
        lambda: fastcls.kernels.class_moments(wide, labels[:10], full=True),
        lambda: fastcls.GaussianProcessClassifier().fit(rows[:20_000], labels[:20_000] % 2),
        lambda: fastcls.SVC().fit(rows, labels % 2000),
        lambda: fastcls.SVC(cache_size=9000).fit(rows, labels % 2),
        lambda: fastcls.MLPClassifier((20_000, 20_000)).fit(X, y),
        lambda: fastcls.FlexibleDiscriminantAnalysis(degree=9).fit(X, y),
        lambda: fastcls.DecisionTreeClassifier().fit(rows, labels % 20_000),
        lambda: fastcls.HistGradientBoostingClassifier().fit(rows, labels % 20_000),
        lambda: linear.predict_proba(rows),
        lambda: quadratic.predict_proba(rows),
        lambda: prototypes.decision_function(rows),
    ]
    linear = fastcls.LinearDiscriminantAnalysis().fit(rows, labels % 50_000)
    quadratic = fastcls.QuadraticDiscriminantAnalysis().fit(rows, labels % 2000)
    prototypes = fastcls.KMeansPrototypeClassifier(1).fit(rows[:4000], labels[:4000] % 2000)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**31, psutil.RLIM_INFINITY))
    for job in jobs:
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB of memory, but only [012]\."):
            job()
