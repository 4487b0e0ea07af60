"""Each way in which a host can limit the threads."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity

import fastcls
from fastcls.estimators.common import members
from fastcls.runtime.parallel import threads
from fastcls.runtime.parallel.threads import Threads

X = np.random.default_rng(0).normal(size=(3000, 20))
y = X[:, :3].argmax(axis=1)
pytestmark = pytest.mark.skipif(Threads().allowed() < 2, reason="it takes two threads to tell")


def work(model=None):
    (model or fastcls.KNeighborsClassifier()).fit(X, y).predict(X)


def test_all_cores_by_default(pool_sizes):
    work()
    assert max(pool_sizes) > 1


def test_omp_num_threads_is_read_at_the_start(python, monkeypatch):
    code = "from fastcls.runtime.parallel.threads import Threads; print(Threads().allowed())"
    assert python(code, OMP_NUM_THREADS=1) == "1"
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as a Dask cluster does to its client
    assert Threads().allowed() > 1


def test_omp_num_threads_holds_unless_n_jobs_is_a_number(pool_sizes, monkeypatch):
    monkeypatch.setattr(threads, "_OPENMP", "1")
    work()
    assert max(pool_sizes) == 1
    work(fastcls.KNeighborsClassifier(n_jobs=2))
    assert max(pool_sizes) == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_a_new_affinity_holds(pool_sizes):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        work()
    finally:
        os.sched_setaffinity(0, cores)
    assert max(pool_sizes) == 1


@pytest.mark.parametrize(
    "model",
    [
        fastcls.DANNClassifier(n_jobs=1),
        fastcls.OneVsRestClassifier(fastcls.SVC(), n_jobs=1),
        fastcls.BaggingClassifier(fastcls.KNeighborsClassifier(), 2, n_jobs=1),
        fastcls.AdaBoostClassifier(fastcls.LogisticRegression(), n_estimators=2, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_n_jobs_holds_in_every_step_and_member(model, pool_sizes):
    work(model)
    assert max(pool_sizes) == 1


def test_joblibs_limit_holds(pool_sizes, monkeypatch):
    monkeypatch.setattr(members, "Parallel", None)
    with joblib.parallel_config(n_jobs=1):
        work()
        work(fastcls.OneVsOneClassifier(GaussianNB()))
    assert max(pool_sizes) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("wrapper", [fastcls.OneVsRestClassifier, fastcls.BaggingClassifier])
def test_the_multiprocessing_backend(wrapper):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert wrapper(GaussianNB()).fit(X, y).score(X, y) > 0.8


def test_threads_leave_the_warning_filters_alone():
    model = fastcls.MAPClassifier([stats.norm(), stats.norm(1), stats.norm(2)]).fit(X, y)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.predict, [X] * 40))
    assert warnings.filters == before


def test_a_density_that_was_fitted_to_a_frame_gets_one():
    frame = pd.DataFrame(X[:90, :2], columns=["a", "b"])
    densities = [KernelDensity().fit(frame[y[:90] == c]) for c in range(3)]
    assert fastcls.MAPClassifier(densities).fit(frame, y[:90]).score(frame, y[:90]) > 0.6
