"""Forgetting, by `memory`, and when a run of outliers has lasted for `hold`."""

import math

import numpy as np

from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, hot_step, step

CALM = 20  # ordinary events in a row that end an episode
_LEAST_SHARE = 0.1  # of outliers in an episode; fewer are a heavy tail, not a change

# The fields that a key's record needs for this module.
PACE_FIELDS = [
    ("forgotten_until", np.float64),
    ("episode_start", np.float64),
    ("episode_events", np.int32),
    ("episode_outliers", np.int32),
    ("calm", np.int16),
    ("restarted", np.bool_),
]


def pace_rules(settings: ModelSettings, features: int, least_memory: int) -> dict[str, float]:
    """The fields that a model's rules need for this module."""
    memory, hold = settings.memory, settings.hold
    least_for_gap = memory.events or settings.warmup_events(features)
    return {
        "untimed_rate": 1 / max(settings.untimed("memory"), least_memory),
        "fastest_rate": 1 / max(least_for_gap, least_memory),
        "gap_rate": 1 / max(min(least_for_gap, settings.warmup_events(features)), least_memory),
        "memory_seconds": float(memory.seconds or 0),
        "untimed_hold": settings.untimed("hold"),
        "hold_events": float(hold.events or 0),
        "hold_seconds": float(hold.seconds or 0),
    }


@hot_step
def retention(rules: Record, key: Record, clock: float) -> float:
    """λ for this event: the share of the past that is kept."""
    rate: float = rules.untimed_rate
    if rules.memory_seconds > 0 and not math.isnan(clock):
        # Time not yet forgotten is carried over, so coarse timestamps forget as fine ones do.
        since = key.forgotten_until if key.forgotten_until != 0 else clock
        owed = min(max(clock - since, 0.0) / rules.memory_seconds, rules.gap_rate)
        rate = min(owed, rules.fastest_rate)
        key.forgotten_until = clock - (owed - rate) * rules.memory_seconds
    return 1 - rate


@hot_step
def follow_episode(rules: Record, key: Record, outlier: bool, clock: float) -> bool:
    """Count this event towards a run of outliers. True when the run has lasted for `hold`."""
    if not outlier and key.episode_events == 0:
        return False
    if key.episode_events == 0:
        key.episode_start = clock
    key.episode_events = min(key.episode_events + 1, 2**31 - 1)
    key.episode_outliers = min(key.episode_outliers + outlier, 2**31 - 1)
    key.calm = 0 if outlier else key.calm + 1
    lasted = outlier and has_held(rules, key.episode_events, clock - key.episode_start)
    if lasted and key.episode_outliers >= _LEAST_SHARE * key.episode_events:
        return True
    if lasted or key.calm >= CALM:
        end_episode(key)
    return False


@step
def has_held(rules: Record, events: int, seconds: float) -> bool:
    if math.isnan(seconds):
        return bool(events >= rules.untimed_hold)
    return bool(events >= rules.hold_events and seconds >= rules.hold_seconds)


@step
def end_episode(key: Record) -> None:
    key.episode_events = key.episode_outliers = key.calm = 0
