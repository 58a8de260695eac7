"""`stream-detector demo`."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from stream_detector.cli.logs import start_logging
from stream_detector.cli.options import NO_OPTIONS, SettingsOptions
from stream_detector.cli.process import on_termination

if TYPE_CHECKING:
    from stream_detector.demo.stage import Cue, Stage

_FLEET_SECONDS = 12.0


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
    from stream_detector.config.load import apply_overrides, load_tree
    from stream_detector.demo import plot
    from stream_detector.demo.stage import Stage

    start_logging(logging.WARNING)
    if file:
        stage = Stage(*load_tree(options.config, options.overrides(), os.environ))
        alerts = _watch(stage, _file_cues(file, stage, seconds))
        print(f"\n{stage.sent:,} events gave {len(alerts):,} alerts.")
        return
    # The fleet has its own fields, so a detector.toml that lies about is not for it.
    tree = load_tree(options.config)[0] if options.config else {}
    apply_overrides(tree, [*plot.SETTINGS.items(), *options.overrides()])
    stage, story = Stage(tree, "settings"), plot.Plot()
    features = ", ".join(stage.settings.input.features)
    print(f"{len(story.fleet.hosts)} hosts report {features} every 10 s, sped up.")
    alerts = _watch(stage, story.cues(_FLEET_SECONDS if seconds is None else seconds))
    print(f"\n{stage.sent:,} events went through Kafka.", *story.verdict(alerts), sep="\n")


def _watch(stage: "Stage", cues: Iterator["Cue"]) -> list[dict[str, Any]]:
    from stream_detector.text import printable

    print("The first start compiles the models, which takes a few seconds.\n", file=sys.stderr)
    alerts = []
    with on_termination(stage.loop):
        for alert in stage.play(cues):
            when = alert["time"][:19].replace("T", " ") if alert["time"] else alert["id"]
            key = "|".join(alert["key"].values())
            print(printable(f"{when}  {key:8}{alert['kind']:>10}  {alert['summary']}"), flush=True)
            alerts.append(alert)
    return alerts


def _file_cues(file: Path, stage: "Stage", seconds: float | None) -> Iterator["Cue"]:
    from stream_detector.demo.stage import Cue
    from stream_detector.events.array_table import ArrayTable
    from stream_detector.events.plan import plan_fields
    from stream_detector.files import read_files

    began = time.monotonic()
    for records in read_files([file], stage.settings):
        fields = plan_fields(stage.settings).fields
        table = ArrayTable(
            {field: records.table.column(field) for field in fields}, len(records.table)
        )
        for position in range(len(table)):
            if (
                seconds is not None
                and position == 0
                and stage.sent
                and time.monotonic() > began + seconds
            ):
                return
            yield Cue(0, table.event(position))
