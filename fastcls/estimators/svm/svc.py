"""The kernel support vector classifier."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastcls.estimators.common.base import rule_out
from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.svm.kernel_machine import KernelMachine
from fastcls.kernels.data.checks import check_choice, check_flag, check_integer, check_real
from fastcls.kernels.data.sparse_rows import filled_means, fingerprints, shifted
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.multiclass import coding
from fastcls.kernels.stats.samples import Samples, by_class, distinct
from fastcls.kernels.svm import primal
from fastcls.kernels.svm.calibration import couple, normalise
from fastcls.kernels.svm.prediction import pair_cells
from fastcls.kernels.svm.training import Machines, Trainer, check_settings
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.parallel.threads import Threads

_HARD_C = 1e12


class SVC(KernelMachine):
    """The soft-margin support vector classifier, solved by SMO on all cores.

    Parameters
    ----------
    C : float, default=1.0
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable maps two sets of rows to their kernel matrix.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features X.var()), with the sample weights; "auto" is 1 / n_features.
    coef0 : float, default=0.0
    shrinking : bool, default=True
    probability : bool, default=False
        Fit `predict_proba` by five-fold Platt scaling. `predict` is then its arg-max, unless
        `class_weight` is uneven: probabilities follow the true rates, and labels the weights.
    tol : float, default=1e-3
        The KKT conditions hold within twice this, when rechecked in float64.
    cache_size : float, default=200
        Megabytes for kernel values. It changes the speed, never the model.
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
    max_iter : int, default=-1
        SMO steps for each binary problem; -1 is 30 million plus 1,000 a row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair.
    break_ties : bool, default=True
        Break tied votes by confidence, rather than for the first class.
    random_state : int or RandomState, optional
        Draws the folds for `probability`.
    multiclass : {"ovo", "ovr"}, default="ovo"
        A machine for each pair of classes, or for each class against the rest.
    decode : {"vote", "sum"}, default="vote"
        For pairs: count their votes, or add their signed confidences.
    warm_start : bool, default=False
        Start from the last fit's coefficients, if it had the same number of rows and classes.
    max_time : float, optional
        Seconds after which the solver stops.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_
        As in scikit-learn.
    class_weight_, n_iter_, fit_status_, shape_fit_, probA_, probB_, n_features_in_
        As in scikit-learn. With ``multiclass="ovr"``, `dual_coef_` has a row for each class.
    gamma_ : float
    converged_ : bool
    """

    _numbers_rows = True

    _editable = "coef_", "probA_", "probB_"
    _fixed = "dual_coef_", "n_support_"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
        multiclass: str = "ovo",
        decode: str = "vote",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.multiclass = multiclass
        self.decode = decode
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problems. A row of integer weight counts as that many repeats."""
        self._C_, loop = (
            _HARD_C if np.inf == self.C else check_real("C", self.C, 0, strict=True),
            self._loop(),
        )
        max_iter = None if self.max_iter == -1 else check_integer("max_iter", self.max_iter, 0)
        settings = check_settings(self.tol, max_iter, self.shrinking, self.cache_size)
        self._check_choices()
        rows, y = self._check_training(X, y)
        labels, weights, self.class_weight_ = check_targets(
            self, y, sample_weight, self.class_weight
        )
        weights = weights * (self.class_weight_ > 0)[labels]
        self._by_pairs_ = self.multiclass == "ovo" or len(self.classes_) == 2
        if self._kernel_[0] == "precomputed":
            samples = by_class(labels, weights, len(self.classes_))
        else:
            keys = fingerprints(rows) if hasattr(rows, "tocsr") else rows
            samples = distinct(keys, labels, weights, len(self.classes_), loop.threads)
        points, origin = self._for_linear_kernel(rows)
        function, points, moments = self._choose_function(points, samples, loop.threads)
        weighted = samples.weights * self.class_weight_[samples.labels]
        with loop:
            trainer = Trainer(points, samples, self._C_ * weighted, self._by_pairs_, settings, loop)
            machines = trainer.train(
                function, moments, self._start(self._earlier(self.warm_start), samples)
            )
            self.probA_ = self.probB_ = np.empty(0)
            if self.probability != "deprecated" and self.probability:
                slopes, offsets = trainer.calibrate(samples.weights, draw_seed(self.random_state)).T
                self.probA_, self.probB_ = -slopes, -offsets
        # Probabilities follow the true rates, and labels the classes' weights.
        is_even = np.ptp(self.class_weight_[~self._is_absent_]) == 0
        self._follows_probabilities_ = bool(len(self.probA_) and is_even)
        self._store(X if self._takes_items() else rows, labels, weights, samples, machines)
        if self._kernel_[0] == "linear":
            self._set_weights(machines.embedding.centre if origin is None else origin)
        self._conclude(machines.is_converged.all(), loop)
        self.fit_status_ = int(not self.converged_)
        return self

    def _for_linear_kernel(self, rows: Any) -> tuple[Any, np.ndarray | None]:
        """Sparse rows get what makes dense ones accurate. Also returns any origin that they get."""
        if self._kernel_[0] != "linear" or not hasattr(rows, "tocsr"):
            return rows, None
        if rows.shape[1] <= primal.MOST_FEATURES:
            require_memory(32 * rows.shape[0] * rows.shape[1], "The linear kernel's primal solver")
            return frozen(rows.toarray()), None
        origin = filled_means(rows)
        return shifted(rows, origin), origin

    def _check_choices(self) -> None:
        if self.probability != "deprecated":
            check_flag("probability", self.probability)
        check_flag("break_ties", self.break_ties)
        check_choice("multiclass", self.multiclass, "ovo", "ovr")
        check_choice("decode", self.decode, "vote", "sum")
        shapes = ("ovr", "ovo") if self.multiclass == "ovo" else ("ovr",)
        check_choice("decision_function_shape", self.decision_function_shape, *shapes)

    def _start(self, earlier: "SVC | None", samples: Samples) -> np.ndarray | None:
        """The earlier coefficients on the new samples, scaled as the bound C has changed."""
        shape = len(self.classes_) - self._by_pairs_, len(samples.picks)
        if earlier is None or (len(earlier.dual_coef_), earlier.shape_fit_[0]) != (
            shape[0],
            len(samples.places),
        ):
            return None
        places, start = samples.places.take(earlier.support_), np.zeros(shape)
        np.add.at(start.T, places[places >= 0], earlier.dual_coef_.T[places >= 0] * earlier._sign)
        return start * (self._C_ / earlier._C_)

    @property
    def _sign(self) -> float:
        """scikit-learn's values are positive for a pair's first class, or the second of two."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _store(
        self, X: Any, labels: np.ndarray, weights: np.ndarray, samples: Samples, machines: Machines
    ) -> None:
        """Copies of a row share its coefficient. Prediction uses each distinct row once."""
        is_used = np.asarray(machines.coefs.any(axis=0))
        support = np.flatnonzero((samples.places >= 0) & is_used[samples.places])
        support = support[np.argsort(labels[support], kind="stable")]
        places, used = samples.places[support], np.flatnonzero(is_used)
        self.support_ = support.astype(np.int32 if len(labels) < 2**31 else np.intp)
        self.n_support_ = np.bincount(labels[support], minlength=len(self.classes_)).astype(
            np.int32
        )
        self.dual_coef_ = machines.coefs[:, places] * (
            self._sign * weights[support] / samples.weights[places]
        )
        self.intercept_, self.n_iter_ = self._sign * machines.intercepts, machines.n_iter
        self._keep_support(X)
        positions = np.empty(len(labels), np.intp)
        positions[support] = np.arange(len(support))
        self._distinct_, self._coefs_ = positions[samples.picks[used]], machines.coefs[:, used]
        self._starts_ = np.searchsorted(used, samples.starts)
        self._keep_form(machines.embedding)

    def _set_weights(self, centre: np.ndarray) -> None:
        """Sum the centred vectors, which loses no digits to a shift."""
        vectors, blocks = (
            self.support_vectors_[self._distinct_],
            [slice(*ends) for ends in pairwise(self._starts_)],
        )
        if hasattr(vectors, "tocsr"):
            vectors = shifted(vectors, centre)
            sums = np.array([self._coefs_[:, b] @ vectors[b] for b in blocks])
        else:
            sums = np.array(
                [np.einsum("os,sf->of", self._coefs_[:, b], vectors[b] - centre) for b in blocks]
            )
        if self._by_pairs_:
            sums = sums.reshape(-1, vectors.shape[1])[pair_cells(len(self.classes_))]
        self.coef_ = self._sign * sums.sum(axis=0)
        self.intercept_ = self.intercept_ - (self.coef_ * centre).sum(axis=1)

    @derived
    def _machines(self) -> Callable[[Any, Threads], np.ndarray]:
        """Checked rows -> decision values, positive for a pair's first class."""
        name, intercepts = self._kernel_[0], self._sign * self.intercept_
        if name == "linear":
            return LinearScores(self._sign * self.coef_, intercepts).scores
        return self._predictor(self._distinct_, self._starts_, self._coefs_, intercepts)

    @derived
    def _code(self) -> coding.Code:
        return (coding.all_pairs if self._by_pairs_ else coding.one_against_all)(len(self.classes_))

    def _scores(self, values: np.ndarray, ties_stay: bool = False) -> np.ndarray:
        if self._by_pairs_:
            rule = "count" if ties_stay and self.decode == "vote" else self.decode
            values = self._code.decode(-values, rule)
        return rule_out(values, self._is_absent_)

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        logits, present = -(values * self.probA_ + self.probB_), ~self._is_absent_
        shares = np.zeros((len(values), len(present)))
        if self._by_pairs_:
            first, second = np.triu_indices(len(present), 1)
            shares[:, present] = couple(logits[:, present[first] & present[second]], present.sum())
        else:
            shares[:, present] = normalise(logits[:, present])
        return shares

    def _winners(self, values: np.ndarray) -> np.ndarray:
        if self._follows_probabilities_:
            return self._probabilities(values).argmax(axis=1)
        if len(self.classes_) == 2:
            return (values[:, 0] < 0).view(np.int8)
        return self._scores(values, not self.break_ties).argmax(axis=1)

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, shape (n,), positive for the second; else a column a class or a pair."""
        if len(self.classes_) == 2:
            return self._apply(X, lambda values: -values[:, 0])
        return self._apply(X, self._scores if self.decision_function_shape == "ovr" else np.asarray)

    @reading
    def predict(self, X: Any) -> np.ndarray:
        winners = self._apply(X, self._winners)
        return self.classes_[winners]

    def _has_probabilities(self) -> bool:
        if self.probability == "deprecated" or not self.probability:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, shape (n, n_classes)."""
        if not len(self.probA_):
            raise NotFittedError("This SVC was fitted with probability=False: fit it again.")
        return self._apply(X, self._probabilities)

    @available_if(_has_probabilities)
    @reading
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
