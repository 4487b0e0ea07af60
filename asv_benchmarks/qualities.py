"""How good an answer is: a number from the data and a contender's result."""

from itertools import combinations

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels


def accuracy(data, predictions):
    return float(np.mean(predictions == data.y_test))


def mean_value(data, matrix):
    return float(matrix.mean(dtype=float))


def dual_objective(data, model):
    """Summed over an SVC's pairs of classes, in float64. Higher is better."""
    gamma = 1 / (data.X.shape[1] * data.X.var(dtype=float))
    settings = {"metric": model.kernel, "filter_params": True, "gamma": gamma, "coef0": 0}
    labels, total = data.y[model.support_], 0.0
    for (i, first), (j, second) in combinations(enumerate(model.classes_), 2):
        coefs = np.where(
            labels == first, model.dual_coef_[j - 1], (labels == second) * model.dual_coef_[i]
        )
        rows, coefs = (
            data.X[model.support_[coefs != 0]].astype(float),
            coefs[coefs != 0].astype(float),
        )
        for at in range(0, len(rows), 2000):
            total -= (
                coefs[at : at + 2000]
                @ pairwise_kernels(rows[at : at + 2000], rows, **settings)
                @ coefs
                / 2
            )
        total += np.abs(coefs).sum()
    return float(total)


def primal_objective(data, model):
    """Summed over a LinearSVC's classes. Lower is better."""
    signs = np.where(data.y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    lacks = np.maximum(0, 1 - signs * (data.X @ model.coef_.T + model.intercept_))
    weights = np.c_[model.coef_, model.intercept_]
    penalty = np.abs(weights).sum() if model.penalty == "l1" else (weights**2).sum() / 2
    return float(penalty + model.C * (lacks if model.loss == "hinge" else lacks**2).sum())


def fitted_accuracy(data, model):
    return accuracy(data, model.predict(data.X_test))


def log_loss_objective(data, model):
    """A LogisticRegression's, in float64. Lower is better."""
    coef, share = model.coef_.astype(float), model.l1_ratio
    scores = data.X @ coef.T + model.intercept_
    scores = np.c_[0 * scores, scores] if len(coef) == 1 else scores
    loss = (np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(data.y)), data.y]).sum()
    return float(loss + (share * np.abs(coef) + (1 - share) * coef**2 / 2).sum() / model.C)


def mixture_likelihood(data, model):
    """The geometric mean of the test rows' joint densities, for each feature. Higher is better."""
    logs = model.predict_joint_log_proba(data.X_test)[np.arange(len(data.y_test)), data.y_test]
    return float(np.exp(logs.mean() / data.X.shape[1]))


def mean_size(data, matrix):
    return float(np.abs(matrix).mean(dtype=float))


def transformed_size(data, model):
    return mean_size(data, model.transform(data.X_test))


def columns_kept(data, model):
    return int(model.support_.sum())


def true_class_probability(data, probabilities):
    return float(probabilities[np.arange(len(data.y_test)), data.y_test].mean())
