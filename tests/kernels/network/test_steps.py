import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcls import kernels
from tests import naive
from tests.kernels import labelled


@pytest.mark.every_target
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("sizes", [(3, 1), (8, 16, 3), (5, 37, 7, 1), (17, 70, 33, 19)], ids=str)
def test_backpropagation_against_finite_differences(sizes, activation, dtype, rng):
    (X, y), weights, n = (
        labelled(rng, 111, sizes[0], max(2, sizes[-1])),
        rng.random(111),
        len(sizes) - 1,
    )
    shapes = [(sizes[i], sizes[i + 1]) for i in range(n)] + list(sizes[1:])
    arrays, X = [rng.normal(size=shape) / 3 for shape in shapes], X.astype(dtype)
    tolerance = 1e-3 if dtype == np.float32 else 1e-5

    def loss(parts):
        return naive.cross_entropy(
            naive.network_scores(X, parts[:n], parts[n:], activation), y, weights
        )

    expected = naive.network_scores(X, arrays[:n], arrays[n:], activation)
    assert_allclose(
        kernels.mlp_forward(X, arrays[:n], arrays[n:], activation), expected, atol=tolerance / 10
    )
    value, *gradients = kernels.mlp_gradient(
        X, y, arrays[:n], arrays[n:], activation, sample_weight=weights
    )
    assert value == pytest.approx(loss(arrays), tolerance / 10)
    for moved, gradient in enumerate(gradients[0] + gradients[1]):
        nudge = 1e-7 * rng.normal(size=gradient.shape)
        up, down = (
            loss([a + s * nudge if i == moved else a for i, a in enumerate(arrays)])
            for s in (1, -1)
        )
        assert (up - down) / 2e-7 == pytest.approx(
            (gradient * nudge).sum() / 1e-7, tolerance, tolerance
        )


def test_bad_arguments():
    X = np.ones((3, 2))
    with pytest.raises(ValueError, match="coefs"):
        kernels.mlp_forward(X, [X], [[0, 0]])
    with pytest.raises(ValueError, match="y must"):
        kernels.mlp_gradient(X, [0, -1, 0], [X[:2]], [[0, 0]])
