"""Support vector machines and Golub's votes."""

from functools import partial

from .. import contenders
from ..contenders import fit_and_predict
from ..datasets import fashion_mnist, gene_like, real, synthetic, text_like
from ..qualities import dual_objective, primal_objective
from .rows import Workload, rows_for, scaled


def _svc(name, data, goals, **parameters):
    """Every side gets the same large cache."""
    parameters = {"C": 10, "cache_size": 2000} | parameters
    peers = {
        "intelex": ("sklearnex.svm.SVC", parameters),
        "scikit-learn": ("sklearn.svm.SVC", parameters),
    }
    return rows_for(f"SVC {name}", data, goals, ("fastcls.SVC", parameters), peers, dual_objective)


def _linear_svc(name, data, goals, **parameters):
    parameters = {"random_state": 0} | parameters
    ours, peers = (
        ("fastcls.LinearSVC", parameters),
        {"scikit-learn": ("sklearn.svm.LinearSVC", parameters)},
    )
    return rows_for(f"LinearSVC {name}", data, goals, ours, peers, primal_objective)


WORKLOADS = {
    **_svc("RBF 30k x 32", scaled(30_000, 10_000, 32), (8, 3, None)),
    **_svc("RBF Fashion-MNIST 10k", partial(fashion_mnist, 10_000, 2_000), (8, 3, None)),
    **_svc("RBF letter", partial(real, "letter"), (8, 3, None)),
    **_svc("RBF zip", partial(real, "zip"), (8, 3, None)),
    **_svc("RBF 12,345 x 77, 3 classes", scaled(12_345, 3_001, 77, n_classes=3), (8, 3, None)),
    **_svc("cubic 30k x 32", scaled(30_000, 10_000, 32), (4, 3, None), kernel="poly"),
    **_svc(
        "cubic Fashion-MNIST 10k",
        partial(fashion_mnist, 10_000, 2_000),
        (4, 3, None),
        kernel="poly",
    ),
    **_svc(
        "linear 30k x 32, C = 1", scaled(30_000, 10_000, 32), (4, 3, None), kernel="linear", C=1
    ),
    **_svc(
        "linear Fashion-MNIST 10k",
        partial(fashion_mnist, 10_000, 2_000),
        (4, 3, None),
        kernel="linear",
    ),
    **_svc("linear zip", partial(real, "zip"), (4, 3, None), kernel="linear"),
    **_svc("RBF 3,000 x 32", scaled(3_000, 100, 32), (3, None, 5)),
    **_svc("RBF 500 x 32", scaled(500, 100, 32), (2, None, 5)),
    **{
        f"SVC RBF {name}, fit and predict": Workload(
            0, data, fit_and_predict("fastcls.SVC", C=10), {}
        )
        for name, data in {
            "Fashion-MNIST 60k": fashion_mnist,
            "300k x 32": scaled(300_000, 10_000, 32),
        }.items()
    },
    **_linear_svc(
        "200k x 50, 5 classes", partial(synthetic, 200_000, 200_000, 50, n_classes=5), (4, 2)
    ),
    **_linear_svc(
        "50k x 50, L1", partial(synthetic, 50_000, 200, 50, n_classes=3), (2, None), penalty="l1"
    ),
    **_linear_svc("50k x 50, hinge", scaled(50_000, 200, 50, n_classes=3), (2, None), loss="hinge"),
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
}
