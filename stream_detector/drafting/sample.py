"""Takes a sample of a file or a topic."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from stream_detector.arrays import Floats, pick
from stream_detector.config.input import RECORD_KEY, InputSettings
from stream_detector.errors import UserError
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Column, Records, Table, join_columns
from stream_detector.files.json_text import fields_in
from stream_detector.files.reading import name_of, read_batches

MAX_EVENTS = 200_000
_MAX_VALUES = 4_000_000
_MAX_BATCHES = 128  # of about a megabyte each


@dataclass(frozen=True)
class Sample:
    """Some events with all their fields, in memory."""

    name: str
    columns: dict[str, Column]
    size: int
    timestamps: Floats | None = None  # of Kafka's records

    def records(self) -> Records:
        table, offsets = Table.of(self.columns, self.size), np.arange(self.size)
        return Records(table, np.zeros(self.size, np.int64), offsets, self.timestamps)


def sample_file(path: Path, source: InputSettings) -> Sample:
    """The file's first events. Of `source`, only what says how to read a file is used."""
    parts: list[dict[str, Column]] = []
    size = limit = 0
    for batch in islice(read_batches(path, FieldPlan(source, {})), _MAX_BATCHES):
        limit = _limit(batch.table.columns)
        kept = batch.table.decoded_positions()[: limit - size]
        parts.append({field: pick(column, kept) for field, column in batch.table.columns.items()})
        size += len(kept)
        if size == limit:
            break
    if not size:
        raise UserError(f"{name_of(path)} has no events that can be read.")
    columns = {field: join_columns([part[field] for part in parts]) for field in parts[0]}
    return Sample(name_of(path), columns, size)


def sample_records(
    topic: str, values: Sequence[bytes], keys: Column, timestamps: Sequence[float]
) -> Sample:
    """Records of a topic, whose `values` are JSON."""
    if not values:
        raise UserError(f'The topic "{topic}" has no records to look at yet.')
    fields = fields_in(values)
    limit = _limit(fields)
    table = JsonDecoder(fields).decode(values[-limit:])
    if not (kept := table.decoded_positions()):
        why = next((each.detail for each in table.rejections.values()), "the record is empty")
        raise UserError(f'No record of "{topic}" can be read. In the first, {why}.')
    columns: dict[str, Column] = {field: pick(table.columns[field], kept) for field in fields}
    columns[RECORD_KEY] = pick(keys[-limit:], kept)
    return Sample(topic, columns, len(kept), np.array(timestamps[-limit:])[kept])


def _limit(fields: Sized) -> int:
    return min(MAX_EVENTS, _MAX_VALUES // max(1, len(fields)))
