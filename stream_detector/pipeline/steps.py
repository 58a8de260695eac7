"""All that can change a detector's state. The same steps, in the same order, give the same state.

A command for a running detector becomes a step here. It reaches the copies through
`kafka/control`, and `kafka/state/journal.py` records it so that a recovery can repeat it.
"""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.config import Threshold
from stream_detector.engine import Layout
from stream_detector.events.table import Records
from stream_detector.state.table import KeyLimit


class Tick(NamedTuple):
    """Time passes with no record."""

    seconds: float


class Forget(NamedTuple):
    """Drop these keys."""

    keys: list[str]


class End(Enum):
    """The history to learn from is over, or a finite input is."""

    TRAINING = auto()
    INPUT = auto()


Step = Records | Tick | Threshold | KeyLimit | Layout | Forget | End


class Mode(Enum):
    """Whether a step builds alerts, and how it teaches."""

    LIVE = auto()
    QUIET = auto()  # exactly as LIVE, but builds no alerts
    TRAIN = auto()  # history: no alerts, and it teaches even with model.learn = false
