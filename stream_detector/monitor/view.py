"""How things stand in the live loop, as it shows them to the monitor about once a second."""

from enum import StrEnum
from typing import NamedTuple

from stream_detector.config import Threshold
from stream_detector.engine.engine import Engine


class Activity(StrEnum):
    STARTING = "starting"
    RESTORING = "restoring"
    RUNNING = "running"
    STANDBY = "standby"
    BLOCKED = "blocked"  # by a broker, a topic or a registry; it keeps trying


class ShardView(NamedTuple):
    name: str
    engine: Engine  # to be read during the call that shows it, and not kept
    running: bool
    unrestored: int  # records still to be learned silently
    to_restore: int


class View(NamedTuple):
    activity: Activity
    threshold: Threshold
    shards: list[ShardView]
    lags: dict[int, int]  # by partition
