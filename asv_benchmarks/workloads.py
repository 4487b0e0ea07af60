"""The table of workloads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from . import contenders
from .contenders import fit, fit_and_predict, predict, predict_each_row
from .datasets import fashion_mnist, gene_like, real, standardised, synthetic, text_like
from .qualities import (
    accuracy,
    dual_objective,
    fitted_accuracy,
    log_loss_objective,
    mean_value,
    primal_objective,
)


class Workload(NamedTuple):
    goal: float  # the fastest peer's time over ours
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    quality: Callable = accuracy
    demand: Callable | None = None  # the data -> a name in limits.py and the amount needed of it


def _byte_products(data):
    return "8-bit products", data.X.size * len(data.X_test)


def _matrix_bytes(data):
    return "memory writes", len(data.X) * len(data.X_test) * data.X.itemsize


def _neighbors(goal, data, how=fit_and_predict, demand=None, also=(), **parameters):
    peers = {
        "scikit-learn": how("sklearn.neighbors.KNeighborsClassifier", n_jobs=-1, **parameters),
        "intelex": how("sklearnex.neighbors.KNeighborsClassifier", **parameters),
    }
    ours = how("fastcls.KNeighborsClassifier", **parameters)
    return Workload(goal, data, ours, peers | dict(also), demand=demand)


def _wide_neighbors(data):
    return _neighbors(4, data, demand=_byte_products, also={"faiss": contenders.faiss_neighbors})


def _small_neighbors(goal, data, how):
    """scikit-learn's threads cost it milliseconds a call, so it also runs without, both ways."""
    also = {
        f"scikit-learn, {name}": how("sklearn.neighbors.KNeighborsClassifier", algorithm=name)
        for name in ("brute", "kd_tree")
    }
    also["intelex, brute"] = how("sklearnex.neighbors.KNeighborsClassifier", algorithm="brute")
    return _neighbors(goal, data, how, also=also)


def _narrow_neighbors(data):
    return _neighbors(2, data, also={"pykdtree": contenders.pykdtree_neighbors})


def _rbf(data):
    peers = {"scikit-learn": contenders.sklearn_rbf, "torch": contenders.torch_rbf}
    return Workload(3, data, contenders.our_rbf, peers, mean_value, _matrix_bytes)


def _dann(data):
    return Workload(20, data, predict("fastcls.DANNClassifier"), {"NumPy": contenders.numpy_dann})


def _rows_for(name, data, goals, ours, peers, fit_quality=fitted_accuracy):
    """Up to three rows: fit, predict, single rows. A contender is (class path, parameters)."""
    ways = [
        ("fit", fit, fit_quality),
        ("predict", predict, accuracy),
        ("100 single rows", predict_each_row, accuracy),
    ]
    return {
        f"{name}, {way}": Workload(
            goal,
            (lambda: data().head(None, 100)) if how is predict_each_row else data,
            how(ours[0], **ours[1]),
            {peer: how(path, **parameters) for peer, (path, parameters) in peers.items()},
            quality,
        )
        for goal, (way, how, quality) in zip(goals, ways, strict=False)
        if goal
    }


def _svc(name, data, goals, **parameters):
    """Every side gets the same large cache."""
    parameters = {"C": 10, "cache_size": 2000} | parameters
    peers = {
        "intelex": ("sklearnex.svm.SVC", parameters),
        "scikit-learn": ("sklearn.svm.SVC", parameters),
    }
    return _rows_for(f"SVC {name}", data, goals, ("fastcls.SVC", parameters), peers, dual_objective)


def _linear_svc(name, data, goals, **parameters):
    parameters = {"random_state": 0} | parameters
    ours, peers = (
        ("fastcls.LinearSVC", parameters),
        {"scikit-learn": ("sklearn.svm.LinearSVC", parameters)},
    )
    return _rows_for(f"LinearSVC {name}", data, goals, ours, peers, primal_objective)


def _kmeans(name, data, goals, count):
    peers = {
        peer: (
            "asv_benchmarks.baselines.KMeansPerClass",
            {"n_prototypes": count, "library": library},
        )
        for peer, library in (("intelex", "sklearnex"), ("scikit-learn", "sklearn"))
    }
    ours = "fastcls.KMeansPrototypeClassifier", {"n_prototypes": count, "random_state": 0}
    return _rows_for(f"k-means prototypes {name}", data, goals, ours, peers)


def _lvq(data):
    def from_first_rows(path, **parameters):
        def prepare(data):
            picks = np.concatenate([np.flatnonzero(data.y == c)[:20] for c in np.unique(data.y)])
            return fit(path, init=(data.X[picks], data.y[picks]), max_iter=5, **parameters)(data)

        return prepare

    peers = {"plain loop": from_first_rows("asv_benchmarks.baselines.PlainLVQ")}
    return Workload(
        5, data, from_first_rows("fastcls.LVQClassifier", random_state=0), peers, fitted_accuracy
    )


def _perceptron(name, data, goals):
    """Equal epochs."""
    parameters = {"max_iter": 8, "tol": None}
    peers = {"scikit-learn": ("sklearn.linear_model.Perceptron", parameters | {"n_jobs": -1})}
    return _rows_for(f"Perceptron {name}", data, goals, ("fastcls.Perceptron", parameters), peers)


def _logistic(name, data, goals, our_settings=(), **parameters):
    peers = {
        "intelex": ("sklearnex.linear_model.LogisticRegression", parameters),
        "scikit-learn": ("sklearn.linear_model.LogisticRegression", parameters),
    }
    ours = "fastcls.LogisticRegression", dict(our_settings)
    return _rows_for(f"Logistic {name}", data, goals, ours, peers, log_loss_objective)


def _mlp(name, data, goals):
    """Equal epochs."""
    parameters = {"max_iter": 3, "random_state": 0}
    peers = {
        "torch": ("asv_benchmarks.baselines.TorchMLP", {"max_iter": 3}),
        "scikit-learn": ("sklearn.neural_network.MLPClassifier", parameters),
    }
    return _rows_for(f"MLP {name}", data, goals, ("fastcls.MLPClassifier", parameters), peers)


def _scaled(*shape, **keywords):
    return lambda: standardised(synthetic(*shape, **keywords))


_TALL = partial(synthetic, 500_000, 200_000, 50, n_classes=10)

WORKLOADS = {
    **{
        f"kNN 100k x {d}, {dtype}": _wide_neighbors(partial(synthetic, 100_000, 10_000, d, dtype))
        for d in (32, 128)
        for dtype in ("float32", "float64")
    },
    "kNN Fashion-MNIST": _wide_neighbors(fashion_mnist),
    "kNN 73,001 x 57": _wide_neighbors(partial(synthetic, 73_001, 4_999, 57, "float32", 7)),
    "kNN 500k x 6": _narrow_neighbors(partial(synthetic, 500_000, 100_000, 6)),
    "kNN shuttle": _narrow_neighbors(partial(real, "shuttle")),
    "kNN letter": _neighbors(
        2, partial(real, "letter"), also={"faiss": contenders.faiss_neighbors}
    ),
    "kNN 50k x 32, k = 100": _neighbors(2, partial(synthetic, 50_000, 5_000, 32), n_neighbors=100),
    "kNN 50k x 32, Manhattan": _neighbors(2, partial(synthetic, 50_000, 2_000, 32), p=1),
    "kNN 50k x 32, cosine": _neighbors(2, partial(synthetic, 50_000, 2_000, 32), metric="cosine"),
    "kNN vowel": _small_neighbors(3, partial(real, "vowel"), fit_and_predict),
    "kNN vowel, 100 single rows": _small_neighbors(
        5, lambda: real("vowel").head(None, 100), predict_each_row
    ),
    "kNN 100k x 32, 100 single rows": _neighbors(
        5, partial(synthetic, 100_000, 100, 32), predict_each_row
    ),
    "kNN, k by 5 folds, satimage": Workload(
        2,
        partial(real, "satimage"),
        fit_and_predict("fastcls.KNeighborsClassifierCV", cv=5),
        {"scikit-learn": contenders.grid_search_neighbors},
    ),
    **{
        f"RBF 10k x 10k x 32, {dtype}": _rbf(partial(synthetic, 10_000, 10_000, 32, dtype))
        for dtype in ("float32", "float64")
    },
    "DANN predict 20k x 16": _dann(partial(synthetic, 20_000, 2_000, 16)),
    "DANN predict satimage": _dann(partial(real, "satimage")),
    **_svc("RBF 30k x 32", _scaled(30_000, 10_000, 32), (8, 3, None)),
    **_svc("RBF Fashion-MNIST 10k", partial(fashion_mnist, 10_000, 2_000), (8, 3, None)),
    **_svc("RBF letter", partial(real, "letter"), (8, 3, None)),
    **_svc("RBF zip", partial(real, "zip"), (8, 3, None)),
    **_svc("RBF 12,345 x 77, 3 classes", _scaled(12_345, 3_001, 77, n_classes=3), (8, 3, None)),
    **_svc("cubic 30k x 32", _scaled(30_000, 10_000, 32), (4, 3, None), kernel="poly"),
    **_svc(
        "cubic Fashion-MNIST 10k",
        partial(fashion_mnist, 10_000, 2_000),
        (4, 3, None),
        kernel="poly",
    ),
    **_svc(
        "linear 30k x 32, C = 1", _scaled(30_000, 10_000, 32), (4, 3, None), kernel="linear", C=1
    ),
    **_svc(
        "linear Fashion-MNIST 10k",
        partial(fashion_mnist, 10_000, 2_000),
        (4, 3, None),
        kernel="linear",
    ),
    **_svc("linear zip", partial(real, "zip"), (4, 3, None), kernel="linear"),
    **_svc("RBF 3,000 x 32", _scaled(3_000, 100, 32), (3, None, 5)),
    **_svc("RBF 500 x 32", _scaled(500, 100, 32), (2, None, 5)),
    **{
        f"SVC RBF {name}, fit and predict": Workload(
            0, data, fit_and_predict("fastcls.SVC", C=10), {}
        )
        for name, data in {
            "Fashion-MNIST 60k": fashion_mnist,
            "300k x 32": _scaled(300_000, 10_000, 32),
        }.items()
    },
    **_linear_svc(
        "200k x 50, 5 classes", partial(synthetic, 200_000, 200_000, 50, n_classes=5), (4, 2)
    ),
    **_linear_svc(
        "50k x 50, L1", partial(synthetic, 50_000, 200, 50, n_classes=3), (2, None), penalty="l1"
    ),
    **_linear_svc(
        "50k x 50, hinge", _scaled(50_000, 200, 50, n_classes=3), (2, None), loss="hinge"
    ),
    **_linear_svc(
        "text 20k x 50k, 10 classes", partial(text_like, 20_000, 20_000, 50_000, 10), (2, 2)
    ),
    **_linear_svc(
        "text 20k x 50k, 2 classes", partial(text_like, 20_000, 20_000, 50_000, 2), (2, 2)
    ),
    "Golub 1,000 x 50,000": Workload(
        4,
        partial(gene_like, 1_000, 100, 50_000),
        fit_and_predict("fastcls.GolubClassifier"),
        {"NumPy": contenders.numpy_golub},
    ),
    **_kmeans("200k x 32, 20 a class", partial(synthetic, 200_000, 200_000, 32), (3, 2, 5), 20),
    **_kmeans("letter, 7 a class", partial(real, "letter"), (3,), 7),
    "LVQ1 200k x 32, 2 classes": _lvq(partial(synthetic, 200_000, 10_000, 32)),
    "LVQ1 200k x 32, 7 classes": _lvq(partial(synthetic, 200_000, 10_000, 32, n_classes=7)),
    **_perceptron("500k x 50", _TALL, (6, 2, 5)),
    **_perceptron("Fashion-MNIST", fashion_mnist, (6, 2)),
    **_rows_for(
        "Kernel perceptron 30k x 32",
        _scaled(30_000, 10_000, 32),
        (5, 2),
        ("fastcls.KernelPerceptron", {"max_iter": 5, "tol": None, "shuffle": False}),
        {"NumPy": ("asv_benchmarks.baselines.NumpyKernelPerceptron", {"max_iter": 5})},
    ),
    **_logistic("500k x 50", _TALL, (4, 2, 5)),
    # The peers stop short of the optimum here. Four rounds take us past where they do.
    **_logistic("Fashion-MNIST", fashion_mnist, (4, 2), {"max_iter": 4}),
    **_rows_for(
        "Logistic Fashion-MNIST to the optimum",
        fashion_mnist,
        (1,),
        ("fastcls.LogisticRegression", {}),
        {},
        log_loss_objective,
    ),
    **_logistic("text 20k x 50k", partial(text_like, 20_000, 20_000, 50_000, 10), (2,)),
    **_mlp("500k x 50", _TALL, (4, 3, 5)),
    **_mlp("Fashion-MNIST", fashion_mnist, (2.5, 3)),
}

FIRST_CALL = """
import numpy as np
from fastcls import KNeighborsClassifier
X = np.random.default_rng(0).normal(size=(5000, 32))
KNeighborsClassifier().fit(X, X[:, 0] > 0).predict(X[:500])
"""
