"""`stream-detector init`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from stream_detector.cli.options import NO_OPTIONS, Flag, SettingsOptions

_USUAL_OUTPUT = Path("detector.toml")


def init(
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", allow_leading_hyphen=True)] = _USUAL_OUTPUT,
    force: Flag = False,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Look at a file or a topic, and write settings that suit it.

    Settings that you give are kept, and the rest are found.

    For example:
      stream-detector init history.csv
      stream-detector init --brokers kafka:9092 --topic checkout

    Parameters
    ----------
    file
        A file of events, or - for standard input. Without one, --topic is sampled.
    output
        Where to write the settings. - is standard output.
    force
        Replace the output if it exists.
    """
    from stream_detector.drafting.command import write_settings

    write_settings(file, output, options.config, options.overrides(), force)
