"""Discriminants, densities and feature preparation."""

from functools import partial

from .. import contenders
from ..contenders import fit, fit_and_predict, transform, transform_each_row
from ..datasets import fashion_mnist, gene_like, real, synthetic, with_copies
from ..qualities import (
    columns_kept,
    fitted_accuracy,
    mean_size,
    mixture_likelihood,
    transformed_size,
    true_class_probability,
)
from .rows import Workload, rows_for, scaled


def _discriminant(kind, name, data, goals, solvers, **parameters):
    path = f"{kind}DiscriminantAnalysis"
    peers = {
        f"scikit-learn, {solver}": (
            f"sklearn.discriminant_analysis.{path}",
            parameters | {"solver": solver},
        )
        for solver in solvers
    }
    return rows_for(f"{kind[0]}DA {name}", data, goals, (f"fastcls.{path}", parameters), peers)


_lda = partial(_discriminant, "Linear", solvers=("lsqr", "eigen", "svd"))
_qda = partial(_discriminant, "Quadratic", solvers=("eigen", "svd"))


def _against_r(kind, data, arguments, **parameters):
    ours = fit_and_predict(f"fastcls.{kind}DiscriminantAnalysis", **parameters)
    return Workload(5, partial(real, data), ours, {"R": contenders.r_fda(arguments)})


def _mars(data, degree):
    arguments = f"method = mars, degree = {degree}, nk = 101"
    return _against_r("Flexible", data, arguments, basis="mars", degree=degree, alpha=0)


def _mixture(name, data, goals, count, quality=mixture_likelihood):
    ours = "fastcls.GaussianMixtureClassifier", {"n_components": count, "random_state": 0}
    peers = {"scikit-learn": ("asv_benchmarks.baselines.MixturePerClass", {"n_components": count})}
    return rows_for(f"Mixtures {name}", data, goals, ours, peers, quality)


def _parzen(name, data, goals, bandwidth, also=()):
    names = {"NumPy": "NumpyParzen"} | dict(also)
    peers = {
        peer: (f"asv_benchmarks.baselines.{path}", {"bandwidth": bandwidth})
        for peer, path in names.items()
    }
    return rows_for(
        f"Parzen {name}", data, goals, ("fastcls.ParzenClassifier", {"bandwidth": bandwidth}), peers
    )


def _transformer(name, data, goals, ours, peer):
    ways = [
        ("fit", fit, transformed_size, data),
        ("transform", transform, mean_size, data),
        ("100 single rows", transform_each_row, mean_size, lambda: data().head(None, 100)),
    ]
    return {
        f"{name}, {way}": Workload(
            goal, rows, how(ours[0], **ours[1]), {"scikit-learn": how(peer[0], **peer[1])}, quality
        )
        for goal, (way, how, quality, rows) in zip(goals, ways, strict=False)
    }


def _scaler(name, data, goals):
    peer = "sklearn.preprocessing.MinMaxScaler", {"feature_range": (-1, 1)}
    return _transformer(f"Scaler {name}", data, goals, ("fastcls.RangeScaler", {}), peer)


def _selector(name, data, goals, count):
    ours, peer = (
        ("fastcls.FeatureSelector", {"n_features": count}),
        ("sklearn.feature_selection.SelectKBest", {"k": count}),
    )
    return _transformer(f"Selector {name}", data, goals, ours, peer)


def _filter(*shape):
    peers = {"NumPy": contenders.numpy_correlation_filter}
    return Workload(
        2, partial(with_copies, *shape), fit("fastcls.CorrelationFilter"), peers, columns_kept
    )


_TALL = partial(synthetic, 500_000, 200_000, 50, n_classes=10)
_KERNEL_DENSITY = {"scikit-learn": "KernelDensityPerClass"}


def _without_redundancy():
    """scikit-learn's QDA refuses collinear features."""
    return synthetic(500_000, 200_000, 50, n_classes=10, n_redundant=0)


WORKLOADS = {
    **_lda("500k x 50", _without_redundancy, (5, 2, 5)),
    **_lda("Fashion-MNIST", fashion_mnist, (2,)),
    **_lda("letter", partial(real, "letter"), (2, 2)),
    **_lda("zip, Ledoit-Wolf", partial(real, "zip"), (2,), solvers=("lsqr",), shrinkage="auto"),
    **_lda("golub", partial(real, "golub"), (2,), solvers=("svd",)),
    **_qda("500k x 50", _without_redundancy, (4, 6, 5)),
    **_qda(
        "73,001 x 17", partial(synthetic, 73_001, 9_999, 17, "float32", 3, n_redundant=0), (4, 6)
    ),
    **_qda("phoneme", partial(real, "phoneme"), (2, 2)),
    "FDA degree 2, satimage": _against_r("Flexible", "satimage", "degree = 2", degree=2, alpha=0),
    **{f"FDA MARS degree 1, {name}": _mars(name, 1) for name in ("satimage", "phoneme", "zip")},
    "FDA MARS degree 2, satimage": _mars("satimage", 2),
    **{
        f"PDA ridge, {name}": _against_r(
            "Penalized", name, "method = gen.ridge, lambda = 1000", alpha=1000
        )
        for name in ("satimage", "phoneme", "zip")
    },
    "PDA second differences, df = 30, phoneme": _against_r(
        "Penalized",
        "phoneme",
        "method = gen.ridge, omega = rough, df = 30",
        penalty="second_difference",
        df=30,
    ),
    **_mixture(
        "200k x 20, 4 a class",
        partial(synthetic, 200_000, 100_000, 20, n_redundant=0),
        (5, 2, 5),
        4,
    ),
    **_mixture("letter, 3 a class", partial(real, "letter"), (2,), 3, fitted_accuracy),
    **_parzen("50k x 16", scaled(50_000, 5_000, 16), (None, 10), 0.5),
    **_parzen("50k x 16, float32", scaled(50_000, 5_000, 16, "float32"), (None, 10), 0.5),
    "Parzen 50k x 16, predict_proba": Workload(
        2,
        scaled(50_000, 5_000, 16),
        contenders.predict_proba("fastcls.ParzenClassifier", bandwidth=0.5),
        {"NumPy": contenders.predict_proba("asv_benchmarks.baselines.NumpyParzen", bandwidth=0.5)},
        true_class_probability,
    ),
    **_parzen("letter", partial(real, "letter"), (None, 10, 5), 1.0, _KERNEL_DENSITY),
    **_scaler("500k x 50", _TALL, (2, 2, 5)),
    **_scaler("Fashion-MNIST", fashion_mnist, (2, 2)),
    "Filter 1,000 x 20,000": _filter(1_000, 20_000)._replace(peers={}),  # corrcoef crashes on it
    "Filter 1,000 x 12,000": _filter(1_000, 12_000),
    "Filter 5,000 x 2,000": _filter(5_000, 2_000),
    "Filter 200k x 100": _filter(200_000, 100),
    **_selector("500k x 50", _TALL, (2, 2, 5), 20),
    **_selector("1,000 x 50,000", partial(gene_like, 1_000, 100, 50_000), (2, 2), 500),
}
