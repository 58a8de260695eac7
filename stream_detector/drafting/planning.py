"""The steps from a sample to settings, in order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config import Settings
from stream_detector.config.input import RECORD_KEY
from stream_detector.config.values import format_size
from stream_detector.drafting import features, request_logs
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import Field
from stream_detector.drafting.keys import choose_key, combine
from stream_detector.drafting.model_choice import choose_model
from stream_detector.drafting.sample import Sample
from stream_detector.drafting.series import Series
from stream_detector.drafting.times import choose_time
from stream_detector.engine import ScoredEvents, Status
from stream_detector.errors import UserError
from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.plan import plan_fields
from stream_detector.events.times.reader import TimeReader
from stream_detector.files.header import fold
from stream_detector.history.replay import ReplayedBatch, feed, replay
from stream_detector.history.shards import Shards
from stream_detector.history.summary import Summary
from stream_detector.pipeline import FileSource, Mode
from stream_detector.text import count


class Plan(NamedTuple):
    """The finished draft, and what it finds in the sample."""

    draft: Draft
    outlook: list[str]


def plan(sample: Sample, draft: Draft) -> Plan:
    sample = _with_given_names(sample, draft.settings())
    _choose_input(sample, draft)
    scored = ScoredEvents.join(
        [step.result.scored for step in _replay(sample, draft.settings())[1]]
    )
    used = np.flatnonzero(scored.codes <= Status.WARMING)
    if len(used):
        keys = Field("", [scored.keys[position] for position in used.tolist()]).codes
        choose_model(Series(keys, scored.times[used], scored.values[used]), draft)
    reason = "One alert when trouble starts, and one when it is over."
    draft.propose(("alerts", "mode"), "incidents", reason)
    outlook = _outlook(*_replay(sample, draft.settings()))
    draft.heading = [f"Drawn up from {count(sample.size, 'event')} of {sample.name}.", *outlook]
    return Plan(draft, outlook)


def _with_given_names(sample: Sample, settings: Settings) -> Sample:
    """A file's header may spell a field otherwise than the user did."""
    columns = dict(sample.columns)
    for field, setting in plan_fields(settings).fields.items():
        if field in columns or field == Draft.NO_FEATURE:
            continue
        alike = [name for name in columns if fold(name) == fold(field)]
        if len(alike) != 1 or sample.timestamps is not None:
            raise UserError(f"{sample.name}: {absent_field_message(setting, field, list(columns))}")
        columns = {field if name in alike else name: column for name, column in columns.items()}
    return Sample(sample.name, columns, sample.size, sample.timestamps)


def _choose_input(sample: Sample, draft: Draft) -> None:
    fields = [Field(name, column) for name, column in sample.columns.items()]
    clocks = choose_time(fields, draft)
    times = _times(sample, draft)
    if times is None:
        draft.notes.append("No time is set, so events are taken in the order they come.")
    fields = [field for field in fields if field not in clocks]
    measured = [field for field in fields if not features.why_not_measured(field)]
    if fields:
        choose_key(fields, measured, times, draft)
    source = draft.settings().input
    keys = _keys(sample, source.key)
    fields = [field for field in fields if field.name not in (*source.key, RECORD_KEY)]
    if draft.get("input", "features"):
        measured = [field for field in fields if field.name in source.features]
    else:
        status = request_logs.http_status(fields, keys, times) if times is not None else None
        measured = features.choose_features([f for f in fields if f is not status], keys, draft)
        if status and times is not None:
            return request_logs.propose_windows(status, measured, keys, times, draft)
        if not measured:
            raise features.nothing_to_watch(draft)
        draft.propose(
            ("input", "features"), [field.name for field in measured], "The measurements."
        )
    return features.propose_reading(measured, keys, times is not None, draft)


def _times(sample: Sample, draft: Draft) -> Floats | None:
    settings = draft.settings()
    columns = [sample.columns[field] for field in settings.input.time_fields]
    return TimeReader(settings).read(*columns) if columns else sample.timestamps


def _keys(sample: Sample, names: tuple[str, ...]) -> Ints:
    keys = np.zeros(sample.size, np.int64)
    for name in names:
        keys = combine(keys, Field(name, sample.columns[name]).codes)
    return keys


def _replay(sample: Sample, settings: Settings) -> tuple[Shards, Iterator[ReplayedBatch]]:
    shards = Shards(settings, FileSource([sample.name]), settings.threshold.initial)
    return shards, replay(shards, [sample.records()], mode=Mode.QUIET)


def _outlook(shards: Shards, steps: Iterator[ReplayedBatch]) -> list[str]:
    summary = Summary(shards)
    feed(steps, [summary])
    memory = f"Memory: {format_size(shards.engines[0].memory)} for {count(summary.keys, 'key')}"
    lines = [summary.finding(), f"{memory}, beside about 200MB for the program."]
    if rejected := summary.rejected.total():
        lines.append(f"Rejected: {count(rejected, 'event')}. `replay` says why.")
    return lines
