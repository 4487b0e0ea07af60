import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls.kernels.data.sorting import sort_values
from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads


@worker
def _sort(task, thread, values, owners, entries, starts, out):
    owners[-1] = sort_values(values, owners, entries, starts, out)


@pytest.mark.parametrize("size", [1, 2, 300, 5000])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1e-5), (0, 1e-300), (0, 1e300)])
def test_sort_values(size, shift, scale, rng):
    values = shift + scale * rng.normal(size=size).round(2)
    values[0], values[1::7] = 0, np.nan
    owners, out = np.empty(size + 1, np.intp), np.empty(size)
    scratch = np.empty((2, size), np.int64), np.empty((4, 256), np.intp)
    Threads().run(_sort, 1, values, owners, *scratch, out)
    count = owners[-1]
    assert_array_equal(out[:count], np.sort(values[~np.isnan(values)]))
    assert_array_equal(values[owners[:count]], out[:count])
    assert len(set(owners[:count])) == count
