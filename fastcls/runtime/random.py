"""Random streams for compiled code. A draw depends on its seed and number alone."""

import numpy as np

from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.parallel.tasks import worker
from fastcls.runtime.parallel.threads import Threads

_GOLDEN, _MIX_1, _MIX_2 = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inline
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * _MIX_1
    state = (state ^ (state >> np.uint64(27))) * _MIX_2
    return state ^ (state >> np.uint64(31))


@inline
def below(seed: int, draw: int, stop: int) -> int:
    """Draw number `draw` of the stream `seed`: an integer from 0 up to `stop`."""
    word = _mix(_mix(np.uint64(seed)) + np.uint64(draw) * _GOLDEN)
    return int(np.int64(word >> np.uint64(12)) * 2.0**-52 * stop)


@inline
def shuffle(items: np.ndarray, seed: int) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = below(seed, last, last + 1)
        items[last], items[other] = items[other], items[last]


@worker
def _shuffle_all(task: int, _: int, items: np.ndarray, seed: int) -> None:
    shuffle(items, seed)


def shuffled(items: np.ndarray, seed: int) -> np.ndarray:
    items = items.copy()
    Threads(1).run(_shuffle_all, 1, items, seed)
    return items
