"""Generated events, on a topic of the real broker."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import orjson
from confluent_kafka import KafkaException, Producer

from tests.kafka.helpers import START_MS, Topic

_DISTINCT_BYTES = 1 << 29  # past this, the same events come round again


@dataclass(frozen=True)
class Workload:
    events: int = 3_000_000
    features: int = 8
    keys: int = 1000
    partitions: int = 4
    padding: int = 0  # bytes of fields that nobody asks for
    nested: bool = False
    alerting: float = 0.0
    malformed: float = 0.0

    @property
    def fields(self) -> list[str]:
        return [f"f{j}" for j in range(self.features)]

    @property
    def paths(self) -> list[str]:
        return [f"m.{field}" for field in self.fields] if self.nested else self.fields

    def generate(self, seed: int = 0) -> Iterator[dict[str, Any]]:
        random, fields = np.random.default_rng(seed), self.fields
        padding = {f"note{j}": "x" * 88 for j in range(self.padding // 100)}
        for first in range(0, self.events, 10_000):
            values = random.normal(50, 5, (min(10_000, self.events - first), self.features))
            if first >= 200 * self.keys:  # every key is warm
                values[random.random(len(values)) < self.alerting, 0] += 500
            for i, row in enumerate(values.round(3).tolist(), first):
                numbers = dict(zip(fields, row, strict=True))
                event = {"host": f"host-{i % self.keys}", "ts": START_MS + i}
                yield event | ({"m": numbers} if self.nested else numbers) | padding


def encoded(workload: Workload, encode: Callable[[Any], bytes]) -> Iterator[tuple[str, bytes]]:
    random = np.random.default_rng(1)
    size = len(encode(next(workload.generate())))
    distinct = workload.keys * max(1, _DISTINCT_BYTES // size // workload.keys)
    broken = cycle((random.random(100_003) < workload.malformed).tolist())
    records = (
        (event["host"], encode(event)[: -9 if next(broken) else None])
        for event in islice(workload.generate(), distinct)
    )
    # Copied, because orjson's buffers are far larger than their contents.
    records = ((key, bytes(memoryview(value))) for key, value in records)
    return islice(cycle(records), workload.events) if workload.events > distinct else records


@contextmanager
def loaded_topic(
    brokers: str, workload: Workload, encode: Callable[[Any], bytes] = orjson.dumps
) -> Iterator[Topic]:
    """A topic full of the workload. Afterwards it is deleted, with all that was made for it."""
    topic = Topic(brokers, workload.partitions, f"bench-{uuid.uuid4().hex[:8]}")
    try:
        producer = Producer({"bootstrap.servers": brokers, "linger.ms": 50, "acks": 1})
        for i, (key, value) in enumerate(encoded(workload, encode)):
            producer.produce(topic.name, value, key, timestamp=START_MS + i)
            if i % 50_000 == 49_999:
                producer.flush()
        producer.flush()
        yield topic
    finally:
        names = [name for name in topic.admin.list_topics().topics if topic.name in name]
        for deleted in topic.admin.delete_topics(names).values():
            with suppress(KafkaException):
                deleted.result()
