"""The steps from a sample to settings, in order."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config import Settings
from stream_detector.config.input import RECORD_KEY
from stream_detector.config.values import format_duration
from stream_detector.engine.outcome import Scored
from stream_detector.engine.scores import Status
from stream_detector.errors import UserError
from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.extract import wanted_fields
from stream_detector.events.times import TimeReader
from stream_detector.offline.files.header import fold
from stream_detector.offline.init import features, requests
from stream_detector.offline.init.draft import Draft
from stream_detector.offline.init.fields import Field
from stream_detector.offline.init.keys import choose_key, combine
from stream_detector.offline.init.model_choice import choose_model
from stream_detector.offline.init.sample import Sample
from stream_detector.offline.init.series import Series
from stream_detector.offline.init.times import choose_time
from stream_detector.offline.replay import replay
from stream_detector.offline.summary import count
from stream_detector.pipeline import FileSource, Mode, Pipeline

_DAY = 86_400.0
_KEY_TABLE_BYTES = 150  # a key's name and its entry in the index


class Plan(NamedTuple):
    draft: Draft
    trials: list[str]  # the lines of a table
    outlook: list[str]


def plan(sample: Sample, draft: Draft) -> Plan:
    sample = _with_given_names(sample, draft.settings())
    _choose_input(sample, draft)
    scored = _replay(sample, draft.settings())[1]
    used = np.flatnonzero(scored.codes <= Status.WARMING)
    trials: list[str] = []
    if len(used):
        keys = Field("", [scored.keys[position] for position in used.tolist()]).codes
        draft, trials = choose_model(Series(keys, scored.times[used], scored.values[used]), draft)
    outlook = _outlook(*_replay(sample, draft.settings()))
    draft.heading = [f"Drawn up from {count(sample.size, 'event')} of {sample.name}.", *outlook]
    return Plan(draft, trials, outlook)


def _with_given_names(sample: Sample, settings: Settings) -> Sample:
    """A file's header may spell a field otherwise than the user did."""
    columns = dict(sample.columns)
    for field, setting in wanted_fields(settings).items():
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
        status = requests.http_status(fields) if times is not None else None
        measured = features.choose_features([f for f in fields if f is not status], keys, draft)
        if status and times is not None:
            return requests.propose_windows(status, measured, keys, times, draft)
        if not measured:
            raise features.nothing_to_watch(draft)
        draft.propose(
            ("input", "features"), [field.name for field in measured], "The measurements."
        )
    return features.propose_counters(measured, keys, times is not None, draft)


def _times(sample: Sample, draft: Draft) -> Floats | None:
    settings = draft.settings()
    field = settings.input.time
    return TimeReader(settings).read(sample.columns[field]) if field else sample.timestamps


def _keys(sample: Sample, names: tuple[str, ...]) -> Ints:
    keys = np.zeros(sample.size, np.int64)
    for name in names:
        keys = combine(keys, Field(name, sample.columns[name]).codes)
    return keys


def _replay(sample: Sample, settings: Settings) -> tuple[Pipeline, Scored]:
    pipeline = Pipeline(settings, FileSource([sample.name]))
    steps = replay(pipeline, [sample.records()], mode=Mode.QUIET)
    return pipeline, Scored.join([step.result.scored for step in steps])


def _outlook(pipeline: Pipeline, scored: Scored) -> list[str]:
    settings, table = pipeline.settings, pipeline.engine.table
    each = table.bytes_per_key + _KEY_TABLE_BYTES
    memory = f"Memory: {_size(each * len(table))} for {count(len(table), 'key')}"
    lines = [_alert_rate(settings, scored), f"{memory}, beside about 200 MB for the program."]
    if rejected := pipeline.diagnosis.rejected.total():
        lines.append(f"Rejected: {count(rejected, 'event')}. `replay` says why.")
    return lines


def _alert_rate(settings: Settings, scored: Scored) -> str:
    judged = scored.codes == Status.SCORED
    unit = "window" if settings.input.window else "event"
    if not judged.any():
        needed = count(settings.model.warmup_events(len(settings.input.features)), unit)
        return f"No key in the sample has the {needed} that it needs to warm up."
    incidents, times = int(scored.opens.sum()), scored.times[judged]
    found = f"Incidents: {incidents:,} in {count(int(judged.sum()), f'scored {unit}')}"
    days = _days_covered(times[~np.isnan(times)])
    if not days:
        return f"{found}."
    if not incidents:
        return f"{found}, which cover {_roughly(days * _DAY)}."
    return f"{found}, or about {float(f'{incidents / days:.2g}'):,g} a day."


def _days_covered(times: Floats) -> float:
    """Gaps of over a week, such as one wrong time makes, do not count."""
    gaps = np.diff(np.unique(times))
    longest = max(7 * _DAY, 2 * float(np.median(gaps))) if len(gaps) else 0
    return float(gaps[gaps <= longest].sum()) / _DAY


def _roughly(seconds: float) -> str:
    unit = next((unit for unit in (_DAY, 3600, 60) if seconds >= 2 * unit), 1)
    return format_duration(round(seconds / unit) * unit or seconds)


def _size(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{max(1, round(size / 1000)):,} kB"
