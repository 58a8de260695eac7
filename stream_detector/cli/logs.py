"""Log lines, on standard error: for a terminal, or as JSON."""

import json
import logging
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from types import TracebackType
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from stream_detector.text import printable

FORMAT_VARIABLE, LEVEL_VARIABLE = "STREAM_DETECTOR_LOG_FORMAT", "STREAM_DETECTOR_LOG_LEVEL"
_FURTHER_LINE = "\n  "  # of a message; indented, so that it cannot pass for a line of its own

log = logging.getLogger("stream_detector")


@Parameter(name="*", group=Group("Logs"))
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """How `run` writes its log."""

    log_format: Annotated[Literal["text", "json"], Parameter(env_var=FORMAT_VARIABLE)] = "text"
    """With json, each line is an object with a time, a level and a message."""
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Parameter(env_var=LEVEL_VARIABLE)
    ] = "info"
    """The least that is worth a line."""

    def start(self) -> None:
        start_logging(logging.getLevelNamesMapping()[self.log_level.upper()], self.log_format)


DEFAULT_LOGS = LogOptions()


class _Text(logging.Formatter):
    """Escapes events' text, so that it can neither forge a line nor drive the terminal."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Json(logging.Formatter):
    """One object a line."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "details", {}))


def start_logging(level: int = logging.INFO, format_: str | None = None) -> None:
    """Without a format, the environment's is used."""
    as_json = (format_ or os.environ.get(FORMAT_VARIABLE)) == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    log.handlers = [handler]
    log.setLevel(level)
    if as_json:
        sys.excepthook = _log_crash


def report_failure(error: Exception) -> None:
    """A command's last line, which is JSON if its log is."""
    if any(isinstance(handler.formatter, _Json) for handler in log.handlers):
        log.error("%s", error)
    else:
        lines = str(error).split(_FURTHER_LINE)
        print("error:", _FURTHER_LINE.join(map(printable, lines)), file=sys.stderr)


def _log_crash(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    log.critical("Stopped by an unexpected %s.", kind.__name__, exc_info=(kind, error, trace))
