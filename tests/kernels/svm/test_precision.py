"""The bound behind SVC's low precision, and the KKT conditions that it guards."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from fastcls import SVC
from fastcls.kernels import gram_matrix
from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import kernel_function
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.svm import precision
from fastcls.runtime.compiler.target import HAS_BYTE_DOT
from fastcls.runtime.parallel.threads import Threads
from tests.quality.data import far_rows


@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        ("rbf", Form("float32", expand=True)),
        *((name, Form("float32")) for name in ("rbf", "linear", "poly", "sigmoid")),
        ("rbf", Form("float32", grid=(0.0, 1 / 255))),
        ("poly", Form("float64", grid=(0.0, 1 / 255))),
    ],
)
def test_no_kernel_value_is_off_by_more_than_its_bound(kernel, form, rng):
    if form.grid and not HAS_BYTE_DOT:
        pytest.skip("the 8-bit tile is only used with VNNI")
    X = rng.normal(size=(120, 60)) + 30 * np.eye(60)[0] * (np.arange(120) < 9)[:, None]
    X = as_rows(rng.integers(0, 256, X.shape).astype("f4") / 255 if form.grid else X, "X")
    embedding = Embedding(kernel_function(kernel, 0.03, 3, 0.5), X.mean(axis=0, dtype=float), form)
    terms = X, np.arange(120), np.array([0, 120]), np.eye(120), Threads()
    values = KernelSums(embedding, *terms)(X, Threads())[:, 0]
    errors = np.abs(values - gram_matrix(X - embedding.centre, None, kernel, 0.03, 3, 0.5))
    bounds = precision.value_errors(embedding, embedding.apply(X, Threads()))
    assert (errors.max(axis=1) <= bounds).all()
    assert np.median(bounds) < 1e4 * errors.max()


def violation(model, X, y):
    alphas = np.zeros(len(y))
    alphas[model.support_] = np.abs(model.dual_coef_[0])
    kernel = np.exp(-model.gamma_ * cdist(X, model.support_vectors_, "sqeuclidean"))
    excess = (2 * y - 1) * (kernel @ model.dual_coef_[0] + model.intercept_) - 1
    return max(np.max(-excess[alphas < model.C]), np.max(excess[alphas > 0]))


@pytest.mark.parametrize("distance", [1, 5e-4])
def test_the_kkt_conditions_hold_on_far_rows(distance, rng):
    X, y, _ = far_rows(rng, 6000)
    X = np.where(X > 9e4, X % 1e5 * (X % 1e5 < 9) + X.round(-5) * distance, X)
    model = SVC(gamma=0.2).fit(X, y)
    assert model.converged_
    assert violation(model, X, y) < 2 * model.tol


@pytest.mark.parametrize("settings", [{}, {"multiclass": "ovr"}])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_one_wrong_gradient_is_noticed(n_classes, settings, rng, monkeypatch):
    X = rng.normal(size=(3000, 5))
    verdicts, is_accurate = [], precision.is_accurate

    def try_each_way(embedding, rows, errors, problems, costs, solution, *rest):
        free = np.argwhere((solution.coefs != 0) & (np.abs(solution.coefs) < costs))
        for cell in free[:: len(free) // 5]:
            spoiled = solution._replace(gradients=solution.gradients.copy())
            spoiled.gradients[*cell] += 1e-3
            verdicts.append(
                is_accurate(embedding, rows, 1e3 * errors, problems, costs, spoiled, *rest)
            )
        return is_accurate(embedding, rows, 1e3 * errors, problems, costs, solution, *rest)

    monkeypatch.setattr("fastcls.kernels.svm.training.is_accurate", try_each_way)
    model = SVC(**settings).fit(
        X, (X[:, :n_classes] + rng.normal(size=(3000, n_classes))).argmax(1)
    )
    assert model._form_[0] == "float32"
    assert len(verdicts) >= 5 and not any(verdicts)


def test_faint_decision_values_keep_their_order(rng):
    """Far rows make gamma so small that float32 would hardly tell the other rows apart."""
    X, y, _ = far_rows(rng, 6000)
    assert roc_auc_score(y, SVC().fit(X, y).decision_function(X)) > 0.75
