"""What models of the form b0 + sum of b_i K(x_i, x) share: the kernel's options, and prediction."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.state import Names
from fastcls.estimators.common.targets import Targets, check_targets
from fastcls.estimators.common.validation import check_labels, check_queries, check_training, csr
from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.data.sparse_rows import dense, densified
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.pairwise.choice import KernelChoice
from fastcls.kernels.pairwise.embedding import Form
from fastcls.kernels.stats.model import Domain
from fastcls.kernels.svm.prediction import KernelModel
from fastcls.runtime import NOT_RUN, require_memory
from fastcls.runtime.compiler.foreign import pair_address

Machine = TypeVar("Machine", bound=KernelModel)


class KernelMachine(Classifier, Iterative):
    """It also takes a kernel that is a function from two collections to a matrix."""

    kernel: Any
    dual_coef_: Any
    _numbers_rows = False  # whether its solver takes `Numbered` kernels

    _editable: ClassVar[Names] = ("intercept_",)
    _fixed: ClassVar[Names] = "support_", "support_vectors_", "gamma_"

    def _takes_sparse(self) -> bool:
        return self._numbers_rows and not callable(self.kernel) and self.kernel != "precomputed"

    def _takes_items(self) -> bool:
        return callable(self.kernel) and not (self._numbers_rows and pair_address(self.kernel))

    def _fit_machines(
        self,
        fit: Callable[..., Machine],
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        **given: object,
    ) -> tuple[Machine, Targets]:
        if self._takes_items():  # X may hold anything that the callable understands
            validate_data(self, X, y, skip_check_array=True)
            check_consistent_length(X, labels := check_labels(column_or_1d(y, warn=True)))
            require_memory(8 * len(labels) ** 2, "A callable kernel's matrix")
            rows, given["kernel"] = self._call_kernel(X, X, len(labels)), "precomputed"
            self.shape_fit_ = getattr(X, "shape", (len(labels),))
            if len(rows) != len(labels):
                raise ValueError(f"The kernel matrix must be square, got shape {rows.shape}.")
        else:
            if self.kernel == "precomputed" and hasattr(X, "tocsr"):
                raise TypeError("Sparse precomputed kernels are not supported: use X.toarray().")
            rows, labels = check_training(self, X, y, sparse=self._takes_sparse())
            self.shape_fit_ = rows.shape
            if hasattr(rows, "tocsr"):
                self._is_sparse_, rows = True, densified(rows.astype(float, copy=False))
                self._is_densified_ = isinstance(rows, np.ndarray)
        targets = check_targets(self, labels, sample_weight, self.class_weight)
        data = targets.with_rows(rows, self._threads())
        model = self._backend(fit, data, class_weight=targets.factors, **given)
        self._kernel_, self.gamma_ = model.kernel[:3], model.kernel.gamma
        self.support_, self.support_vectors_ = model.support, model.support_vectors
        self.dual_coef_, self.intercept_ = model.dual_coef, model.intercept
        if "_is_sparse_" in vars(self):
            self.support_vectors_, self.dual_coef_ = (
                csr(model.support_vectors),
                csr(model.dual_coef),
            )
        self._mean_, self._support_items_ = model.mean, None
        self._form_: tuple = tuple(model.form)
        if self._takes_items():
            items = X.tocsr() if hasattr(X, "tocsr") else X
            self._support_items_ = _safe_indexing(items, self.support_)
        return model, targets

    def _call_kernel(self, X: Matrix, others: Any, n_others: int) -> np.ndarray:
        return as_rows(dense(self.kernel(X, others)), "The kernel's result", n_others)

    def _model_fields(self) -> dict[str, Any]:
        """Those of a `KernelModel`. A callable's matrix has a column for each support vector."""
        name, degree, coef0 = self._kernel_
        is_whole, vectors = self._support_items_ is None, self.support_vectors_
        return {
            "domain": Domain(self.shape_fit_[-1], self._is_absent_),
            "kernel": KernelChoice(name, degree, coef0, self.gamma_, self.kernel),
            "support": self.support_ if is_whole else np.arange(len(self.support_)),
            "support_vectors": dense(vectors) if vars(self).get("_is_densified_") else vectors,
            "dual_coef": dense(self.dual_coef_),
            "intercept": self.intercept_,
            "mean": self._mean_,
            "form": Form(*self._form_),
            "outcome": NOT_RUN,
        }

    def _queries(self, X: Matrix) -> Rows:
        if self._support_items_ is None:
            return check_queries(self, X, sparse=self._takes_sparse())
        if len(self.support_):
            return self._call_kernel(X, self._support_items_, len(self.support_))
        return np.zeros((np.shape(X)[0], 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
