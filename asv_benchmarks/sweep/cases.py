"""The kinds of data. Each departs in one way from 23 float64 features and 3 classes."""

from functools import cache, partial

import numpy as np

from ..datasets import Split, real, standardised, synthetic

N_QUERIES = 3_001


def _usual(n_rows, n_features=23, n_classes=3, n_queries=N_QUERIES):
    return standardised(synthetic(n_rows, n_queries, n_features, "float64", n_classes, 0))


def _blobs(n_rows, n_features, n_blobs, n_classes, spread):
    rng = np.random.default_rng(0)
    blob = rng.integers(n_blobs, size=n_rows + N_QUERIES)
    X = rng.normal(size=(n_blobs, n_features))[blob] + rng.normal(
        0, spread, (len(blob), n_features)
    )
    return Split(X[:n_rows], blob[:n_rows] % n_classes, X[n_rows:], blob[n_rows:] % n_classes)


def _converted(convert):
    def make(n_rows):
        data = _usual(n_rows)
        return data._replace(X=convert(data.X), X_test=convert(data.X_test))

    return make


def _heavy_tailed(X):
    """Student's t with 2 degrees of freedom."""
    return X / np.sqrt(np.random.default_rng(len(X)).exponential(size=(len(X), 1)))


def _frames(n_rows):
    import pandas as pd

    data, names = _usual(n_rows), np.array(["cat", "dog", "emu"])
    X, X_test = (pd.DataFrame(rows).add_prefix("x") for rows in (data.X, data.X_test))
    return Split(X, pd.Series(names[data.y]), X_test, names[data.y_test])


def _unbalanced(n_rows):
    """Eight classes, each half the size of the one before."""
    data = _usual(4 * n_rows, n_classes=8)
    kept = np.random.default_rng(0).random(len(data.y)) < 0.5**data.y
    return data._replace(X=data.X[kept], y=data.y[kept])


def _duplicated(n_rows):
    data = _usual(max(100, n_rows // 50))
    picks = np.random.default_rng(0).integers(len(data.y), size=n_rows)
    return data._replace(X=data.X[picks], y=data.y[picks])


def _real(name, n_rows):
    """Wide sets get fewer rows, to keep the peers' time even."""
    data = real(name)
    most = n_rows * 40 // max(40, data.X.shape[1])
    picks = np.random.default_rng(0).permutation(len(data.y))[: max(100, most)]
    classes, y = np.unique(data.y[picks], return_inverse=True)
    y_test = np.searchsorted(classes, data.y_test)
    return standardised(Split(data.X[picks], y, data.X_test, y_test))


# Each takes the number of rows that is usual for the method.
_CASES = {
    "usual": _usual,
    "100 rows": lambda _: _usual(100, n_queries=100),
    "a tenth of the rows": lambda n: _usual(n // 10),
    "many rows, 6 features": lambda n: _usual(
        min(20 * n, 2_000_000) if n >= 10_000 else 2 * n, 6, 2
    ),
    "100,000 queries": lambda n: _usual(n // 10, n_queries=100_000),
    "2 features": lambda n: _blobs(n, 2, 9, 3, 0.3),
    "301 features": lambda n: _usual(max(n // 10, 1_000), 301, n_queries=1_000),
    "5,000 features": lambda _: _usual(150, 5_000, n_queries=200),
    "2 classes": partial(_usual, n_classes=2),
    "200 classes": lambda n: _blobs(max(n // 5, 2_000), 23, 200, 200, 1),
    "unbalanced": _unbalanced,
    "float32": _converted(lambda X: X.astype(np.float32)),
    "uint8": _converted(lambda X: (8 + 2 * X).clip(0, 16).astype(np.uint8)),
    "Fortran order": _converted(np.asfortranarray),
    "frame, text labels": _frames,
    "clustered": lambda n: _blobs(n, 23, 40, 3, 0.05),
    "heavy tails": _converted(_heavy_tailed),
    "duplicates": _duplicated,
    **{
        name: partial(_real, name)
        for name in ("vowel", "letter", "satimage", "shuttle", "spam", "phoneme", "zip", "srbct")
    },
}
CASES = {name: cache(make) for name, make in _CASES.items()}
