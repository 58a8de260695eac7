"""Scores as CSV, and alerts as JSON Lines."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from stream_detector.engine.results import STATUS_NAMES
from stream_detector.events.table import Records
from stream_detector.events.texts import show_key
from stream_detector.events.times.iso import format_times
from stream_detector.history.history import History
from stream_detector.history.replay import Sink
from stream_detector.pipeline import StepResult

_STATUSES = np.array([f",{name},".encode() for name in STATUS_NAMES], object)
_FLAGS = np.array([b",0,0\n", b",0,1\n", b",1,0\n", b",1,1\n"], object)
_FORMULA = re.compile(r"(?!-[\d.]+\Z)(\s*[=+\-@]|[\t\r])")


class ScoresWriter:
    """One row for each event, or with a window for each closed window."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._rows = 0
        file.write(b"row,key,time,status,score,log_density,flagged,opens\n")

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        if not len(scored):
            return
        # Commas are built into the cells that repeat, so that one join makes the whole batch.
        cells = [b""] * (6 * len(scored))
        cells[0::6] = _json(np.arange(self._rows, self._rows + len(scored)))[1:-1].split(b",")
        cells[1::6] = map(_key_cell, scored.keys)
        cells[2::6] = format_times(scored.times).tolist()
        cells[3::6] = _STATUSES[scored.codes].tolist()
        cells[4::6] = _json(np.stack([scored.score, scored.log_density], 1))[2:-2].split(b"],[")
        cells[5::6] = _FLAGS[2 * scored.flagged + scored.opens].tolist()
        self._file.write(b"".join(cells))
        self._rows += len(scored)


class AlertsWriter:
    """One line for each alert, as it would be published."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, records: Records | None, result: StepResult) -> None:
        self._file.writelines(alert.json + b"\n" for alert in result.alerts)


def open_writers(history: History, scores: Path | None, alerts: Path | None) -> list[Sink]:
    writers: list[Sink] = [ScoresWriter(history.open_output(scores))] if scores else []
    return [*writers, AlertsWriter(history.open_output(alerts))] if alerts else writers


@lru_cache(maxsize=1 << 16)
def _key_cell(key: str) -> bytes:
    """Between its commas. A spreadsheet shows it as text, and never runs it as a formula."""
    text = show_key(key)
    if _FORMULA.match(text):
        text = "'" + text
    if re.search(r'[",;\t\r\n]', text):
        text = '"' + text.replace('"', '""') + '"'
    return f",{text},".encode(errors="backslashreplace")


def _json(values: NDArray[Any]) -> bytes:
    """The shortest digits that read back as the same number; nothing for NaN."""
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).replace(b"null", b"")
