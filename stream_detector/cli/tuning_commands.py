"""The commands that choose ε and change it."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from stream_detector.cli.options import NO_OPTIONS, SettingsOptions
from stream_detector.cli.progress import progress_bar, total_bytes, warn


def register(app: App) -> None:
    app.command(tune)


def tune(
    *files: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    label: str,
    unlabelled: Literal["normal", "ignore"] | None = None,
    train: Annotated[tuple[Path, ...], Parameter(consume_multiple=False, negative=())] = (),
    holdout: float | None = None,
    beta: float = 1.0,
    json: Annotated[bool, Parameter(negative=())] = False,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Choose ε from labelled history.

    Example:
      stream-detector tune history.csv --features cpu,latency_ms --label is_fault
    """
    settings = options.load()

    import orjson

    from stream_detector.offline.files import read_files, source_of
    from stream_detector.offline.replay import replay
    from stream_detector.offline.tuning import text
    from stream_detector.offline.tuning import tune as core
    from stream_detector.pipeline import Mode, Pipeline

    goal, source = core.Goal(label, holdout, beta, unlabelled), source_of(files)
    with progress_bar("Scoring", total_bytes([*train, *files])) as advance:
        batches = read_files(files, settings, goal.fields, advance)
        training = read_files(train, settings, progress=advance)
        steps = replay(Pipeline(settings, source), batches, training, mode=Mode.QUIET, warn=warn)
        tuning = core.tune(steps, settings, source, goal, settings.threshold.initial)
    print(orjson.dumps(text.as_json(tuning)).decode() if json else text.as_text(tuning))
