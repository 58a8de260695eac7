"""The command that chooses ε."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App

from stream_detector.cli.options import NO_OPTIONS, Files, Flag, Output, SettingsOptions, Since
from stream_detector.errors import UserError

if TYPE_CHECKING:
    from stream_detector.config import Settings
    from stream_detector.kafka.control.admin import ThresholdAdmin
    from stream_detector.tuning.labels import Labels
    from stream_detector.tuning.tune import Tuning


def register(app: App) -> None:
    app.command(tune)


def tune(
    *files: Path,
    label: str | None = None,
    labels: Files = (),
    alert_rate: str | None = None,
    unlabelled: Literal["normal", "ignore"] | None = None,
    holdout: float | None = None,
    beta: float = 1.0,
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
        A file with the columns id and label, or key, start and end. May be repeated.
    alert_rate
        With no labels: how many incidents to open, such as 5/d.
    unlabelled
        What to make of events without a label. Default: normal beside windows, else ignore.
    holdout
        The share of the faults to keep for a test. Default: 0.3, or 0 with --alert-rate.
    beta
        Above 1 favours recall, and below 1 precision.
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
        Give the new ε to the running detector, unless it does worse than today's.
    force
        Apply it even then.
    """
    if sum(map(bool, (label, labels, alert_rate))) > 1:
        raise UserError("Give only one of --label, --labels and --alert-rate.")
    if force and not apply:
        raise UserError("--force goes with --apply.")
    settings = options.load()

    import orjson

    from stream_detector.cli.history import History
    from stream_detector.config.load import DEFAULT_FILE
    from stream_detector.files.outputs import STANDARD_STREAM, check_outputs, open_output
    from stream_detector.history.summary import Summary
    from stream_detector.pipeline import Mode
    from stream_detector.tuning import text
    from stream_detector.tuning import tune as core
    from stream_detector.tuning.by_rate import parse_rate
    from stream_detector.tuning.trace import scoring_threshold

    check_outputs({"--report": report}, [*train, *files, *labels, options.config or DEFAULT_FILE])
    aim = parse_rate(alert_rate) if alert_rate else label or _read_labels(labels, settings)
    goal = core.Goal(aim, holdout, beta, unlabelled)
    with History(settings, options, files, train, since, to) as history:
        live = history.topic.decisions if history.topic else _decisions(settings) if apply else None
        if live and apply:
            live.require_same_model()
        current = live.live if live and live.shares_model(settings) else settings.threshold.initial
        if report:
            history.keep_pipes()
            page = history.enter_context(open_output(report))
        shards = history.shards(settings, scoring_threshold(settings))
        steps = history.steps(shards, Mode.QUIET, goal.fields)
        tuning = core.tune(steps, settings, history.source, goal, current)
        if live and not live.shares_model(settings):
            tuning.notes.append("The live model differs, so today's ε is that of these settings.")
        if report:
            from stream_detector.report import make_report

            summary = Summary(history.shards(settings, tuning.chosen))
            page.write(make_report(history, summary, tuning=tuning, goal=goal))
    out, applied = sys.stderr if report == STANDARD_STREAM else sys.stdout, None
    if not json:
        print(text.as_text(tuning), file=out, flush=True)
    try:
        applied = _apply(tuning, live, settings, force) if live and apply else None
    finally:
        if json:
            result = text.as_json(tuning) | {"applied_version": applied}
            print(orjson.dumps(result).decode(), file=out)
    if apply and not json:
        done = f"Applied as version {applied}. `threshold rollback` takes it back."
        print(f"\n{done if applied else 'Nothing to apply: ε stays as it is.'}", file=out)


def _decisions(settings: "Settings") -> "ThresholdAdmin":
    from stream_detector.cli.threshold_commands import connect
    from stream_detector.kafka.control.admin import ThresholdAdmin

    return ThresholdAdmin(connect(settings), settings)


def _read_labels(paths: tuple[Path, ...], settings: "Settings") -> "Labels":
    from stream_detector.tuning.label_files import read_label_files

    labels = read_label_files(paths, settings)
    if not paths and settings.input.topic:
        from stream_detector.cli.threshold_commands import connect
        from stream_detector.kafka.control.labels import read_labels

        labels.add_records(read_labels(connect(settings), settings))
    return labels


def _apply(
    tuning: "Tuning", live: "ThresholdAdmin", settings: "Settings", force: bool
) -> int | None:
    """Returns the new version, if there is one."""
    from stream_detector.cli.threshold_commands import signed
    from stream_detector.tuning.applying import worth_applying
    from stream_detector.tuning.text import as_json, evidence

    if not worth_applying(tuning, (r.log10_epsilon for r in live.history.rolled_back), force):
        return None
    by = signed("tune --apply" + " --force" * force)
    grounds = {"summary": evidence(tuning), "tuning": as_json(tuning)}
    return live.set(tuning.chosen.log10_epsilon, by, grounds, settings.fingerprint)
