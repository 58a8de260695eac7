"""A rejected record, as it goes to the dead letters: its own bytes, with headers that say why."""

from stream_detector.events.table import Rejection
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.input.merge_buffer import RawRecords
from stream_detector.pipeline import TopicSource

MAX_BYTES = 900_000  # with the headers, under a broker's default limit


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
    if len(value) > MAX_BYTES:
        headers.append(("truncated_from", b"%d" % len(value)))
    return ProducerRecord(topic, source.id(partition, offset), value[:MAX_BYTES], headers=headers)
