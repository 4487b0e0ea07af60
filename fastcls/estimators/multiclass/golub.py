"""Golub's weighted votes."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.base import Classifier, rule_out
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels.data.checks import check_choice, check_integer, check_real
from fastcls.kernels.multiclass import coding, golub
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples, by_class
from fastcls.runtime.parallel.loop import Loop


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

    _editable = "weights_", "midpoints_"
    _fixed = ("genes_",)

    def __init__(
        self,
        n_genes: int = 50,
        *,
        multiclass: str = "ovo",
        decode: str = "vote",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_genes = n_genes
        self.multiclass = multiclass
        self.decode = decode
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self) -> None:
        check_integer("n_genes", self.n_genes, 1)
        check_choice("multiclass", self.multiclass, "ovo", "ovr")
        check_choice("decode", self.decode, "vote", "sum")
        self._by_pairs_ = self.multiclass == "ovo" or len(self.classes_) == 2

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, Samples]:
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        self._check_settings()
        return rows, by_class(labels, weights, len(self.classes_))

    def _elect(self, moments: Moments, mean_weight: float) -> None:
        unit = min(1.0, mean_weight)  # light rows count as one each in the n - 1
        self.genes_, self.weights_, self.midpoints_ = golub.elect(
            moments, unit, self.n_genes, self._by_pairs_
        )
        self._is_absent_ = moments.counts == 0

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        rows, samples = self._prepare(X, y, sample_weight)
        with Loop(self._threads()) as loop:
            self._elect(samples.moments(rows, loop.threads), samples.weights.mean())
        return self

    @derived
    def _code(self) -> coding.Code:
        return (coding.all_pairs if self._by_pairs_ else coding.one_against_all)(len(self.classes_))

    def _judge(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The class scores, and each machine's confidence and sum of the votes' sizes."""
        sums, sizes = golub.Voters(self.genes_, self.weights_, self.midpoints_).totals(rows)
        rule, confidences = self.decode if self._by_pairs_ and len(sums.T) > 1 else "sum", -sums
        if rule == "vote":  # they break ties, and in extreme units would be lost to rounding
            largest = np.abs(sums).max(axis=1, keepdims=True) + 1e-300
            confidences *= np.clip(largest, 1e-4, 1e4) / largest
        scores = self._code.decode(confidences, rule)
        return rule_out(scores, self._is_absent_), -sums, sizes

    def _verdicts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, confidences, sizes = self._judge(rows)
        winners, code = scores.argmax(axis=1), self._code
        strengths = np.divide(confidences, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        own = np.take_along_axis(strengths, code.machines[winners], axis=1) * code.signs[winners]
        is_real = np.take_along_axis(sizes, code.machines[winners], axis=1) > 0
        weakest = own.min(axis=1, where=is_real, initial=1) * is_real.any(axis=1)
        return self.classes_[winners], np.maximum(weakest, 0)

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes the sum of votes, positive for the second; else class scores."""
        return self._decisions(self._judge(check_queries(self, X))[0])

    @reading
    def predict(self, X: Any) -> np.ndarray:
        winners = self._judge(check_queries(self, X))[0].argmax(axis=1)
        return self.classes_[winners]

    @reading
    def prediction_strength(self, X: Any) -> np.ndarray:
        """(V_win - V_lose) / (V_win + V_lose); for many classes, in the closest contest."""
        return self._verdicts(check_queries(self, X))[1]

    @reading
    def predict_or_abstain(self, X: Any, threshold: float = 0.3) -> np.ma.MaskedArray:
        """`predict`, masked where the prediction strength is under `threshold`."""
        labels, strengths = self._verdicts(check_queries(self, X))
        return np.ma.masked_array(labels, strengths < check_real("threshold", threshold, 0))

    @reading
    def get_support(self, indices: bool = False) -> np.ndarray:
        """A mask of the features that vote in any machine, or their indices."""
        mask = np.bincount(self.genes_.ravel(), minlength=self.n_features_in_) > 0
        return np.flatnonzero(mask) if indices else mask

    def leave_one_out(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and prediction strength from a model that chose its genes without it.

        This estimator need not be fitted, and is left as it is.
        """
        fold = self._holding(self._without_fit() | {"_derived_": {"earlier": None}})  # a draft
        rows, samples = fold._prepare(X, y, None)
        labels, strengths = np.empty(len(rows), fold.classes_.dtype), np.empty(len(rows))
        with Loop(self._threads()) as loop:
            for n, (row, moments) in enumerate(golub.leave_each_out(rows, samples, loop.threads)):
                fold._elect(moments, 1.0)
                (labels[row],), (strengths[row],) = fold._verdicts(rows[row : row + 1])
                loop.report(n / len(rows))
        return labels, strengths
