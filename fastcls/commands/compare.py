"""Every classifier beside its scikit-learn counterpart, on the bundled digits."""

import time
import timeit
import warnings
from typing import Any, NamedTuple

from sklearn import (
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    linear_model,
    multiclass,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.datasets import load_digits
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

import fastcls
from fastcls.runtime.parallel.threads import available_threads


class Timing(NamedTuple):
    error: float
    fit: float
    predict: float
    first_call: float  # beyond the usual time: compiling, or loading from the cache

    def __str__(self) -> str:
        return f"{self.error:8.4f}{self.fit * 1e3:10.2f}{self.predict * 1e3:12.2f}"


def _pairs() -> list[tuple[str, Any, Any]]:
    """Each name, our model and scikit-learn's. A transformer is followed by a classifier."""
    ours = [(type(model).__name__, model, other) for model, other in _classifiers()]
    transformers = [
        (fastcls.RangeScaler(), preprocessing.MinMaxScaler((-1, 1))),
        (fastcls.CorrelationFilter(), None),
        (fastcls.FeatureSelector(40), feature_selection.SelectKBest(k=40)),
    ]
    graphs = [
        make_pipeline(
            library.KNeighborsTransformer(), neighbors.KNeighborsClassifier(metric="precomputed")
        )
        for library in (fastcls, neighbors)
    ]
    return [*ours, ("KNeighborsTransformer + kNN", graphs[0], graphs[1])] + [
        (
            f"{type(step).__name__} + LDA",
            make_pipeline(step, fastcls.LinearDiscriminantAnalysis()),
            other and make_pipeline(other, discriminant_analysis.LinearDiscriminantAnalysis()),
        )
        for step, other in transformers
    ]


def _classifiers() -> list[tuple[Any, Any]]:
    nearest, smooth = neighbors.KNeighborsClassifier(), RBF(20.0, "fixed")
    return [
        (fastcls.KNeighborsClassifier(), nearest),
        (
            fastcls.KNeighborsClassifierCV(cv=5),
            GridSearchCV(nearest, {"n_neighbors": range(1, 31)}),
        ),
        (fastcls.DANNClassifier(), None),
        (fastcls.SVC(), svm.SVC()),
        (fastcls.LinearSVC(), svm.LinearSVC()),
        (fastcls.GolubClassifier(), None),
        (fastcls.KMeansPrototypeClassifier(random_state=0), None),
        (fastcls.LVQClassifier(random_state=0), None),
        (fastcls.Perceptron(), linear_model.Perceptron()),
        (fastcls.KernelPerceptron(), None),
        (fastcls.LogisticRegression(), linear_model.LogisticRegression(max_iter=1000)),
        (fastcls.MLPClassifier(random_state=0), neural_network.MLPClassifier(random_state=0)),
        *(
            (
                getattr(fastcls, name)(fastcls.SVC(), **seed),
                getattr(multiclass, name)(svm.SVC(), **seed),
            )
            for name, seed in [
                ("OneVsOneClassifier", {}),
                ("OneVsRestClassifier", {}),
                ("OutputCodeClassifier", {"random_state": 0}),
            ]
        ),
        (fastcls.LinearDiscriminantAnalysis(), discriminant_analysis.LinearDiscriminantAnalysis()),
        (
            fastcls.QuadraticDiscriminantAnalysis(reg_param=0.5),
            discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.5),
        ),
        (fastcls.FlexibleDiscriminantAnalysis(), None),
        (fastcls.PenalizedDiscriminantAnalysis("laplacian"), None),
        (fastcls.GaussianMixtureClassifier(random_state=0), None),
        (fastcls.ParzenClassifier(), None),
        (fastcls.MAPClassifier(neighbors.KernelDensity(bandwidth=5)), None),
        (fastcls.DecisionTreeClassifier(), tree.DecisionTreeClassifier(random_state=0)),
        (
            fastcls.ExtraTreeClassifier(max_features=None, random_state=0),
            tree.ExtraTreeClassifier(max_features=None, random_state=0),
        ),
        *(
            (getattr(fastcls, name)(**settings), getattr(ensemble, name)(**settings))
            for name, settings in [
                ("BaggingClassifier", {"random_state": 0, "n_jobs": -1}),
                ("RandomForestClassifier", {"random_state": 0, "n_jobs": -1}),
                ("ExtraTreesClassifier", {"random_state": 0, "n_jobs": -1}),
                ("AdaBoostClassifier", {"random_state": 0, "n_estimators": 200}),
                ("HistGradientBoostingClassifier", {"max_iter": 30}),
            ]
        ),
        (
            fastcls.GaussianProcessClassifier(smooth, multi_class="one_vs_one"),
            gaussian_process.GaussianProcessClassifier(smooth, multi_class="one_vs_one"),
        ),
    ]


def _measure(model: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> Timing:
    time.sleep(0.1)  # lets the other library's threads stop spinning
    first = timeit.timeit(lambda: model.fit(X, y).predict(X_test), number=1)
    # Each prediction follows a fresh fit, so that work put off until then is counted.
    rounds = [
        [
            timeit.timeit(call, number=1)
            for call in (lambda: model.fit(X, y), lambda: model.predict(X_test))
        ]
        for _ in range(3)
    ]
    fit, predict = map(min, zip(*rounds, strict=True))
    return Timing(1 - model.score(X_test, y_test), fit, predict, max(0, first - fit - predict))


def run() -> None:
    data = train_test_split(*load_digits(return_X_y=True), random_state=0)
    n_train, n_test, n_threads = len(data[0]), len(data[1]), available_threads()
    print(f"digits: {n_train} training rows, {n_test} test rows, {n_threads} threads")
    print("A first run compiles the kernels; later runs load them from the cache.\n")
    columns = f"{'error':>8}{'fit ms':>10}{'predict ms':>12}"
    print(f"{'':31}{'fastcls':>30}{'':11}  {'scikit-learn':>30}")
    print(f"{'':31}{columns}{'compile s':>11}  {columns}{'speed-up':>10}")
    for name, model, counterpart in _pairs():
        ours = _measure(model, *data)
        line = f"{name:<31}{ours}{ours.first_call:11.2f}  "
        if counterpart is None:
            print(f"{line}{'(it has none)':>30}", flush=True)
            continue
        with warnings.catch_warnings(action="ignore"):  # of constant pixels
            theirs = _measure(counterpart, *data)
        ratio = (theirs.fit + theirs.predict) / (ours.fit + ours.predict)
        print(f"{line}{theirs}{ratio:9.1f}x", flush=True)
