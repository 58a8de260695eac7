"""`demo`: plays the fleet or a file, and prints the alerts as they come."""

import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_detector.config.load import apply_overrides, load_tree
from stream_detector.demo import scenario
from stream_detector.demo.embedded_run import EmbeddedRun, TimedEvent
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Table
from stream_detector.files import read_files
from stream_detector.terminal import on_termination
from stream_detector.text import printable

_FLEET_SECONDS = 12.0


def show_file(
    file: Path, seconds: float | None, config: Path | None, overrides: list[tuple[str, object]]
) -> None:
    run = EmbeddedRun(*load_tree(config, overrides, os.environ))
    alerts = _watch(run, _file_events(file, run, seconds))
    print(f"\n{run.sent:,} events gave {len(alerts):,} alerts.")


def show_fleet(
    seconds: float | None, config: Path | None, overrides: list[tuple[str, object]]
) -> None:
    # The fleet has its own fields, so a detector.toml that lies about is not for it.
    tree = load_tree(config)[0] if config else {}
    apply_overrides(tree, [*scenario.SETTINGS.items(), *overrides])
    run, story = EmbeddedRun(tree, "settings"), scenario.Scenario()
    features = ", ".join(run.settings.input.features)
    print(f"{len(story.fleet.hosts)} hosts report {features} every 10 s, sped up.")
    alerts = _watch(run, story.events(_FLEET_SECONDS if seconds is None else seconds))
    print(f"\n{run.sent:,} events went through Kafka.", *story.verdict(alerts), sep="\n")


def _watch(run: EmbeddedRun, events: Iterator[TimedEvent]) -> list[dict[str, Any]]:
    print("The first start compiles the models, which takes a few seconds.\n", file=sys.stderr)
    alerts = []
    with on_termination(run.loop):
        for alert in run.play(events):
            when = alert["time"][:19].replace("T", " ") if alert["time"] else alert["id"]
            key = "|".join(alert["key"].values())
            print(printable(f"{when}  {key:8}{alert['kind']:>10}  {alert['summary']}"), flush=True)
            alerts.append(alert)
    return alerts


def _file_events(file: Path, run: EmbeddedRun, seconds: float | None) -> Iterator[TimedEvent]:
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    fields = plan_fields(run.settings).fields
    for records in read_files([file], run.settings):
        if run.sent and time.monotonic() > deadline:
            return
        columns = {field: records.table.columns[field] for field in fields}
        table = Table.of(columns, len(records.table))
        yield from (TimedEvent(0, table.event(position)) for position in range(len(table)))
