"""The linear support vector machine on plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    draw_seed,
)
from fastcls.kernels.data.types import Seed
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.linear.svm import solver
from fastcls.kernels.linear.svm.solver import LinearSVMOptions
from fastcls.kernels.multiclass.coding import positive_classes
from fastcls.kernels.stats.model import Domain
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import Array


def fit_linear_svm(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    C: float = 1.0,
    penalty: str = "l2",
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LinearModel:
    """As `LinearSVC`; X may be sparse."""
    check_choice("penalty", penalty, "l2", "l1")
    check_choice("loss", loss, "squared_hinge", "hinge")
    if (penalty, loss) == ("l1", "hinge"):
        raise ValueError("penalty='l1' is not supported with loss='hinge': use 'squared_hinge'.")
    bias = check_real("intercept_scaling", intercept_scaling, 0, strict=True)
    options = LinearSVMOptions(
        is_l1=penalty == "l1",
        is_hinge=loss == "hinge",
        bias=bias if check_flag("fit_intercept", fit_intercept) else 0.0,
        tol=check_real("tol", tol, 0, strict=True),
        max_iter=check_integer("max_iter", max_iter, 0),
        seed=0 if random_state is None else draw_seed(random_state),
    )
    data = as_training_set(X, y, sample_weight, n_jobs, verbose, takes="sparse")
    rows, labels, weights = data.whole("A linear SVM")
    C, factors = check_real("C", C, 0, strict=True), class_factors(class_weight, data.totals)

    def costs(positive: int) -> Array:
        """As in liblinear, a class's weight counts in its own problem only."""
        is_weighed = (np.arange(data.n_classes) == positive) | (data.n_classes == 2)
        return (C * np.where(is_weighed, factors, 1))[labels] * weights

    with data.loop(max_time) as loop:
        fit = solver.train(rows, labels, positive_classes(data.n_classes), costs, options, loop)
    return LinearModel(
        domain=Domain(data.n_features, data.totals * factors == 0),
        coef=fit.weights[:, : data.n_features].copy(),
        intercept=options.bias * fit.weights[:, data.n_features],
        outcome=loop.outcome(fit.n_iter.max(), fit.is_converged.all()),
    )
