"""Tumbling windows of event time. Each key has a ring of them, and all close together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine.time import digest
from stream_detector.jit import inline, kernel
from stream_detector.state.table import KeyTable

# A key that has sent nothing for this many windows gets no more empty ones until it returns.
MAX_EMPTY_WINDOWS = 1000
# Once a whole shard has had no event for this many windows and rows, the outage has been told.
MAX_BARREN_WINDOWS, MAX_BARREN_ROWS = 5, 50_000
NO_EVENT = -1  # in place of a row: only the clock moves

_MEAN, _SUM, _MIN, _MAX, _PERCENTILE = range(5)
_KINDS = {"mean": _MEAN, "count": _SUM, "sum": _SUM, "min": _MIN, "max": _MAX}
_OLDEST, _HELD_ROW, _HELD_TIME, _LATE, _EMITTED = range(5)
_LANDED, _RETURNED, _BARREN, _BARREN_ROWS = range(5, 9)
_ROWS_AT_ONCE = 16_384


class Closed(NamedTuple):
    """Closed windows, one entry for each key, in order of closing."""

    rows: Ints
    starts: Floats
    values: Floats
    steps: Ints  # the position of the event whose time closed it


class _Layout(NamedTuple):
    """The settings of the windows, for kernels."""

    length: float
    grace: float
    leap: float  # in windows
    kinds: Ints  # for each measure
    quantiles: Floats
    digest_of: Ints


class _Ring(NamedTuple):
    """The open windows of all keys."""

    totals: Floats  # key, slot, measure: how many values, and their sum, minimum or maximum
    digests: Floats  # key, slot, digest
    active: Floats  # key: its first and last windows with an event, and whether it has had one
    shard: Floats
    slot_used: Flags
    held: Floats  # the values of an event that is ahead of the ring


class Windows:
    """Sums events up for each key and window, and closes a window when its grace is over."""

    def __init__(self, settings: Settings, table: KeyTable, leap: float) -> None:
        assert settings.input.window
        length, grace = settings.input.window, settings.input.grace_seconds
        aggregates = [measure.aggregate for measure in settings.measures]
        kinds = np.array([_KINDS.get(name, _PERCENTILE) for name in aggregates])
        quantiles = np.array(
            [0.0 if name in _KINDS else int(name[1:]) / 100 for name in aggregates]
        )
        # Percentiles of the same values share a digest.
        sources = [(measure.field, measure.where) for measure in settings.measures]
        ranked = list(dict.fromkeys(s for s, q in zip(sources, quantiles, strict=True) if q))
        digest_of = np.array([ranked.index(s) if s in ranked else -1 for s in sources])
        self._layout = _Layout(length, grace, leap / length, kinds, quantiles, digest_of)
        self._state = table.scope("windows")
        slots = math.ceil(grace / length) + 2  # those in their grace, this one and the next
        self._state.declare("totals", slots, len(kinds), 2)
        self._state.declare("digests", slots, len(ranked), digest.WIDTH)
        self._state.declare("active", 3)
        shard = np.array([-np.inf, NO_EVENT, 0, 0, 0, 0, -np.inf, 0, 0])
        self._shard = table.declare_shared("windows.shard", shard)
        self._slot_used = table.declare_shared("windows.slot_used", np.zeros(slots, np.bool_))
        self._held = table.declare_shared("windows.held", np.zeros(len(kinds)))

    def add(self, rows: Ints, times: Floats, clocks: Floats, values: Floats) -> Iterator[Closed]:
        """Add events, with the shard's clock after each, and yield windows as they close."""
        totals, digests, active = self._state.arrays("totals", "digests", "active")
        ring = _Ring(totals, digests, active, self._shard, self._slot_used, self._held)
        done = 0
        while done < len(rows):
            room = len(active) + _ROWS_AT_ONCE
            out = Closed(
                np.empty(room, np.int64),
                np.empty(room),
                np.empty((room, len(ring.held))),
                np.empty(room, np.int64),
            )
            done = _add_events(self._layout, ring, rows, times, clocks, values, done, out)
            if count := int(ring.shard[_EMITTED]):
                yield Closed(*(array[:count].copy() for array in out))  # type: ignore[arg-type]
            ring.shard[_EMITTED] = 0

    def take_late(self) -> int:
        """How many events came after their window had closed, since this was last asked."""
        late, self._shard[_LATE] = int(self._shard[_LATE]), 0
        return late

    def forget(self, rows: Ints) -> None:
        if self._shard[_HELD_ROW] in rows:
            self._shard[_HELD_ROW] = NO_EVENT


@kernel
def _add_events(
    layout: _Layout,
    ring: _Ring,
    rows: Ints,
    times: Floats,
    clocks: Floats,
    values: Floats,
    first: int,
    out: Closed,
) -> int:
    """Returns how far it got: it stops when `out` may not hold another closing."""
    shard, slots = ring.shard, len(ring.slot_used)
    held = ring.held.reshape(1, -1)
    for i in range(first, len(rows)):
        oldest = np.floor((clocks[i] - layout.grace) / layout.length)
        if oldest != shard[_OLDEST] and not _close_up_to(layout, ring, oldest, i, out):
            return i
        if shard[_HELD_ROW] != NO_EVENT and oldest > -np.inf:
            window = np.floor(shard[_HELD_TIME] / layout.length)
            fits = oldest <= window < oldest + slots
            if fits or rows[i] != NO_EVENT:
                # If the next event did not bear its time out, it happened about now.
                window = window if fits else np.floor(clocks[i] / layout.length)
                _accumulate(layout, ring, int(shard[_HELD_ROW]), window, held, 0)
                shard[_HELD_ROW] = NO_EVENT
        if rows[i] == NO_EVENT:
            continue
        window = np.floor(times[i] / layout.length)
        if window < max(oldest, shard[_RETURNED]):
            shard[_LATE] += 1
        elif window < oldest + slots:
            _accumulate(layout, ring, rows[i], window, values, i)
        else:
            shard[_HELD_ROW], shard[_HELD_TIME] = rows[i], times[i]
            for j in range(values.shape[1]):
                held[0, j] = values[i, j]
    return len(rows)


@inline
def _accumulate(
    layout: _Layout, ring: _Ring, row: int, window: float, values: Floats, i: int
) -> None:
    totals, digests, active = ring.totals, ring.digests, ring.active
    slot = int(window) % len(ring.slot_used)
    ring.slot_used[slot] = True
    known = active[row, 2]
    active[row, 0] = min(active[row, 0], window) if known else window
    active[row, 1] = max(active[row, 1], window) if known else window
    active[row, 2] = 1
    fed = -1
    for j in range(values.shape[1]):
        value, kind = values[i, j], layout.kinds[j]
        if np.isnan(value):
            continue
        count, total = totals[row, slot, j, 0], totals[row, slot, j, 1]
        if kind == _MIN:
            total = min(total, value) if count else value
        elif kind == _MAX:
            total = max(total, value) if count else value
        else:
            total += value
        totals[row, slot, j, 0], totals[row, slot, j, 1] = count + 1, total
        k = layout.digest_of[j]
        if k > fed and kind == _PERCENTILE:
            fed = k
            if digests[row, slot, k, 0] == digest.SIZE:
                digest.compress(digests[row, slot, k])
            centre = int(digests[row, slot, k, 0])
            digests[row, slot, k, 0] += 1
            digests[row, slot, k, 1 + centre] = value
            digests[row, slot, k, 1 + digest.SIZE + centre] = 1


@kernel
def _close_up_to(layout: _Layout, ring: _Ring, oldest: float, step: int, out: Closed) -> bool:
    """Close the windows before `oldest`. False if `out` filled up first."""
    shard, slots = ring.shard, len(ring.slot_used)
    while shard[_OLDEST] != oldest:
        # Across a leap of the clock, either way, there is a gap in the data and not an outage.
        leaping = not 0 < oldest - shard[_OLDEST] <= layout.leap
        if leaping and not ring.slot_used.any():
            # The windows where it lands have missed events: all of them, if it has come back.
            shard[_LANDED] = oldest + slots - 1
            shard[_RETURNED] = shard[_LANDED] if oldest < shard[_OLDEST] else -np.inf
            shard[_OLDEST] = oldest
            break
        if shard[_EMITTED] + len(ring.active) > len(out.rows):
            return False
        slot = int(shard[_OLDEST]) % slots
        told = shard[_BARREN] >= MAX_BARREN_WINDOWS and shard[_BARREN_ROWS] >= MAX_BARREN_ROWS
        if ring.slot_used[slot] or not (leaping or told or shard[_OLDEST] < shard[_LANDED]):
            _close(layout, ring, shard[_OLDEST], slot, step, out)
        shard[_OLDEST] += 1
    return True


@kernel
def _close(layout: _Layout, ring: _Ring, window: float, slot: int, step: int, out: Closed) -> None:
    totals, active = ring.totals, ring.active
    emitted = int(ring.shard[_EMITTED])
    for row in range(len(active)):
        if not (active[row, 2] and active[row, 0] <= window <= active[row, 1] + MAX_EMPTY_WINDOWS):
            continue
        any_value = False
        for j in range(totals.shape[2]):
            count, value, kind = totals[row, slot, j, 0], totals[row, slot, j, 1], layout.kinds[j]
            if kind != _SUM and count == 0:
                value = np.nan
            elif kind == _MEAN:
                value /= count
            elif kind == _PERCENTILE:
                centres = ring.digests[row, slot, layout.digest_of[j]]
                value = digest.quantile(centres, layout.quantiles[j])
            out.values[emitted, j] = value if np.isfinite(value) else np.nan
            any_value |= np.isfinite(value)
            totals[row, slot, j, 0] = totals[row, slot, j, 1] = 0
        for k in range(ring.digests.shape[2]):
            ring.digests[row, slot, k, 0] = 0
        if any_value:
            out.rows[emitted], out.starts[emitted] = row, window * layout.length
            out.steps[emitted] = step
            emitted += 1
    shard, barren = ring.shard, not ring.slot_used[slot]
    shard[_BARREN] = (shard[_BARREN] + 1) * barren
    shard[_BARREN_ROWS] = (shard[_BARREN_ROWS] + emitted - shard[_EMITTED]) * barren
    shard[_EMITTED] = emitted
    ring.slot_used[slot] = False
