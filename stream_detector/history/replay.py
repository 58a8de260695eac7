"""Takes history through the pipeline, wherever its records come from."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from stream_detector.errors import UserError
from stream_detector.events.diagnosis import SAMPLE, Diagnosis
from stream_detector.events.table import Records
from stream_detector.history.field_warnings import FieldWarnings
from stream_detector.history.order import OrderCheck
from stream_detector.history.shards import Shards
from stream_detector.pipeline import End, Mode, StepResult

# When this many records are rejected before the settings fit, the rest is not waited for.
_HOPELESS = 10 * SAMPLE


class ReplayedBatch(NamedTuple):
    """Some records, and what came of them."""

    records: Records | None  # None at the end, when the last windows close
    result: StepResult
    training: bool = False


class Sink(Protocol):
    """Is given each batch of a replay, and keeps or writes what it needs."""

    def add(self, records: Records | None, result: StepResult) -> None: ...


def replay(
    shards: Shards,
    batches: Iterable[Records],
    training: Iterable[Records] = (),
    *,
    mode: Mode = Mode.LIVE,
    warn: Callable[[str], None] = lambda message: None,
    any_order: bool = False,
) -> Iterator[ReplayedBatch]:
    """Learn `training`, then score `batches`.

    Raises UserError when the settings do not fit the events, or when the events are too far
    out of order for windows or silence. What was yielded before that must not be kept.
    """
    order = OrderCheck(shards.settings)
    for part, part_mode in ((training, Mode.TRAIN), (batches, mode)):
        diagnosis = shards.start_diagnosis()
        in_training = part_mode is Mode.TRAIN
        fields = FieldWarnings(diagnosis.field_watch, warn)
        for records in part:
            was_settled = diagnosis.settled
            result = shards.apply(records, part_mode)
            if diagnosis.rejected.total() >= _HOPELESS:
                _refuse_if_unfit(diagnosis, in_training)
            if diagnosis.settled and not was_settled:
                _warn_of_absent_fields(diagnosis, warn)
            fields.add(records, result)
            if not any_order:
                order.add(result)
            yield ReplayedBatch(records, result, in_training)
        _refuse_if_unfit(diagnosis, in_training)
        if not diagnosis.settled:
            _warn_of_absent_fields(diagnosis, warn)
        fields.conclude()
        if in_training:
            shards.apply(End.TRAINING)
    order.conclude()
    yield ReplayedBatch(None, shards.apply(End.INPUT))


def feed(steps: Iterable[ReplayedBatch], sinks: Iterable[Sink]) -> None:
    """Give each sink all that was scored after training."""
    sinks = list(sinks)
    for records, result, training in steps:
        if not training:
            for sink in sinks:
                sink.add(records, result)


def _refuse_if_unfit(diagnosis: Diagnosis, in_training: bool) -> None:
    if diagnosis.records and diagnosis.is_hopeless:
        which = "training records" if in_training else "records"
        raise UserError(f"{diagnosis.how_few(f'{which} read')}. {diagnosis.why_unfit()}")


def _warn_of_absent_fields(diagnosis: Diagnosis, warn: Callable[[str], None]) -> None:
    for message in diagnosis.absent_fields():
        warn(message)
