"""Learning vector quantisation."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, continuing
from fastcls.estimators.common.targets import next_batch, training_set
from fastcls.estimators.prototypes.kmeans import PrototypeClassifier
from fastcls.kernels import LVQModel, fit_lvq
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import NOT_RUN, Outcome


@with_parameters
class LVQClassifier(PrototypeClassifier):
    """Prototypes that are drawn to rows of their class and pushed from others.

    Parameters
    ----------
    n_prototypes : int, sequence or dict, default=5
        For every class, or for each. A class with fewer distinct rows gets fewer.
    rule : {"lvq1", "olvq1", "glvq"}, default="lvq1"
        Kohonen's rule; the same with a rate for each prototype; or generalised LVQ.
    init : "kmeans", "random", or a pair (prototypes, labels), default="kmeans"
        Each class's k-means centres, rows of it drawn at random, or your own.
    max_iter : int, default=20
        Epochs. Each draws as many rows as there are, with replacement.
    learning_rate : float, optional
        The first rate, under 1, which falls evenly to 0. By default 0.03, 0.3 or 0.1, by `rule`.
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
    t_ : int
        The number of updates.
    converged_ : bool
        Whether the schedule ran to its end.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_prototypes: int | Sequence[int] | Mapping = 5
    _: KW_ONLY
    rule: str = "lvq1"
    init: str | tuple[ArrayLike, ArrayLike] = "kmeans"
    max_iter: int = 20
    learning_rate: float | None = None
    random_state: Seed = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def _init(self) -> str | tuple[ArrayLike, np.ndarray]:
        """With class numbers for any labels."""
        if isinstance(self.init, str):
            return self.init
        if not (isinstance(self.init, tuple | list) and len(self.init) == 2):
            raise ValueError("init must be 'kmeans', 'random' or a pair (prototypes, labels).")
        points, labels = self.init
        if np.shape(labels) != np.shape(points)[:1] or not np.isin(labels, self.classes_).all():
            raise ValueError("init must give each prototype one of the classes as its label.")
        if len(missing := np.setdiff1d(self.classes_, labels)):
            raise ValueError(f"init has no prototype for the classes {missing}.")
        return points, np.searchsorted(self.classes_, labels)

    def _learn(self, data: TrainingSet, **given: object) -> Outcome:
        model = self._backend(fit_lvq, data, init=self._init(), **given)
        self.prototypes_, self._labels_ = model.prototypes, model.labels
        self._ledger_, self._box_, self._seed_ = model.rates_and_credits, model.box, model.seed
        self.t_, self.n_iter_ = model.n_updates, model.outcome.n_iter
        self._is_absent_, self.converged_ = model.domain.is_absent, model.outcome.converged
        return model.outcome

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rows are drawn in proportion to their weights."""
        outcome = self._learn(training_set(self, X, y, sample_weight))
        self._conclude(outcome, "Raise {budget}, or lower max_iter.")
        return self

    @continuing
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on a batch. A class gets its prototypes from the first batch that has it.

        With no end in sight, the rate is learning_rate / sqrt(1 + t_ / (100 n)) for n prototypes.
        """
        data, start = next_batch(self, X, y, sample_weight, classes), None
        if "t_" in vars(self):
            start = LVQModel(
                domain=self._domain,
                prototypes=self.prototypes_,
                labels=self._labels_,
                outcome=NOT_RUN._replace(n_iter=self.n_iter_),
                rates_and_credits=self._ledger_,
                box=self._box_,
                n_updates=self.t_,
                seed=self._seed_,
            )
        self._learn(data, start=start, is_stream=True, max_time=None)
        return self
