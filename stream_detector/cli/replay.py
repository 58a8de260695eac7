"""`stream-detector replay`."""

import sys
from pathlib import Path

from stream_detector.cli.options import NO_OPTIONS, Files, Output, SettingsOptions, Since
from stream_detector.cli.process import rare_garbage_collection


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

    from stream_detector.config.load import DEFAULT_FILE
    from stream_detector.files.outputs import STANDARD_STREAM, check_outputs
    from stream_detector.history.compare import compare_with, load_other
    from stream_detector.history.summary import Summary
    from stream_detector.history.writers import open_writers

    outputs = {"--scores": scores, "--alerts": alerts, "--report": report}
    inputs = [*train, *files, options.config or DEFAULT_FILE, *filter(None, [compare])]
    check_outputs(outputs, inputs)
    other = compare and load_other(compare, settings, options.config, options.overrides())
    with options.history(settings, files, train, since, to) as history, rare_garbage_collection():
        summary = Summary(history.shards(settings), every_incident=bool(compare))
        if report or compare:
            history.keep_pipes()
        writers = open_writers(history, scores, alerts)
        if report:
            from stream_detector.report import make_report

            history.open_output(report).write(make_report(history, summary, writers))
        else:
            history.replay(summary.shards, [summary, *writers])
        text = compare_with(other, str(compare), history, summary) if other else summary.text()
    print(text, file=sys.stderr if STANDARD_STREAM in outputs.values() else sys.stdout)
