"""One model's scores on one draw of a kind of data."""

import inspect
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KernelDensity
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import fastcls
from fastcls.kernels.data import sparse_rows
from tests.quality.data import KINDS, Rows
from tests.quality.peers import PEERS, Peer, Scores

METRICS = "accuracy", "average precision", "minus log loss"  # more is better
_LEAST_PROBABILITY = 1e-4  # else a handful of zeros would decide the log loss
_LEAST_ROWS = 200  # that a cut leaves; a quarter are shared evenly, to keep rare classes
_MEMORY = joblib.Memory(Path(__file__).parents[2] / ".quality_cache", verbose=0)


def our_model(name):
    if name == "MAPClassifier":
        return fastcls.MAPClassifier(KernelDensity())
    if name.startswith(("OneVs", "OutputCode")):
        return Scores(getattr(fastcls, name)(fastcls.LinearSVC()))
    return getattr(fastcls, name)()


def _seeded(model, seed):
    names = [name for name in model.get_params() if name.endswith("random_state")]
    return clone(model).set_params(**dict.fromkeys(names, seed))


def _cut(rows, most, rng):
    if len(rows.y) <= most:
        return rows
    order, classes = rng.permutation(len(rows.y)), np.unique(rows.y)
    each = max(2, _LEAST_ROWS // 4 // len(classes))
    firsts = [order[rows.y[order] == c][:each] for c in classes]
    return rows.take(np.union1d(order[:most], np.concatenate(firsts)))


def draw(name, kind, seed):
    """Training and test rows, few enough for the peer. None if either side does not take them."""
    (training, test), peer = KINDS[kind].draw(seed), PEERS[name]
    tags, X = get_tags(our_model(name)).input_tags, training.X
    if not (tags.sparse if scipy.sparse.issparse(X) else tags.allow_nan or np.isfinite(X).all()):
        return None
    if X.shape[1] > peer.most_features or peer.exceptions.get(kind, peer.model) is None:
        return None
    most = min(peer.most_rows, max(_LEAST_ROWS, peer.most_cells * X.shape[0] // X.size))
    rng = np.random.default_rng(seed)
    return _cut(training, most, rng), _cut(test, max(most, 1000), rng)


def _fit(model, X, y, weights):
    if weights is None:
        return model.fit(X, y)
    if has_fit_parameter(model, "sample_weight"):
        return model.fit(X, y, sample_weight=weights)
    picks = np.repeat(np.arange(len(y)), np.rint(weights / np.median(weights)).astype(int))
    return model.fit(X[picks], y[picks])


def _measure(model, training, test):
    """In the order of METRICS, with NaN for what the model cannot give."""
    with warnings.catch_warnings(action="ignore"):
        _fit(model, *training)
        accuracy, precision, likelihood = np.mean(model.predict(test.X) == test.y), np.nan, np.nan
        truths = test.y[:, None] == model.classes_
        has_proba = hasattr(model, "predict_proba")
        if has_proba or hasattr(model, "decision_function"):
            values = (model.predict_proba if has_proba else model.decision_function)(test.X)
            values = np.c_[-values, values] if values.ndim == 1 else values
            is_rated = truths.any(axis=0)
            if len(is_rated) == 2:
                is_rated[truths.sum(axis=0).argmax()] = False  # rank the rarer class
            precision = average_precision_score(truths[:, is_rated], values[:, is_rated])
        if has_proba:
            likelihood = np.log(
                np.maximum((values * truths).sum(axis=1), _LEAST_PROBABILITY)
            ).mean()
    return np.array([accuracy, precision, likelihood])


@_MEMORY.cache(ignore=["model", "training", "test"])
def _measure_peer(key, model, training, test):
    return _measure(model, training, test)


def _key(model, rows):
    """Peers take most of the time, so their scores are kept for as long as none of this changes."""
    own = [kind for kind in type(model).__mro__ if kind.__module__ == Peer.__module__]
    sources = [inspect.getsource(part) for part in (_fit, _measure, *own)]
    return joblib.hash((sklearn.__version__, sources, repr(model), rows))


def _repeated(rows, most):
    """Each row as often as the median weight says, within a limit."""
    count = 1 if rows.weights is None else int(np.clip(np.median(rows.weights), 1, most))
    return rows.take(np.arange(len(rows.y)).repeat(count))


def peer_scores(name, kind, rows, seed):
    """A peer that takes no weights gets repeats of the rows."""
    peer = PEERS[name]
    rows = rows if peer.most_repeats == 1 else (_repeated(rows[0], peer.most_repeats), rows[1])
    for model in (
        _seeded(peer.exceptions.get(kind, peer.model), seed),
        peer.fallback,
        DummyClassifier(),
    ):
        if hasattr(model, "cv"):
            model.cv.random_state = seed
        with suppress(ValueError):
            return _measure_peer(_key(model, rows), model, *rows)


def our_scores(name, rows, seed, as_sparse=False):
    model = _seeded(our_model(name), seed)
    if as_sparse:
        rows = [Rows(scipy.sparse.csr_array(part.X), *part[1:]) for part in rows]
        with mock.patch.multiple(sparse_rows, _FEW_CELLS=0, _CELLS_A_VALUE=0):  # they stay sparse
            return _measure(model, *rows)
    return _measure(model, *rows)
