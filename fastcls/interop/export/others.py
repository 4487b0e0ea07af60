"""Linear models, networks, discriminants, neighbours and kernel machines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.gaussian_process._gpc import _BinaryGaussianProcessClassifierLaplace as Laplace
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.preprocessing import LabelBinarizer

from fastcls.estimators.common.state import default_parameters
from fastcls.estimators.common.validation import csr
from fastcls.interop.export.twins import Export
from fastcls.kernels.data.sparse_rows import dense


def _linear(export: Export) -> None:
    export.require_all_classes()
    export.copy("coef_", "intercept_", "n_iter_", "t_", "solver_")
    if isinstance(export.twin.coef_, np.ndarray):
        export.set(coef_=np.ascontiguousarray(export.twin.coef_))


def _lda(export: Export) -> None:
    _linear(export)
    export.copy(
        "priors_", "means_", "xbar_", "scalings_", "explained_variance_ratio_", "covariance_"
    )
    count = len(vars(export.model).get("explained_variance_ratio_", ()))
    # Only this solver's transform is centred, as ours is.
    export.set(_max_components=count, _n_features_out=count, solver="svd")


def _qda(export: Export) -> None:
    """Each class needs axes R and scalings S, for the score -(|(x - mean) R|^2 / S + log S) / 2."""
    export.require_all_classes()
    export.copy("priors_", "means_", "scalings_", "rotations_", "covariance_")
    twin, basis = export.twin, export.model._basis_
    for c, (_, precisions, factor, offset) in enumerate(
        zip(*export.model._gaussians_, strict=True)
    ):
        values = twin.scalings_[c]
        is_regular = not len(basis) and len(values) == twin.n_features_in_ and values.min() > 0
        if is_regular and abs(np.log(values).sum() + 2 * offset) < 1e-9 * len(values):
            continue
        # The spectrum lacks our floors, so the axes are those of the factor, and not orthonormal.
        if len(precisions):
            factor = np.linalg.cholesky(np.diag(precisions) - factor.T @ factor).T
        factor = factor @ basis if len(basis) else factor
        twin.scalings_[c] = np.full(len(factor), np.exp(-2 * offset / len(factor)))
        twin.rotations_[c] = factor.T * np.sqrt(twin.scalings_[c])


def _mlp(export: Export) -> None:
    model = export.model
    export.require_all_classes()
    export.copy("coefs_", "intercepts_", "n_iter_", "t_", "loss_", "loss_curve_", "best_loss_")
    export.copy("validation_scores_", "best_validation_score_")
    example = np.eye(2, len(model.classes_), dtype=int) if model._is_multilabel_ else model.classes_
    export.set(
        activation=model._activation_,
        n_layers_=len(model.coefs_) + 1,
        n_outputs_=len(model.intercepts_[-1]),
        out_activation_="softmax" if model._as_model().is_softmax else "logistic",
        _label_binarizer=LabelBinarizer().fit(example),
        _no_improvement_count=vars(model).get("_n_idle_", 0),
    )


def _neighbors(export: Export) -> None:
    model, y = export.model, None
    if "classes_" in vars(model):
        weights = np.ones(1) if model._weights_ is None else model._weights_
        is_weighted = model._kept_ is not None or (weights != 1).any()
        export.require(
            not is_weighted and model.class_weight is None,
            "scikit-learn's neighbours have no weights",
        )
        labels = [own[places] for own, places in zip(model._classes(), model._labels_, strict=True)]
        y = np.stack(labels, axis=1) if model.outputs_2d_ else labels[0]
    rows = model._rows_.copy()
    if scipy.sparse.issparse(rows) and model.metric == "precomputed":
        rows = sort_graph_by_row_values(rows, warn_when_not_sorted=False)
    export.twin.fit(rows, y)
    export.copy("feature_names_in_")


def _all_stored(matrix: np.ndarray) -> Any:
    """libsvm reads the values of a sparse matrix as if it were dense."""
    n_rows, size = matrix.shape
    columns, starts = np.tile(np.arange(size), n_rows), np.arange(n_rows + 1) * size
    return csr((matrix.flatten(), columns.astype("i4"), starts.astype("i4")), matrix.shape)


def _svc(export: Export) -> None:
    model, is_pair = export.model, len(export.model.classes_) == 2
    export.require_all_classes()
    export.require(model._by_pairs_, "scikit-learn has no multiclass='ovr'")
    export.require(is_pair or model.decode == "vote", "scikit-learn only votes")
    export.require(model._kernel_[0] != "compiled", "scikit-learn takes no kernel of two rows")
    export.require("coef_" not in model._replaced_, "scikit-learn derives coef_, which was edited")
    export.require_exact(
        not len(model.probA_),
        "with probability=True, scikit-learn's labels do not follow its probabilities",
    )
    if model.decision_function_shape == "ovo":
        export.require_exact(is_pair or not model.break_ties, "scikit-learn would not break ties")
        export.set(break_ties=False)
    export.copy("support_", "intercept_", "class_weight_", "n_iter_", "fit_status_", "shape_fit_")
    vectors, coefs = model.support_vectors_.astype(float), dense(model.dual_coef_)
    is_sparse, sign = scipy.sparse.issparse(vectors), -1 if is_pair else 1
    wrap = _all_stored if is_sparse else np.ascontiguousarray
    export.set(
        support_vectors_=csr(vectors) if is_sparse else vectors,
        dual_coef_=wrap(coefs.copy()),
        _dual_coef_=wrap(sign * coefs),
        _intercept_=sign * model.intercept_,
        _n_support=np.array(model.n_support_),
        _gamma=float(model.gamma_),
        _probA=np.array(model.probA_),
        _probB=np.array(model.probB_),
        _sparse=is_sparse,
        _effective_probability=len(model.probA_) > 0,
    )
    if model._support_items_ is not None:  # all that a callable kernel is still shown
        count = len(model.support_)
        export.set(_BaseLibSVM__Xfit=model._support_items_, support_=np.arange(count, dtype="i4"))
        export.set(shape_fit_=(count, *model.shape_fit_[1:]))


def _gaussian_process(export: Export) -> None:
    model = export.model
    export.require_all_classes()
    export.copy("n_classes_", "log_marginal_likelihood_value_")
    if len(model.classes_) > 2:
        inner = model._coded_
        inner.estimators_ = [member.base_estimator_ for member in inner.estimators_]
        inner.classes_ = model.classes_
    else:
        export.require("L_" in vars(model), "scikit-learn has no inducing points")
        inner = Laplace(**{name: getattr(model, name) for name in default_parameters(Laplace)})
        for name in "X_train_", "y_train_", "W_sr_", "L_", "classes_":
            setattr(inner, name, np.array(getattr(model, name)))
        inner.kernel_, inner.pi_ = model.kernel_, model.y_train_ - model._coefs_  # with the weights
        inner.log_marginal_likelihood_value_ = model.log_marginal_likelihood_value_
    export.set(base_estimator_=inner)


FILLS: dict[str, Callable[[Export], None]] = {
    "LogisticRegression": _linear,
    "LinearSVC": _linear,
    "Perceptron": _linear,
    "LinearDiscriminantAnalysis": _lda,
    "QuadraticDiscriminantAnalysis": _qda,
    "MLPClassifier": _mlp,
    "KNeighborsClassifier": _neighbors,
    "KNeighborsTransformer": _neighbors,
    "SVC": _svc,
    "GaussianProcessClassifier": _gaussian_process,
}
