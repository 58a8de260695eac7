"""Anomaly detection for Kafka topics, files and arrays.

An event is flagged when its probability is under ε. A *shard* is the keys that are scored together,
from one partition or from a whole topic. A *copy* is one process of `run`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_detector.detector import Detector
    from stream_detector.tuning.selection import select_epsilon

__all__ = ["Detector", "select_epsilon"]

# Imported on first use, so that `--help` does not wait for Numba.
_HOMES = {"Detector": "detector", "select_epsilon": "tuning.selection"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
