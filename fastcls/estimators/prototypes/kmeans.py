"""Nearest-prototype classifiers, and prototypes from k-means."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.parameters import draw_seed, per_class
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels.data.checks import check_integer, check_real
from fastcls.kernels.prototypes import nearest
from fastcls.kernels.prototypes.kmeans import cluster_classes, refine_by_passes
from fastcls.kernels.stats.samples import Samples, ordered
from fastcls.kernels.stats.training_set import PREVIEW_CELLS, TrainingSet
from fastcls.runtime.memory import new_result
from fastcls.runtime.parallel.loop import Loop

_BATCH_CELLS = 2**21


class PrototypeClassifier(Classifier, Iterative):
    """A row takes the class of its nearest prototype; ties go to the first class."""

    n_prototypes: Any
    prototypes_: np.ndarray
    _labels_: np.ndarray  # ascending

    _editable = ("prototypes_",)

    @property
    def prototype_labels_(self) -> np.ndarray:
        return self.classes_[self._labels_]

    def _counts(self) -> list[int]:
        """`n_prototypes` for each class."""
        counts = per_class("n_prototypes", self.n_prototypes, self.classes_)
        return [check_integer("n_prototypes", count, 1) for count in counts]

    @derived
    def _packed(self) -> nearest.Prototypes:
        return nearest.packed(self.prototypes_, nearest.scale_for(self.prototypes_))

    @reading
    def predict(self, X: Any) -> np.ndarray:
        rows = check_queries(self, X)
        return self.classes_[
            self._labels_[nearest.nearest_prototypes(self._packed, rows, self._threads())]
        ]

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        """Minus each class's least squared distance; for two classes, half the difference."""
        rows, threads = check_queries(self, X), self._threads()
        present, firsts = np.unique(self._labels_, return_index=True)
        scores, scale = (
            new_result((len(rows), len(self.classes_)), make=np.zeros),
            self._packed.scale,
        )
        scale = scale if 1e-100 < scale < 1e100 else 1.0  # else true squares would not fit float64
        for batch in threads.batches(
            len(rows), self.prototypes_.size / 25, _BATCH_CELLS // len(self._labels_)
        ):
            squares = nearest.scaled_squares(self._packed, len(self._labels_), rows[batch], threads)
            scores[batch, present] = np.minimum.reduceat(squares, firsts, axis=1) / -scale / scale
        return self._decisions(scores)


class KMeansPrototypeClassifier(PrototypeClassifier):
    """k-means centres in each class; a row takes the class of the nearest.

    Parameters
    ----------
    n_prototypes : int, sequence or dict, default=5
        For every class, or for each. A class with fewer distinct rows gets fewer.
    n_init : int, default=1
        Starts of k-means++ in each class; the one with the least squared error is kept.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared moves sum to this share of the features' mean variance.
    random_state : int or RandomState, optional
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n, n_features)
    prototype_labels_ : ndarray of shape (n,)
    n_iter_ : int
        The most that any class took.
    converged_ : bool
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        n_prototypes: Any = 5,
        *,
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _cluster(self, rows: np.ndarray, samples: Samples, loop: Loop) -> bool:
        settings = (
            check_integer("n_init", self.n_init, 1),
            check_integer("max_iter", self.max_iter, 1),
            check_real("tol", self.tol, 0),
        )
        found = cluster_classes(
            rows, samples, self._counts(), settings, draw_seed(self.random_state), loop
        )
        self.prototypes_, self._labels_, self.n_iter_, is_converged = found
        return is_converged

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        with self._loop() as loop:
            is_converged = self._cluster(
                rows, ordered(rows, labels, weights, len(self.classes_), loop.threads), loop
            )
        self._conclude(is_converged, loop, "Raise {budget} or tol.")
        return self

    def _fit_by_passes(self, data: TrainingSet) -> None:
        """From the centres of a sample."""
        with self._loop() as loop:
            self._cluster(
                *data.sample(max(PREVIEW_CELLS // self.n_features_in_, 50 * sum(self._counts()))),
                loop,
            )
            self.prototypes_, self.n_iter_, is_converged = refine_by_passes(
                data, self.prototypes_, self._labels_, self.max_iter, self.tol, loop
            )
        self._conclude(is_converged, loop, "Raise {budget} or tol.")
