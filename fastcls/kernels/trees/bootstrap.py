"""Drawing rows with replacement, as a count for each row."""

import numpy as np

from fastcls.runtime.access import element
from fastcls.runtime.random import below
from fastcls.runtime.threads import Team, worker


@worker
def _draw(
    task: int, _: int, seeds: np.ndarray, count: int, totals: np.ndarray, out: np.ndarray
) -> None:
    counts = out[task]
    for draw in range(count):
        if len(totals):
            mark = below(~seeds[task], draw, 2**52) * 2.0**-52 * totals[-1]
            row = 0
            size = len(totals)
            while size > 1:  # to the first total above the mark
                row += (size >> 1) * (element(totals, row + (size >> 1) - 1) <= mark)
                size -= size >> 1
        else:
            row = below(~seeds[task], draw, len(counts))
        counts[np.uintp(row)] += 1


def bootstrap_counts(
    seeds: np.ndarray, count: int, n_rows: int, weights: np.ndarray | None, team: Team
) -> np.ndarray:
    """(seeds, rows). A row's chance follows its weight."""
    totals = np.empty(0) if weights is None else weights[: np.flatnonzero(weights)[-1] + 1].cumsum()
    out = np.zeros((len(seeds), n_rows))
    team.run(
        _draw, len(seeds), 5 * len(seeds) * count, np.array(seeds, np.int64), count, totals, out
    )
    return out
