"""What the charts need of a few keys, in memory that does not grow with the events."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine import ScoredEvents, Status
from stream_detector.events.extract import Events
from stream_detector.events.table import Records
from stream_detector.history.incident_log import LoggedIncident
from stream_detector.models.scores import Explained
from stream_detector.pipeline import StepResult

BUCKETS = 600
SAMPLE = 3000
RECENT = 500
BEFORE, AFTER = 70, 40  # events in a close-up, around the incident's start and its alert


class KeyEvents(NamedTuple):
    """Some events of one key."""

    numbers: Ints  # counted within the key
    times: Floats
    levels: Floats
    flagged: Flags
    values: Floats
    steps: Floats  # the change since the event before
    lows: Floats
    highs: Floats
    blamed: Flags  # the features with the largest share of a flagged event, or half of that

    def take(self, which: slice | Ints | Flags) -> "KeyEvents":
        return KeyEvents._make(column[which] for column in self)

    def then(self, later: "KeyEvents") -> "KeyEvents":
        return KeyEvents._make(map(np.concatenate, zip(self, later, strict=True)))


class Outline:
    """The extremes in each of at most BUCKETS runs of events, so that no spike is lost."""

    def __init__(self, features: int) -> None:
        self.width = 1  # events in a bucket
        self._used = 0
        # A minimum is kept as the maximum of the negative, so that one operation serves all.
        self._most = np.full((BUCKETS, 3 + 6 * features), np.nan)

    def add(self, rows: KeyEvents) -> None:
        while rows.numbers[-1] // self.width >= BUCKETS:
            halved = np.fmax(self._most[0::2], self._most[1::2])
            self._most, self.width = np.vstack([halved, halved * np.nan]), 2 * self.width
        buckets = rows.numbers // self.width
        starts = np.flatnonzero(np.diff(buckets, prepend=-1))
        strays = np.where(rows.blamed, rows.values, np.nan)
        flagged = np.where(rows.flagged, rows.levels, np.nan)
        pairs = [-rows.values, rows.values, -rows.lows, rows.highs, -strays, strays]
        columns = np.column_stack([-rows.times, rows.levels, flagged, *pairs])
        at = buckets[starts]
        self._most[at] = np.fmax(self._most[at], np.fmax.reduceat(columns, starts))
        self._used = int(at[-1]) + 1

    @property
    def times(self) -> Floats:
        return -self._most[: self._used, 0]

    def levels(self) -> Floats:
        """The highest, and the highest that was flagged."""
        return self._most[: self._used, 1:3].T

    def feature(self, j: int) -> Floats:
        """Three pairs, least then most: the values, the expected range and the blamed values."""
        pairs = self._most[: self._used, 3:].reshape(self._used, 6, -1)[:, :, j]
        return np.asarray(pairs * [-1, 1, -1, 1, -1, 1]).T


class Track:
    """One key's outline, its recent events, and an even sample of them all."""

    def __init__(self, first: KeyEvents) -> None:
        self.outline = Outline(first.values.shape[1])
        self.sample = self.recent = first.take(slice(0))
        self.events = self.flagged = 0
        self._random, self._lots = np.random.default_rng(0), np.empty(0)  # the lowest are sampled

    def add(self, rows: KeyEvents) -> None:
        self.outline.add(rows)
        self.events += len(rows.numbers)
        self.flagged += int(rows.flagged.sum())
        self.recent = self.recent.then(rows.take(slice(-RECENT, None))).take(slice(-RECENT, None))
        lots = self._random.random(len(rows.numbers))
        if (lucky := lots < (self._lots.max() if len(self._lots) == SAMPLE else 1)).any():
            lots = np.append(self._lots, lots[lucky])
            kept = np.argpartition(lots, min(SAMPLE, len(lots)) - 1)[:SAMPLE]
            self.sample, self._lots = self.sample.then(rows.take(lucky)).take(kept), lots[kept]


class Tracks:
    """The sink of a second pass, made when the worst incidents are known."""

    def __init__(
        self, settings: Settings, keys: Sequence[str], close_ups: Sequence[LoggedIncident]
    ) -> None:
        self._on, self._wanted = settings.threshold.on, close_ups
        self._index = {key: i for i, key in enumerate(keys)}
        self._reaches: dict[
            str, Floats
        ] = {}  # each key's latest range for one value, less the expected
        self.by_key: dict[str, Track] = {}
        self.close_ups: dict[str, KeyEvents] = {}  # by incident
        self.centres: dict[str, int] = {}

    def wants(self, events: Events) -> Flags:
        return self._which(events.keys) >= 0

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        which = np.where(scored.codes <= Status.WARMING, self._which(scored.keys), -1)
        for key, i in self._index.items():
            if len(at := np.flatnonzero(which == i)):
                rows = self._rows(scored, at, self.by_key.get(key))
                track = self.by_key[key] = self.by_key.get(key) or Track(rows)
                for entry in self._wanted:
                    if entry.alert.notice.key == key:
                        self._follow(entry, track.recent, rows, scored.score[at])
                track.add(rows)

    def _which(self, keys: Sequence[str]) -> Ints:
        return np.fromiter(map(self._index.get, keys, repeat(-1)), np.int64, len(keys))

    def _rows(self, scored: ScoredEvents, at: Ints, track: Track | None) -> KeyEvents:
        values = scored.values[at]
        with np.errstate(over="ignore"):
            steps = np.diff(values, axis=0, prepend=track.recent.values[-1:] if track else np.nan)
        why, flagged = scored.explained(at), scored.flagged[at]
        lows, highs = self._ranges_of_values(scored.keys[at[0]], why)
        largest = np.fmax.reduce(why["share"], axis=1, keepdims=True)
        return KeyEvents(
            numbers=np.arange(len(at)) + (track.events if track else 0),
            times=scored.times[at],
            levels=scored.levels(self._on)[at],
            flagged=flagged,
            values=values,
            steps=steps,
            lows=lows,
            highs=highs,
            blamed=flagged[:, None] & (why["share"] >= largest / 2),
        )

    def _ranges_of_values(self, key: str, why: Explained) -> Floats:
        """During a shift, a model may give the far narrower range of the recent average. Values
        are drawn, so the band keeps the width that it had before.
        """
        ranges, of_average = np.stack([why["low"], why["high"]]), ~np.isnan(why["average"])
        with np.errstate(all="ignore"):
            reaches = ranges - why["expected"]
            known = np.concatenate([self._reaches.get(key, reaches[:, :1]), reaches], axis=1)
            numbers = np.where(
                of_average | np.isnan(reaches), 0, np.arange(1, len(why) + 1)[:, None]
            )
            held = np.take_along_axis(known, np.maximum.accumulate(numbers, axis=1), axis=1)
            self._reaches[key] = held[:, -1:].copy()
            return np.where(of_average & ~np.isnan(held), why["expected"] + held, ranges)

    def _follow(
        self, entry: LoggedIncident, earlier: KeyEvents, rows: KeyEvents, scores: Floats
    ) -> None:
        """The pass is deterministic, so the alert's event is known by its score and time."""
        notice = entry.alert.notice
        if entry.id not in self.centres:
            same = (scores == notice.score) & ((rows.times == notice.time) | np.isnan(rows.times))
            if not same.any():
                return
            self.centres[entry.id], self.close_ups[entry.id] = int(rows.numbers[same][0]), earlier
        centre, before = self.centres[entry.id], min(RECENT, BEFORE + entry.events)
        if rows.numbers[0] <= centre + AFTER:
            near = self.close_ups[entry.id].then(rows)
            self.close_ups[entry.id] = near.take(
                (near.numbers >= centre - before) & (near.numbers <= centre + AFTER)
            )
