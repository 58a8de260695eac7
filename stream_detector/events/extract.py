"""Records into events: a key, a time and some numbers each, or a reason why not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats
from stream_detector.config import Settings
from stream_detector.events.columns import Columns
from stream_detector.events.table import Column, Reason, Records, Rejection
from stream_detector.events.texts import MAX_KEY_CHARACTERS, join_key
from stream_detector.events.times.reader import TimeReader

_NO_FEATURES = Rejection(Reason.NO_FEATURES, "every feature is missing")
_NO_TIME = Rejection(Reason.BAD_TIME, "windows and silence need a time: set input.time")


class Unreadable(NamedTuple):
    """Events that are used without a field, because it holds something other than a number."""

    field: str
    positions: list[int]
    detail: str  # of the first


@dataclass(slots=True)
class Events:
    """Each record's key, time and numbers. One that is neither used nor rejected was skipped."""

    keys: Sequence[str]
    times: Floats
    values: Floats  # a column for each measure; NaN where missing
    used: Flags
    rejections: dict[int, Rejection]
    unreadable: list[Unreadable]
    ids: Column | None = None  # the values of input.id, as they are


class Extractor:
    """Filters records, and reads the key, time and measures that the settings name."""

    def __init__(self, settings: Settings) -> None:
        self._input = settings.input
        self._measures = settings.measures
        self._times = TimeReader(settings)
        self._needs_time = settings.minds_absence

    def extract(self, records: Records) -> Events:
        columns = Columns(records)
        rejections = dict(records.table.rejections)
        wanted = columns.matching(self._input.where)
        wanted[[*rejections, *records.table.empty]] = False
        found: dict[int, Rejection] = {}  # a later step's rejection replaces an earlier one's
        values, not_numbers = self._read_values(columns, wanted, found)
        times = self._read_times(records, columns, wanted, found)
        keys = self._read_keys(columns, wanted, found)
        wanted[list(found)] = False
        unreadable = [
            Unreadable(field, used, _not_a_number(columns, field, used[0]))
            for field, positions in not_numbers.items()
            if (used := sorted(positions.difference(found)))
        ]
        rejections = dict(sorted((rejections | found).items()))
        ids = columns.raw(self._input.id) if self._input.id else None
        return Events(keys, times, values, wanted, rejections, unreadable, ids)

    def _read_values(
        self, columns: Columns, wanted: Flags, rejections: dict[int, Rejection]
    ) -> tuple[Floats, dict[str, set[int]]]:
        """The values, and where each field holds something else.

        Also clears `wanted` for the records that no feature's `where` asks for.
        """
        not_numbers: dict[str, set[int]] = {}
        values = np.empty((len(self._measures), columns.size))
        asked = np.zeros(columns.size, np.bool_)
        for row, (_, field, where, aggregate) in zip(values, self._measures, strict=True):
            feeds = wanted & columns.matching(where) if where else wanted
            if field is None or aggregate == "count":
                row[:] = feeds & columns.present(field) if field else feeds
                asked |= wanted  # a count of 0 says that the key is alive
                continue
            row[:], others = columns.numbers(field)
            asked |= feeds
            if where:
                row[~feeds] = np.nan
            if others:
                not_numbers.setdefault(field, set()).update(p for p in others if feeds[p])
        wanted &= asked
        usable = np.isfinite(values)
        if not usable.all():
            values[~usable] = np.nan
            for position in np.flatnonzero(wanted & ~usable.any(axis=0)).tolist():
                rejections[position] = _reject_values(columns, not_numbers, position)
        return np.ascontiguousarray(values.T), not_numbers

    def _read_times(
        self, records: Records, columns: Columns, wanted: Flags, rejections: dict[int, Rejection]
    ) -> Floats:
        if fields := self._input.time_fields:
            raw = list(map(columns.raw, fields))
            times = self._times.read(*raw)
            for position in np.flatnonzero(wanted & np.isnan(times)).tolist():
                detail = self._times.fault(*(column[position] for column in raw))
                rejections[position] = Rejection(Reason.BAD_TIME, detail)
            return times
        times = np.full(columns.size, np.nan) if records.timestamps is None else records.timestamps
        if self._needs_time:
            rejections |= dict.fromkeys(np.flatnonzero(wanted & np.isnan(times)).tolist(), _NO_TIME)
        return times

    def _read_keys(
        self, columns: Columns, wanted: Flags, rejections: dict[int, Rejection]
    ) -> Sequence[str]:
        parts = [columns.texts(field) for field in self._input.key]
        for field, texts in zip(self._input.key, parts, strict=True):
            if all(texts):
                continue
            for position in np.flatnonzero(wanted).tolist():
                if not texts[position]:
                    rejections[position] = _reject_key(columns, field, position)
        return join_key(parts, columns.size)


def _reject_values(columns: Columns, not_numbers: dict[str, set[int]], position: int) -> Rejection:
    for field, positions in not_numbers.items():
        if position in positions:
            return Rejection(Reason.NOT_A_NUMBER, _not_a_number(columns, field, position))
    return _NO_FEATURES


def _not_a_number(columns: Columns, field: str, position: int) -> str:
    return f'"{field}" is {_show(columns, field, position)}, not a number'


def _reject_key(columns: Columns, field: str, position: int) -> Rejection:
    if columns.raw(field)[position] in (None, "", b""):
        return Rejection(Reason.BAD_KEY, f'"{field}" is missing')
    rule = f"a key is a number or a text of up to {MAX_KEY_CHARACTERS:,} characters"
    return Rejection(Reason.BAD_KEY, f'"{field}" is {_show(columns, field, position)}; {rule}')


def _show(columns: Columns, field: str, position: int) -> str:
    value = columns.raw(field)[position]
    if isinstance(value, str | bytes | int | float):
        return f"{value!r:.60}"
    return "a list" if isinstance(value, list) else "an object"
