"""Each classifier's namesake in scikit-learn, or the nearest relative that its parts make."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn import (
    config_context,
    discriminant_analysis,
    ensemble,
    gaussian_process,
    linear_model,
    multiclass,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter


class DensityPerClass(ClassifierMixin, BaseEstimator):
    def __init__(self, density):
        self.density = density

    def fit(self, X, y):
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        self.densities_ = [clone(self.density).fit(X[y == c]) for c in self.classes_]
        return self

    def predict_proba(self, X):
        logs = np.column_stack([density.score_samples(X) for density in self.densities_])
        return softmax(np.maximum(logs, -1e300) + np.log(self.counts_), axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class ScottWindows(DensityPerClass):
    """scikit-learn's rule takes the features' spread to be 1, so the rows get that spread."""

    def fit(self, X, y):
        self.spread_ = np.sqrt(X.var(axis=0, dtype=float).mean())
        return super().fit(X / self.spread_, y)

    def predict_proba(self, X):
        return super().predict_proba(X / self.spread_)


class CentresPerClass(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.classes_, centres, labels = np.unique(y), [], []
        for c in self.classes_:
            count = min(5, len(np.unique(X[y == c], axis=0)))
            found = KMeans(count, random_state=self.random_state).fit(X[y == c])
            centres.append(found.cluster_centers_)
            labels += [c] * count
        self.nearest_ = neighbors.KNeighborsClassifier(1).fit(np.concatenate(centres), labels)
        return self

    def predict(self, X):
        return self.nearest_.predict(X)


class TextbookVotes(ClassifierMixin, BaseEstimator):
    """Golub's rule for two classes: scikit-learn has no relative."""

    def fit(self, X, y):
        self.classes_, groups = np.unique(y), [X[y == c].astype(float) for c in np.unique(y)]
        low, high = (group.mean(axis=0) for group in groups)
        spreads = sum(np.nan_to_num(group.std(axis=0, ddof=1)) for group in groups)
        weights = np.divide(high - low, spreads, out=np.zeros(len(low)), where=spreads > 0)
        weights[np.argsort(weights)[25:-25]] = 0
        self.weights_, self.middle_ = weights, (low + high) / 2
        return self

    def decision_function(self, X):
        return (X - self.middle_) @ self.weights_

    def predict(self, X):
        return self.classes_[1 * (self.decision_function(X) > 0)]


class ExpandedDiscriminant(ClassifierMixin, BaseEstimator):
    """LDA on the ridge regression of the classes, from squares and products or from a kernel."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        size, self.classes_ = min(500, len(X)), np.unique(y)
        basis = (
            PolynomialFeatures(include_bias=False)
            if X.shape[1] <= 40
            else Nystroem(n_components=size, random_state=self.random_state)
        )
        ridge = linear_model.RidgeClassifierCV(np.geomspace(1e-4, 1e5, 28))
        self.regression_ = make_pipeline(StandardScaler(), basis, ridge).fit(X.astype(float), y)
        self.rule_ = discriminant_analysis.LinearDiscriminantAnalysis().fit(self._fits(X), y)
        return self

    def _fits(self, X):
        return self.regression_.decision_function(X.astype(float)).reshape(len(X), -1)

    def predict_proba(self, X):
        return self.rule_.predict_proba(self._fits(X))

    def predict(self, X):
        return self.rule_.predict(self._fits(X))


class KernelFeaturePerceptron(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        gamma, seed = 1 / (X.shape[1] * X.var(dtype=float)), self.random_state
        features = Nystroem(gamma=gamma, n_components=min(500, len(X)), random_state=seed)
        self.steps_ = make_pipeline(features, linear_model.Perceptron(random_state=seed))
        self.classes_ = self.steps_.fit(X.astype(float), y).classes_
        return self

    def decision_function(self, X):
        return self.steps_.decision_function(X.astype(float))

    def predict(self, X):
        return self.steps_.predict(X.astype(float))


class Scores(ClassifierMixin, BaseEstimator):
    """A wrapper without its probabilities, which scikit-learn's lack, and with weights routed."""

    def __init__(self, wrapper):
        self.wrapper = wrapper

    def fit(self, X, y, sample_weight=None):
        is_routed = not has_fit_parameter(self.wrapper, "sample_weight")
        with config_context(enable_metadata_routing=is_routed):
            if is_routed:
                self.wrapper.estimator.set_fit_request(sample_weight=True)
            self.classes_ = self.wrapper.fit(X, y, sample_weight=sample_weight).classes_
        return self

    @available_if(lambda self: hasattr(self.wrapper, "decision_function"))
    def decision_function(self, X):
        return self.wrapper.decision_function(X)

    def predict(self, X):
        return self.wrapper.predict(X)

    def __sklearn_tags__(self):
        return get_tags(self.wrapper)


class Peer(NamedTuple):
    model: Any
    most_rows: int = 60_000  # of training and of test rows, so that the peer ends in time
    most_cells: int = 1_300_000
    most_features: int = 10_000
    most_repeats: int = 1  # of a row of the median weight, if the model takes no weights
    exceptions: Mapping[str, Any] = {}  # kinds of data with another model, or with none
    fallback: Any = DummyClassifier()  # for data that the model refuses


_QDA = discriminant_analysis.QuadraticDiscriminantAnalysis
_SLOW = {"most_rows": 6000, "most_cells": 400_000}
_SEATS = {"most_repeats": 30}  # more would not change a vote
# 500 nearly empty columns swamp a covariance a class: both sides are near chance, and worse than it
# in log loss. The kind with 6 features is compared.
_SWAMPED = {"start and end": None}
_CHOICES_OF_K = {"n_neighbors": [1, 3, 5, 9, 15, 29]}
_SEARCHED_WINDOWS = GridSearchCV(
    DensityPerClass(neighbors.KernelDensity()),
    {"density__bandwidth": np.geomspace(0.1, 1.6, 9)},
    scoring="neg_log_loss",
    cv=KFold(10, shuffle=True),
)
PEERS = {
    "KNeighborsClassifier": Peer(neighbors.KNeighborsClassifier(), 20_000, **_SEATS),
    "KNeighborsClassifierCV": Peer(
        GridSearchCV(neighbors.KNeighborsClassifier(), _CHOICES_OF_K, cv=KFold(5, shuffle=True)),
        **_SLOW,
        **_SEATS,
    ),
    "DANNClassifier": Peer(neighbors.KNeighborsClassifier(), **_SLOW, **_SEATS),
    "SVC": Peer(svm.SVC(), **_SLOW),
    "LinearSVC": Peer(svm.LinearSVC(), most_cells=500_000),
    "GolubClassifier": Peer(multiclass.OneVsOneClassifier(TextbookVotes())),
    "KMeansPrototypeClassifier": Peer(CentresPerClass()),
    "LVQClassifier": Peer(CentresPerClass()),
    "Perceptron": Peer(linear_model.Perceptron()),
    "KernelPerceptron": Peer(KernelFeaturePerceptron(), **_SLOW),
    # On phoneme the peer's 100 steps end far short of the optimum, which happens to overfit.
    "LogisticRegression": Peer(
        linear_model.LogisticRegression(),
        most_cells=5_000_000,
        exceptions={"phoneme": linear_model.LogisticRegression(solver="newton-cholesky")},
    ),
    "MLPClassifier": Peer(neural_network.MLPClassifier(), 2000, 200_000),
    **{
        name: Peer(Scores(getattr(multiclass, name)(svm.LinearSVC())), 3000, 100_000)
        for name in ("OneVsOneClassifier", "OneVsRestClassifier", "OutputCodeClassifier")
    },
    "LinearDiscriminantAnalysis": Peer(discriminant_analysis.LinearDiscriminantAnalysis()),
    "QuadraticDiscriminantAnalysis": Peer(
        _QDA(),
        fallback=_QDA(solver="eigen", shrinkage="auto"),
        most_features=2500,
        exceptions=_SWAMPED,
    ),
    "FlexibleDiscriminantAnalysis": Peer(ExpandedDiscriminant(), **_SLOW),
    "PenalizedDiscriminantAnalysis": Peer(discriminant_analysis.LinearDiscriminantAnalysis()),
    "GaussianMixtureClassifier": Peer(
        DensityPerClass(GaussianMixture(3)), **_SLOW, most_features=1000, exceptions=_SWAMPED
    ),
    # The test rows of vowel are other speakers'. That rewards a fixed wide rule, and no search on
    # the training rows can know it, so there the peer searches too.
    "ParzenClassifier": Peer(
        ScottWindows(neighbors.KernelDensity(bandwidth="scott")),
        **_SLOW,
        exceptions={"vowel": _SEARCHED_WINDOWS},
    ),
    "MAPClassifier": Peer(DensityPerClass(neighbors.KernelDensity()), 2000, 100_000),
    "DecisionTreeClassifier": Peer(tree.DecisionTreeClassifier()),
    "BaggingClassifier": Peer(ensemble.BaggingClassifier(), most_cells=400_000),
    "RandomForestClassifier": Peer(ensemble.RandomForestClassifier(), most_cells=400_000),
    "ExtraTreesClassifier": Peer(ensemble.ExtraTreesClassifier(), most_cells=400_000),
    "AdaBoostClassifier": Peer(ensemble.AdaBoostClassifier(), most_cells=400_000),
    "HistGradientBoostingClassifier": Peer(
        ensemble.HistGradientBoostingClassifier(), most_cells=300_000
    ),
    # Light rows leave the prior in place, and no repeats can say that to the peer.
    "GaussianProcessClassifier": Peer(
        gaussian_process.GaussianProcessClassifier(), 400, exceptions={"weights of 1e-6": None}
    ),
}
