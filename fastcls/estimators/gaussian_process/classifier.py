"""Gaussian process classification."""

from typing import Any, Self

import numpy as np
import scipy.optimize
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, CompoundKernel, ConstantKernel, Kernel
from sklearn.utils import check_random_state

from fastcls.estimators.common.base import Iterative, ProbabilityClassifier
from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing, default_parameters, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.estimators.gaussian_process import covariance_functions as functions
from fastcls.estimators.multiclass.coding import OneVsOneClassifier, OneVsRestClassifier
from fastcls.kernels.data.checks import as_dtype, check_choice, check_flag, check_integer
from fastcls.kernels.gaussian_process import laplace
from fastcls.kernels.prototypes.kmeans import kmeans
from fastcls.kernels.stats.samples import by_class, even_sample, ordered
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads

_TUNING_ROWS = 2000  # on which the inducing-point mode chooses the hyperparameters
_BLOCK_CELLS = 2**21


class _OutOfTime(Exception):
    pass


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

    _fixed = "X_train_", "y_train_", "pi_", "W_sr_", "L_", "inducing_points_"

    def __init__(
        self,
        kernel: Any = None,
        *,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        max_iter_predict: int = 100,
        warm_start: bool = False,
        copy_X_train: bool = True,
        random_state: Any = None,
        multi_class: str = "one_vs_rest",
        n_inducing: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.optimizer = optimizer
        self.n_restarts_optimizer = n_restarts_optimizer
        self.max_iter_predict = max_iter_predict
        self.warm_start = warm_start
        self.copy_X_train = copy_X_train
        self.random_state = random_state
        self.multi_class = multi_class
        self.n_inducing = n_inducing
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self) -> None:
        kernel = self.kernel
        if kernel is not None and not (
            isinstance(kernel, Kernel)
            and not isinstance(kernel, CompoundKernel)
            and kernel.requires_vector_input | (type(kernel) in functions.SHAPELESS)
        ):
            raise ValueError(f"kernel must be one scikit-learn kernel on vectors, got {kernel!r}.")
        if not callable(self.optimizer):
            check_choice("optimizer", self.optimizer, "fmin_l_bfgs_b", None)
        check_choice("multi_class", self.multi_class, "one_vs_rest", "one_vs_one")
        check_integer("n_restarts_optimizer", self.n_restarts_optimizer, 0)
        check_integer("max_iter_predict", self.max_iter_predict, 1)
        check_flag("warm_start", self.warm_start)
        check_flag("copy_X_train", self.copy_X_train)
        if self.n_inducing is not None:
            check_integer("n_inducing", self.n_inducing, 1)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats, which share any white noise."""
        self._check_settings()
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        if len(self.classes_) > 2:
            self._fit_coded(rows, labels, weights)
            return self
        used, loop = np.flatnonzero(weights), self._loop()
        self.X_train_ = rows[used].astype(float, copy=False)
        self.y_train_ = labels[used]
        self._weights_ = weights[used]
        default = ConstantKernel(1.0, "fixed") * RBF(1.0, "fixed")
        self.kernel_ = default if self.kernel is None else clone(self.kernel)
        self._tuning_rows_ = np.arange(len(used))
        if self.n_inducing is not None:
            self._choose_inducing_points(loop)
        is_tuned = self.optimizer is not None and self.kernel_.n_dims > 0
        size = len(self._tuning_rows_)
        require_memory(
            8 * size**2 * (7 if is_tuned else 3),
            f"Without n_inducing, a Gaussian process on {size:,} rows",
        )
        with loop, blas_for(size if self.n_inducing is None else len(used), loop.threads.allowed()):
            is_done, start = self._tune(loop) if is_tuned else (True, None)
            mode = (
                self._fit_exactly(start, loop.threads)
                if self.n_inducing is None
                else self._fit_sparsely(loop.threads)
            )
        self.log_marginal_likelihood_value_, self.n_iter_ = mode.evidence, mode.n_iter
        self._conclude(
            is_done and mode.is_converged,
            loop,
            "Raise max_time or max_iter_predict, or scale the data.",
        )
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

    def _choose_inducing_points(self, loop: Loop) -> None:
        rows, count = frozen(self.X_train_), int(self.n_inducing or 0)
        samples = ordered(rows, self.y_train_, self._weights_, 2, loop.threads)
        some = even_sample(samples, 30 * count)
        random = np.random.default_rng(draw_seed(self.random_state))
        self.inducing_points_ = kmeans(
            frozen(rows[some.picks]), some.weights, count, (1, 10, 1e-4), random, loop
        ).centres
        self._tuning_rows_ = np.sort(
            even_sample(by_class(self.y_train_, self._weights_, 2), _TUNING_ROWS).picks
        )

    def _evidence(
        self, theta: np.ndarray, with_gradient: bool, start: Any, threads: Threads
    ) -> tuple[laplace.Mode, Any]:
        """The exact mode on the tuning rows, and the gradient of its log marginal likelihood."""
        own = self._tuning_rows_
        values = functions.evaluate(
            self.kernel_.clone_with_theta(theta), frozen(self.X_train_[own]), None, threads
        )
        prior = laplace.Exact(functions.as_matrix(values, len(own), len(own)))
        mode = laplace.find_mode(
            prior, self.y_train_[own], self._weights_[own], self.max_iter_predict, start
        )
        if not with_gradient:
            return mode, None
        return mode, functions.pull_back(values, laplace.sensitivities(prior, mode))

    def _tune(self, loop: Loop) -> tuple[bool, laplace.Mode | None]:
        """Set the best hyperparameters. Also returns whether time allowed the whole search."""
        bounds, random = self.kernel_.bounds, check_random_state(self.random_state)
        seen: list[tuple[np.ndarray, float]] = []
        last: list[Any] = [None]
        if self.n_restarts_optimizer and not np.isfinite(bounds).all():
            raise ValueError("n_restarts_optimizer needs finite bounds on every hyperparameter.")

        def objective(theta: np.ndarray, eval_gradient: bool = True) -> Any:
            if seen and loop.is_overdue:
                raise _OutOfTime
            last[0], gradient = self._evidence(theta, eval_gradient, last[0], loop.threads)
            seen.append((np.array(theta), -last[0].evidence))
            loop.report(len(seen) / (len(seen) + 10))
            return (-last[0].evidence, -gradient) if eval_gradient else -last[0].evidence

        optima, is_done = [], True
        try:
            for start in [
                self.kernel_.theta,
                *(random.uniform(*bounds.T) for _ in range(self.n_restarts_optimizer)),
            ]:
                if callable(self.optimizer):
                    optima.append(self.optimizer(objective, start, bounds=bounds))
                else:
                    found = scipy.optimize.minimize(
                        objective,
                        start,
                        method="L-BFGS-B",
                        jac=True,
                        bounds=bounds,
                        options={"maxiter": 500},
                    )
                    optima.append((found.x, found.fun))
                    is_done &= found.status != 1
        except _OutOfTime:
            optima, is_done = seen, False
        self.kernel_ = self.kernel_.clone_with_theta(min(optima, key=lambda pair: pair[1])[0])
        return is_done, last[0]

    def _fit_exactly(self, start: laplace.Mode | None, threads: Threads) -> laplace.Mode:
        mode = self._evidence(self.kernel_.theta, False, start, threads)[0]
        self._coefs_ = mode.coefs
        self.pi_ = mode.probabilities
        self.W_sr_ = mode.roots
        self.L_ = mode.factor
        return mode

    def _fit_sparsely(self, threads: Threads) -> laplace.Mode:
        rows, points = frozen(self.X_train_), frozen(self.inducing_points_)
        require_memory(
            9 * len(rows) * len(points), f"A Gaussian process with n_inducing={len(points):,}"
        )
        cross = (functions.between(self.kernel_, own, points, threads) for own in (points, rows))
        prior = laplace.Induced(next(cross), next(cross), self.kernel_.diag(rows))
        mode = laplace.find_mode(prior, self.y_train_, self._weights_, self.max_iter_predict, None)
        self._coefs_, self._shrinker_ = prior.summary(mode)
        return mode

    @reading
    def log_marginal_likelihood(
        self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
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
            with blas_for(len(self._tuning_rows_), threads.allowed()):
                mode, gradient = self._evidence(theta, eval_gradient, None, threads)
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
    def _posterior(self) -> laplace.Posterior:
        if "inducing_points_" in vars(self):
            return laplace.Posterior(self._coefs_, lambda: self._shrinker_)
        factor, roots, size = self.L_, self.W_sr_, self._threads().allowed()
        return laplace.Posterior(self._coefs_, lambda: laplace.exact_shrinker(factor, roots, size))

    def _latent(self, X: Any, with_variance: bool) -> np.ndarray:
        """(rows, 1 or 2): the means, and the variances."""
        rows = as_dtype(check_queries(self, X), float)
        points = frozen(vars(self).get("inducing_points_", self.X_train_))
        posterior = self._posterior

        def predict(part: np.ndarray, threads: Threads) -> np.ndarray:
            values = functions.between(self.kernel_, part, points, threads)
            means = posterior.means(values, threads)
            if not with_variance:
                return means
            return np.c_[
                means, np.maximum(0, self.kernel_.diag(part) - posterior.explained(values, threads))
            ]

        nanoseconds = len(points) * (len(points) / 50 * with_variance + rows.shape[1] / 10 + 2)
        return self._threads().map_rows(
            predict, rows, nanoseconds, max(64, _BLOCK_CELLS // len(points))
        )

    @reading
    def latent_mean_and_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Of the log-odds; for two classes."""
        if len(self.classes_) > 2:
            raise ValueError("The latent mean and variance are only defined for two classes.")
        means, variances = self._latent(X, True).T
        return means, variances

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        if len(self.classes_) > 2:
            return self._coded_.predict_proba(check_queries(self, X))
        probabilities = laplace.mean_probabilities(*self.latent_mean_and_variance(X))
        return (
            np.tile(~self._is_absent_, (len(probabilities), 1)) * 1.0
            if self._is_absent_.any()
            else probabilities
        )

    @reading
    def predict(self, X: Any) -> np.ndarray:
        if len(self.classes_) > 2 or self._is_absent_.any():
            return super().predict(X)
        return self._label(self._latent(X, False)[:, 0])
