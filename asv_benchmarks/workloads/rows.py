"""What a row of the table is."""

from collections.abc import Callable
from typing import NamedTuple

from ..contenders import fit, predict, predict_each_row
from ..datasets import standardised, synthetic
from ..qualities import accuracy, fitted_accuracy


class Workload(NamedTuple):
    goal: float  # the fastest peer's time over ours
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    quality: Callable = accuracy
    demand: Callable | None = None  # the data -> a name in limits.py and the amount needed of it


def rows_for(name, data, goals, ours, peers, fit_quality=fitted_accuracy):
    """Up to three rows: fit, predict, single rows. A contender is (class path, parameters)."""
    ways = [
        ("fit", fit, fit_quality),
        ("predict", predict, accuracy),
        ("100 single rows", predict_each_row, accuracy),
    ]
    return {
        f"{name}, {way}": Workload(
            goal,
            (lambda: data().head(None, 100)) if how is predict_each_row else data,
            how(ours[0], **ours[1]),
            {peer: how(path, **parameters) for peer, (path, parameters) in peers.items()},
            quality,
        )
        for goal, (way, how, quality) in zip(goals, ways, strict=False)
        if goal
    }


def scaled(*shape, **keywords):
    return lambda: standardised(synthetic(*shape, **keywords))
