"""A CUSUM of the signs of a fault, which tells one that lasts from stray flags.

A spell is a stretch in which over a quarter of a key's events are flagged, or are outside the
range that an incident left. Each such event adds to the sum, each calm one takes a third as much
away, and the spell ends at zero. One that is sustained lasts as long as any incident does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Floats
from stream_detector.jit import Record, hot_step

SPELL_FIELDS = [
    ("cusum", np.int8),
    ("spell_events", np.int64),
    ("spell_start", np.float64),
    ("spell_end", np.float64),
]
_RISE, _HIGHEST = 3, 30  # so 30 calm events in a row end any spell
_SUSTAINED_EVENTS, _SUSTAINED_SECONDS = 5, 300  # as the shipped Prometheus rule has them


def describe(keys: NDArray[Any]) -> tuple[Floats, Floats, Flags]:
    """The events and seconds of each key's spell, 0 if it has none, and whether it is sustained."""
    ongoing = keys["cusum"] > 0
    events = np.where(ongoing, keys["spell_events"], 0.0)
    seconds = np.where(ongoing, np.nan_to_num(keys["spell_end"] - keys["spell_start"]), 0.0)
    return events, seconds, (events >= _SUSTAINED_EVENTS) & (seconds >= _SUSTAINED_SECONDS)


@hot_step
def follow(key: Record, unusual: bool, clock: float) -> None:
    """Take an event of a key that has an incident open."""
    if not key.cusum:
        key.spell_events = 0
    if unusual:
        key.cusum, key.spell_end = min(key.cusum + _RISE, _HIGHEST), clock
        key.spell_events += 1
        if key.spell_events <= 2:  # a key's clock trails by one event, which may be long ago
            key.spell_start = clock
    elif (
        key.spell_events >= _SUSTAINED_EVENTS
        and key.spell_end - key.spell_start >= _SUSTAINED_SECONDS
    ):
        key.spell_end = clock
    else:
        key.cusum = max(key.cusum - 1, 0)
