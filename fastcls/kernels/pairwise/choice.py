"""From a kernel as a user names it to the function and rows that a solver takes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.design import design
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.sparse_rows import canonical, row_sums, summed_variance
from fastcls.kernels.data.types import Rows, SparseMatrix
from fastcls.kernels.pairwise.kernel_functions import (
    Gaussian,
    KernelFunction,
    TileRule,
    gamma_for,
    kernel_function,
    lookup,
    scale_gamma,
)
from fastcls.kernels.pairwise.numbered import (
    LANES,
    Called,
    Numbered,
    SparseExtras,
    SparseProducts,
    row_numbers,
)
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples
from fastcls.runtime import Array, Threads, aligned
from fastcls.runtime.compiler.foreign import pair_address

KernelLike: TypeAlias = str | Callable[..., float]


class KernelChoice(NamedTuple):
    name: str  # "compiled" for a user's @njit function
    degree: int
    coef0: float
    gamma: float
    compiled: Callable[..., float] | None = None

    def function(self) -> KernelFunction:
        return kernel_function(self.name, self.gamma, self.degree, self.coef0)

    def numbered(self, columns: Rows) -> Callable[[Rows, Threads], Numbered]:
        """From checked queries to the `Numbered` kernel between them and these rows."""
        if self.name == "compiled":
            address, own = pair_address(self.compiled), as_dtype(columns, float)
            return lambda queries, _: Called(
                address, own, as_dtype(queries, float), np.zeros(1, bool)
            )
        against = sparse_kernel(self.function(), columns)
        return lambda queries, threads: against(canonical(queries), threads.size)


def kernel_name(kernel: KernelLike) -> str:
    if pair_address(kernel):
        return "compiled"
    check_choice("kernel", kernel, "linear", "poly", "rbf", "sigmoid", "precomputed")
    return str(kernel)


def choose_kernel(
    kernel: KernelLike,
    gamma: float | str,
    degree: int,
    coef0: float,
    rows: Rows,
    samples: Samples,
    threads: Threads,
) -> tuple[KernelChoice, TileRule, Array, Moments]:
    """The choice; its function; the rows that this takes; and their pooled moments."""
    name, is_sparse = kernel_name(kernel), not isinstance(rows, np.ndarray)
    if isinstance(gamma, str):
        check_choice("gamma", gamma, "scale", "auto")
    checked = kernel_function("linear", 1 if isinstance(gamma, str) else gamma, degree, coef0)
    choice = KernelChoice(
        name, checked.degree, checked.coef0, 0.0, kernel if callable(kernel) else None
    )
    if is_sparse and name in ("compiled", "precomputed"):
        raise TypeError(f"X is sparse, but a {name} kernel needs dense data.")
    if name == "precomputed":
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(f"The kernel matrix must be square, got shape {rows.shape}.")
        function, numbers = lookup(rows)
        return choice, function, numbers, samples.moments(numbers, threads).pooled()
    is_numbered = is_sparse or name == "compiled"
    points = row_numbers(rows.shape[0]) if is_numbered else rows
    moments = samples.moments(points, threads).pooled()
    if gamma != "scale":
        gamma = 1 / rows.shape[1] if gamma == "auto" else checked.gamma
    elif is_sparse:
        gamma = gamma_for(summed_variance(rows[samples.picks], samples.weights))
    else:
        gamma = scale_gamma(moments)
    choice = choice._replace(gamma=float(gamma))
    return (
        choice,
        choice.numbered(rows)(rows, threads) if is_numbered else choice.function(),
        points,
        moments,
    )


def sparse_kernel(
    function: KernelFunction, columns: SparseMatrix
) -> Callable[[SparseMatrix, int], SparseProducts]:
    """From canonical queries to the numbered kernel between them and these canonical rows."""
    own, squares = design(columns), row_sums(columns, columns.data**2)

    def against(queries: SparseMatrix, n_threads: int) -> SparseProducts:
        spread = aligned((n_threads, columns.shape[1] + 1, LANES), float, zeroed=True)
        extras = SparseExtras(
            isinstance(function, Gaussian),
            squares,
            row_sums(queries, queries.data**2),
            spread,
            np.zeros((n_threads, 8), np.intp),
        )
        return SparseProducts(function, own, design(queries), extras)

    return against
