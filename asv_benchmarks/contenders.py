"""Ways to do a workload. Each takes the data and returns the call to time.

Peers are imported on use, so the table loads without them.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from importlib import import_module
from subprocess import PIPE
from types import SimpleNamespace

import numpy as np

import fastcls

from .datasets import MissingData


def build(path, parameters):
    module, name = path.rsplit(".", 1)
    return getattr(import_module(module), name)(**parameters)


def fit_and_predict(path, **parameters):
    def prepare(data):
        model = build(path, parameters)
        return lambda: model.fit(data.X, data.y).predict(data.X_test)

    return prepare


def fit(path, **parameters):
    def prepare(data):
        model = build(path, parameters)
        return lambda: model.fit(data.X, data.y)

    return prepare


def lvq_from_first_rows(path, **parameters):
    def prepare(data):
        picks = np.concatenate([np.flatnonzero(data.y == c)[:20] for c in np.unique(data.y)])
        return fit(path, init=(data.X[picks], data.y[picks]), **parameters)(data)

    return prepare


def _on_all_rows(method, path, **parameters):
    def prepare(data):
        model = build(path, parameters).fit(data.X, data.y)
        return lambda: getattr(model, method)(data.X_test)

    return prepare


def _on_each_row(method, path, **parameters):
    def prepare(data):
        model = build(path, parameters).fit(data.X, data.y)
        rows = [data.X_test[n : n + 1] for n in range(data.X_test.shape[0])]
        return lambda: np.concatenate([getattr(model, method)(row) for row in rows])

    return prepare


predict, predict_each_row = partial(_on_all_rows, "predict"), partial(_on_each_row, "predict")
transform, transform_each_row = (
    partial(_on_all_rows, "transform"),
    partial(_on_each_row, "transform"),
)
predict_proba = partial(_on_all_rows, "predict_proba")


def _vote(y, indices):
    n_classes = int(y.max()) + 1
    cells = y[indices] + n_classes * np.arange(len(indices))[:, None]
    votes = np.bincount(cells.ravel(), minlength=n_classes * len(indices))
    return votes.reshape(-1, n_classes).argmax(axis=1)


def faiss_neighbors(data):
    """faiss only has float32; the conversion is not timed."""
    import faiss

    X, queries = data.X.astype(np.float32), data.X_test.astype(np.float32)
    return lambda: _vote(data.y, faiss.knn(queries, X, 5)[1])


def pykdtree_neighbors(data):
    from pykdtree.kdtree import KDTree

    return lambda: _vote(data.y, KDTree(data.X).query(data.X_test, 5)[1])


def our_rbf(data):
    return lambda: fastcls.kernels.gram_matrix(data.X, data.X_test)


def sklearn_rbf(data):
    from sklearn.metrics.pairwise import rbf_kernel

    return lambda: rbf_kernel(data.X, data.X_test)


def torch_rbf(data):
    """One product with the norms as two extra features, then exp in place."""
    import torch

    def call():
        X, Y, gamma = torch.from_numpy(data.X), torch.from_numpy(data.X_test), 1 / data.X.shape[1]
        x, y = (-gamma * rows.square().sum(1, keepdim=True) for rows in (X, Y))
        left = torch.cat([2 * gamma * X, x, torch.ones_like(x)], 1)
        return (left @ torch.cat([Y, torch.ones_like(y), y], 1).T).exp_().numpy()

    return call


def numpy_dann(data):
    """The default DANN, a query at a time, with BLAS for all that touches every row."""
    X, y, identity = data.X, data.y, np.eye(data.X.shape[1])
    norms, shrinkage = np.einsum("ij,ij->i", X, X), min(1, (X.shape[1] / 50) ** 2)

    def voters(query):
        members = np.argpartition(norms - 2 * (X @ query), 50)[:50]
        rows = X[members] - X[members].mean(axis=0)
        is_class = y[members] == np.unique(y[members])[:, None]
        means = is_class.T @ (is_class @ rows / is_class.sum(axis=1, keepdims=True))
        within, between = (rows - means).T @ (rows - means) / 50, means.T @ means / 50
        inverse = np.linalg.inv(within + shrinkage * within.diagonal().mean() * identity)
        gaps = (X - query) @ np.linalg.cholesky(inverse @ between @ inverse + inverse)
        return np.argpartition(np.einsum("ij,ij->i", gaps, gaps), 5)[:5]

    return lambda: _vote(y, np.array([voters(query) for query in data.X_test]))


def grid_search_neighbors(data):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    search = GridSearchCV(KNeighborsClassifier(n_jobs=-1), {"n_neighbors": range(1, 31)})
    return lambda: search.fit(data.X, data.y).predict(data.X_test)


def numpy_golub(data):
    def call():
        first, second = data.X[data.y == 0], data.X[data.y == 1]
        means = first.mean(axis=0), second.mean(axis=0)
        spreads = (
            rows.std(axis=0, ddof=1, mean=mean[None])
            for rows, mean in zip((first, second), means, strict=True)
        )
        weights = (means[0] - means[1]) / sum(spreads)
        genes = np.argpartition(weights, [24, -25])[np.r_[:25, -25:0]]
        votes = (data.X_test[:, genes] - (means[0] + means[1])[genes] / 2) @ weights[genes]
        return (votes < 0).astype(int)

    return call


def numpy_correlation_filter(data):
    def call():
        is_close, is_kept = (
            np.abs(np.corrcoef(data.X, rowvar=False)) > 0.9,
            np.ones(data.X.shape[1], bool),
        )
        for column in range(len(is_kept)):
            if is_kept[column]:
                is_kept[column + 1 :] &= ~is_close[column, column + 1 :]
        return SimpleNamespace(support_=is_kept)

    return call


def r_fda(arguments):
    """mda::fda and its predictions, in an R process that holds the data already."""

    def prepare(data):
        if not shutil.which("Rscript"):
            raise MissingData("install Debian's r-cran-mda")
        process = subprocess.Popen(
            ["R", "--no-echo", "--no-save"], stdin=PIPE, stdout=PIPE, text=True
        )

        def ask(code):
            print(f"{code}; cat('\\n'); flush(stdout())", file=process.stdin, flush=True)
            return process.stdout.readline()

        with tempfile.NamedTemporaryFile() as file:
            np.c_[np.r_[data.y, data.y_test], np.r_[data.X, data.X_test]].T.ravel().tofile(
                file.name
            )
            n, m, d = len(data.X), len(data.X_test), data.X.shape[1]
            ask(
                f"suppressMessages(library(mda)); all <- matrix(readBin('{file.name}', 'double', "
                f"{(n + m) * (d + 1)}), {n + m}); x <- all[1:{n}, -1]; g <- factor(all[1:{n}, 1]); "
                f"new <- all[-(1:{n}), -1]; "
                f"rough <- eigen(crossprod(diff(diag({d}), differences = 2))); "
                "rough$values[-(1:(nrow(rough$vectors) - 2))] <- 0"
            )
        code = f"cat(as.character(predict(fda(g ~ x, {arguments}), list(x = new))))"
        return lambda: np.array(ask(code).split(), int)

    return prepare
