"""The multi-layer perceptron."""

import operator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.state import all_or_nothing, continuing, reading
from fastcls.estimators.common.targets import check_targets, declare_classes, hold_out, row_weights
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels.data.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_share,
    float_dtype,
)
from fastcls.kernels.data.design import Sparse, design
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import ACTIVATIONS, Layout, layout
from fastcls.kernels.dense.passes import Examples
from fastcls.kernels.network.descent import Descent, Optimiser, State
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime.memory import require_memory
from fastcls.runtime.parallel.loop import Loop


def _is_stochastic(model: "MLPClassifier") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='sgd' or 'adam'.")
    return True


def _saved(random: np.random.RandomState) -> Any:
    """A stream as plain values; one of another kind goes on as a Mersenne Twister."""
    if random.get_state(legacy=False)["bit_generator"] != "MT19937":
        random = np.random.RandomState(random.randint(2**31))
    return random.get_state()


def _inputs(rows: Any) -> Any:
    return design(rows) if hasattr(rows, "tocsr") else rows


class MLPClassifier(Classifier, Iterative):
    """A feed-forward network with a softmax output, trained by backpropagation.

    It computes in float32 if X is float32. With the same `random_state`, it starts from the same
    weights and sees the same batches as scikit-learn's.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
    alpha, batch_size, learning_rate, learning_rate_init, power_t, max_iter, shuffle, tol
        As in scikit-learn.
    random_state, warm_start, momentum, nesterovs_momentum, beta_1, beta_2, epsilon, max_fun
        As in scikit-learn.
    early_stopping, validation_fraction, n_iter_no_change
        As in scikit-learn.
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coefs_, intercepts_, loss_, best_loss_, loss_curve_, validation_scores_, best_validation_score_
        As in scikit-learn.
    classes_, t_, n_iter_, n_layers_, n_outputs_, out_activation_, n_features_in_
        As in scikit-learn.
    converged_ : bool
    """

    _is_multilabel_: bool

    _fixed = "n_outputs_", "out_activation_"
    _checks_width = True

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: Any = 10,
        max_fun: int = 15000,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _optimiser(self) -> Optimiser:
        check_choice("activation", self.activation, *ACTIVATIONS)
        check_choice("solver", self.solver, "adam", "sgd", "lbfgs")
        check_choice("learning_rate", self.learning_rate, "constant", "invscaling", "adaptive")
        for name in "shuffle", "early_stopping":
            check_flag(name, getattr(self, name))
        for name in "tol", "power_t":
            check_real(name, getattr(self, name), 0)
        non_integers = {"batch_size": "auto", "n_iter_no_change": np.inf}
        for name in "max_iter", "max_fun", "batch_size", "n_iter_no_change":
            if getattr(self, name) != non_integers.get(name, 1):
                check_integer(name, getattr(self, name), 1)
        momentum, *betas = (
            check_share(name, getattr(self, name)) for name in ("momentum", "beta_1", "beta_2")
        )
        if max(betas) == 1:
            raise ValueError("beta_1 and beta_2 must be under 1.")
        return Optimiser(
            self.solver == "adam",
            check_real("learning_rate_init", self.learning_rate_init, 0, strict=True),
            betas[0] if self.solver == "adam" else momentum,
            check_flag("nesterovs_momentum", self.nesterovs_momentum),
            betas[1],
            check_real("epsilon", self.epsilon, 0, strict=True),
            check_real("alpha", self.alpha, 0),
        )

    def _examples(self, rows: np.ndarray, y: np.ndarray, sample_weight: Any) -> Examples:
        rows = _inputs(rows)
        if self.__dict__.setdefault("_is_multilabel_", y.ndim == 2) != (y.ndim == 2):
            raise ValueError("y must be a multilabel matrix in every batch or in none.")
        if self._is_multilabel_:
            if not np.isin(y, [0, 1]).all() or y.shape[1] != len(vars(self).get("classes_", y[0])):
                raise ValueError("A 2-D y must hold 0 or 1, in a column for each label.")
            self.classes_, self._is_absent_ = np.arange(y.shape[1]), np.zeros(y.shape[1], bool)
            return Examples(
                rows, np.ascontiguousarray(y, np.int32), row_weights(sample_weight, len(y))
            )
        labels, weights, _ = check_targets(self, y, sample_weight)
        return Examples(rows, labels.astype(np.int32)[:, None], weights)

    def _initialise(self, examples: Examples, earlier: Any) -> None:
        """Glorot's uniform weights, or those of an earlier fit."""
        dtype = getattr(examples.rows, "values", examples.rows).dtype
        is_softmax = len(self.classes_) > 2 and not self._is_multilabel_
        self.n_outputs_ = len(self.classes_) if is_softmax else examples.targets.shape[1]
        hidden = (
            self.hidden_layer_sizes
            if np.iterable(self.hidden_layer_sizes)
            else [self.hidden_layer_sizes]
        )
        sizes = [
            self.n_features_in_,
            *(check_integer("hidden_layer_sizes", n, 1) for n in hidden),
            self.n_outputs_,
        ]
        require_memory(
            64 * sum(a * b for a, b in pairwise(sizes)), f"A network with layers {sizes}"
        )
        self.n_layers_, self.out_activation_ = len(sizes), "softmax" if is_softmax else "logistic"
        self._activation_, self._random_ = self.activation, check_random_state(self.random_state)
        self.t_, self.n_iter_, self._n_idle_, self.loss_curve_ = 0, 0, 0, []
        self.best_loss_ = None if self.early_stopping else np.inf
        self.validation_scores_: Any = [] if self.early_stopping else None
        self.best_validation_score_: Any = -np.inf if self.early_stopping else None
        self._moments_: Any = None
        self.coefs_, self.intercepts_ = [], []
        for shape in pairwise(sizes) if earlier is None else ():
            bound = np.sqrt((2 if self.activation == "logistic" else 6) / sum(shape))
            self.coefs_.append(self._random_.uniform(-bound, bound, shape).astype(dtype))
            self.intercepts_.append(self._random_.uniform(-bound, bound, shape[1]).astype(dtype))
        if earlier is not None:
            is_alike = [coef.shape for coef in earlier.coefs_] == list(pairwise(sizes))
            if not (is_alike and np.array_equal(earlier.classes_, self.classes_)):
                raise ValueError(
                    "warm_start needs the same classes, features and layers as before."
                )
            self.coefs_, self.intercepts_ = earlier.coefs_, earlier.intercepts_
            self.t_, self.loss_curve_ = earlier.t_, list(earlier.loss_curve_)

    def _layout(self, rows: Any) -> Layout:
        n_inputs = (
            len(self.coefs_[0]) if rows is None else getattr(rows, "n_features", 0) or rows.shape[1]
        )
        sizes = [n_inputs, *map(len, self.intercepts_)]
        if (
            list(map(np.shape, self.coefs_)) != list(pairwise(sizes))
            or sizes[-1] != self.n_outputs_
        ):
            raise ValueError("coefs_ and intercepts_ do not lead from the features to the outputs.")
        return layout(
            sizes,
            self._activation_,
            self.out_activation_ == "softmax",
            float_dtype(np.asarray(self.coefs_[0]).dtype),
            0,
            isinstance(rows, Sparse),
        )

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` may also be a 0/1 matrix with a column for each label."""
        rule, loop = self._optimiser(), self._loop()
        examples = self._examples(
            *check_training(self, X, y, multi_output=True, sparse=True), sample_weight
        )
        self._initialise(examples, self._earlier(self.warm_start))
        with loop:
            if self.solver == "lbfgs":
                is_converged = self._minimise(examples, rule.alpha, loop)
            else:
                is_converged = self._descend(examples, rule, self.max_iter, loop)
        self._conclude(is_converged, loop)
        return self

    @available_if(_is_stochastic)
    @continuing
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on a batch. The first call must list all `classes`."""
        rule = self._optimiser()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        rows, y = check_training(self, X, y, multi_output=True, sparse=True)
        declare_classes(self, classes)
        examples = self._examples(rows, y, sample_weight)
        if "coefs_" not in vars(self):
            self._initialise(examples, None)
        self.n_iter_, self.converged_ = 0, False
        self._descend(examples, rule, 1, Loop(self._threads()))
        return self

    def _minimise(self, examples: Examples, alpha: float, loop: Loop) -> bool:
        net = self._layout(examples.rows)
        flat, self.loss_curve_, is_converged = batch.minimise(
            net,
            net.packed(self.coefs_, self.intercepts_),
            examples,
            alpha,
            (self.tol, self.max_iter, self.max_fun),
            loop,
        )
        self.coefs_, self.intercepts_ = net.unpacked(flat)
        self._random_ = _saved(self._stream())
        self.loss_, self.n_iter_ = self.loss_curve_[-1], len(self.loss_curve_) - 1
        return is_converged

    def _descend(self, examples: Examples, rule: Optimiser, n_epochs: int, loop: Loop) -> bool:
        """Run epochs until the score stalls, and say whether it did."""
        net, random = self._layout(examples.rows), self._stream()
        flat = best = net.packed(self.coefs_, self.intercepts_)
        n_steps, rate, *moments = self._moments_ or (0, rule.rate, None, None)
        velocities, squares = (
            net.zeros(len(flat)) if m is None else net.packed(*m) for m in moments
        )
        order, is_over = np.flatnonzero(examples.weights), False
        if self.early_stopping:
            labels = examples.targets if self._is_multilabel_ else examples.targets[:, 0]
            order, held = hold_out(labels, order, self.validation_fraction, random)
        size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(order))
        descent = Descent(
            net, State(flat, velocities, squares, net.mirrored(flat)), examples, size, loop.threads
        )
        while not is_over and self.n_iter_ < n_epochs and not (self.n_iter_ and loop.is_overdue):
            if self.shuffle:
                random.shuffle(order)
            self.loss_ = descent.epoch(rule._replace(rate=rate), order, n_steps)
            if not np.isfinite(self.loss_) or not np.isfinite(flat).all():
                raise ValueError(
                    "The weights overflowed: scale the features, or lower learning_rate_init."
                )
            n_steps += -(-len(order) // size)
            self.t_, self.n_iter_ = self.t_ + len(order), self.n_iter_ + 1
            self.loss_curve_ = [*self.loss_curve_, self.loss_]
            if self.early_stopping:
                gain = self._gain_in_score(batch.accuracy(net, flat, examples, held, loop.threads))
                best = flat.copy() if gain > 0 else best
            else:
                gain = self._gain_in_loss()
            rate, is_over = self._schedule(gain, rate, rule.rate)
            loop.report(self.n_iter_ / n_epochs)
        self.coefs_, self.intercepts_ = net.unpacked(best)
        self._moments_ = n_steps, rate, net.unpacked(velocities), net.unpacked(squares)
        self._random_ = _saved(random)
        return is_over

    def _gain_in_score(self, score: float) -> float:
        record = self.best_validation_score_
        self.validation_scores_ = [*self.validation_scores_, score]
        self.best_validation_score_ = max(score, record)
        return score - record

    def _gain_in_loss(self) -> float:
        record = np.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = min(self.loss_, record)
        return record - self.loss_

    def _schedule(self, gain: float, rate: float, first_rate: float) -> tuple[float, bool]:
        """The next epoch's learning rate, and whether the fit has stalled."""
        self._n_idle_ = 0 if gain >= self.tol else self._n_idle_ + 1
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        if schedule == "invscaling":
            rate = first_rate / (self.t_ + 1) ** self.power_t
        has_stalled = self._n_idle_ > self.n_iter_no_change
        if has_stalled and schedule == "adaptive" and rate > 1e-6:
            self._n_idle_ = 0
            return rate / 5, False
        return rate, has_stalled

    def _stream(self) -> np.random.RandomState:
        """The random stream, which is stored as its plain state."""
        if not isinstance(self._random_, tuple):
            return self._random_
        random = np.random.RandomState(0)
        random.set_state(self._random_)
        return random

    def _arrange(self) -> None:
        """`coefs_` and `intercepts_` become views of the packed weights, so edits reach those."""
        try:
            net, flat = self._packed()
        except (
            ValueError,
            AttributeError,
        ):  # a stored model whose edits do not fit: its next use says so
            return
        self.coefs_ = [view[:-1] for view in net.views(flat)]
        self.intercepts_ = [view[-1] for view in net.views(flat)]
        self._derived_["layout"] = [*self.coefs_, *self.intercepts_], net, flat

    def _packed(self) -> tuple[Layout, np.ndarray]:
        views, *packed = self._derived_.get("layout") or ([],)
        arrays = [*self.coefs_, *self.intercepts_]
        if len(views) == len(arrays) > 0 and all(map(operator.is_, views, arrays)):
            return packed[0], packed[1]
        net = self._layout(None)
        return net, net.packed(self.coefs_, self.intercepts_)

    def _outputs(self, X: Any, only_winners: bool = False) -> np.ndarray:
        rows = check_queries(self, X, sparse=True, check_values=False)
        net, flat = self._packed()
        if rows.shape[1] != net.sizes[0]:
            raise ValueError(f"X has {rows.shape[1]} features, but coefs_ has {net.sizes[0]}.")
        if isinstance(rows := _inputs(rows), Sparse):
            net = self._layout(rows)
        return batch.outputs(net, flat, rows, self._threads(), None, only_winners)

    def _scores(self, X: Any) -> np.ndarray:
        scores = self._outputs(X)
        return scores if self._is_multilabel_ else self._class_logits(scores)

    @reading
    def predict(self, X: Any) -> np.ndarray:
        if self.out_activation_ == "softmax" and not self._is_absent_.any():
            return self.classes_[self._outputs(X, only_winners=True)]
        scores = self._scores(X)
        return (
            (scores > 0).astype(int)
            if self._is_multilabel_
            else self.classes_[scores.argmax(axis=1)]
        )

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return expit(scores) if self._is_multilabel_ else softmax(scores, self._threads())

    @reading
    def predict_log_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return (
            log_expit(scores)
            if self._is_multilabel_
            else softmax(scores, self._threads(), take_log=True)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = True
        return tags
