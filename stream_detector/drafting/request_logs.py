"""Proposes windowed aggregates for request logs, whose single events mean little."""

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config.values import parse_duration
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import Field
from stream_detector.drafting.keys import combine

_WINDOWS = "10s", "1m", "5m", "15m", "1h"
_REQUESTS_IN_A_WINDOW = 50
_LEAST_ERROR_RATE, _LEAST_ERRORS = 0.05, 5  # above what is expected, for an alert
_DURATIONS = "latency duration elapsed took time ms seconds"


def http_status(fields: list[Field]) -> Field | None:
    for field in fields:
        if field.ends_in("status code response") and field.is_whole:
            values = field.present
            if ((values >= 100) & (values < 600)).mean() > 0.95 and 200 in values:
                return field
    return None


def propose_windows(
    status: Field, measured: list[Field], keys: Ints, times: Floats, draft: Draft
) -> None:
    span = float(np.subtract(*np.nanquantile(times, [0.99, 0.01])))
    typical = float(np.median(np.bincount(keys)[keys]))
    lengths = (w for w in _WINDOWS if typical * parse_duration(w) >= _REQUESTS_IN_A_WINDOW * span)
    durations = [field.name for field in measured if {*field.words} & {*_DURATIONS.split()}]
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
    if others := [field.name for field in measured if field.name not in durations]:
        draft.notes.append(f"Not summed up for each window: {', '.join(others)}.")
    for name in durations:
        tables[f"{name}_p95"] = {"field": name, "aggregate": "p95", "direction": "up"}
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
