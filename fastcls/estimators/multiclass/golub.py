"""Golub's weighted votes."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import GolubModel, fit_golub
from fastcls.kernels.data.parameters import check_real
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.multiclass import golub
from fastcls.kernels.multiclass.golub import golub_leave_one_out, golub_model


@with_parameters
class GolubClassifier(Classifier):
    """The weighted votes of the most informative features (Golub et al., 1999).

    A feature's weight is a = (mean1 - mean2) / (sd1 + sd2), and it votes
    a (x - (mean1 + mean2) / 2).
    The features with the largest and the smallest weights vote, and the sum decides.

    Parameters
    ----------
    n_genes : int, default=50
        The number of voting features, half from each end; at most all.
    multiclass : {"ovo", "ovr"}, default="ovo"
        For more than two classes: a machine for each pair, or for each class against the rest.
    decode : {"vote", "sum"}, default="vote"
        For pairs: count their verdicts, or add their sums of votes.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar in `leave_one_out`.

    Attributes
    ----------
    genes_, weights_, midpoints_ : ndarray of shape (n_machines, n_genes)
        The voters of each machine: the largest weights first, then the smallest. A positive vote is
        for a pair's first class, or for the rest.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_genes: int = 50
    _: KW_ONLY
    multiclass: str = "ovo"
    decode: str = "vote"
    n_jobs: int | None = None
    verbose: bool = False

    _editable = "weights_", "midpoints_"
    _fixed = ("genes_",)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        model = self._backend(fit_golub, training_set(self, X, y, sample_weight))
        self.genes_, self.weights_, self.midpoints_ = model.voters
        self._by_pairs_ = model.by_pairs
        return self

    @derived
    def _model(self) -> GolubModel:
        voters = golub.Voters(self.genes_, self.weights_, self.midpoints_)
        return GolubModel(self._domain, voters, self._by_pairs_, self.decode)

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """For two classes the sum of votes, positive for the second; else class scores."""
        return self._decisions(self._model.scores_of(check_queries(self, X), self._threads()))

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._label(self._model.scores_of(check_queries(self, X), self._threads()))

    @reading
    def prediction_strength(self, X: Matrix) -> np.ndarray:
        """(V_win - V_lose) / (V_win + V_lose); for many classes, in the closest contest."""
        return self._model.verdicts_of(check_queries(self, X))[1]

    @reading
    def predict_or_abstain(self, X: Matrix, threshold: float = 0.3) -> np.ma.MaskedArray:
        """`predict`, masked where the prediction strength is under `threshold`."""
        winners, strengths = self._model.verdicts_of(check_queries(self, X))
        is_weak = strengths < check_real("threshold", threshold, 0)
        return np.ma.masked_array(self.classes_[winners], is_weak)

    @reading
    def get_support(self, indices: bool = False) -> np.ndarray:
        """A mask of the features that vote in any machine, or their indices."""
        mask = np.bincount(self.genes_.ravel(), minlength=self.n_features_in_) > 0
        return np.flatnonzero(mask) if indices else mask

    def leave_one_out(self, X: Matrix, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and prediction strength from a model that chose its genes without it.

        This estimator need not be fitted, and is left as it is.
        """
        data = training_set(blank := clone(self), X, y, None)
        winners, strengths = golub_leave_one_out(data, **self._parameters_for(golub_model))
        return blank.classes_[winners], strengths
