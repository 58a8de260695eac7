"""Keys, times and numbers in; scores and incidents out. No I/O and no wall clock."""

from stream_detector.engine.engine import Engine, key_limit
from stream_detector.engine.results import EngineStats, KeyState, Kind, Layout, Notice, ScoredEvents
from stream_detector.models.scores import Status

__all__ = [
    "Engine",
    "EngineStats",
    "KeyState",
    "Kind",
    "Layout",
    "Notice",
    "ScoredEvents",
    "Status",
    "key_limit",
]
