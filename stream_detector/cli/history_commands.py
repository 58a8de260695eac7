"""The commands that look at history, and change nothing."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from stream_detector.cli.options import NO_OPTIONS, Files, Output, SettingsOptions, Since
from stream_detector.errors import UserError


def register(app: App) -> None:
    app.command(replay)
    app.command(inspect)


def replay(
    *files: Path,
    since: Since = None,
    to: str | None = None,
    train: Files = (),
    scores: Output = None,
    alerts: Output = None,
    report: Output = None,
    compare: Path | None = None,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Score files or a topic, and print a summary. Touches nothing live.

    For example:
      stream-detector replay history.csv --features cpu,latency_ms --report report.html
      stream-detector replay --topic checkout --from 6h --compare stricter.toml

    Parameters
    ----------
    files
        CSV, TSV, JSON Lines, JSON or Parquet, compressed or not. - is standard input.
        With none, the topic is replayed.
    since
        Where in the topic to begin: a time, a duration before now, or offsets (0=1000,1=1200).
        What came before is learned without alerts.
    to
        Where in the topic to stop.
    train
        A file to learn from first, without alerts. May be repeated.
    scores
        Write each event's score to this CSV file. - is standard output.
    alerts
        Write the alerts to this JSON Lines file. - is standard output.
    report
        Write a report with charts to this HTML file.
    compare
        List the incidents that these other settings would add and remove.
    """
    settings = options.load()

    from stream_detector.cli.history import History
    from stream_detector.config.load import DEFAULT_FILE
    from stream_detector.files.outputs import STANDARD_STREAM, check_outputs, open_output
    from stream_detector.history.compare import comparison, load_other
    from stream_detector.history.incident_log import IncidentLog
    from stream_detector.history.replay import Sink, feed
    from stream_detector.history.summary import Summary
    from stream_detector.history.writers import AlertsWriter, ScoresWriter
    from stream_detector.pipeline import Mode

    outputs = {"--scores": scores, "--alerts": alerts, "--report": report}
    inputs = [*train, *files, options.config or DEFAULT_FILE, *filter(None, [compare])]
    check_outputs(outputs, inputs)
    other = compare and load_other(
        compare, settings, options.config, options.overrides(), os.environ
    )
    with History(settings, options, files, train, since, to) as history:
        if report or compare:
            history.keep_pipes()
        summary = Summary(history.shards(settings, history.threshold(settings)), bool(compare))
        sinks: list[Sink] = []
        for path, writer in ((scores, ScoresWriter), (alerts, AlertsWriter)):
            sinks += [writer(history.enter_context(open_output(path)))] if path else []
        if report:
            from stream_detector.report import make_report

            page = history.enter_context(open_output(report))
            page.write(make_report(history, summary, sinks))
        else:
            feed(history.steps(summary.shards, Mode.LIVE), [summary, *sinks])
        text = summary.text()
        if other:
            shards, log = history.shards(other, history.threshold(other)), IncidentLog(other)
            feed(history.steps(shards, Mode.LIVE), [log])
            text = "\n".join(
                [
                    summary.text(worst=0),
                    "",
                    comparison(summary.log, log, str(compare), shards.threshold),
                ]
            )
    print(text, file=sys.stderr if STANDARD_STREAM in outputs.values() else sys.stdout)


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

    from stream_detector.cli.inspecting import inspect_key

    if settings.input.key and not words:
        raise UserError(f"Name the key to inspect: a value of {'|'.join(settings.input.key)}.")
    key = words.pop(0) if settings.input.key or words[:1] == [""] else ""
    print(inspect_key(settings, options, key, list(map(Path, words)), train, at))
