"""CSV."""

import csv
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.csv

from stream_detector.errors import UserError
from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.table import Column, Fault
from stream_detector.offline.files.records import Piece, Wanted


class _Table:
    def __init__(self, batch: Any) -> None:
        self._batch = batch
        self.faults: dict[int, Fault] = {}
        self.empty = ()

    def __len__(self) -> int:
        return len(self._batch)

    def column(self, field: str) -> Column:
        return list(self._batch[field].to_pylist())

    def event(self, position: int) -> bytes:
        return orjson.dumps(self._batch.slice(position, 1).to_pylist()[0])


def read_delimited(file: BufferedReader, wanted: Wanted) -> Iterator[Piece]:
    header = file.readline().decode("utf-8-sig")
    separator = max(",;\t|", key=header.count)
    names = next(csv.reader([header], delimiter=separator))
    for field, setting in wanted.settings.items():
        if field not in names:
            raise UserError(f"{file.name}: {absent_field_message(setting, field, names)}")
    first = 2
    while lines := file.readlines(1 << 20):
        batch = pa.csv.read_csv(
            pa.py_buffer(b"".join(lines)),
            pa.csv.ReadOptions(column_names=names, use_threads=False),
            pa.csv.ParseOptions(delimiter=separator),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        yield Piece(_Table(batch), lambda at, first=first: f"line {first + at}")  # type: ignore[misc]
        first += len(lines)
