"""Proposes windowed aggregates for request logs, whose single events mean little."""

from http import HTTPStatus

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config.values import parse_duration
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.features import without_fillers
from stream_detector.drafting.fields import MOSTLY, Field, steps_within
from stream_detector.drafting.keys import combine

_WINDOWS = "10s", "1m", "5m", "15m", "1h"
_REQUESTS_IN_A_WINDOW = 50
_LEAST_ERROR_RATE, _LEAST_ERRORS = 0.05, 5  # above what is expected, for an alert
_DURATIONS = "latency duration elapsed took time ms seconds"
_STATUSES = [*HTTPStatus, 0, 444, 499, *range(520, 527)]  # with those that proxies add
_SHORTEST_POLL = 5  # seconds


def http_status(fields: list[Field], keys: Ints, times: Floats) -> Field | None:
    """The field with each request's status, if the events are requests."""
    least = max(_REQUESTS_IN_A_WINDOW, len(keys) / 2)
    for field in fields:
        if field.ends_in("status code response") and field.is_whole:
            values = field.present
            if (
                len(values) >= least
                and np.isin(values, _STATUSES).mean() > MOSTLY
                and 200 in values
            ):
                return None if _is_polled(keys, times) else field
    return None


def _is_polled(keys: Ints, times: Floats) -> bool:
    """A probe's readings have a status too, but they come at a steady pace."""
    steps = np.subtract(*steps_within(keys, times))
    usual = np.median(steps) if len(steps) else 0
    return bool(usual >= _SHORTEST_POLL and (abs(steps - usual) <= usual / 5).mean() > MOSTLY)


def propose_windows(
    status: Field, measured: list[Field], keys: Ints, times: Floats, draft: Draft
) -> None:
    span = float(np.subtract(*np.nanquantile(times, [0.99, 0.01])))
    typical = float(np.median(np.bincount(keys)[keys]))
    lengths = (w for w in _WINDOWS if typical * parse_duration(w) >= _REQUESTS_IN_A_WINDOW * span)
    durations = [field for field in measured if {*field.words} & {*_DURATIONS.split()}]
    reason = "These are raw requests, so each window's traffic, errors and slow tail are scored."
    draft.propose(("input", "window"), next(lengths, _WINDOWS[-1]), reason)
    thin = _has_thin_windows(keys, np.floor(times / (draft.settings().input.window or 1)))
    failures = {"aggregate": "count", "where": {status.name: ">= 500"}, "direction": "up"}
    tables: dict[str, dict[str, object]] = {"requests": {"aggregate": "count"}}
    if thin:
        tables["errors"] = {**failures, "min_change": _LEAST_ERRORS}
    else:
        tables["error_rate"] = {
            **failures,
            "divide_by": "requests",
            "min_change": _LEAST_ERROR_RATE,
        }
    if others := [field.name for field in measured if field not in durations]:
        draft.notes.append(f"Not summed up for each window: {', '.join(others)}.")
    for field in durations:
        slow_tail: dict[str, object] = {"field": field.name, "aggregate": "p95", "direction": "up"}
        if field.fillers:
            slow_tail["where"] = without_fillers(field)
        tables[f"{field.name}_p95"] = slow_tail
    reason = "Errors are counted, because in a quiet window one failure would be a high rate."
    draft.propose(("input", "features"), list(tables), reason if thin else "")
    for feature, table in tables.items():
        for setting, value in table.items():
            draft.propose(("feature", feature, setting), value)


def _has_thin_windows(keys: Ints, windows: Floats) -> bool:
    """Whether a single failure would often be enough to alert. The ends are cut short anyway."""
    numbers = np.unique(windows, return_inverse=True)[1]
    whole = (numbers > 0) & (numbers < numbers.max())
    if not whole.any():
        return False
    sizes = np.bincount(combine(keys[whole], numbers[whole]))
    return bool((sizes * _LEAST_ERROR_RATE <= 1).mean() > 0.01)
