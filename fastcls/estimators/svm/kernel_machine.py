"""What models of the form b0 + sum of b_i K(x_i, x) share: the kernel's options, and prediction."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.state import Names
from fastcls.estimators.common.validation import check_labels, check_queries, check_training
from fastcls.kernels.data.checks import as_dtype, as_rows, check_choice
from fastcls.kernels.data.sparse_rows import canonical, sparse_kernel, summed_variance
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import (
    gamma_for,
    kernel_function,
    lookup,
    scale_gamma,
)
from fastcls.kernels.pairwise.numbered import Called, row_numbers
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples
from fastcls.kernels.svm.prediction import Predictor
from fastcls.runtime.compiler.foreign import pair_address
from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.threads import Threads

_BATCH_CELLS = 2**21


def _dense(X: Any) -> np.ndarray:
    return as_rows(X.toarray(), "X") if hasattr(X, "tocsr") else X


class KernelMachine(Classifier, Iterative):
    """A subclass sets `support_`, and derives `_machines`: checked rows and a threads -> values."""

    kernel: Any
    gamma: Any
    degree: int
    coef0: float
    support_: np.ndarray
    _machines: Any

    _numbers_rows = False  # whether its solver takes `Numbered` kernels

    _editable: ClassVar[Names] = ("intercept_",)
    _fixed: ClassVar[Names] = "support_", "support_vectors_", "gamma_"

    def _takes_sparse(self) -> bool:
        return self._numbers_rows and not callable(self.kernel) and self.kernel != "precomputed"

    def _takes_items(self) -> bool:
        """Whether the kernel is a function from two collections to a matrix."""
        return callable(self.kernel) and self._kernel_[0] == "precomputed"

    def _check_training(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, or their kernel matrix, and the labels."""
        name = "precomputed" if callable(self.kernel) else self.kernel
        check_choice("kernel", name, "linear", "poly", "rbf", "sigmoid", "precomputed")
        name = "compiled" if self._numbers_rows and pair_address(self.kernel) else name
        if is_named := isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, "scale", "auto")
        checked = kernel_function("linear", 1 if is_named else self.gamma, self.degree, self.coef0)
        self._kernel_, self.gamma_ = (name, checked.degree, checked.coef0), 0.0
        if self._takes_items():  # X may hold anything that the callable understands
            validate_data(self, X, y, skip_check_array=True)
            y = check_labels(column_or_1d(y, warn=True))
            check_consistent_length(X, y)
            require_memory(8 * len(y) ** 2, "A callable kernel's matrix")
            rows = self._call_kernel(X, X, len(y))
        else:
            rows, y = check_training(self, X, y, sparse=self._takes_sparse())
            rows = canonical(rows) if hasattr(rows, "tocsr") else rows
        if name == "precomputed" and rows.shape != (len(y), len(y)):
            raise ValueError(
                f"The kernel matrix must be square, {len(y)} x {len(y)}, got {rows.shape}."
            )
        self.shape_fit_ = getattr(X, "shape", (len(y),)) if self._takes_items() else rows.shape
        return rows, y

    def _call_kernel(self, X: Any, others: Any, n_others: int) -> np.ndarray:
        matrix = self.kernel(X, others)
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        return as_rows(matrix, "The kernel's result", n_others)

    def _choose_function(
        self, rows: np.ndarray, samples: Samples, threads: Threads
    ) -> tuple[Any, np.ndarray, Moments]:
        """The kernel function, the rows that it takes, and their pooled moments."""
        name, degree, coef0 = self._kernel_
        if name == "precomputed":
            function, rows = lookup(rows)
            return function, rows, samples.moments(rows, threads).pooled()
        is_sparse = hasattr(rows, "tocsr")
        numbers = row_numbers(rows.shape[0]) if is_sparse or name == "compiled" else None
        moments = samples.moments(rows if numbers is None else numbers, threads).pooled()
        if self.gamma != "scale":
            self.gamma_ = 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)
        elif is_sparse:
            self.gamma_ = gamma_for(summed_variance(rows[samples.picks], samples.weights))
        else:
            self.gamma_ = scale_gamma(moments)
        if numbers is None:
            return kernel_function(name, self.gamma_, degree, coef0), rows, moments
        return self._numbered(rows)(rows, threads), numbers, moments

    def _numbered(self, columns: Any) -> Callable[[Any, Threads], Any]:
        """From checked queries to the `Numbered` kernel between them and these rows."""
        name, degree, coef0 = self._kernel_
        if name == "compiled":
            address, own = pair_address(self.kernel), as_dtype(columns, float)
            return lambda queries, _: Called(
                address, own, as_dtype(queries, float), np.zeros(1, bool)
            )
        against = sparse_kernel(kernel_function(name, self.gamma_, degree, coef0), columns)
        return lambda queries, threads: against(canonical(queries), threads.size)

    def _keep_support(self, X: Any) -> None:
        """`X` is the checked rows, or for a callable kernel the caller's own."""
        self.support_vectors_, self._support_items_ = np.empty((0, 0)), None
        if self._takes_items():
            self._support_items_ = _safe_indexing(
                X.tocsr() if hasattr(X, "tocsr") else X, self.support_
            )
        elif self.kernel != "precomputed":
            self.support_vectors_ = X[self.support_]

    def _keep_form(self, embedding: Embedding) -> None:
        self._mean_ = embedding.mean
        self._form_: Any = tuple(embedding.form)

    def _predictor(
        self, picks: np.ndarray, starts: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray
    ) -> Callable[[np.ndarray, Threads], np.ndarray]:
        """For the support vectors at `picks`: see `Predictor`."""
        name, degree, coef0 = self._kernel_
        if name == "compiled" or hasattr(self.support_vectors_, "tocsr"):
            kernel_for = self._numbered(self.support_vectors_)
            rows, function = row_numbers(len(self.support_)), None
        elif name == "precomputed":
            columns = (
                self.support_ if self._support_items_ is None else np.arange(len(self.support_))
            )
            rows, function = as_dtype(columns[:, None], float), None
        else:
            function = kernel_function(name, self.gamma_, degree, coef0)
            rows = as_dtype(self.support_vectors_, self.support_vectors_.dtype)
        embedding, threads = (
            Embedding(function, self._mean_, Form(*self._form_)),
            self._threads().quiet(),
        )
        predictor = Predictor(
            embedding, rows, np.array(picks), np.array(starts), coefs, intercepts, threads
        )
        if name == "precomputed":
            return predictor.look_up
        if function is None:
            return lambda X, threads: predictor.by_number(
                kernel_for(X, threads), X.shape[0], threads
            )
        return lambda X, threads: predictor(_dense(X), threads)

    def _apply(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`finish` of the machines' values, in batches."""
        n_support = len(self.support_)
        if self._support_items_ is None:
            X = check_queries(self, X, sparse=self._takes_sparse())
        elif n_support:
            X = self._call_kernel(X, self._support_items_, n_support)
        else:
            X = np.zeros((np.shape(X)[0], 1))
        threads, machines = self._threads(), self._machines
        if X.shape[0] <= 64 and not threads.verbose:
            return finish(machines(X, threads))
        size = (
            500 if hasattr(X, "tocsr") and hasattr(self.support_vectors_, "tocsr") else X.shape[1]
        )
        most = _BATCH_CELLS // (len(self.classes_) ** 2 + size)
        batches = threads.batches(X.shape[0], 1 + n_support * (size + 20) / 50, most)
        return np.concatenate([finish(machines(X[batch], threads)) for batch in batches])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self._takes_sparse()
        return tags
