"""What is swept. A contender takes the data, and yields a name and a call for each interface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV

from .. import baselines, contenders
from ..contenders import build
from . import textbook

INTERFACES = "predict", "predict_proba", "decision_function", "transform"
FEW = "usual", "a tenth of the rows", "301 features", "2 classes", "float32", "satimage"
TWO_CLASSES = "2 classes", "many rows, 6 features", "spam"
FRAME, WIDE, MANY = "frame, text labels", "5,000 features", "200 classes"


class Method(NamedTuple):
    n_rows: int  # the usual number, at which a peer's fit takes a fraction of a second
    ours: Callable
    peers: dict[str, Callable]
    only: tuple[str, ...] = ()  # the cases, if not all
    skip: tuple[str, ...] = ()  # cases that would take a peer minutes, or that it cannot read


def estimator(path, is_lazy=False, **parameters):
    """`is_lazy` marks a model that leaves its work to the first large prediction."""

    def calls(data):
        model = build(path, parameters)
        names = [name for name in INTERFACES if hasattr(model, name)]
        first = getattr(model, names[0])

        def fit():
            model.fit(data.X, data.y)
            if is_lazy or path.startswith("fastcls."):  # what we put off until a first call counts
                first(data.X_test if is_lazy else data.X_test[:1])

        yield "fit", fit
        for name in names:
            yield name, lambda name=name: getattr(model, name)(data.X_test)
        if parameters.get("n_jobs"):  # a peer's threads cost it milliseconds a call
            model.set_params(n_jobs=1)
        yield "one row", lambda row=data.X_test[:1]: first(row)
        if hasattr(model, "partial_fit"):
            learner, size = clone(model), len(data.y) // 4
            classes = {"classes": np.unique(data.y)} if hasattr(model, "predict") else {}
            yield (
                "partial_fit",
                lambda: learner.partial_fit(data.X[:size], data.y[:size], **classes),
            )

    return calls


def function(prepare):
    return lambda data: [("call", prepare(data))]


def _like(path, n_rows, *, only=(), skip=(), threads=False, also=(), our_name=None, **parameters):
    """A class that scikit-learn has too, and intelex where `also` says so."""
    peer_parameters = parameters | ({"n_jobs": -1} if threads else {})
    peers = {"scikit-learn": estimator(f"sklearn.{path}", **peer_parameters)}
    for name, more in dict(also).items():
        peers[name] = (
            more if callable(more) else estimator(f"sklearnex.{path}", **parameters, **more)
        )
    ours = estimator(f"fastcls.{our_name or path.split('.')[1]}", **parameters)
    return Method(n_rows, ours, peers, only, skip)


def _against(name, n_rows, peer, settings, peer_settings=None, only=(), skip=()):
    theirs = settings if peer_settings is None else peer_settings
    peers = {peer.rsplit(".")[-1]: estimator(peer, **theirs)}
    return Method(n_rows, estimator(f"fastcls.{name}", **settings), peers, only, (FRAME, *skip))


def _plain(n_rows, ours, peer, only=(), skip=()):
    return Method(n_rows, function(ours), {"plain": function(peer)}, only, (FRAME, *skip))


def _knn(only=(), **parameters):
    path, also = "neighbors.KNeighborsClassifier", {"intelex": {}}
    return _like(path, 20_000, only=only, threads=True, also=also, is_lazy=True, **parameters)


def _coded(name, **parameters):
    ours, peer = (
        estimator(f"{module}.{name}", estimator=build(f"{members}.LinearSVC", {}), **parameters)
        for module, members in (("fastcls", "fastcls"), ("sklearn.multiclass", "sklearn.svm"))
    )
    return Method(10_000, ours, {"scikit-learn": peer}, FEW)


def _boosting(only=(), **parameters):
    """Every side grows 15 rounds of 31 leaves."""
    shared = {"n_estimators": 15, "learning_rate": 0.1, "reg_lambda": 1}
    by_loss = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    also = {
        "LightGBM": estimator("lightgbm.LGBMClassifier", verbose=-1, **shared),
        "XGBoost": estimator("xgboost.XGBClassifier", **shared, **by_loss),
    }
    settings = {"max_iter": 15, "early_stopping": False, "l2_regularization": 1.0} | parameters
    path = "ensemble.HistGradientBoostingClassifier"
    return _like(path, 10_000, only=only, skip=(WIDE,), also=also, **settings)


def _in_grid_search(path, n_rows, grid, **parameters):
    def search(module):
        def prepare(data):
            model = GridSearchCV(
                build(f"{module}.{path.split('.')[1]}", parameters), grid, n_jobs=2
            )
            return lambda: model.fit(data.X, data.y).predict(data.X_test)

        return prepare

    return _plain(n_rows, search("fastcls"), search(f"sklearn.{path.split('.')[0]}"), ("usual",))


_INTELEX, _SEED = {"intelex": {}}, {"random_state": 0}
_LDA = "discriminant_analysis.LinearDiscriminantAnalysis"
_QDA = "discriminant_analysis.QuadraticDiscriminantAnalysis"
_LOGISTIC, _FOREST = "linear_model.LogisticRegression", "ensemble.RandomForestClassifier"
_MLP, _TREE = "neural_network.MLPClassifier", "tree.DecisionTreeClassifier"
_BASELINES = baselines.__name__


def _by_eigen(path, **parameters):
    """That solver forms d x d matrices."""
    calls = estimator(f"sklearn.{path}", solver="eigen", **parameters)
    return {"scikit-learn, eigen": lambda data: calls(data) if data.X.shape[1] < 1_000 else []}


METHODS = {
    "kNN": _knn(),
    "kNN, k = 200": _knn(FEW, n_neighbors=200),
    "kNN, k = 1": _knn(FEW, n_neighbors=1),
    "kNN, Manhattan, by distance": _knn(FEW, p=1, weights="distance"),
    "kNN graph": _like(
        "neighbors.KNeighborsTransformer", 20_000, only=FEW, threads=True, is_lazy=True
    ),
    "kNN, k by folds": _plain(
        1_000,
        contenders.fit_and_predict("fastcls.KNeighborsClassifierCV", cv=5),
        contenders.grid_search_neighbors,
        ("usual", "vowel"),
    ),
    "DANN": _plain(
        5_000,
        lambda data: contenders.predict("fastcls.DANNClassifier")(data.head(None, 50)),
        lambda data: contenders.numpy_dann(data.head(None, 50)),
        skip=(WIDE, "srbct", "uint8"),
    ),
    "SVC": _like("svm.SVC", 3_000, also=_INTELEX, skip=(MANY,)),
    "SVC, cubic, balanced": _like(
        "svm.SVC", 3_000, only=FEW, also=_INTELEX, kernel="poly", class_weight="balanced"
    ),
    "SVC, linear": _like("svm.SVC", 2_000, only=FEW, also=_INTELEX, kernel="linear", C=0.1),
    "LinearSVC": _like("svm.LinearSVC", 20_000),
    "LinearSVC, L1": _like("svm.LinearSVC", 10_000, only=FEW, penalty="l1", C=0.1),
    "Golub": _plain(
        100_000,
        contenders.fit_and_predict("fastcls.GolubClassifier"),
        contenders.numpy_golub,
        ("spam",),
    ),
    "One against one": _coded("OneVsOneClassifier"),
    "One against the rest": _coded("OneVsRestClassifier"),
    "Output code": _coded("OutputCodeClassifier", **_SEED),
    "k-means prototypes": _against(
        "KMeansPrototypeClassifier",
        30_000,
        f"{_BASELINES}.KMeansPerClass",
        {"n_prototypes": 5} | _SEED,
        {"n_prototypes": 5, "library": "sklearn"},
    ),
    "LVQ": _plain(
        30_000,
        *(
            contenders.lvq_from_first_rows(path, max_iter=2)
            for path in ("fastcls.LVQClassifier", f"{_BASELINES}.PlainLVQ")
        ),
        skip=("uint8",),
    ),
    "Perceptron": _like("linear_model.Perceptron", 100_000, threads=True, max_iter=3, tol=None),
    "Kernel perceptron": _against(
        "KernelPerceptron",
        8_000,
        f"{_BASELINES}.NumpyKernelPerceptron",
        {"max_iter": 5, "tol": None, "shuffle": False},
        {"max_iter": 5},
        TWO_CLASSES,
    ),
    "Logistic": _like(_LOGISTIC, 100_000, also=_INTELEX),
    "Logistic, L1": _like(_LOGISTIC, 10_000, only=FEW, l1_ratio=1, C=0.1, solver="saga"),
    "MLP": _like(_MLP, 20_000, max_iter=2, **_SEED),
    "MLP, 2 layers, tanh, SGD": _like(
        _MLP,
        20_000,
        only=FEW,
        max_iter=2,
        hidden_layer_sizes=(70, 33),
        activation="tanh",
        solver="sgd",
        **_SEED,
    ),
    "LDA": _like(_LDA, 100_000, also=_by_eigen(_LDA)),
    "LDA, Ledoit-Wolf": _like(_LDA, 100_000, only=FEW, solver="eigen", shrinkage="auto"),
    "QDA": _like(_QDA, 100_000, also=_by_eigen(_QDA, reg_param=0.01), reg_param=0.01),
    "FDA": _against(
        "FlexibleDiscriminantAnalysis",
        5_000,
        f"{_BASELINES}.quadratic_lda",
        {"degree": 2, "alpha": 0},
        {},
        ("usual", "2 features", "2 classes", "unbalanced", "float32", "heavy tails", "letter"),
    ),
    "PDA": _against(
        "PenalizedDiscriminantAnalysis",
        100_000,
        f"sklearn.{_LDA}",
        {"alpha": 10},
        {"solver": "eigen", "shrinkage": 1e-3},
        FEW,
    ),
    "Mixtures": _against(
        "GaussianMixtureClassifier",
        10_000,
        f"{_BASELINES}.MixturePerClass",
        {"n_components": 2} | _SEED,
        {"n_components": 2},
        skip=(WIDE, "srbct"),
    ),
    "Parzen": _against(
        "ParzenClassifier", 10_000, f"{_BASELINES}.NumpyParzen", {"bandwidth": 1.0, "is_lazy": True}
    ),
    "Scaler": _like(
        "preprocessing.MinMaxScaler", 100_000, our_name="RangeScaler", feature_range=(-1, 1)
    ),
    "Filter": _plain(
        100_000, contenders.fit("fastcls.CorrelationFilter"), contenders.numpy_correlation_filter
    ),
    "Selector": _against(
        "FeatureSelector",
        100_000,
        "sklearn.feature_selection.SelectKBest",
        {"n_features": 2},
        {"k": 2},
    ),
    "Tree": _like(_TREE, 10_000, **_SEED),
    "Tree, entropy, 40 leaves": _like(
        _TREE, 10_000, only=FEW, criterion="entropy", max_leaf_nodes=40, **_SEED
    ),
    "Bagging": _like("ensemble.BaggingClassifier", 2_000, **_SEED),
    "Forest": _like(
        _FOREST, 10_000, threads=True, also={"intelex": {"max_bins": 256}}, n_estimators=20, **_SEED
    ),
    "AdaBoost": _like("ensemble.AdaBoostClassifier", 3_000, n_estimators=20, **_SEED),
    "Boosting": _boosting(),
    "Gaussian process": _like(
        "gaussian_process.GaussianProcessClassifier",
        600,
        skip=(MANY, "100,000 queries", "letter", "vowel", "unbalanced"),
        kernel=4.0 * RBF(5.0),
        optimizer=None,
    ),
    "kNN in a grid search": _in_grid_search(
        "neighbors.KNeighborsClassifier", 20_000, {"n_neighbors": [3, 9]}
    ),
    "SVC in a grid search": _in_grid_search("svm.SVC", 3_000, {"C": [1, 10]}),
    "Logistic in a grid search": _in_grid_search(_LOGISTIC, 100_000, {"C": [1, 10]}),
    "Forest in a grid search": _in_grid_search(
        _FOREST, 5_000, {"max_depth": [5, None]}, n_estimators=20
    ),
    **{
        f"kernels.{name}": _plain(*row, (*FEW, "100 rows"))
        for name, row in textbook.KERNELS.items()
    },
}
