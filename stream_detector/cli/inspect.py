"""`stream-detector inspect`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from stream_detector.cli.options import NO_OPTIONS, Files, SettingsOptions
from stream_detector.errors import UserError


def inspect(
    *key_and_files: Annotated[str, Parameter(name="KEY [FILES...]")],
    at: str | None = None,
    train: Files = (),
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Say what a key's model believes, and why it is or is not alerting.

    For example:
      stream-detector inspect web-7
      stream-detector inspect web-7 history.csv --at 2026-11-03T09:14Z

    Parameters
    ----------
    key_and_files
        The key, if input.key is set, with | between its parts. Then any files.
        With no file, the live detector's model is shown.
    at
        Look at this moment: a time, or a duration before now.
    train
        A file to learn from first. May be repeated.
    """
    settings, words = options.load(), list(key_and_files)

    from stream_detector.inspection.command import inspect_key

    if settings.input.key and not words:
        raise UserError(f"Name the key to inspect: a value of {'|'.join(settings.input.key)}.")
    key = words.pop(0) if settings.input.key or words[:1] == [""] else ""
    print(inspect_key(options.history(settings, list(map(Path, words)), train), key, at))
