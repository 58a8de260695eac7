"""The River loop over a file: python -m scripts.benchmarks.file_peer READER FILE FIELD..."""

import csv
import gc
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from scripts.benchmarks.peers import river_gaussians

Events = Iterator[dict[str, Any]]


def csv_module(path: Path, fields: list[str]) -> Events:
    event: dict[str, Any] = {}  # filled again for each row, which is quicker than a new one
    with path.open(newline="") as file:
        header, rows = next(csv.reader(file)), csv.reader(file)
        host, places = header.index("host"), [(field, header.index(field)) for field in fields]
        for row in rows:
            event["host"] = row[host]
            for field, place in places:
                event[field] = float(row[place])
            yield event


def json_lines(path: Path, fields: list[str]) -> Events:
    with path.open("rb") as file:
        yield from map(orjson.loads, file)


def arrow_csv(path: Path, fields: list[str]) -> Events:
    from pyarrow.csv import ConvertOptions, open_csv

    options = ConvertOptions(include_columns=["host", *fields])
    return _from_batches(open_csv(path, convert_options=options))


def arrow_parquet(path: Path, fields: list[str]) -> Events:
    from pyarrow.parquet import ParquetFile

    return _from_batches(ParquetFile(path).iter_batches(4096, columns=["host", *fields]))


def _from_batches(batches: Iterable[Any]) -> Events:
    for batch in batches:
        yield from batch.to_pylist()


if __name__ == "__main__":
    gc.disable()
    reader, path, *fields = sys.argv[1:]
    print(sum(map(river_gaussians(fields), globals()[reader](Path(path), fields))))
