"""Boundaries on Hastie, Tibshirani and Friedman's mixture, beside the Bayes rule (dashed).

python examples/boundaries.py mixture.npz    # writes boundaries.png
"""

import sys

import numpy as np
from matplotlib import pyplot
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF

import fastcls

with np.load(sys.argv[1]) as file:
    data = dict(file)
X, y, grid, probabilities = data["X_train"], data["y_train"], data["grid"], data["prob"]


def true_density(means):
    return lambda rows: logsumexp(
        [multivariate_normal(mean, 0.2).logpdf(rows) for mean in means], axis=0
    )


MODELS = {
    "Bayes rule": fastcls.MAPClassifier([true_density(own) for own in np.split(data["means"], 2)]),
    "LDA": fastcls.LinearDiscriminantAnalysis(),
    "kNN": fastcls.KNeighborsClassifierCV(),
    "SVM": fastcls.SVC(gamma=1),
    "Parzen": fastcls.ParzenClassifier(),
    "Mixtures": fastcls.GaussianMixtureClassifier(5, covariance_type="shared", random_state=0),
    "Forest": fastcls.RandomForestClassifier(min_samples_leaf=5, random_state=0),
    "Gaussian process": fastcls.GaussianProcessClassifier(1.0 * RBF()),
}

figure, axes = pyplot.subplots(2, 4, figsize=(12, 6), layout="constrained")
lattice = grid.T.reshape(2, 99, 69)
for ax, (name, model) in zip(axes.flat, MODELS.items(), strict=True):
    calls = model.fit(X, y).predict(grid)
    error = data["marginal"] @ np.where(calls == 1, 1 - probabilities, probabilities)
    print(title := f"{name}: {error:.3f}")
    ax.contourf(*lattice, calls.reshape(99, 69), [-1, 0.5, 2], colors=["C0", "C1"], alpha=0.2)
    ax.contour(
        *lattice,
        probabilities.reshape(99, 69),
        [0.5],
        colors="black",
        linestyles="dashed",
        linewidths=1,
    )
    ax.scatter(*X.T, s=8, c=np.array(["C0", "C1"])[y])
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("boundaries.png", dpi=80)
