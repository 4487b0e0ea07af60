import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastcls.kernels.data.checks import as_dense_or_sparse
from fastcls.kernels.dense.scores import LinearScores
from fastcls.runtime import Threads


@pytest.mark.every_target
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "n_outputs"), [(1, 1, 1), (7, 9, 3), (5000, 33, 21)])
def test_linear_scores(n, d, n_outputs, container, rng):
    X, coef = rng.normal(size=(n, d)), rng.normal(size=(n_outputs, d + 1))
    linear = LinearScores(coef[:, 1:], coef[:, 0])
    scores = linear.scores(as_dense_or_sparse(container(X), d, Threads()), Threads())
    assert_allclose(scores, X @ coef[:, 1:].T + coef[:, 0], atol=1e-12)
    last = as_dense_or_sparse(container(X[-1:]), d, Threads())
    assert_array_equal(linear.scores(last, Threads()), scores[-1:])
