import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls import ParzenClassifier


@pytest.mark.every_target
@pytest.mark.parametrize(("size", "bandwidth"), [(1, 0.1), (2, 30), (7, 0.4), (8, 0.01), (40, 1)])
def test_the_screen_changes_no_label(size, bandwidth, rng):
    """Labels are noise, so that many contests are close."""
    rows, queries = rng.normal(size=(3000, size)), rng.standard_t(2, (1500, size))
    model = ParzenClassifier(bandwidth).fit(
        rows, rng.integers(0, 3, 3000), rng.lognormal(size=3000)
    )
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))


def test_the_bandwidth_on_few_cells_and_near_copies(rng):
    cells = rng.integers(0, 2, (2000, 2))
    for rows, labels in (
        (cells, cells[:, 0] ^ cells[:, 1]),
        (cells.prod(axis=1)[:, None], cells.prod(axis=1)),
    ):
        assert ParzenClassifier().fit(rows, labels).score(rows, labels) == 1
    rows = rng.normal(size=(2000, 2)) + cells[:, :1]
    doubled = ParzenClassifier().fit(np.r_[rows, rows.astype("f4")], np.tile(cells[:, 0], 2))
    assert 0.5 < doubled.bandwidth_ / ParzenClassifier().fit(rows, cells[:, 0]).bandwidth_ < 2
