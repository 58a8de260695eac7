"""`stream-detector tune`."""

import sys
from pathlib import Path
from typing import Literal

from stream_detector.cli.options import NO_OPTIONS, Files, Flag, Output, SettingsOptions, Since
from stream_detector.cli.process import rare_garbage_collection
from stream_detector.errors import UserError


def tune(
    *files: Path,
    label: str | None = None,
    labels: Files = (),
    alert_rate: str | None = None,
    unlabelled: Literal["normal", "ignore"] | None = None,
    holdout: float | None = None,
    beta: float | None = None,
    since: Since = None,
    to: str | None = None,
    train: Files = (),
    json: Flag = False,
    report: Output = None,
    apply: Flag = False,
    force: Flag = False,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Choose ε from labelled history, or from how often it should alert.

    With none of --label, --labels and --alert-rate, it uses what `label` has recorded.

    For example:
      stream-detector tune history.csv --features cpu,latency_ms --label is_fault
      stream-detector tune --topic checkout --alert-rate 5/d --apply

    Parameters
    ----------
    files
        History, in any format that replay reads. With none, the topic is read.
        With --topic as well, the topic takes over where the files end.
    label
        The field that is true or 1 in anomalous events.
    labels
        A file with the columns id and label, or key, start and end; or a list of the faults'
        values of input.id. May be repeated.
    alert_rate
        With no labels: how many incidents to open, such as 5/d.
    unlabelled
        What to make of events without a label. Default: normal beside windows or a list of
        faults, else ignore.
    holdout
        The share of the faults to keep for a test. Default: 0.3, or 0 with --alert-rate.
    beta
        Above 1 favours recall, and below 1 precision. Default: 1.
    since
        Where in the topic to begin: a time, a duration before now, or offsets.
    to
        Where in the topic to stop.
    train
        A file to learn from first. May be repeated.
    json
        Print the result as JSON.
    report
        Write a report on the new ε to this HTML file.
    apply
        Give the new ε to the running detector, unless it is unsafe or does worse than today's.
    force
        Choose the best ε even if it misses plain faults or flags normal events, and let
        --apply apply it whatever the evidence.
    """
    if sum(map(bool, (label, labels, alert_rate))) > 1:
        raise UserError("Give only one of --label, --labels and --alert-rate.")
    for option, value in (("--beta", beta), ("--unlabelled", unlabelled)):
        if alert_rate and value is not None:
            raise UserError(f"{option} goes with labels, and --alert-rate uses none. Remove it.")
    if apply and options.epsilon is not None:
        raise UserError(
            "--epsilon does not go with --apply, which compares with the live ε. "
            "To apply an ε of your own, use `threshold set`."
        )
    settings = options.load()

    from stream_detector.config.load import DEFAULT_FILE
    from stream_detector.files.outputs import STANDARD_STREAM, check_outputs
    from stream_detector.history.summary import Summary
    from stream_detector.tuning.by_rate import parse_rate
    from stream_detector.tuning.command import Tuner, gather_labels
    from stream_detector.tuning.tune import Goal

    check_outputs({"--report": report}, [*train, *files, *labels, options.config or DEFAULT_FILE])
    target = parse_rate(alert_rate) if alert_rate else label or gather_labels(labels, settings)
    goal = Goal(target, holdout, 1.0 if beta is None else beta, unlabelled, safe_only=not force)
    with options.history(settings, files, train, since, to) as history, rare_garbage_collection():
        tuner = Tuner(history, apply=apply, force=force)
        if report:
            history.keep_pipes()
            page = history.open_output(report)
        tuning = tuner.choose(goal)
        if report:
            from stream_detector.report import make_report

            summary = Summary(history.shards(settings, tuning.chosen))
            page.write(make_report(history, summary, tuning=tuning, goal=goal))
    tuner.conclude(tuning, json, sys.stderr if report == STANDARD_STREAM else sys.stdout)
