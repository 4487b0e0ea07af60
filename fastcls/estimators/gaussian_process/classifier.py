"""Gaussian process classification."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, CompoundKernel, ConstantKernel, Kernel

from fastcls.estimators.common.base import Iterative, ProbabilityClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, default_parameters, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.estimators.gaussian_process import covariance_functions as functions
from fastcls.estimators.multiclass.coding import OneVsOneClassifier, OneVsRestClassifier
from fastcls.kernels import GaussianProcessModel, fit_gaussian_process
from fastcls.kernels.data.parameters import check_choice, check_flag
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.gaussian_process.fit import Evidence
from fastcls.kernels.gaussian_process.laplace import Mode
from fastcls.runtime import NOT_RUN, blas_for


@with_parameters
class GaussianProcessClassifier(ProbabilityClassifier, Iterative):
    """A Gaussian process prior on the log-odds, with Laplace's approximation to the posterior.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel, optional
        By default a fixed RBF of length 1.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        Maximises the marginal likelihood over the kernel's free hyperparameters.
    n_restarts_optimizer : int, default=0
    max_iter_predict : int, default=100
        The most Newton steps to a posterior's mode.
    warm_start, copy_X_train : bool, default=False and True
        Have no effect: each search for a mode starts at the last, and the rows are copied.
    random_state : int or RandomState, optional
    multi_class : {"one_vs_rest", "one_vs_one"}, default="one_vs_rest"
    n_inducing : int, optional
        Summarise the rows by this many k-means centres, for large data. Time grows as rows times
        its square, and memory as rows times it.
    max_time : float, optional
        Seconds after which each search for hyperparameters stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    base_estimator_ : estimator
        The output-coding wrapper; for two classes, the model itself.
    X_train_, y_train_, pi_, W_sr_, L_ : ndarray
        For two classes, on the rows that have weight. The last three only in the exact mode.
    inducing_points_ : ndarray
        For two classes; otherwise each member of `base_estimator_` has its own.
    n_iter_ : int
        The Newton steps of the last search for a mode.
    converged_ : bool
    kernel_, log_marginal_likelihood_value_, n_classes_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    kernel: Kernel | None = None
    _: KW_ONLY
    optimizer: str | Callable | None = "fmin_l_bfgs_b"
    n_restarts_optimizer: int = 0
    max_iter_predict: int = 100
    warm_start: bool = False
    copy_X_train: bool = True
    random_state: Seed = None
    multi_class: str = "one_vs_rest"
    n_inducing: int | None = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _fixed = "X_train_", "y_train_", "pi_", "W_sr_", "L_", "inducing_points_"

    def _check_settings(self) -> None:
        kernel = self.kernel
        if kernel is not None and not (
            isinstance(kernel, Kernel)
            and not isinstance(kernel, CompoundKernel)
            and kernel.requires_vector_input | (type(kernel) in functions.SHAPELESS)
        ):
            shown = (
                "kernel cannot be a CompoundKernel"
                if isinstance(kernel, CompoundKernel)
                else repr(kernel)
            )
            raise ValueError(f"kernel must be one scikit-learn kernel on vectors: {shown}.")
        check_choice("multi_class", self.multi_class, "one_vs_rest", "one_vs_one")
        check_flag("warm_start", self.warm_start)
        check_flag("copy_X_train", self.copy_X_train)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats, which share any white noise."""
        self._check_settings()
        data = training_set(self, X, y, sample_weight)
        rows, labels, weights = data.part[:3]
        if data.n_classes > 2:
            self._fit_coded(rows, labels, weights)
            return self
        default = ConstantKernel(1.0, "fixed") * RBF(1.0, "fixed")
        kernel = functions.Adapter(default if self.kernel is None else clone(self.kernel))
        model = self._backend(fit_gaussian_process, data, kernel=kernel)
        used, mode = np.flatnonzero(weights), model.mode
        self.X_train_ = rows[used].astype(float, copy=False)
        self.y_train_, self._weights_ = labels[used], weights[used]
        self.kernel_ = cast(functions.Adapter, model.kernel).kernel
        self._tuning_rows_, self._coefs_ = model.tuning_rows, model.coefs
        if model.shrinker is None:
            self.pi_, self.W_sr_, self.L_ = mode.probabilities, mode.sqrt_curvatures, mode.factor
        else:
            self.inducing_points_, self._shrinker_ = model.points, model.shrinker
        self.log_marginal_likelihood_value_, self.n_iter_ = mode.evidence, mode.n_iter
        self._conclude(model.outcome, "Raise max_time or max_iter_predict, or scale the data.")
        return self

    def _fit_coded(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        wrapper = OneVsRestClassifier if self.multi_class == "one_vs_rest" else OneVsOneClassifier
        names = default_parameters(GaussianProcessClassifier).keys() - {"verbose"}
        member = GaussianProcessClassifier(**{name: getattr(self, name) for name in names})
        self._coded_ = wrapper(member, n_jobs=self.n_jobs, verbose=self.verbose)
        self._coded_.fit(rows, labels, sample_weight=weights)
        members = self._members()
        self.kernel_ = CompoundKernel([member.kernel_ for member in members])
        self.log_marginal_likelihood_value_ = float(
            np.mean([m.log_marginal_likelihood_value_ for m in members] or 0)
        )
        self.n_iter_ = max((m.n_iter_ for m in members), default=0)
        self.converged_ = all(m.converged_ for m in members)

    def _members(self) -> list[Any]:
        return [member for member in self._coded_.estimators_ if not isinstance(member, float)]

    @property
    def base_estimator_(self) -> Any:
        return self._coded_ if len(self.classes_) > 2 else self

    @reading
    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """At the log hyperparameters `theta`, or the fitted ones; for many classes, the mean.

        With inducing points and a `theta`, it is that of the rows that tune the kernel.
        """
        if theta is None:
            if eval_gradient:
                raise ValueError("The gradient needs a theta.")
            return self.log_marginal_likelihood_value_
        theta, threads = np.asarray(theta, float), self._threads()
        if len(self.classes_) == 2:
            own, kernel = self._tuning_rows_, self._model.kernel.with_theta(theta)
            evidence = Evidence(
                self.X_train_[own], self.y_train_[own], self._weights_[own], self.max_iter_predict
            )
            with blas_for(len(own), threads.allowed()):
                mode, gradient = evidence.at(kernel, eval_gradient, None, threads)
            return (mode.evidence, gradient) if eval_gradient else mode.evidence
        if eval_gradient:
            raise NotImplementedError("The gradient is only implemented for two classes.")
        members = self._members()
        if len(theta) not in (size := members[0].kernel_.n_dims, size * len(members)):
            raise ValueError(
                f"theta must have {size} or {size * len(members)} entries, got {len(theta)}."
            )
        thetas = np.resize(theta, (len(members), size))
        return float(
            np.mean(
                [m.log_marginal_likelihood(own) for m, own in zip(members, thetas, strict=True)]
            )
        )

    @derived
    def _model(self) -> GaussianProcessModel:
        state, nothing = vars(self), np.empty(0)
        posterior = (state.get(name, nothing) for name in ("pi_", "W_sr_", "L_"))
        return GaussianProcessModel(
            domain=self._domain,
            kernel=functions.Adapter(self.kernel_),
            points=state.get("inducing_points_", self.X_train_),
            coefs=self._coefs_,
            shrinker=state.get("_shrinker_"),
            mode=Mode(self._coefs_, *posterior, np.nan, self.n_iter_, self.converged_),  # type: ignore[call-arg]
            tuning_rows=self._tuning_rows_,
            outcome=NOT_RUN,
        )

    @reading
    def latent_mean_and_variance(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Of the log-odds; for two classes."""
        if len(self.classes_) > 2:
            raise ValueError("The latent mean and variance are only defined for two classes.")
        means, variances = self._model.scores_of(check_queries(self, X), self._threads(), True).T
        return means, variances

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        if len(self.classes_) > 2:
            return self._coded_.predict_proba(check_queries(self, X))
        return self._model.probabilities_of(check_queries(self, X), self._threads())

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        if len(self.classes_) > 2 or self._is_absent_.any():
            return super().predict(X)
        return self._label(self._model.scores_of(check_queries(self, X), self._threads())[:, 0])
