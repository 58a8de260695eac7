"""Tells a fault that lasts from stray flags, which can keep an incident open just as long.

A spell is a stretch of a key's events in which more than about a quarter are flagged. It is
found as a CUSUM is: each flagged event adds to a level, each calm one takes a third as much
away, and the spell ends when the level is back at zero or the incident resolves.
"""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.jit import inline

WIDTH = 4
_LEVEL, _FLAGGED, _FIRST, _LAST = range(WIDTH)
_RISE, _HIGHEST = 3, 30  # so 30 calm events in a row end any spell


class Spells(NamedTuple):
    """Both are 0 for a key that is in no spell."""

    flagged: Floats  # events
    seconds: Floats  # of event time, from the first of them to the latest


def describe(state: Floats, rows: Ints, in_incident: Flags) -> Spells:
    spells = np.zeros((len(rows), WIDTH))
    spells[in_incident] = state[rows[in_incident]]
    seconds = np.nan_to_num(spells[:, _LAST] - spells[:, _FIRST])
    ongoing = spells[:, _LEVEL] > 0
    return Spells(spells[:, _FLAGGED] * ongoing, seconds * ongoing)


@inline
def follow(state: Floats, row: int, opens: bool, flagged: bool, clock: float) -> None:
    """Take an event of a key whose incident is open."""
    if opens or not state[row, _LEVEL]:
        state[row, _LEVEL] = state[row, _FLAGGED] = 0
    if not flagged:
        state[row, _LEVEL] = max(state[row, _LEVEL] - 1, 0)
        return
    state[row, _LEVEL] = min(state[row, _LEVEL] + _RISE, _HIGHEST)
    state[row, _FLAGGED] += 1
    state[row, _LAST] = clock
    if state[row, _FLAGGED] <= 2:  # a key's clock trails by one event, which may be long ago
        state[row, _FIRST] = clock
