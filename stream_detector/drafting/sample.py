"""Some events with all their fields, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config.input import RECORD_KEY, InputSettings
from stream_detector.errors import UserError
from stream_detector.events.array_table import ArrayTable
from stream_detector.events.fields import decoded_positions
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Column, Records
from stream_detector.files.json_text import fields_in
from stream_detector.files.reading import name_of, read_batches

MAX_EVENTS = 200_000
_MAX_VALUES = 4_000_000
_MAX_BATCHES = 128  # of about a megabyte each


@dataclass(frozen=True)
class Sample:
    name: str
    columns: dict[str, Column]
    size: int
    timestamps: Floats | None = None  # of Kafka's records

    def records(self) -> Records:
        table, offsets = ArrayTable(self.columns, self.size), np.arange(self.size)
        return Records(table, np.zeros(self.size, np.int64), offsets, self.timestamps)


def sample_file(path: Path, source: InputSettings) -> Sample:
    """The file's first events. Of `source`, only what says how to read a file is used."""
    parts: list[dict[str, Column]] = []
    size = limit = 0
    for piece in islice(read_batches(path, FieldPlan(source, {})), _MAX_BATCHES):
        limit = _limit(piece.fields)
        kept = decoded_positions(piece.table)[: limit - size]
        parts.append({field: _take(piece.table.column(field), kept) for field in piece.fields})
        size += len(kept)
        if size == limit:
            break
    if not size:
        raise UserError(f"{name_of(path)} has no events that can be read.")
    return Sample(name_of(path), {f: _join([part[f] for part in parts]) for f in parts[0]}, size)


def sample_records(
    topic: str, values: Sequence[bytes], keys: Column, timestamps: Sequence[float]
) -> Sample:
    """Records of a topic, whose `values` are JSON."""
    if not values:
        raise UserError(f'The topic "{topic}" has no records to look at yet.')
    fields = fields_in(values)
    limit = _limit(fields)
    table = JsonDecoder(fields).decode(values[-limit:])
    if not (kept := decoded_positions(table)):
        why = next((fault.detail for fault in table.faults.values()), "the record is empty")
        raise UserError(f'No record of "{topic}" can be read. In the first, {why}.')
    columns = {field: _take(table.column(field), kept) for field in fields}
    columns[RECORD_KEY] = _take(keys[-limit:], kept)
    return Sample(topic, columns, len(kept), np.array(timestamps[-limit:])[kept])


def _limit(fields: Sequence[str]) -> int:
    return min(MAX_EVENTS, _MAX_VALUES // max(1, len(fields)))


def _take(column: Column, positions: list[int]) -> Column:
    if len(positions) == len(column):
        return column
    return column[positions] if isinstance(column, np.ndarray) else [column[i] for i in positions]


def _join(parts: list[Column]) -> Column:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(p.tolist() if isinstance(p, np.ndarray) else p for p in parts))
