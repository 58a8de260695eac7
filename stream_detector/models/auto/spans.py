"""How many events each memory spans, at the rate at which a key sends them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, step
from stream_detector.models.base import as_record

BLOCK = 64  # events, after which the spans and the bars are worked out again
_LONGEST_HOLD, _FEWEST_HELD = 3 * 86_400.0, 30  # for a hold in events, on a key that seldom sends
_STRETCH_EVENTS, _STRETCH_SECONDS = 256.0, 240.0
_LEAST_MEMORY = 32

SPAN_FIELDS = [
    ("block_start", np.float64),
    ("pace", np.float32),  # the usual seconds from one event to the next; 0 if not known
    ("slow_gain", np.float32),
    ("hold_gain", np.float32),
    ("stretch", np.int32),  # the events in one, for `routines`
]


def rules_of(settings: ModelSettings, features: int) -> NDArray[Any]:
    memory, hold = settings.memory, settings.hold
    return as_record(
        warmup=settings.warmup_events(features),
        robust=settings.robust,
        memory_events=float(memory.events or 0),
        memory_seconds=float(memory.seconds or 0),
        memory_untimed=settings.untimed("memory"),
        hold_events=float(hold.events or 0),
        hold_seconds=float(hold.seconds or 0),
        hold_untimed=settings.untimed("hold"),
        # The largest of d squared errors is larger than one of them by about this.
        widening=2 * math.log(features),
    )


@step
def measure(rules: Record, key: Record, time: float) -> None:
    """Start a block."""
    pace = (time - key.block_start) / BLOCK if key.events else math.nan
    key.block_start = time
    if pace >= 0:  # one long gap must not pass for a slow key
        key.pace = key.pace + (min(pace, 8 * key.pace) - key.pace) / 8 if key.pace else pace
    memory, hold, stretch = rules.memory_untimed, rules.hold_untimed, _STRETCH_EVENTS
    if key.pace > 0:
        rate = 1 / max(key.pace, 1e-5)
        memory = max(rules.memory_events, rules.memory_seconds * rate)
        hold = min(rules.hold_events, max(_LONGEST_HOLD * rate, _FEWEST_HELD))
        hold = max(hold, rules.hold_seconds * rate)
        stretch = max(stretch, _STRETCH_SECONDS * rate)
    key.slow_gain, key.stretch = 1 / max(memory, _LEAST_MEMORY), stretch
    key.hold_gain = 1 - 0.5 ** (1 / max(hold, 1.0))
