import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.class_weight import compute_class_weight

from fastcls.kernels.data.weights import class_factors, weight_unit


@pytest.mark.parametrize(
    ("weights", "unit"), [([1, 1], 1), ([2, 6], 1), ([0, 0, 1, 1], 1), ([0.1, 0.3, 0], 0.2)]
)
def test_heavy_rows_are_repeats_and_light_ones_stay_rows(weights, unit):
    assert weight_unit(np.array(weights)) == pytest.approx(unit)


def test_balanced_classes_agree_with_scikit_learn(rng):
    y, weights = rng.integers(0, 3, 50), rng.random(50)
    expected = compute_class_weight("balanced", classes=np.arange(3), y=y, sample_weight=weights)
    assert_allclose(class_factors("balanced", np.bincount(y, weights, 4)), [*expected, 0])
