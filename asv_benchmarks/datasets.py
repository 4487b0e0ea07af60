"""The data of the benchmarks and tests."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class MissingData(NotImplementedError):
    """asv skips a benchmark whose set-up raises NotImplementedError."""


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def head(self, n_rows=None, n_queries=None):
        return Split(
            self.X[:n_rows], self.y[:n_rows], self.X_test[:n_queries], self.y_test[:n_queries]
        )


def _rows(count):
    """FASTCLS_BENCHMARK_SCALE shrinks the large sets, to check quickly that everything runs."""
    return min(count, max(200, int(count * float(os.environ.get("FASTCLS_BENCHMARK_SCALE", 1)))))


def synthetic(n_rows, n_queries, n_features, dtype="float64", n_classes=2, n_redundant=2):
    n_rows, n_queries = _rows(n_rows), _rows(n_queries)
    X, y = make_classification(
        n_rows + n_queries,
        n_features,
        n_informative=n_features // 2,
        n_redundant=n_redundant,
        n_classes=n_classes,
        random_state=0,
    )
    X = np.ascontiguousarray(X, dtype)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def data_file(name):
    """The arrays of a file under FASTCLS_DATA."""
    path = Path(os.environ.get("FASTCLS_DATA", ""), f"{name}.npz")
    if not path.exists():
        raise MissingData(f"{name}.npz is not in the folder FASTCLS_DATA")
    with np.load(path) as arrays:
        return dict(arrays)


def real(name):
    arrays = data_file(name)
    X, X_test = (np.ascontiguousarray(arrays[f"X_{part}"], float) for part in ("train", "test"))
    return Split(X, arrays["y_train"], X_test, arrays["y_test"])


def fashion_mnist(n_rows=60_000, n_queries=10_000):
    """Pixels from 0 to 1, as float32."""
    if not FASHION_MNIST.exists():
        raise MissingData("install Debian's dataset-fashion-mnist")
    arrays = []
    for part in "train", "t10k":
        images = gzip.decompress((FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
        arrays += [pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8).copy()]
    return Split(*arrays).head(_rows(n_rows), _rows(n_queries))


def standardised(data):
    mean, spread = data.X.mean(axis=0), data.X.std(axis=0)
    spread[spread == 0] = 1
    return data._replace(X=(data.X - mean) / spread, X_test=(data.X_test - mean) / spread)


def text_like(n_rows, n_queries, n_features, n_classes):
    """Unit tf-idf rows of about 100 words: Zipf's law, a tenth in the class's own ranking."""
    rng, n_rows, n_queries = np.random.default_rng(0), _rows(n_rows), _rows(n_queries)
    y, shape = rng.integers(0, n_classes, n_rows + n_queries), (n_rows + n_queries, 130)
    words = (n_features ** rng.random(shape)).astype(int) - 1
    rankings = np.array([rng.permutation(n_features) for _ in range(n_classes)])
    words = np.where(rng.random(shape) < 0.1, rankings[y[:, None], words], words).astype(np.int32)
    starts = np.arange(0, words.size + 1, shape[1], dtype=np.int32)
    counts = scipy.sparse.csr_array(
        (np.ones(words.size), words.ravel(), starts), (len(y), n_features)
    )
    counts.sum_duplicates()
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def gene_like(n_rows, n_queries, n_features):
    """Noise, with one feature in a hundred shifted by the class."""
    rng, n_rows = np.random.default_rng(0), _rows(n_rows)
    X, y = rng.normal(size=(n_rows + n_queries, n_features)), np.arange(n_rows + n_queries) % 2
    X[:, ::100] += y[:, None] * rng.normal(0, 0.2, X[0, ::100].shape)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def with_copies(n_rows, n_features):
    """Noise, where one column in ten is a noisy copy of the one before."""
    rng, n_rows, n_features = np.random.default_rng(0), _rows(n_rows), _rows(n_features)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 9::10] = X[:, 8:-1:10] + 0.3 * X[:, 9::10]
    return Split(X, np.arange(n_rows) % 2, X[:10], np.arange(10) % 2)
