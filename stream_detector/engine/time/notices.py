"""Turns the timeline's log into what people are told. Only a warm key is worth an alert."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Ints
from stream_detector.engine.results import EngineResult, KeyedEvents, Kind, Notice
from stream_detector.engine.time.state import News
from stream_detector.state.table import KeyTable


class WarmKeys:
    """Which keys have been scored, and from which position of one run of events on."""

    def __init__(self, table: KeyTable) -> None:
        self._warm: Flags = table["warm"]
        self._since: dict[int, int] = {}

    def mark(self, events: KeyedEvents, scored: Flags) -> None:
        new = np.flatnonzero(scored & ~self._warm[events.rows])
        if len(new):
            rows, first = np.unique(events.rows[new], return_index=True)
            self._since.update(
                zip(rows.tolist(), events.positions[new[first]].tolist(), strict=True)
            )
            self._warm[rows] = True

    def before(self, rows: Ints, positions: Ints) -> Flags:
        """Whether each key was warm before its position. For the row -1: whether any was."""
        warm: Flags = self._warm[rows] | (rows < 0)
        for i in np.flatnonzero(warm).tolist():
            if rows[i] >= 0:
                warm[i] = self._since.get(rows[i], -np.inf) < positions[i]
            else:
                later = sum(since >= positions[i] for since in self._since.values())
                warm[i] = np.count_nonzero(self._warm) > later
        return warm


def report_findings(
    log: NDArray[Any], table: KeyTable, warm: WarmKeys, found: EngineResult
) -> NDArray[Any]:
    """Add to what has been found. Returns the entries for silences that nobody is told of."""
    drops, skews = log[log["news"] == News.DROP], log[log["news"] == News.AHEAD]
    rows, which = np.unique(drops["row"], return_inverse=True)
    counts = np.bincount(which, drops["amount"]).astype(np.int64).tolist()
    found.late += sum(counts)
    found.late_keys.update(dict(zip(table.keys_at(rows), counts, strict=True)))
    found.skewed.update(zip(table.keys_at(skews["row"]), skews["amount"].tolist(), strict=True))
    absences = log[log["news"] <= News.STALL]
    is_told = warm.before(absences["row"], absences["position"])
    for news, row, position, partition, offset, since, seconds in absences[is_told].tolist():
        kind, key = (Kind.STALLED, "") if news == News.STALL else (Kind.SILENCE, table.keys[row])
        origin, time = (partition, offset), since + seconds
        found.notices.append(Notice(kind, key or "", time, position, origin, silent_since=since))
    untold: NDArray[Any] = absences[~is_told & (absences["row"] >= 0)]
    return untold
