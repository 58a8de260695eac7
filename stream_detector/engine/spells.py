"""A CUSUM of a key's flags, which tells a lasting fault from stray flags.

A spell is a stretch in which more than about a quarter of a key's events are flagged. Each flagged
event adds to the sum, each calm one takes a third as much away, and the spell ends at zero.
"""

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.jit import inline

WIDTH = 4
_CUSUM, _FLAGGED, _FIRST, _LAST = range(WIDTH)
_RISE, _HIGHEST = 3, 30  # so 30 calm events in a row end any spell


def describe(spells: Floats) -> tuple[Floats, Floats]:
    """The flagged events of each spell, and its seconds. Both are 0 for one that has ended."""
    ongoing, seconds = spells[:, _CUSUM] > 0, np.nan_to_num(spells[:, _LAST] - spells[:, _FIRST])
    return np.where(ongoing, spells[:, _FLAGGED], 0), np.where(ongoing, seconds, 0)


@inline
def follow(state: Floats, row: int, opens: bool, flagged: bool, clock: float) -> None:
    """Take an event of a key whose incident is open."""
    if opens or not state[row, _CUSUM]:
        state[row, _CUSUM] = state[row, _FLAGGED] = 0
    if not flagged:
        state[row, _CUSUM] = max(state[row, _CUSUM] - 1, 0)
        return
    state[row, _CUSUM] = min(state[row, _CUSUM] + _RISE, _HIGHEST)
    state[row, _FLAGGED] += 1
    state[row, _LAST] = clock
    if state[row, _FLAGGED] <= 2:  # a key's clock trails by one event, which may be long ago
        state[row, _FIRST] = clock
