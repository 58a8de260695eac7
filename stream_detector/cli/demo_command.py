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
    from stream_detector.demo.embedded_run import EmbeddedRun, TimedEvent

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
    from stream_detector.demo import scenario
    from stream_detector.demo.embedded_run import EmbeddedRun

    start_logging(logging.WARNING)
    if file:
        run = EmbeddedRun(*load_tree(options.config, options.overrides(), os.environ))
        alerts = _watch(run, _file_events(file, run, seconds))
        print(f"\n{run.sent:,} events gave {len(alerts):,} alerts.")
        return
    # The fleet has its own fields, so a detector.toml that lies about is not for it.
    tree = load_tree(options.config)[0] if options.config else {}
    apply_overrides(tree, [*scenario.SETTINGS.items(), *options.overrides()])
    run, story = EmbeddedRun(tree, "settings"), scenario.Scenario()
    features = ", ".join(run.settings.input.features)
    print(f"{len(story.fleet.hosts)} hosts report {features} every 10 s, sped up.")
    alerts = _watch(run, story.events(_FLEET_SECONDS if seconds is None else seconds))
    print(f"\n{run.sent:,} events went through Kafka.", *story.verdict(alerts), sep="\n")


def _watch(run: "EmbeddedRun", events: Iterator["TimedEvent"]) -> list[dict[str, Any]]:
    from stream_detector.text import printable

    print("The first start compiles the models, which takes a few seconds.\n", file=sys.stderr)
    alerts = []
    with on_termination(run.loop):
        for alert in run.play(events):
            when = alert["time"][:19].replace("T", " ") if alert["time"] else alert["id"]
            key = "|".join(alert["key"].values())
            print(printable(f"{when}  {key:8}{alert['kind']:>10}  {alert['summary']}"), flush=True)
            alerts.append(alert)
    return alerts


def _file_events(file: Path, run: "EmbeddedRun", seconds: float | None) -> Iterator["TimedEvent"]:
    from stream_detector.demo.embedded_run import TimedEvent
    from stream_detector.events.array_table import ArrayTable
    from stream_detector.events.plan import plan_fields
    from stream_detector.files import read_files

    began = time.monotonic()
    for records in read_files([file], run.settings):
        fields = plan_fields(run.settings).fields
        table = ArrayTable(
            {field: records.table.column(field) for field in fields}, len(records.table)
        )
        for position in range(len(table)):
            if (
                seconds is not None
                and position == 0
                and run.sent
                and time.monotonic() > began + seconds
            ):
                return
            yield TimedEvent(0, table.event(position))
