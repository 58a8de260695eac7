"""Asks a shard's engine what the monitor wants to know, so that the monitor never touches it."""

from stream_detector.engine import Engine
from stream_detector.monitor import Monitor, ShardView


def shard_view(name: str, engine: Engine, monitor: Monitor) -> ShardView:
    most, silence = monitor.settings.metrics.max_keys, monitor.settings.alerts.silence or 0
    sustained = engine.sustained(most, monitor.horizon)
    # Counted from when it was noticed, or a silence longer than accept_after would never show.
    silent_count, silent = engine.silent(most, monitor.horizon - silence)
    keys = [*monitor.anomalous_keys(name), *sustained, *silent]
    states = dict(zip(keys, engine.key_states(keys), strict=True))
    latest = monitor.latest_events(name)
    expected = engine.ask(latest.keys, latest.times, latest.values) if latest else None
    return ShardView(name, engine.stats(), states, expected, sustained, silent, silent_count)
