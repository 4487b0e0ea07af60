import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime.parallel.threads import Threads


@pytest.mark.every_target
@pytest.mark.parametrize("n_classes", [1, 2, 8, 21])
def test_softmax(n_classes, rng):
    scores = rng.normal(size=(50, n_classes)) * np.logspace(-3, 4, 50)[:, None]
    assert_allclose(
        softmax(scores.copy(), Threads()), scipy.special.softmax(scores, axis=1), 1e-13, 1e-300
    )
    assert_allclose(
        softmax(scores.copy(), Threads(), True),
        scipy.special.log_softmax(scores, axis=1),
        atol=1e-13,
    )
