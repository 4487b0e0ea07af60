"""The model of every linear classifier."""

from dataclasses import dataclass

from fastcls.kernels.data.checks import as_dense_or_sparse
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.stats.model import Model
from fastcls.runtime import Array, Outcome, Threads


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The scores x.coef + intercept: a row for each class, or one for the second of two."""

    coef: Array
    intercept: Array
    outcome: Outcome

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        return as_dense_or_sparse(X, self.domain.n_features, threads)

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        return LinearScores(self.coef, self.intercept).scores(rows, threads)
