"""A shard's event time: its arrays, and the windows and news that come of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine.results import KeyedEvents
from stream_detector.engine.time import digest, state
from stream_detector.engine.time.aggregates import describe_measures
from stream_detector.engine.time.kernel import advance, room_needed
from stream_detector.engine.time.state import Arrivals
from stream_detector.state.table import KeyTable

# These may be left behind at any start, by turning silence off.
WITHOUT_WINDOWS = tuple(
    f"time.{name}" for name in ("key", "shard", "partitions", "slots", "totals", "digests")
)
_NO_TICK = -1.0


class Findings(NamedTuple):
    """What some events or a tick have brought about, in order."""

    windows: KeyedEvents  # that have closed. Their offsets are their keys' eras
    log: NDArray[Any]  # of `state.ENTRY`
    position: int  # of the last event that has been taken; -1 for a tick
    expiry_is_due: bool  # so `expire` must be called before any more are asked for


class Timeline:
    """Sums events up in windows, and notices the keys that stop, and an input that stalls."""

    def __init__(self, settings: Settings, table: KeyTable) -> None:
        self._rules, self._table = state.rules_of(settings), table
        self._measures, slots = describe_measures(settings), state.count_slots(settings)
        width, digests = len(self._measures), self._measures["digest"].max() + 1
        self._state = table.scope("time")
        self._state.declare("key", dtype=state.KEY)
        self._state.declare("slots", slots, dtype=state.SLOT)
        self._state.declare("totals", slots, width, 2)
        self._state.declare("digests", slots, digests, digest.WIDTH)
        self._shard = table.declare_shared("time.shard", state.new_shard())
        self._partitions = table.declare_shared("time.partitions", state.new_partitions())
        self._room, self._progress = room_needed(slots), np.zeros(1, state.PROGRESS)

    @property
    def is_stalled(self) -> bool:
        return bool(self._shard["stalled"][0])

    def take(self, events: KeyedEvents) -> Iterator[Findings]:
        return self._advance(Arrivals(*events[1:]), _NO_TICK, is_end=False)

    def tick(self, seconds: float, is_end: bool = False) -> Iterator[Findings]:
        """With `is_end` no event will come, so windows that are complete need not wait."""
        none = np.empty(0, np.int64)
        nothing = Arrivals(none, np.empty(0), np.empty((0, len(self._measures))), none, none, none)
        return self._advance(nothing, float(seconds), is_end)

    def expire(self, rows: Ints) -> tuple[Ints, Floats]:
        """Of all keys with open incidents, those that have been away too long, and their times."""
        keys, clock = self._table["time.key"][rows], self._shard["clock"][0]
        expires = np.where(keys["present"] | ~keys["started"], np.inf, keys["expires"])
        is_due = expires <= clock
        self._shard["expiry_due"] = expires[~is_due].min(initial=np.inf)
        return rows[is_due], (keys["time"] + clock - keys["away_from"])[is_due]

    def excuse_silence(self, entries: NDArray[Any]) -> None:
        """Nobody is being told of these entries of the log."""
        keys, rows = self._table["time.key"], entries["row"]
        keys["silent"][rows[keys["offset"][rows] == entries["offset"]]] = False

    def silent_since(self, rows: Ints) -> Floats:
        """When each key was last heard, if it has been reported and not heard again; or NaN."""
        keys = self._table.read("time.key", rows)
        return np.where(keys["silent"], keys["time"], np.nan)

    def silent(self) -> Ints:
        return np.flatnonzero(self._table["time.key"]["silent"])

    def stopped_for(self, rows: Ints) -> Floats:
        """For how long each key has been away, if it has had all its empty windows; or 0."""
        keys = self._table.read("time.key", rows)
        has_stopped = ~keys["present"] & (keys["empties"] >= self._rules["empties"][0])
        return np.where(has_stopped, self._shard["clock"][0] - keys["away_from"], 0.0)

    def dropped(self, rows: Ints) -> Ints:
        """How many of each key's events have been left out of its windows."""
        counts: Ints = self._table.read("time.key", rows)["dropped"]
        return counts

    def let_keys_move(self, keys_move: bool) -> None:
        """While they do, one that is away gets no silence and no empty or unfinished window."""
        self._rules["keys_move"] = keys_move

    def recount(self) -> None:
        """Keys have been dropped, and those that are left may have new rows."""
        state.link_awake(self._table["time.key"], self._shard)

    def _advance(self, events: Arrivals, tick: float, is_end: bool) -> Iterator[Findings]:
        shard, progress, done = self._shard, self._progress, 0
        while tick >= 0 or done < len(events.rows) or shard["visiting"][0]:
            keys, *windows = self._state.arrays("key", "slots", "totals", "digests")
            closed, log = np.empty(self._room, state.CLOSED), np.empty(self._room, state.ENTRY)
            values = np.empty((self._room if windows[0].size else 0, len(self._measures)))
            progress["closed"] = progress["entries"] = 0
            kept = self._rules, shard, self._partitions, keys, *windows, self._measures
            out = progress, closed, values, log, np.empty(len(keys))
            done, tick = advance(kept + out, tuple(events), done, tick, is_end), _NO_TICK
            position, count, entries = progress[0].tolist()
            is_due = not shard["visiting"][0] and shard["clock"][0] >= shard["expiry_due"][0]
            yield Findings(self._closed(closed[:count], values), log[:entries], position, is_due)

    def _closed(self, closed: NDArray[Any], values: Floats) -> KeyedEvents:
        rows, positions, eras, starts = (closed[name].copy() for name in state.CLOSED.names or ())
        keys, measures = self._table.keys_at(rows), values[: len(rows)].copy()
        return KeyedEvents(keys, rows, starts, measures, np.zeros_like(rows), eras, positions)
