"""Parzen windows."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.bayes import DensityClassifier
from fastcls.estimators.common.parameters import per_class, warn_if_set
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.kernels.data.checks import check_choice, check_integer, check_real
from fastcls.kernels.densities import bandwidths, parzen
from fastcls.kernels.stats.samples import Samples, by_class, ordered
from fastcls.runtime.memory import frozen
from fastcls.runtime.parallel.threads import Threads

_SCREENED = 100, 250  # queries and training rows, from which the screen pays


class ParzenClassifier(DensityClassifier):
    """Bayes' rule on densities that put a round Gaussian on each training row.

    Parameters
    ----------
    bandwidth : "auto", "local", float, sequence or dict, default="auto"
        The Gaussians' standard deviation, in the data's units, for every class or for each.
        "auto" chooses by leave-one-out: one for all classes, or wider ones for rare classes.
        "local" gives each row a multiple, chosen in the same way, of its distance to the
        `n_neighbors`-th row of its class.
    n_neighbors : int, default=10
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar when predicting.

    Attributes
    ----------
    bandwidth_ : float or ndarray
        One number, one for each class, or for "local" one for each training row (NaN if it had no
        weight).
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    bandwidth_: Any

    _fixed = ("bandwidth_",)

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        n_neighbors: int = 10,
        priors: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.n_neighbors = n_neighbors
        self.priors = priors
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _choose_bandwidths(
        self, rows: np.ndarray, samples: Samples, priors: np.ndarray
    ) -> np.ndarray:
        check_choice("bandwidth", self.bandwidth, "auto", "local")
        threads = self._threads()
        samples.moments(rows, threads)  # refuses data whose squares are out of range
        if self.bandwidth == "auto":
            widths = bandwidths.common_bandwidths(rows, samples, priors, threads)
            self.bandwidth_ = widths if np.ptp(widths) else float(widths[0])
            return widths[samples.labels]
        k = check_integer("n_neighbors", self.n_neighbors, 1)
        scales = bandwidths.local_scales(rows, samples, k, threads)
        _, widths = bandwidths.leave_one_out_bandwidths(rows, samples, priors, scales, threads)
        self.bandwidth_ = np.append(widths, np.nan)[samples.places]
        return widths

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        if not (isinstance(self.bandwidth, str) and self.bandwidth == "local"):
            warn_if_set(self, ["n_neighbors"], "a bandwidth other than 'local'")
        n_classes = len(self.classes_)
        priors = self._set_priors(np.bincount(labels, weights, n_classes))
        if isinstance(self.bandwidth, str):
            samples = ordered(rows, labels, weights, n_classes, self._threads())
            self._bandwidths_ = self._choose_bandwidths(rows, samples, priors)
        else:
            given = per_class("bandwidth", self.bandwidth, self.classes_)
            widths = np.array([check_real("bandwidth", width, 0, strict=True) for width in given])
            if not 1e-150 < widths.min() <= widths.max() < 1e150:
                raise ValueError("The square of bandwidth is outside float64's range.")
            samples = by_class(labels, weights, n_classes)
            self.bandwidth_ = widths if np.iterable(self.bandwidth) else float(widths[0])
            self._bandwidths_ = widths[samples.labels]
        self._rows_ = rows[samples.picks]
        self._weights_ = samples.weights
        self._starts_ = samples.starts
        return self

    @derived
    def _packings(self) -> dict[type, Any]:
        return {}

    @derived
    def _precision(self) -> type:
        return parzen.precision_for(self._rows_, self._bandwidths_)

    @derived
    def _samples(self) -> Samples:
        places = np.arange(len(self._rows_))
        return Samples(places, self._weights_, self._starts_, places)

    def _log_densities(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        dtype = self._precision if rows.dtype == np.float32 else np.float64
        if dtype not in self._packings:
            model = parzen.Parzen(frozen(self._rows_), self._samples, dtype, threads)
            self._packings[dtype] = model, model.windows(self._bandwidths_)
        model, windows = self._packings[dtype]
        return model.log_densities(windows, rows, threads)

    @derived
    def _screen(self) -> parzen.Screen | None:
        if np.ptp(self._bandwidths_):
            return None
        screen = parzen.Screen(self._rows_, self._samples, self._bandwidths_[0], self._threads())
        return screen if screen.is_useful else None

    @reading
    def predict(self, X: Any) -> np.ndarray:
        rows = check_queries(self, X)
        if len(rows) < _SCREENED[0] or len(self._rows_) < _SCREENED[1] or self._screen is None:
            return self._label(self._weigh(rows, self._threads()))

        def decide(part: np.ndarray, threads: Threads) -> np.ndarray:
            winners = self._screen.winners(part, self._log_priors, threads)
            if len(doubts := np.flatnonzero(winners < 0)):
                winners[doubts] = self._weigh(frozen(part[doubts]), threads).argmax(axis=1)
            return winners

        most = 2**22 // max(rows.shape[1], len(self.classes_))
        return self.classes_[self._threads().map_rows(decide, rows, self._rows_.size / 100, most)]
