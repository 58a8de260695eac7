"""The commands that work on history."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from stream_detector.cli.options import NO_OPTIONS, SettingsOptions
from stream_detector.cli.progress import progress_bar, total_bytes, warn
from stream_detector.errors import UserError


def register(app: App) -> None:
    app.command(replay)


def replay(
    *files: Path,
    train: Annotated[
        tuple[Path, ...], Parameter(consume_multiple=False, negative=(), show_default=False)
    ] = (),
    scores: Path | None = None,
    alerts: Path | None = None,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Score history and print a summary. Touches nothing live.

    Parameters
    ----------
    files
        CSV, TSV, JSON Lines, JSON or Parquet, compressed or not. - is standard input.
    train
        A file to learn from first, without alerts. May be repeated.
    scores
        Write each event's score to this CSV file. - is standard output.
    alerts
        Write the alerts to this JSON Lines file. - is standard output.
    """
    if not files:
        raise UserError("Name a file to replay, or - for standard input.")
    settings = options.load()

    from stream_detector.config.load import DEFAULT_FILE
    from stream_detector.offline import replay as core
    from stream_detector.offline.files import read_files, source_of
    from stream_detector.offline.outputs import STANDARD_STREAM, check_outputs, open_output
    from stream_detector.offline.summary import Summary
    from stream_detector.offline.writers import AlertsWriter, ScoresWriter
    from stream_detector.pipeline import Pipeline

    inputs = [*train, *files]
    check_outputs(
        {"--scores": scores, "--alerts": alerts}, [*inputs, options.config or DEFAULT_FILE]
    )
    pipeline = Pipeline(settings, source_of(files))
    summary = Summary(pipeline)
    with ExitStack() as stack:
        sinks: list[core.Sink] = [summary]
        if scores:
            sinks.append(ScoresWriter(stack.enter_context(open_output(scores))))
        if alerts:
            sinks.append(AlertsWriter(stack.enter_context(open_output(alerts))))
        advance = stack.enter_context(progress_bar("Replaying", total_bytes(inputs)))
        training = read_files(train, settings, progress=advance)
        batches = read_files(files, settings, progress=advance)
        core.feed(core.replay(pipeline, batches, training, warn=warn), sinks)
    print(summary.text(), file=sys.stderr if STANDARD_STREAM in (scores, alerts) else sys.stdout)
