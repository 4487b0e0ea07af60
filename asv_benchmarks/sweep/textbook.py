"""The public kernels, each beside what a NumPy or scikit-learn user would write for it."""

from functools import partial

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import Perceptron
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from fastcls import kernels

from ..baselines import NumpyKernelPerceptron, plain_lvq1


def _pair(n_rows, arguments, ours, theirs):
    """Both sides get the same arguments, made from the data outside the timing."""
    return n_rows, *(
        lambda data, side=side: partial(side, *arguments(data)) for side in (ours, theirs)
    )


def _random(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape)


def _linear(data, one_for_two=False):
    n_scores = 1 if one_for_two and data.y.max() == 1 else data.y.max() + 1
    return data.X, data.y, _random(n_scores, data.X.shape[1]), _random(n_scores)


def _network(data):
    sizes = [(data.X.shape[1], 100), (100, data.y.max() + 1)]
    coefs = [_random(*size).astype(data.X.dtype) for size in sizes]
    return data.X, data.y, coefs, [layer[0] for layer in coefs]


def _one_hot(labels, like):
    return (labels == np.arange(labels.max() + 1)[:, None]).astype(like.dtype)


def _loss_and_errors(scores, y):
    logs, chosen = log_softmax(scores, axis=1), (np.arange(len(y)), y)
    errors = np.exp(logs)
    errors[chosen] -= 1
    return -logs[chosen].sum(), errors


def _logistic_gradient(X, y, coef, intercept):
    loss, errors = _loss_and_errors(X @ coef.T + intercept, y)
    return loss, errors.T @ X, errors.sum(axis=0)


def _forward(X, coefs, intercepts):
    hidden = X @ coefs[0]
    hidden += intercepts[0]
    return np.maximum(hidden, 0, out=hidden), hidden @ coefs[1] + intercepts[1]


def _backward(X, y, coefs, intercepts):
    hidden, scores = _forward(X, coefs, intercepts)
    loss, errors = _loss_and_errors(scores, y)
    inner = (errors @ coefs[1].T) * (hidden > 0)
    return loss, [X.T @ inner, hidden.T @ errors], [inner.sum(axis=0), errors.sum(axis=0)]


def _moments(X, y):
    return [np.cov(X[y == label], rowvar=False) for label in np.unique(y)]


def _kmeans_step(X, centres):
    members = _one_hot(pairwise_distances_argmin(X, centres), X)
    return members @ X / members.sum(axis=1, keepdims=True)


def _dann_metric(X, y, queries):
    near = NearestNeighbors(n_neighbors=50).fit(X).kneighbors(queries, return_distance=False)
    rows, is_peer = (
        X[near] - X[near].mean(axis=1, keepdims=True),
        y[near][..., None] == y[near][:, None],
    )
    means = is_peer / is_peer.sum(axis=2, keepdims=True) @ rows
    within, between = (rows - means).mT @ (rows - means) / 50, means.mT @ means / 50
    inverse = np.linalg.inv(within + np.eye(X.shape[1]))
    return inverse @ between @ inverse + inverse


# A name -> the usual number of rows, our side, the other.
KERNELS = {
    "nearest_neighbors": _pair(
        20_000,
        lambda data: (data.X, data.X_test, 10),
        kernels.nearest_neighbors,
        lambda X, queries, k: NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(X).kneighbors(queries),
    ),
    "gram_matrix": _pair(
        3_000, lambda data: (data.X, data.X_test), kernels.gram_matrix, rbf_kernel
    ),
    "kernel_product": _pair(
        3_000,
        lambda data: (data.X, _random(len(data.X), 3), data.X_test),
        kernels.kernel_product,
        lambda X, coef, queries: rbf_kernel(queries, X) @ coef,
    ),
    "solve_svm": _pair(
        3_000,
        lambda data: (data.X, np.where(data.y == 0, 1, -1)),
        kernels.solve_svm,
        SVC(gamma="auto").fit,
    ),
    "class_moments": _pair(
        100_000, lambda data: data[:2], partial(kernels.class_moments, full=True), _moments
    ),
    "dann_metric": _pair(
        5_000, lambda data: (data.X, data.y, data.X_test[:50]), kernels.dann_metric, _dann_metric
    ),
    "kmeans_step": _pair(
        100_000, lambda data: (data.X, data.X[:20]), kernels.kmeans_step, _kmeans_step
    ),
    "lvq_epoch": _pair(
        30_000,
        lambda data: (data.X, data.y, data.X[:40], data.y[:40], 0.03),
        kernels.lvq_epoch,
        lambda X, y, start, labels, rate: plain_lvq1(
            X, y, start.copy(), labels, np.arange(len(X)), rate
        ),
    ),
    "perceptron_epoch": _pair(
        100_000,
        partial(_linear, one_for_two=True),
        kernels.perceptron_epoch,
        lambda X, y, *start: Perceptron(max_iter=1, tol=None, shuffle=False).fit(X, y, *start),
    ),
    "kernel_perceptron_epoch": _pair(
        3_000,
        lambda data: (data.X, (data.y == 0).astype(int), np.zeros((1, len(data.X)))),
        kernels.kernel_perceptron_epoch,
        lambda X, y, _: NumpyKernelPerceptron(1).fit(X, y),
    ),
    "logistic_gradient": _pair(100_000, _linear, kernels.logistic_gradient, _logistic_gradient),
    "mlp_forward": _pair(
        20_000, lambda data: (data.X, *_network(data)[2:]), kernels.mlp_forward, _forward
    ),
    "mlp_gradient": _pair(20_000, _network, kernels.mlp_gradient, _backward),
}
