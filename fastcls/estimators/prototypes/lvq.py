"""Learning vector quantisation."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing, continuing
from fastcls.estimators.common.targets import check_targets, declare_classes
from fastcls.estimators.common.validation import check_training
from fastcls.estimators.prototypes.kmeans import PrototypeClassifier
from fastcls.kernels.data.checks import as_rows, check_choice, check_integer, check_real
from fastcls.kernels.prototypes import lvq
from fastcls.kernels.prototypes.kmeans import cluster_classes
from fastcls.kernels.stats.samples import Samples, ordered
from fastcls.runtime.parallel.loop import Loop

_RATES = {"lvq1": 0.03, "olvq1": 0.3, "glvq": 0.1}
_KMEANS = 1, 20, 1e-3  # a rough start is enough
_SETTLING = 100  # rows a prototype, after which `partial_fit`'s rate has begun to fall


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

    def __init__(
        self,
        n_prototypes: Any = 5,
        *,
        rule: str = "lvq1",
        init: Any = "kmeans",
        max_iter: int = 20,
        learning_rate: float | None = None,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.rule = rule
        self.init = init
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _rate(self) -> float:
        check_choice("rule", self.rule, *lvq.RULES)
        rate = _RATES[self.rule] if self.learning_rate is None else self.learning_rate
        if check_real("learning_rate", rate, 0, strict=True) >= 1:
            raise ValueError(f"learning_rate must be under 1, got {rate!r}.")
        return float(rate)

    def _given(self) -> tuple[np.ndarray, np.ndarray]:
        if not (isinstance(self.init, tuple | list) and len(self.init) == 2):
            raise ValueError("init must be 'kmeans', 'random' or a pair (prototypes, labels).")
        points, labels = (
            as_rows(self.init[0], "init", self.n_features_in_),
            np.asarray(self.init[1]),
        )
        if labels.shape != (len(points),) or not (
            len(points) and np.isin(labels, self.classes_).all()
        ):
            raise ValueError("init must give each prototype one of the classes as its label.")
        if len(missing := np.setdiff1d(self.classes_, labels)):
            raise ValueError(f"init has no prototype for the classes {missing}.")
        return points.astype(float), np.searchsorted(self.classes_, labels)

    def _drawn(self, rows: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        random, chosen = np.random.default_rng(self._seed_), []
        for count, (start, stop) in zip(self._counts(), pairwise(samples.starts), strict=True):
            race = random.exponential(size=stop - start) / samples.weights[start:stop]
            chosen.append(start + np.argsort(race)[:count])
        places = np.concatenate(chosen)
        return rows[samples.picks[places]].astype(float), samples.labels[places]

    def _start(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, loop: Loop) -> None:
        """Give prototypes to the classes that have none yet, and widen the box to the rows."""
        found = []
        if "t_" not in vars(self):
            self.t_, self.n_iter_, self._seed_ = 0, 0, draw_seed(self.random_state)
            self.prototypes_, self._labels_ = np.empty((0, rows.shape[1])), np.empty(0, np.intp)
            self._ledger_, self._box_ = np.empty((0, 2)), np.empty((0, rows.shape[1]))
            if not isinstance(self.init, str):
                found.append(self._given())
        if isinstance(self.init, str):
            check_choice("init", self.init, "kmeans", "random")
            if (newcomers := weights * ~np.isin(labels, self._labels_)).any():
                samples = ordered(rows, labels, newcomers, len(self.classes_), loop.threads)
                if self.init == "random":
                    found.append(self._drawn(rows, samples))
                else:
                    found.append(
                        cluster_classes(
                            rows,
                            samples,
                            self._counts(),
                            _KMEANS,
                            self._seed_,
                            Loop(loop.threads.quiet()),
                        )[:2]
                    )
        for points, owners in found:
            order = np.argsort(owners := np.r_[self._labels_, owners], kind="stable")
            self.prototypes_, self._labels_ = np.r_[self.prototypes_, points][order], owners[order]
            self._ledger_ = np.r_[
                self._ledger_, lvq.first_rates_and_credits(len(points), self._rate())
            ][order]
        self._is_absent_ = np.bincount(self._labels_, minlength=len(self.classes_)) == 0
        corners = np.r_[self._box_, self.prototypes_, lvq.bounding_box(rows, weights)]
        self._box_ = np.array([corners.min(axis=0), corners.max(axis=0)])

    def _epoch(
        self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, rates: tuple[float, float]
    ) -> None:
        order, self._ledger_ = (
            lvq.draw_rows(weights, np.random.default_rng([self._seed_, self.t_])),
            self._ledger_.copy(),
        )
        schedule = (self._rate(), 0.0) if self.rule == "olvq1" else rates
        codebook = self.prototypes_, self._labels_, self._ledger_, self._box_
        self.prototypes_ = lvq.present(self.rule, *codebook, (rows, labels, order), schedule)
        self.t_, self.n_iter_ = self.t_ + len(order), self.n_iter_ + 1

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows are drawn in proportion to their weights."""
        rate, n_epochs, loop = (
            self._rate(),
            check_integer("max_iter", self.max_iter, 0),
            self._loop(),
        )
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        with loop:
            self._start(rows, labels, weights, loop)
            while (done := self.n_iter_) < n_epochs and not loop.is_overdue:
                self._epoch(
                    rows,
                    labels,
                    weights,
                    (rate * (1 - done / n_epochs), rate * (1 - (done + 1) / n_epochs)),
                )
                loop.report(self.n_iter_ / n_epochs)
        self._conclude(self.n_iter_ == n_epochs, loop, "Raise {budget}, or lower max_iter.")
        return self

    @continuing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on a batch. A class gets its prototypes from the first batch that has it.

        With no end in sight, the rate is learning_rate / sqrt(1 + t_ / (100 n)) for n prototypes.
        """
        rate, loop = self._rate(), Loop(self._threads())
        rows, y = check_training(self, X, y)
        declare_classes(self, classes)
        labels, weights, _ = check_targets(self, y, sample_weight)
        self._start(rows, labels, weights, loop)
        first, last = (
            rate / np.sqrt(1 + t / (_SETTLING * len(self._labels_)))
            for t in (self.t_, self.t_ + len(y))
        )
        self._epoch(rows, labels, weights, (first, last))
        self.converged_ = False
        return self
