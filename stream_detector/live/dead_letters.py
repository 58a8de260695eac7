"""A rejected record, as it goes to the dead letters: its own bytes, with headers that say why."""

from msgspec.structs import replace

from stream_detector.events.table import Rejection
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.input.merge_buffer import RawRecords
from stream_detector.pipeline import TopicSource

MAX_BYTES = 900_000  # with the headers, under a broker's default limit
_TRUNCATED = "truncated_from"
_TRUNCATED_HEADER_BYTES = 32


def dead_letter(
    topic: str, source: TopicSource, batch: RawRecords, position: int, rejection: Rejection
) -> ProducerRecord:
    partition, offset = int(batch.partitions[position]), int(batch.offsets[position])
    value = batch.values[position]
    headers = [
        ("reason", rejection.reason.encode()),
        ("detail", rejection.detail.encode(errors="replace")),
        ("topic", source.topic.encode()),
        ("partition", b"%d" % partition),
        ("offset", b"%d" % offset),
    ]
    letter = ProducerRecord(topic, source.id(partition, offset), value, headers=headers)
    return _truncate(letter, MAX_BYTES) if len(value) > MAX_BYTES else letter


def shorten_dead_letter(letter: ProducerRecord, excess: int) -> ProducerRecord:
    """The same, but smaller by at least `excess` bytes."""
    return _truncate(letter, max(0, len(letter.value or b"") - excess - _TRUNCATED_HEADER_BYTES))


def _truncate(letter: ProducerRecord, length: int) -> ProducerRecord:
    value, headers = letter.value or b"", dict(letter.headers)
    headers.setdefault(_TRUNCATED, b"%d" % len(value))
    return replace(letter, value=value[:length], headers=list(headers.items()))
