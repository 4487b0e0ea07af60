import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls.kernels.data.splits import hold_out, stratified_folds


@pytest.mark.parametrize("seed", range(20))
def test_a_hold_out_has_each_class_in_proportion(seed):
    rng = np.random.default_rng(seed)
    labels, fraction = rng.geometric(0.4, rng.integers(30, 300)), rng.uniform(0.05, 0.6)
    rows = np.flatnonzero(rng.random(len(labels)) < 0.8)
    training, held = hold_out(labels, rows, fraction, seed)
    assert_array_equal(np.sort(np.r_[training, held]), rows)
    assert len(held) == math.ceil(fraction * len(rows))
    counts = np.bincount(labels[rows])
    expected = counts * len(held) / len(rows)
    assert np.abs(np.bincount(labels[held], minlength=len(counts)) - expected).max() <= 1


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_folds_deal_out_every_copy_evenly(seed, rng):
    labels, copies = rng.integers(0, 4, 200), rng.integers(0, 9, 200)
    folds = np.array(list(stratified_folds(labels, copies, 5, seed)))
    assert_array_equal(folds.sum(axis=0), copies)
    assert np.ptp([np.bincount(labels, fold) for fold in folds], axis=0).max() <= 1
