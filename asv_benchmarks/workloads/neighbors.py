"""Neighbours and kernel matrices."""

from functools import partial

from .. import contenders
from ..contenders import fit_and_predict, predict, predict_each_row
from ..datasets import fashion_mnist, real, synthetic
from ..qualities import mean_value
from .rows import Workload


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
}
