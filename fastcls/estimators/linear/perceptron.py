"""Rosenblatt's perceptron."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.linear import LinearClassifier
from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing, continuing
from fastcls.estimators.common.targets import Targets, check_targets, declare_classes, hold_out
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_share,
)
from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.linear.perceptron import epochs as linear
from fastcls.kernels.solvers.plateau import Patience
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.random import shuffled


class Perceptron(LinearClassifier, Iterative):
    """On each misclassified row, (intercept, coef) += eta0 y (1, x); one problem for each class.

    Parameters
    ----------
    penalty : {None, "l2", "l1", "elasticnet"}, default=None
    alpha, l1_ratio, fit_intercept, shuffle, eta0, random_state, class_weight, warm_start
        As in scikit-learn.
    max_iter : int, default=1000
        Epochs.
    tol : float or None, default=1e-3
        Stop when the loss has not improved by this for `n_iter_no_change` epochs. With None, run
        until an epoch makes no mistake.
    early_stopping, validation_fraction, n_iter_no_change
        Watch the accuracy on held-out rows instead of the loss, as in scikit-learn.
    average : bool, default=False
        Predict with the mean of the weights over all steps. Needs ``penalty=None``.
    pocket : bool, default=False
        Predict with the weights that had the least training error, among those at the end of each
        epoch and those with the longest runs of right answers.
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, t_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_ : bool
        Whether the data was separated: every problem's last epoch made no mistake.
    """

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool = False,
        pocket: bool = False,
        max_time: float | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.pocket = pocket
        self.max_time = max_time

    def _penalties(self) -> tuple[float, float]:
        """The factors of |w|_1 and |w|^2 / 2."""
        check_choice("penalty", self.penalty, None, "l2", "l1", "elasticnet")
        for name in "fit_intercept", "shuffle", "early_stopping", "average", "pocket":
            check_flag(name, getattr(self, name))
        if self.average and (self.pocket or self.penalty):
            raise ValueError("average=True is not supported with a pocket or a penalty.")
        alpha = check_real("alpha", self.alpha, 0) * (self.penalty is not None)
        share = {"l1": 1.0, "l2": 0.0}.get(
            str(self.penalty), check_share("l1_ratio", self.l1_ratio)
        )
        return alpha * share, alpha * (1 - share)

    def _problems(self, targets: Targets) -> linear.Problems:
        (l1, l2), rate = self._penalties(), check_real("eta0", self.eta0, 0, strict=True)
        positives = np.arange(len(self.classes_) == 2, len(self.classes_))
        # As in scikit-learn, a class's weight counts in its own problem only.
        negatives = targets.factors[:1] if len(positives) == 1 else np.ones(len(positives))
        factors = np.c_[negatives, targets.factors[positives]]
        decay = max(0.0, 1 - rate * l2)
        return linear.Problems(
            targets.labels,
            rate * targets.weights,
            positives,
            factors,
            float(self.fit_intercept),
            decay,
            rate * l1,
        )

    def _models(
        self, rows: Any, problems: linear.Problems, coef: Any, intercept: Any
    ) -> linear.Perceptrons:
        count, size = len(problems.positives), rows.n_features
        models = linear.new_perceptrons(
            count, padded_width(rows), problems.l1_step > 0, self.average, self.pocket
        )
        for name, value, target in [
            (
                "coef_init",
                coef.toarray() if hasattr(coef, "toarray") else coef,
                models.weights[:, :size],
            ),
            ("intercept_init", intercept, models.scalars[:, linear.INTERCEPT]),
        ]:
            if value is not None:
                if (
                    np.squeeze(value).shape != target.squeeze().shape
                    or not np.isfinite(value).all()
                ):
                    raise ValueError(
                        f"{name}, or the warm start, must be finite and of shape {target.shape}."
                    )
                target[:] = np.reshape(value, target.shape)
        self._seed_, self._steps_, self.n_iter_ = (
            draw_seed(self.random_state),
            np.zeros(count, int),
            0,
        )
        return models

    def _epoch(
        self,
        rows: Any,
        problems: linear.Problems,
        live: np.ndarray,
        picks: np.ndarray,
        models: linear.Perceptrons,
        loop: Loop,
    ) -> None:
        step = int(self._steps_.max())
        order = shuffled(picks, self._seed_ + step) if self.shuffle else picks
        linear.epoch(rows, problems, live, order, step, models, loop.threads)
        self._steps_ = self._steps_ + len(picks) * np.isin(np.arange(len(self._steps_)), live)
        self.n_iter_, self.t_ = self.n_iter_ + 1, step + len(picks) + 1.0
        self.converged_ = not models.scalars[:, linear.MISTAKES].any()

    def _publish(self, models: linear.Perceptrons, table: np.ndarray | None = None) -> None:
        table = (
            linear.current(models, self._steps_, self.n_features_in_) if table is None else table
        )
        self.coef_, self.intercept_ = table[:, :-1].copy(), table[:, -1].copy()
        self._state_ = tuple(models)

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """A row's weight multiplies its updates."""
        n_epochs, loop, (l1, l2) = (
            check_integer("max_iter", self.max_iter, 1),
            self._loop(),
            self._penalties(),
        )
        matrix, y = check_training(self, X, y, sparse=True)
        targets = check_targets(self, y, sample_weight, self.class_weight)
        rows, problems, picks = (
            design(matrix),
            self._problems(targets),
            np.flatnonzero(targets.weights),
        )
        if (earlier := self._earlier(self.warm_start)) is not None:
            coef_init = earlier.coef_ if coef_init is None else coef_init
            intercept_init = earlier.intercept_ if intercept_init is None else intercept_init
        models = self._models(rows, problems, coef_init, intercept_init)
        if self.early_stopping:
            picks, held = hold_out(targets.labels, picks, self.validation_fraction, self._seed_)
            validation = linear.ErrorRate(matrix[held], problems, held, loop.threads)
        pocket = (
            linear.Pocket(linear.ErrorRate(matrix, problems, None, loop.threads), rows.n_features)
            if self.pocket
            else None
        )
        patience = Patience(len(problems.positives), self.tol, self.n_iter_no_change)
        with loop:
            while (
                len(live := patience.live)
                and self.n_iter_ < n_epochs
                and not (self.n_iter_ and loop.is_overdue)
            ):
                self._epoch(rows, problems, live, picks, models, loop)
                if self.early_stopping:
                    losses = validation.errors(
                        linear.current(models, self._steps_, rows.n_features)
                    )
                else:
                    losses = models.scalars[:, linear.LOSS] / len(picks)
                    if l1 or l2:
                        losses = losses + (
                            l1 * np.abs(models.weights) + l2 * models.weights**2 / 2
                        ).sum(axis=1)
                patience.record(
                    losses,
                    (models.scalars[:, linear.MISTAKES] == 0)
                    & (self.tol is None or not (l1 or l2)),
                )
                if pocket:
                    pocket.review(models)
                loop.report(self.n_iter_ / n_epochs)
        self._publish(models, pocket.table if pocket else None)
        if len(patience.live):
            self._conclude(
                False, loop, "The classes may not be separable: set tol, or raise {budget}."
            )
        return self

    @continuing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on a batch. The first call must list all `classes`."""
        if self.early_stopping or self.pocket:
            raise ValueError("early_stopping and pocket need all the rows: use fit.")
        matrix, y = check_training(self, X, y, sparse=True)
        declare_classes(self, classes)
        targets = check_targets(self, y, sample_weight, self.class_weight)
        rows, problems = design(matrix), self._problems(targets)
        if "_state_" not in vars(self):
            models = self._models(rows, problems, None, None)
        else:
            models = linear.resumed(self._state_, problems.l1_step > 0, self.average)
            # The caller may have edited the published weights.
            coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
            stored = linear.current(
                linear.Perceptrons(*self._state_), self._steps_, rows.n_features
            )
            if not np.array_equal(np.c_[coef, self.intercept_], stored):
                models = self._models(rows, problems, coef, self.intercept_)
        live, self.n_iter_ = np.arange(len(problems.positives)), 0
        self._epoch(
            rows, problems, live, np.flatnonzero(targets.weights), models, Loop(self._threads())
        )
        self._publish(models)
        return self
