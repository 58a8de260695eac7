"""How things stand in the live loop, as it shows them to the monitor about once a second."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from stream_detector.config import Threshold
from stream_detector.engine import EngineStats, KeyState, ScoredEvents


class Activity(StrEnum):
    """What a copy is doing."""

    STARTING = "starting"
    RESTORING = "restoring"
    RUNNING = "running"
    STANDBY = "standby"
    BLOCKED = "blocked"  # by a broker, a topic or a registry; it keeps trying


class ShardView(NamedTuple):
    """A running shard's answers to what the monitor wanted to know."""

    name: str
    stats: EngineStats
    key_states: dict[str, KeyState]  # of `Monitor.anomalous_keys`, `sustained` and `silent`
    expected: ScoredEvents | None  # `Monitor.latest_events`, as the models explain them now
    sustained: list[str]  # up to metrics.max_keys keys in a lasting spell, the longest first
    silent: list[str]  # up to as many silent keys, the most recently heard first
    silent_count: int


class View(NamedTuple):
    """A whole copy."""

    activity: Activity
    threshold: Threshold
    shards: list[ShardView]
    lags: dict[int, int]  # by partition
    unrestored: int = 0  # records still to be learned silently
    to_restore: int = 0
    missing_fields: Collection[str] = ()
    others_differ: bool = False  # in their model, or in the ε of their settings
