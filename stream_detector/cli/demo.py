"""`stream-detector demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from stream_detector.cli.options import NO_OPTIONS, SettingsOptions


def demo(
    file: Path | None = None,
    /,
    *,
    seconds: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """See the live loop catch faults, on a Kafka cluster inside this process.

    For example:
      stream-detector demo
      stream-detector demo pump.csv --time datetime --features Current,Pressure

    Parameters
    ----------
    file
        Stream this file, and not the simulated fleet.
    seconds
        How long the fleet's story takes (12 by default), or when to stop a file.
    """
    from stream_detector.demo.command import show_file, show_fleet

    if file:
        show_file(file, seconds, options.config, options.overrides())
    else:
        show_fleet(seconds, options.config, options.overrides())
