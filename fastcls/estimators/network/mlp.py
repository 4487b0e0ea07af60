"""The multi-layer perceptron."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, continuing, reading
from fastcls.estimators.common.targets import check_targets, declare_classes, row_weights
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels import NetworkModel, fit_mlp
from fastcls.kernels.data.types import Matrix, Rows, Seed
from fastcls.kernels.network.fit import layer_sizes, multilabel_set
from fastcls.kernels.network.model import History
from fastcls.kernels.stats.model import Domain
from fastcls.kernels.stats.training_set import TrainingSet


def _is_stochastic(model: "MLPClassifier") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='sgd' or 'adam'.")
    return True


@with_parameters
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

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    max_time: float | None = None
    n_jobs: int | None = None

    _fixed = "n_outputs_", "out_activation_"
    _checks_width = True
    _least_classes, _least_columns = 1, 2

    def _by_hand(self) -> dict[str, Any]:
        if not {"coefs_", "intercepts_"} <= vars(self).keys():
            return super()._by_hand()
        n_outputs = len(self.intercepts_[-1])
        classes = np.asarray(vars(self).get("classes_", np.arange(max(2, n_outputs))))
        if len(classes) != max(2, n_outputs):
            raise ValueError(f"{n_outputs} outputs do not fit {len(classes)} classes.")
        return {
            "classes_": classes,
            "n_features_in_": len(self.coefs_[0]),
            "_is_absent_": np.zeros(len(classes), bool),
            "_activation_": self.activation,
            "_is_multilabel_": n_outputs > 1 and vars(self).get("out_activation_") == "logistic",
        }

    def _with_targets(
        self, rows: Rows, y: np.ndarray, sample_weight: ArrayLike | None
    ) -> TrainingSet:
        if y.ndim == 1:
            return check_targets(self, y, sample_weight).with_rows(rows, self._threads())
        if y.shape[1] != len(vars(self).get("classes_", y[0])):
            raise ValueError("A 2-D y must hold 0 or 1, in a column for each label.")
        self.classes_, self._is_absent_ = np.arange(y.shape[1]), np.zeros(y.shape[1], bool)
        return multilabel_set(rows, y, row_weights(sample_weight, len(y)), self._threads())

    def _adopt(self, model: NetworkModel) -> None:
        history = model.history
        self.coefs_, self.intercepts_ = model.coefs, model.intercepts
        self._activation_, self._is_multilabel_ = model.activation, model.is_multilabel
        self.n_layers_, self.n_outputs_ = len(model.coefs) + 1, len(model.intercepts[-1])
        self.out_activation_ = "softmax" if model.is_softmax else "logistic"
        self.loss_curve_, self.loss_ = list(history.loss_curve), history.loss_curve[-1]
        self.t_, self.n_iter_ = history.n_seen, model.outcome.n_iter
        self.best_loss_ = None if self.early_stopping else history.best_loss
        scores = list(history.validation_scores)
        self.validation_scores_ = scores if self.early_stopping else None
        self.best_validation_score_ = max(scores, default=-np.inf) if self.early_stopping else None
        self._n_idle_ = history.n_idle
        self._moments_ = history.moments
        self._random_ = history.random

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`y` may also be a 0/1 matrix with a column for each label."""
        rows, labels = check_training(self, X, y, multi_output=True, sparse=True)
        data, start = self._with_targets(rows, labels, sample_weight), None
        if (earlier := self._earlier(self.warm_start)) is not None:
            earlier = earlier if "_derived_" in vars(earlier) else earlier._snapshot()
            shapes = list(pairwise(layer_sizes(self.hidden_layer_sizes, data)))
            is_alike = [coef.shape for coef in earlier.coefs_] == shapes
            if not (is_alike and np.array_equal(earlier.classes_, self.classes_)):
                raise ValueError(
                    "warm_start needs the same classes, features and layers as before."
                )
            curve, n_seen = vars(earlier).get("loss_curve_", ()), vars(earlier).get("t_", 0)
            history = History(loss_curve=tuple(curve), n_seen=n_seen)
            start = replace(earlier._as_model(), activation=self.activation, history=history)
        self._adopt(model := self._backend(fit_mlp, data, start=start))
        self._conclude(model.outcome)
        return self

    @available_if(_is_stochastic)
    @continuing
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One epoch on a batch. The first call must list all `classes`."""
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        rows, labels = check_training(self, X, y, multi_output=True, sparse=True)
        declare_classes(self, classes)
        data, start = self._with_targets(rows, labels, sample_weight), None
        if "coefs_" in vars(self) and "_random_" not in vars(self):  # they were set by hand
            self._is_absent_ = np.zeros_like(self._is_absent_)
            start = replace(
                self._holding(vars(self) | self._by_hand())._as_model(), domain=self._domain
            )
        elif "coefs_" in vars(self):
            history = History(
                loss_curve=tuple(self.loss_curve_),
                best_loss=np.inf if self.best_loss_ is None else self.best_loss_,
                n_seen=self.t_,
                n_idle=self._n_idle_,
                moments=self._moments_,
                random=self._random_,
            )
            start = replace(self._as_model(), domain=self._domain, history=history)
        self._adopt(self._backend(fit_mlp, data, start=start, max_iter=1))
        self.converged_ = False
        return self

    def _as_model(self) -> NetworkModel:
        domain = Domain(len(self.coefs_[0]), self._is_absent_)
        layers = list(self.coefs_), list(self.intercepts_)
        return NetworkModel(domain, *layers, self._activation_, self._is_multilabel_)

    def _arrange(self) -> None:
        """`coefs_` and `intercepts_` become views of the packed weights, so edits reach those."""
        with suppress(ValueError, AttributeError):  # stored edits do not fit: its next use says so
            net, flat = (model := self._as_model()).packed
            self.coefs_ = [view[:-1] for view in net.views(flat)]
            self.intercepts_ = [view[-1] for view in net.views(flat)]
            model.coefs[:], model.intercepts[:] = self.coefs_, self.intercepts_
            self._derived_["layout"] = model

    def _model_for(self, X: Matrix) -> tuple[NetworkModel, Rows]:
        rows = check_queries(self, X, sparse=True, check_values=False)
        model = self._derived_.get("layout")
        arrays = [*self.coefs_, *self.intercepts_]
        views = [*model.coefs, *model.intercepts] if model else []
        if not (model and len(views) == len(arrays) and all(map(operator.is_, views, arrays))):
            model = self._as_model()
        if rows.shape[1] != model.domain.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but coefs_ has {len(self.coefs_[0])}."
            )
        return model, rows

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        model, rows = self._model_for(X)
        winners = model.winners_of(rows, self._threads())
        return winners if self._is_multilabel_ else self.classes_[winners]

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        model, rows = self._model_for(X)
        return model.probabilities_of(rows, self._threads())

    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        model, rows = self._model_for(X)
        return model.probabilities_of(rows, self._threads(), take_log=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _takes_sparse(self) -> bool:
        return True
