"""A rejected record, as it goes to the dead letters: its own bytes, with headers that say why."""

from stream_detector.events.table import Rejection
from stream_detector.kafka.client.producing import Outgoing
from stream_detector.kafka.input.chunk import Chunk
from stream_detector.pipeline import TopicSource

MAX_BYTES = 900_000  # with the headers, under a broker's default limit


def dead_letter(
    topic: str, source: TopicSource, chunk: Chunk, position: int, fault: Rejection
) -> Outgoing:
    partition, offset = int(chunk.partitions[position]), int(chunk.offsets[position])
    value = chunk.values[position]
    headers = [
        ("reason", fault.reason.encode()),
        ("detail", fault.detail.encode(errors="replace")),
        ("topic", source.topic.encode()),
        ("partition", b"%d" % partition),
        ("offset", b"%d" % offset),
    ]
    if len(value) > MAX_BYTES:
        headers.append(("truncated_from", b"%d" % len(value)))
    return Outgoing(topic, source.id(partition, offset), value[:MAX_BYTES], headers=headers)
