import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls import kernels
from tests import naive
from tests.kernels import labelled


@pytest.mark.parametrize(
    "kernel", [pytest.param("rbf", marks=pytest.mark.every_target), "linear", "poly", "sigmoid"]
)
def test_kernel_perceptron_epoch_by_epoch(kernel, rng):
    (X, y), coefs = labelled(rng, 900, 4, 3), np.zeros((3, 900))
    matrix = naive.gram_matrix(X + 1, X + 1, kernel, 0.25)
    for n_epochs in 1, 2, 3:
        coefs = kernels.kernel_perceptron_epoch(X + 1, y, coefs, kernel)[0]
        assert_array_equal(
            coefs, [naive.kernel_perceptron(matrix, 2 * (y == c) - 1, n_epochs) for c in range(3)]
        )


def test_bad_arguments():
    X, y, row = np.ones((3, 2)), [0, 1, 0], np.ones((1, 2))
    with pytest.raises(ValueError, match="dual_coef"):
        kernels.kernel_perceptron_epoch(X, y, row)
