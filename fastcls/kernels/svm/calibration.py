"""From decision values to probabilities."""

import numpy as np
from scipy.special import expit, log_expit, softmax

from fastcls.kernels.data.weights import weight_unit
from fastcls.runtime import Array

_LEAST_SLOPE = 1e-6  # per root mean square of the decision values
_LEAST_PROBABILITY = 1e-7


def fit_sigmoid(values: Array, is_positive: Array, weights: Array) -> tuple[float, float]:
    """The slope and offset of P(positive) = expit(slope value + offset), by Newton's method.

    This is Platt's fit (1999), with his softened targets. The slope stays positive: on noise the
    best fit may slope down, which would reverse the scores.
    """
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    if not (positives and negatives):
        return _LEAST_SLOPE, 40.0 * np.sign(positives - negatives)
    unit = weight_unit(weights)
    targets = np.where(
        is_positive, 1 - unit / (positives + 2 * unit), unit / (negatives + 2 * unit)
    )
    weights = weights / weights.sum()
    spread = np.sqrt(weights @ values**2) or 1.0
    share = weights @ targets
    design = np.stack([values / spread, np.ones(len(values))])
    flat = np.array([_LEAST_SLOPE, np.log(share / (1 - share))])
    if design[0] @ (weights * (targets - share)) <= 0:
        return flat[0] / spread, flat[1]

    def loss(line: Array) -> float:
        logits = line @ design
        return weights @ ((1 - targets) * logits - log_expit(logits))

    line, least = flat, loss(flat)
    for _ in range(100):
        fitted = expit(line @ design)
        gradient = design @ (weights * (fitted - targets))
        hessian = design * (weights * fitted * (1 - fitted)) @ design.T + 1e-12 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        while (trial := loss(line - step)) > least and step @ gradient > 1e-14:
            step /= 2
        line, least = line - step, trial
        if step @ gradient < 1e-11:
            break
    return max(line[0], _LEAST_SLOPE) / spread, line[1]


def normalise(logits: Array) -> Array:
    """Class probabilities from each class's log-odds against the rest."""
    return softmax(log_expit(logits), axis=1)


def couple(logits: Array, n_classes: int) -> Array:
    """Class probabilities from the log-odds of i against j, for all pairs i < j.

    With r_ij the pairwise probabilities, p minimises the sum of (r_ji p_i - r_ij p_j)^2 subject to
    sum(p) = 1: the second method of Wu, Lin and Weng (JMLR 5, 2004), as a linear system.
    """
    if n_classes == 2:
        return expit(np.c_[logits, -logits])
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(logits), n_classes, n_classes))
    wins[:, first, second] = np.clip(expit(logits), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    losses = wins.transpose(0, 2, 1).copy()
    system = 1 - wins * losses  # adding a constant makes it regular, and only rescales the solution
    system[:, range(n_classes), range(n_classes)] += (losses * losses).sum(axis=2)
    solution = np.linalg.solve(system, np.ones((len(logits), n_classes, 1)))[:, :, 0]
    solution = np.maximum(solution, 1e-300)
    return solution / solution.sum(axis=1, keepdims=True)
