import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcls.kernels.solvers.plateau import Plateau, run_to_plateaus
from fastcls.runtime import Loop, Threads


@pytest.mark.parametrize(("is_window", "last"), [(False, 4), (True, 8)])
def test_small_gains_add_up_only_in_a_window(is_window, last):
    plateau, losses = Plateau(0.1, 2, is_window), [5, 4, 3.94, 3.88, 3.82, 3.76, 3.76, 3.76, 3.76]
    stops = [bool(plateau.update(loss)) for loss in losses]
    assert stops.index(True) + 1 == last - is_window


def test_each_problem_ends_at_its_own_plateau():
    seen = []

    def epoch(live):
        seen.append(live.tolist())
        return np.maximum(-len(seen), [-1.0, -3.0, -9.0]), np.array([False, False, len(seen) == 4])

    outcome = run_to_plateaus(epoch, 3, 50, 0.5, 2, Loop(Threads()))
    assert seen == [[0, 1, 2], [0, 1, 2], [0, 1, 2], [1, 2], [1]]
    assert_array_equal(outcome, (5, True, False))
