"""Plain NumPy twins of the kernels, written from the definitions."""

import numpy as np


def gram_matrix(X, Y, kernel, gamma, degree=3, coef0=1.0):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    if kernel == "rbf":
        return np.exp(-gamma * ((X[:, None] - Y) ** 2).sum(axis=2))
    dots = X @ Y.T
    if kernel == "linear":
        return dots
    return (
        np.tanh(gamma * dots + coef0) if kernel == "sigmoid" else (gamma * dots + coef0) ** degree
    )


def distances(X, query, p=2):
    gaps = np.abs(np.asarray(X, float) - np.asarray(query, float))
    if p == np.inf:
        return gaps.max(axis=1)
    return np.sqrt((gaps**2).sum(axis=1)) if p == 2 else (gaps**p).sum(axis=1) ** (1 / p)


def smallest(matrix, k):
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, axis=1), indices


def nearest_neighbors(X, queries, k, p=2):
    return smallest(np.array([distances(X, query, p) for query in queries]), k)


def dann_metric(X, y, query, size=50, epsilon=1.0, shrinkage=0.0, tricube=False, diagonal=False):
    X = np.asarray(X, float)
    (lengths,), (members,) = nearest_neighbors(X, [query], size)
    weights = (1 - (lengths / lengths[-1]) ** 3) ** 3 if tricube else np.ones(len(members))
    weights /= weights.sum()
    rows, labels, identity = X[members] - X[members[0]], y[members], np.eye(X.shape[1])
    within, between = 0 * identity, 0 * identity
    for label in np.unique(labels[weights > 0]):
        own, share = rows[labels == label], weights[labels == label]
        mean = share @ own / share.sum()
        within += (own - mean).T * share @ (own - mean)
        between += share.sum() * np.outer(mean - weights @ rows, mean - weights @ rows)
    within = within * identity if diagonal else within
    values, vectors = np.linalg.eigh(within + shrinkage * within.diagonal().mean() * identity)
    root = vectors / np.sqrt(values) @ vectors.T
    return root @ (root @ between @ root + epsilon * identity) @ root


def nearest_in_metrics(X, queries, metrics, k):
    gaps = (np.asarray(X, float) - query for query in np.asarray(queries, float))
    squares = [
        ((gap @ metric) * gap).sum(axis=1) for gap, metric in zip(gaps, metrics, strict=True)
    ]
    return smallest(np.sqrt(squares), k)


def kkt_violation(coef, gradient, bounds):
    slack = 1e-12 * np.abs(bounds)
    can_rise, can_fall = coef < np.maximum(bounds, 0) - slack, coef > np.minimum(bounds, 0) + slack
    return gradient[can_fall].max(initial=-np.inf) - gradient[can_rise].min(initial=np.inf)


def smo(matrix, y, C, tol):
    """The most violating pair, one step at a time."""
    coef, gradient = np.zeros(len(y)), -y.astype(float)
    lower, upper = np.minimum(0, C * y), np.maximum(0, C * y)
    while True:
        i = np.where(coef < upper, gradient, np.inf).argmin()
        j = np.where(coef > lower, gradient, -np.inf).argmax()
        if gradient[j] - gradient[i] < tol:
            return coef
        step = (gradient[j] - gradient[i]) / (matrix[i, i] + matrix[j, j] - 2 * matrix[i, j])
        step = min(step, upper[i] - coef[i], coef[j] - lower[j])
        coef[[i, j]] += step, -step
        gradient += step * (matrix[i] - matrix[j])


def golub_votes(X, is_first, queries, n_genes):
    first, second = X[is_first], X[~is_first]
    weights = (first.mean(0) - second.mean(0)) / (first.std(0, ddof=1) + second.std(0, ddof=1))
    genes = np.argsort(weights)[np.r_[: n_genes // 2, -(n_genes // 2) : 0]]
    return (weights * (queries - (first.mean(0) + second.mean(0)) / 2))[:, genes]


def kmeans_step(X, centres, weights):
    owners = ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    members = (owners == np.arange(len(centres))[:, None]) * weights
    totals = members.sum(axis=1, keepdims=True)
    return np.where(totals > 0, members @ X / np.where(totals > 0, totals, 1), centres), owners


def lvq(X, y, prototypes, labels, order, first_rate, rule):
    prototypes, own_rates = prototypes.astype(float), np.full(len(labels), first_rate)
    low, high = np.r_[X, prototypes].min(axis=0), np.r_[X, prototypes].max(axis=0)
    credits = np.ones(len(labels))
    for step, row in enumerate(order):
        squares, rate = (
            ((X[row] - prototypes) ** 2).sum(axis=1),
            first_rate * (1 - step / len(order)),
        )
        if rule == "glvq":
            right, wrong = (
                np.where(side, squares, np.inf).argmin()
                for side in (labels == y[row], labels != y[row])
            )
            a, b = squares[right], squares[wrong]
            sigmoid = 1 / (1 + np.exp(-5 * (a - b) / (a + b)))
            rate *= 4 * sigmoid * (1 - sigmoid) / (a + b)
            moves = {right: rate * b, wrong: -rate * a}
        else:
            nearest = squares.argmin()
            sign = 1 if labels[nearest] == y[row] else -1
            if rule == "olvq1":
                rate = own_rates[nearest]
                own_rates[nearest] = min(rate / (1 + sign * rate), first_rate)
            moves = {nearest: sign * rate}
        for moved, amount in moves.items():
            credit = credits[moved] + amount * (
                1 if amount < 0 else 0.9 if rule == "glvq" else 0.75
            )
            if credit >= 0:
                credits[moved] = min(credit, 1)
                prototypes[moved] += amount * (X[row] - prototypes[moved])
                prototypes[moved] = prototypes[moved].clip(low, high)
    return prototypes


def perceptron(X, signs, order, rate=1.0):
    """The weights, the intercept last, after each step."""
    history = [np.zeros(X.shape[1] + 1)]
    for row in order:
        x = np.append(X[row], 1)
        history.append(history[-1] + rate * signs[row] * x * (signs[row] * (history[-1] @ x) <= 0))
    return np.array(history[1:])


def kernel_perceptron(matrix, signs, n_epochs):
    coef = np.zeros(len(signs))
    for row in np.tile(np.arange(len(signs)), n_epochs):
        coef[row] += signs[row] * (signs[row] * (coef.sum() + matrix[row] @ coef) <= 0)
    return coef


def network_scores(X, coefs, intercepts, activation):
    functions = {
        "identity": np.positive,
        "logistic": lambda z: 1 / (1 + np.exp(-z)),
        "tanh": np.tanh,
        "relu": lambda z: z.clip(0),
    }
    for coef, intercept in zip(coefs[:-1], intercepts[:-1], strict=True):
        X = functions[activation](X @ coef + intercept)
    return X @ coefs[-1] + intercepts[-1]


def cross_entropy(scores, y, weights):
    scores = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
    return weights @ (np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y])


def class_scatter(X, y, weights, n_classes):
    counts, means = np.bincount(y, weights, n_classes), np.zeros((n_classes, X.shape[1]))
    matrices = np.zeros((n_classes, X.shape[1], X.shape[1]))
    for c in np.flatnonzero(counts):
        means[c] = np.average(X[y == c], 0, weights[y == c])
        matrices[c] = (X[y == c] - means[c]).T * weights[y == c] @ (X[y == c] - means[c])
    return counts, means, matrices


def parzen_logs(X, y, weights, bandwidths, queries):
    squares = ((queries.astype(float)[:, None] - X) ** 2).sum(axis=2)
    logs = -squares / (2 * bandwidths**2) - X.shape[1] * np.log(bandwidths * np.sqrt(2 * np.pi))
    logs += np.log(weights / np.bincount(y, weights)[y])
    return np.column_stack([np.logaddexp.reduce(logs[:, y == c], axis=1) for c in np.unique(y)])


def least_mars_residual(columns, knots, responses, weights, terms, degree, span):
    """After adding the best pair of hinges, each tried by a full regression."""

    def values(term):
        factors = [
            columns[j] if t == -np.inf else np.maximum(0, s * (columns[j] - t)) for j, t, s in term
        ]
        return np.prod([np.ones(len(weights)), *factors], axis=0)

    known, roots, residuals = list(map(values, terms)), np.sqrt(weights), []
    for term, parent in zip(terms, known, strict=True):
        for j in set(range(len(columns))) - {j for j, *_ in term} if len(term) < degree else []:
            for knot in knots[j]:
                sides = [
                    weights[(parent != 0) & side].sum()
                    for side in (columns[j] < knot, columns[j] >= knot)
                ]
                hinges = [parent * np.maximum(0, columns[j] - knot)] * bool(min(sides) >= span)
                design, targets = (
                    (np.array([*known, parent * columns[j], *hinges]) * roots).T,
                    (responses * roots).T,
                )
                residuals.append(
                    ((targets - design @ np.linalg.lstsq(design, targets, 1e-9)[0]) ** 2).sum()
                )
    return min(residuals)


def risk(y, weights, criterion):
    """A node's weight times its impurity."""
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    return (
        weights.sum() * (shares * (1 - shares if criterion == "gini" else -np.log2(shares))).sum()
    )


def least_risk(X, y, weights, criterion, min_leaf):
    """Over every threshold of every feature, with the missing values on either side."""
    risks = [np.inf]
    for column in X.T:
        for limit in np.unique(column[~np.isnan(column)]):
            for left in [column <= limit] + [~(column > limit)] * bool(np.isnan(column).any()):
                if min(left.sum(), (~left).sum()) >= min_leaf:
                    risks.append(
                        sum(risk(y[side], weights[side], criterion) for side in (left, ~left))
                    )
    return min(risks)


def leaves(tree, X):
    found = []
    for row in X.astype(float):
        node = 0
        while tree.children_left[node] >= 0:
            value = row[tree.feature[node]]
            is_left = (
                tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            )
            node = (tree.children_left if is_left else tree.children_right)[node]
        found.append(node)
    return found
