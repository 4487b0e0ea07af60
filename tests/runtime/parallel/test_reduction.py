import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls.runtime import Threads, count_parts, reduction, worker


@worker
def _add_rows(part, _, sums, rows):
    for j in range(rows.shape[1]):
        total = 0.0
        for row in sums.rows(part):
            total += rows[row, j]
        sums.parts[part, j] = total


def pairwise(parts):
    half = len(parts) // 2
    return pairwise(parts[:half]) + pairwise(parts[half:]) if half else parts[0]


@pytest.mark.every_target
@pytest.mark.parametrize("n_jobs", [1, None])
@pytest.mark.parametrize(
    ("shape", "cost", "n_parts"),
    [((1, 8), 1e9, 1), ((5, 8), 1e9, 4), ((999, 24), 0, 1), ((1001, 1000), 1e9, 256)],
)
def test_the_sum_follows_a_fixed_tree(shape, cost, n_parts, n_jobs, rng):
    rows, sums = rng.standard_cauchy(shape), reduction(shape[0], cost, shape[1:])
    cuts = len(rows) * np.arange(1, n_parts) // n_parts
    parts = [part.cumsum(axis=0)[-1] for part in np.split(rows, cuts)]
    total = Threads(n_jobs).reduce(_add_rows, sums, rows)
    assert_array_equal(total, pairwise(parts))
    assert total[0] == pytest.approx(math.fsum(rows[:, 0]))


def test_large_sums_have_parts_for_many_threads_within_a_budget():
    assert count_parts(1e8, 1000) == 256
    assert count_parts(1e12, 1000) > 256  # or a part would keep Ctrl-C waiting
    assert count_parts(1e12, 2**22) * 2**22 == 2**25
