"""The kinds of data. Each maker takes a random generator and a number of rows.

Where fastcls changes its method with the size of the data, a kind is listed on both sides.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit
from sklearn import datasets

from asv_benchmarks.datasets import real


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None

    def take(self, picks):
        return Rows(*(part if part is None else part[picks] for part in self))


class Kind(NamedTuple):
    make: Callable
    n_rows: int
    n_queries: int = 2000

    def draw(self, seed):
        """Training and test rows."""
        rows = self.make(np.random.default_rng(seed), self.n_rows + self.n_queries)
        if not isinstance(rows, Rows):  # it has split them itself
            return rows
        return rows.take(slice(self.n_rows)), rows.take(slice(self.n_rows, None))


def _seed(rng):
    return int(rng.integers(2**31))


def _flipped(rng, y, share):
    return (y ^ (rng.random(len(y)) < share)).astype(int)


def three_classes(rng, n, n_features=12, class_sep=2.0):
    shape = {"n_informative": 6, "n_classes": 3, "n_clusters_per_class": 1}
    X, y = datasets.make_classification(
        n, n_features, **shape, class_sep=class_sep, random_state=_seed(rng)
    )
    return Rows(X, y)


def overlapping(rng, n, n_features=10, n_classes=2):
    X, y = datasets.make_classification(
        n, n_features, n_informative=n_features // 2, n_classes=n_classes, random_state=_seed(rng)
    )
    return Rows(X, y)


def rare_tail(rng, n):
    X = rng.normal(size=(n, 5))
    return Rows(X, ((X[:, 0] > 3.09) & (rng.random(n) > 0.1)).astype(int))


def identifiers(rng, n, n_values=2000):
    """One identifier in a hundred is the class."""
    X = rng.normal(size=(n, 5))
    X[:, 0] = rng.integers(n_values, size=n)
    return Rows(X, np.isin(X[:, 0], rng.choice(n_values, n_values // 100, replace=False)) * 1)


def hours(rng, n):
    X = rng.normal(size=(n, 5))
    X[:, 0] = rng.uniform(0, 150 * 24, n)
    return Rows(X, (X[:, 0] % 24 < 8) * 1)


def shifts(rng, n):
    """The hour matters in opposite ways for two groups, and so not at all on its own."""
    X, y, _ = hours(rng, n)
    return Rows(X, y ^ (X[:, 1] > 0))


def codes(rng, n):
    """Each of 1,000 codes adds its own amount to the log-odds."""
    X = rng.normal(size=(n, 4))
    X[:, 0] = code = rng.integers(1000, size=n)
    return Rows(X, 1 * (rng.random(n) < expit(3 * rng.normal(size=1000)[code] + X[:, 1])))


def far_rows(rng, n):
    X = rng.normal(size=(n, 6))
    y = _flipped(rng, X[:, 0] * X[:, 1] + X[:, 2] > 0, 0.05)
    share = rng.random(n)
    X[share < 0.005, 4] += 2e5
    X[share > 0.9965, 5] += 1e5
    return Rows(X, y)


def huge_constant(rng, n):
    X, y, _ = overlapping(rng, n)
    return Rows(np.c_[X, np.full(n, 1.7e9)], y)


def start_and_end(rng, n, n_features=502):
    """Mostly empty columns and two times in Unix seconds. The duration decides."""
    X = rng.random((n, n_features)) * (rng.random((n, n_features)) < 5 / n_features)
    duration = rng.uniform(0, 3600, n)
    X[:, -2] = 1.7e9 + rng.uniform(0, 3e7, n)
    X[:, -1] = X[:, -2] + duration
    return Rows(X, 1 * (duration + 200 * rng.normal(size=n) > 1800))


def spectra(rng, n):
    """Smooth curves: neighbouring features are all but equal."""
    y, steps = rng.integers(3, size=n), np.linspace(0, 1, 100)
    bumps = np.exp(-(((steps - np.array([[0.3], [0.5], [0.7]])) / 0.05) ** 2))
    return Rows(rng.normal(size=(n, 100)).cumsum(axis=1) + 4 * bumps[y], y)


def weighted(rng, n, weight, n_features=60):
    return three_classes(rng, n, n_features)._replace(weights=np.full(n, weight))


def extreme_weights(rng, n):
    """A third of the labels are wrong, and all but weightless."""
    X, y, _ = three_classes(rng, n, class_sep=1.0)
    is_wrong = (np.arange(n) < n // 2) & (rng.random(n) < 1 / 3)
    return Rows(X, (y + is_wrong) % 3, np.where(is_wrong, 1e-9, rng.integers(1, 4, n)))


def blobs(rng, n):
    X, blob = datasets.make_blobs(n, 12, centers=50, cluster_std=5, random_state=_seed(rng))
    return Rows(X, blob % 2)


def many_classes(rng, n):
    y = np.arange(n) % 200
    return Rows(1.5 * rng.normal(size=(200, 8))[y] + rng.normal(size=(n, 8)), y)


def imbalanced(rng, n, log_odds):
    X = rng.normal(size=(n, 3))
    return Rows(X, 1 * (rng.random(n) < expit(log_odds + 1.5 * X[:, 0])))


def circles(rng, n):
    """With one wild cell."""
    X, y = datasets.make_circles(n, noise=0.1, factor=0.5, random_state=_seed(rng))
    X[0, 0] = 100
    return Rows(X, y)


def heavy_tails(rng, n):
    y = rng.integers(3, size=n)
    return Rows(rng.normal(size=(3, 8))[y] + rng.standard_t(1.5, (n, 8)), y)


def skewed(rng, n):
    X, y, _ = overlapping(rng, n)
    return Rows(np.exp(X), y)


def one_hot(rng, n):
    sizes = [2, 3, 5, 8, 12, 30]
    X = np.hstack(
        [np.eye(size)[rng.choice(size, n, p=rng.dirichlet([2] * size))] for size in sizes]
    )
    return Rows(X, (X @ rng.normal(size=(sum(sizes), 3)) + rng.gumbel(size=(n, 3))).argmax(axis=1))


def duplicates(rng, n):
    """Half of the rows are 150 distinct ones, over and over."""
    rows = three_classes(rng, n, 40, 1.5)
    return rows.take(np.where(np.arange(n) < n // 2, rng.integers(150, size=n), np.arange(n)))


def ratings(rng, n):
    """Few distinct rows, each with both labels."""
    X = rng.integers(1, 4, (n, 4)).astype(float)
    return Rows(X, 1 * (rng.random(n) < expit((X[:, 0] - 2) * (X[:, 1] - 1.5) * 2 + X[:, 2] - 2)))


def mixed_units(rng, n):
    X, y, _ = overlapping(rng, n, n_classes=3)
    return Rows(X * 10.0 ** rng.integers(-3, 4, 10), y)


def collinear(rng, n):
    X, y, _ = three_classes(rng, n, class_sep=1.0)
    return Rows(np.c_[X, X[:, :3], -2 * X[:, 3] + X[:, 4], np.ones(n), np.zeros(n)], y)


def counts(rng, n):
    y = rng.integers(4, size=n)
    return Rows(rng.poisson(rng.gamma(2, 0.1, (4, 60))[y]).astype(float), y)


def noisy_labels(rng, n):
    X, y, _ = overlapping(rng, n)
    return Rows(X, _flipped(rng, y, 0.3))


def single_precision(rng, n, n_features=10, n_classes=2):
    X, y, _ = overlapping(rng, n, n_features, n_classes)
    return Rows((X + 100).astype(np.float32), y)


def missing_values(rng, n):
    X, y, _ = overlapping(rng, n)
    return Rows(np.where(rng.random(X.shape) < 0.1 + 0.1 * y[:, None], np.nan, X), y)


def sorted_rows(rng, n):
    """By class, and then along a feature."""
    rows = overlapping(rng, n, n_classes=3)
    return rows.take(np.lexsort((rows.X[:, 0], rows.y, np.arange(n) >= n // 2)))


def words(rng, n):
    y = rng.integers(5, size=n)
    ranks = (3000 ** rng.random((n, 40))).astype(int) - 1
    own = np.array([rng.permutation(3000) for _ in range(5)])[y[:, None], ranks]
    columns = np.where(rng.random(ranks.shape) < 0.08, own, ranks).ravel().astype(np.int32)
    rows = np.arange(n, dtype=np.int32).repeat(40)
    return Rows(scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n, 3000)), y)


def bundled(rng, n, name):
    rows = Rows(*getattr(datasets, f"load_{name}")(return_X_y=True))
    return rows.take(rng.permutation(len(rows.y)))


def shared(rng, n, name):
    """Nine tenths of its own training rows, at most 5,000, and its own test rows."""
    split = real(name)
    training, test = Rows(split.X, split.y), Rows(split.X_test, split.y_test)
    count = min(5000, len(split.y) * 9 // 10)
    return training.take(rng.permutation(len(split.y))[:count]), test.take(slice(2000))


SHARED = "vowel letter satimage shuttle golub zip phoneme mixture spam srbct waveform".split()  # noqa: SIM905
KINDS = {
    "rare tail 40,000": Kind(rare_tail, 40_000, 60_000),
    "rare tail 60,000": Kind(rare_tail, 60_000, 60_000),
    "identifiers 4,000": Kind(partial(identifiers, n_values=400), 4000, 8000),
    "identifiers 20,000": Kind(identifiers, 20_000, 10_000),
    "hours 4,900": Kind(hours, 4900),
    "hours 8,000": Kind(hours, 8000),
    "shifts": Kind(shifts, 8000),
    "codes": Kind(codes, 12_000, 4000),
    "far rows": Kind(far_rows, 6000),
    "huge constant": Kind(huge_constant, 1000),
    "start and end": Kind(start_and_end, 2000),
    "start and end, 6 features": Kind(partial(start_and_end, n_features=6), 1000),
    "30 x 12": Kind(three_classes, 30),
    "60 x 500": Kind(partial(three_classes, n_features=500), 60, 1000),
    "200 x 200": Kind(partial(three_classes, n_features=200), 200, 1000),
    "203 x 200": Kind(partial(three_classes, n_features=200), 203, 1000),
    "380 x 200": Kind(partial(three_classes, n_features=200), 380, 1000),
    "600 x 200": Kind(partial(three_classes, n_features=200), 600, 1000),
    "1,400 x 120": Kind(partial(three_classes, n_features=120, class_sep=1.0), 1400, 1000),
    "1,600 x 120": Kind(partial(three_classes, n_features=120, class_sep=1.0), 1600, 1000),
    "40 features": Kind(partial(overlapping, n_features=40), 900),
    "41 features": Kind(partial(overlapping, n_features=41), 900),
    "spectra 120": Kind(spectra, 120),
    "spectra 500": Kind(spectra, 500),
    "weights of 2": Kind(partial(weighted, weight=2.0), 600),
    "weights of 1e-6": Kind(partial(weighted, weight=1e-6, n_features=12), 600),
    "weights of 1e4": Kind(partial(weighted, weight=1e4, n_features=12), 300),
    "extreme weights": Kind(extreme_weights, 1500, 1500),
    "blobs": Kind(blobs, 2500),
    "200 classes": Kind(many_classes, 1600, 1000),
    "1 in 1,000 of 50,000": Kind(partial(imbalanced, log_odds=-8.0), 50_000, 60_000),
    "1 in 200 of 9,000": Kind(partial(imbalanced, log_odds=-6.4), 9000, 30_000),
    "circles": Kind(circles, 1000),
    "heavy tails": Kind(heavy_tails, 1500),
    "skewed": Kind(skewed, 1500),
    "one-hot": Kind(one_hot, 1500),
    "duplicates": Kind(duplicates, 1500, 1500),
    "ratings": Kind(ratings, 2000),
    "mixed units": Kind(mixed_units, 1500),
    "collinear": Kind(collinear, 800),
    "counts": Kind(counts, 1000),
    "noisy labels 3,000": Kind(noisy_labels, 3000),
    "noisy labels 12,000": Kind(noisy_labels, 12_000),
    "float32": Kind(single_precision, 3000),
    "float32, 10 classes": Kind(partial(single_precision, n_features=100, n_classes=10), 43_000),
    "missing values": Kind(missing_values, 6000),
    "sorted rows": Kind(sorted_rows, 1500, 1500),
    "words": Kind(words, 1500, 1000),
    "wine": Kind(partial(bundled, name="wine"), 100),
    "digits": Kind(partial(bundled, name="digits"), 1200),
    **{name: Kind(partial(shared, name=name), 0) for name in SHARED},
}
