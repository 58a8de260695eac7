"""Carries open windows and silences over from format 1, in which a shard had one clock."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.config import Settings
from stream_detector.engine.time import digest
from stream_detector.engine.time import state as time_state
from stream_detector.engine.time.aggregates import describe_measures
from stream_detector.state.table import State


def from_format_1(state: State, settings: Settings) -> State:
    old = {n: a for n, a in state.items() if n.startswith(("shard_clock", "windows.", "silence"))}
    new = {name: array for name, array in state.items() if name not in old}
    keys, shard = np.zeros(len(state["warm"]), time_state.KEY), time_state.new_shard()
    clock = old["shard_clock"][0]
    if "silence" in old:
        heard, _, warm, watched, keys["partition"], keys["offset"] = old["silence"].T
        keys["started"] = ((warm > 0) | (watched > 0)) & np.isfinite(heard)
        keys["time"] = np.where(keys["started"], heard, 0)
        keys["watched"] = keys["started"] & (watched > 0) & bool(settings.alerts.silence)
        keys["silent"] = keys["started"] & (watched == 0) & bool(settings.alerts.silence)
    if settings.input.window:
        new |= _open_windows(old, keys, clock, settings)
    keys["heard"] = keys["away_from"] = keys["anchor"] = keys["time"]
    keys["present_from"] = -np.inf
    keys["awake"] = keys["present"] = keys["votes"] = keys["started"]
    if keys["started"].any():
        clock = clock if np.isfinite(clock) else keys["time"][keys["started"]].min()
        shard["started"], shard["clock"] = True, clock
        shard["began"] = shard["newest"] = shard["passing_time"] = clock
        shard["goal"] = clock + time_state.rules_of(settings)["sweep"]
    time_state.link_awake(keys, shard)
    return new | {"time.key": keys, "time.shard": shard}


def _open_windows(old: State, keys: NDArray[Any], clock: float, settings: Settings) -> State:
    """All keys had the same ring of windows, and one event that was ahead of it could be held."""
    length, count = settings.input.window or 0, time_state.count_slots(settings)
    oldest, held_row, held_time = old["windows.shard"][:3]
    first, last, is_active = old["windows.active"].T
    ring = old["windows.totals"].shape[1]
    totals, digests = (
        np.pad(old[name], [(0, 0), (0, count - ring), (0, 0), (0, 0)])
        for name in ("windows.totals", "windows.digests")
    )
    slots = np.zeros((len(keys), count), time_state.SLOT)
    if np.isfinite(oldest):
        slots["window"][:, :ring] = oldest + (np.arange(ring) - oldest) % ring
    keys["started"], keys["window"] = is_active, np.maximum(first, oldest)
    keys["time"] = np.where(is_active, np.clip(clock, last * length, (last + 0.999) * length), 0)
    keys["first_window"], keys["last_filled"] = first, np.minimum(last, keys["window"] - 1)
    keys["filled"] = np.clip(keys["window"] - first, 0, 2)
    keys["empties"] = np.clip(keys["window"] - last - 1, 0, 2**30)
    keys["cut_from"] = keys["cut_to"] = -np.inf
    if held_row >= 0:
        row, values = int(held_row), old["windows.held"]
        key, known = keys[row], ~np.isnan(values)
        slots["window"][row, ring] = held_time // length
        totals[row, ring, known] = np.column_stack([known, values])[known]
        for shared, value in zip(describe_measures(settings)["digest"], values, strict=True):
            if shared >= 0 and not np.isnan(value):
                digests[row, ring, shared, [0, 1, 1 + digest.SIZE]] = 1, value, 1
        if key["started"]:
            key["jump_events"], key["jump_from"], key["jump_to"] = 1, held_time, held_time
        else:
            key["started"], key["time"] = True, held_time
            key["window"] = key["first_window"] = held_time // length
    slots["events"] = totals[..., 0].max(axis=2)
    return {"time.slots": slots, "time.totals": totals, "time.digests": digests}
