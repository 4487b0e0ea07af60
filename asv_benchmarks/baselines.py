"""Competent plain versions of the methods that no peer has, as scikit-learn style classifiers."""

from importlib import import_module

import numba
import numpy as np
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import pairwise_distances_argmin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures


class KMeansPerClass:
    def __init__(self, n_prototypes, library):
        self.count, self.kmeans = n_prototypes, import_module(f"{library}.cluster").KMeans

    def fit(self, X, y):
        runs = [
            self.kmeans(self.count, n_init=1, random_state=0).fit(X[y == c]) for c in np.unique(y)
        ]
        self.prototypes = np.concatenate([run.cluster_centers_ for run in runs])
        self.labels = np.unique(y).repeat(self.count)
        return self

    def predict(self, X):
        return self.labels[pairwise_distances_argmin(X, self.prototypes)]


@numba.njit
def plain_lvq1(X, y, prototypes, labels, order, rate):
    for step, row in enumerate(order):
        nearest, least = 0, np.inf
        for p in range(len(prototypes)):
            square = 0.0
            for j in range(X.shape[1]):
                square += (X[row, j] - prototypes[p, j]) ** 2
            if square < least:
                nearest, least = p, square
        amount = rate * (1 - step / len(order)) * (1 if labels[nearest] == y[row] else -1)
        for j in range(X.shape[1]):
            prototypes[nearest, j] += amount * (X[row, j] - prototypes[nearest, j])


class PlainLVQ(KMeansPerClass):
    """The compiled loop, as in R's class::lvq1."""

    def __init__(self, init, max_iter):
        self.init, self.max_iter = init, max_iter

    def fit(self, X, y):
        self.prototypes, self.labels = self.init[0].copy(), self.init[1]
        order = np.random.default_rng(0).integers(len(X), size=self.max_iter * len(X))
        plain_lvq1(X, y, self.prototypes, self.labels, order, 0.03)
        return self


class NumpyKernelPerceptron:
    """Two classes, RBF. A mistake adds one BLAS kernel row to the scores of all rows."""

    def __init__(self, max_iter):
        self.max_iter = max_iter

    def fit(self, X, y):
        self.gamma, signs = 1 / (X.shape[1] * X.var()), 2.0 * y - 1
        norms, scores, coef = (
            -self.gamma * np.einsum("ij,ij->i", X, X),
            np.zeros(len(X)),
            np.zeros(len(X)),
        )
        for _ in range(self.max_iter):
            for row, sign in enumerate(signs.tolist()):
                if sign * scores[row] <= 0:
                    values = X @ (2 * self.gamma * X[row])
                    values += norms + norms[row]
                    scores += sign * (np.exp(values, out=values) + 1)
                    coef[row] += sign
        self.rows, self.norms, self.coef = X[coef != 0], norms[coef != 0], coef[coef != 0]
        return self

    def predict(self, X):
        scores = []
        for block in np.array_split(X, len(X) // 256 + 1):
            values = 2 * self.gamma * block @ self.rows.T
            values += self.norms
            values -= self.gamma * np.einsum("ij,ij->i", block, block)[:, None]
            scores.append(np.exp(values, out=values) @ self.coef + self.coef.sum())
        return (np.concatenate(scores) > 0).astype(int)


class TorchMLP:
    """scikit-learn's default network and Adam settings, in the data's dtype, with fused Adam."""

    def __init__(self, max_iter):
        self.max_iter = max_iter

    def fit(self, X, y):
        import torch

        torch.manual_seed(0)
        X, y, nn = torch.from_numpy(X), torch.from_numpy(y.astype(np.int64)), torch.nn
        layers = nn.Linear(X.shape[1], 100), nn.ReLU(), nn.Linear(100, int(y.max()) + 1)
        self.net = nn.Sequential(*layers).to(X.dtype)
        adam = torch.optim.Adam(self.net.parameters(), 1e-3, weight_decay=1e-4 / 200, fused=True)
        for _ in range(self.max_iter):
            for batch in torch.randperm(len(X)).split(200):
                adam.zero_grad()
                nn.functional.cross_entropy(self.net(X.index_select(0, batch)), y[batch]).backward()
                adam.step()
        return self

    def predict(self, X):
        import torch

        with torch.inference_mode():
            return self.net(torch.from_numpy(X)).argmax(1).numpy()


def quadratic_lda():
    """FDA of degree 2."""
    return make_pipeline(
        PolynomialFeatures(include_bias=False), LinearDiscriminantAnalysis("eigen", 1e-9)
    )


class MixturePerClass:
    def __init__(self, n_components):
        self.n_components = n_components

    def fit(self, X, y):
        from sklearn.mixture import GaussianMixture

        self.log_priors = np.log(np.bincount(y) / len(y))
        self.mixtures = [
            GaussianMixture(self.n_components, random_state=0).fit(X[y == c]) for c in np.unique(y)
        ]
        return self

    def predict_joint_log_proba(self, X):
        return np.column_stack([own.score_samples(X) for own in self.mixtures]) + self.log_priors

    def predict(self, X):
        return self.predict_joint_log_proba(X).argmax(axis=1)


class KernelDensityPerClass(MixturePerClass):
    def __init__(self, bandwidth):
        self.bandwidth = bandwidth

    def fit(self, X, y):
        from sklearn.neighbors import KernelDensity

        self.log_priors = np.log(np.bincount(y) / len(y))
        self.mixtures = [
            KernelDensity(bandwidth=self.bandwidth).fit(X[y == c]) for c in np.unique(y)
        ]
        return self


class NumpyParzen:
    """One product gives a block's exponents, the rows' norms among its features."""

    def __init__(self, bandwidth):
        self.bandwidth = bandwidth

    def fit(self, X, y):
        scaled = X / self.bandwidth
        rows = np.c_[scaled, -(scaled**2).sum(axis=1) / 2]
        self.classes = [np.ascontiguousarray(rows[y == c].T) for c in np.unique(y)]
        return self

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X):
        queries = np.c_[X / self.bandwidth, np.ones(len(X), X.dtype)]
        logs = np.empty((len(X), len(self.classes)))
        for at in range(0, len(X), 32):
            for c, rows in enumerate(self.classes):
                block = queries[at : at + 32] @ rows
                block -= (top := block.max(axis=1, keepdims=True))
                logs[at : at + 32, c] = np.log(np.exp(block, out=block).sum(axis=1)) + top[:, 0]
        return softmax(logs, axis=1)
