"""Prototypes and gradient learners."""

from functools import partial

from ..contenders import lvq_from_first_rows
from ..datasets import fashion_mnist, real, synthetic, text_like
from ..qualities import fitted_accuracy, log_loss_objective
from .rows import Workload, rows_for, scaled


def _kmeans(name, data, goals, count):
    peers = {
        peer: (
            "asv_benchmarks.baselines.KMeansPerClass",
            {"n_prototypes": count, "library": library},
        )
        for peer, library in (("intelex", "sklearnex"), ("scikit-learn", "sklearn"))
    }
    ours = "fastcls.KMeansPrototypeClassifier", {"n_prototypes": count, "random_state": 0}
    return rows_for(f"k-means prototypes {name}", data, goals, ours, peers)


def _lvq(data):
    ours = lvq_from_first_rows("fastcls.LVQClassifier", max_iter=5, random_state=0)
    peer = lvq_from_first_rows("asv_benchmarks.baselines.PlainLVQ", max_iter=5)
    return Workload(5, data, ours, {"plain loop": peer}, fitted_accuracy)


def _perceptron(name, data, goals):
    """Equal epochs."""
    parameters = {"max_iter": 8, "tol": None}
    peers = {"scikit-learn": ("sklearn.linear_model.Perceptron", parameters | {"n_jobs": -1})}
    return rows_for(f"Perceptron {name}", data, goals, ("fastcls.Perceptron", parameters), peers)


def _logistic(name, data, goals, our_settings=(), **parameters):
    peers = {
        "intelex": ("sklearnex.linear_model.LogisticRegression", parameters),
        "scikit-learn": ("sklearn.linear_model.LogisticRegression", parameters),
    }
    ours = "fastcls.LogisticRegression", dict(our_settings)
    return rows_for(f"Logistic {name}", data, goals, ours, peers, log_loss_objective)


def _mlp(name, data, goals):
    """Equal epochs."""
    parameters = {"max_iter": 3, "random_state": 0}
    peers = {
        "torch": ("asv_benchmarks.baselines.TorchMLP", {"max_iter": 3}),
        "scikit-learn": ("sklearn.neural_network.MLPClassifier", parameters),
    }
    return rows_for(f"MLP {name}", data, goals, ("fastcls.MLPClassifier", parameters), peers)


_TALL = partial(synthetic, 500_000, 200_000, 50, n_classes=10)

WORKLOADS = {
    **_kmeans("200k x 32, 20 a class", partial(synthetic, 200_000, 200_000, 32), (3, 2, 5), 20),
    **_kmeans("letter, 7 a class", partial(real, "letter"), (3,), 7),
    "LVQ1 200k x 32, 2 classes": _lvq(partial(synthetic, 200_000, 10_000, 32)),
    "LVQ1 200k x 32, 7 classes": _lvq(partial(synthetic, 200_000, 10_000, 32, n_classes=7)),
    **_perceptron("500k x 50", _TALL, (6, 2, 5)),
    **_perceptron("Fashion-MNIST", fashion_mnist, (6, 2)),
    **rows_for(
        "Kernel perceptron 30k x 32",
        scaled(30_000, 10_000, 32),
        (5, 2),
        ("fastcls.KernelPerceptron", {"max_iter": 5, "tol": None, "shuffle": False}),
        {"NumPy": ("asv_benchmarks.baselines.NumpyKernelPerceptron", {"max_iter": 5})},
    ),
    **_logistic("500k x 50", _TALL, (4, 2, 5)),
    # The peers stop short of the optimum here. Four rounds take us past where they do.
    **_logistic("Fashion-MNIST", fashion_mnist, (4, 2), {"max_iter": 4}),
    **rows_for(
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
