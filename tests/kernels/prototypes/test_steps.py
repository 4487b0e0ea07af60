import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcls import kernels
from tests import naive
from tests.kernels import labelled


@pytest.mark.every_target
@pytest.mark.parametrize(("n", "d", "count"), [(1, 1, 1), (50, 8, 9), (2500, 13, 20)])
def test_kmeans_step(n, d, count, rng):
    X, centres, weights = (
        rng.normal(size=(n, d)),
        rng.normal(size=(count, d)),
        rng.integers(0, 3, n),
    )
    found, expected = (
        kernels.kmeans_step(X, centres, sample_weight=weights),
        naive.kmeans_step(X, centres, weights),
    )
    assert_allclose(found[0], expected[0], atol=1e-12)
    assert_array_equal(found[1], expected[1])


@pytest.mark.every_target
@pytest.mark.parametrize("rule", ["lvq1", "olvq1", "glvq"])
@pytest.mark.parametrize(("d", "count"), [(1, 3), (9, 8), (5, 21)])
def test_lvq_step_by_step(rule, d, count, rng):
    (X, y), labels = labelled(rng, 80, d, 3), np.arange(count) % 3
    start = rng.normal(size=(count, d))
    for n_steps in *range(1, 15), 1700:
        order = rng.integers(0, 80, n_steps)
        rate = 0.3 if n_steps < 99 else 0.02
        found = kernels.lvq_epoch(X, y, start, labels, rate, order=order, rule=rule)
        assert_allclose(found, naive.lvq(X, y, start, labels, order, rate, rule), atol=1e-9)


def test_bad_arguments():
    X, y, row = np.ones((3, 2)), [0, 1, 0], np.ones((1, 2))
    with pytest.raises(ValueError, match="centres"):
        kernels.kmeans_step(X, np.ones((2, 3)))
    with pytest.raises(ValueError, match="order"):
        kernels.lvq_epoch(X, y, row, [0], 0.1, order=[3])
    with pytest.raises(ValueError, match="prototype_labels"):
        kernels.lvq_epoch(X, y, row, [0, 1], 0.1)
