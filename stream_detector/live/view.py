"""Asks a shard's engine what the monitor wants to know, so that the monitor never touches it."""

from stream_detector.engine import Engine
from stream_detector.monitor import Monitor, ShardView


def shard_view(name: str, engine: Engine, monitor: Monitor) -> ShardView:
    keys, latest = monitor.anomalous_keys(name), monitor.latest_events(name)
    states = dict(zip(keys, engine.key_states(keys), strict=True))
    expected = engine.ask(latest.keys, latest.times, latest.values) if latest else None
    return ShardView(name, engine.stats(), states, expected)
