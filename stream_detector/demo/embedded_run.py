"""Sends events through the live loop on an embedded cluster, and reads its alerts topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import orjson
from confluent_kafka import Consumer, TopicPartition

from stream_detector.config import Settings, build_settings
from stream_detector.config.load import Tree, assign
from stream_detector.kafka.client.embedded import EmbeddedBroker, EmbeddedCluster
from stream_detector.live.loop import Loop
from stream_detector.monitor import Monitor

TOPIC = "demo"
_MOST_IN_FLIGHT_BYTES = 1 << 20  # the embedded cluster forgets what is 5 MB behind
_NO_TIMESTAMP = -1


class TimedEvent(NamedTuple):
    """An event, and when to send it."""

    at: float  # seconds from the start
    event: bytes


class EmbeddedRun:
    """`run`, with its broker and a producer, all in this process."""

    def __init__(self, tree: Tree, source: str) -> None:
        """Of the settings in `tree`, those about where events come from and go are replaced."""
        self._broker = EmbeddedBroker()
        tree = tree | {"kafka": {"start": "earliest"}}
        for name, value in self._broker.settings.items():
            assign(tree, name, value)
        own = {"topic": TOPIC, "format": "json", "registry": None, "sharding": "topic"}
        tree["input"] = tree.get("input", {}) | own
        self.settings: Settings = build_settings(tree, source)
        self._cluster = EmbeddedCluster(self.settings.kafka, self.settings.group)
        self.loop = Loop(self.settings, self._cluster, Monitor(self.settings))
        self.sent = 0

    def play(self, events: Iterable[TimedEvent]) -> Iterator[dict[str, Any]]:
        """Send each event at its time, and yield alerts as they are published."""
        producer, loop = self._cluster.clients.producer(), self.loop
        with closing(loop), closing(self._cluster.clients.reader()) as reader:
            loop.start()
            topic = self.settings.alerts_topic
            partitions = range(self._cluster.require(topic).partitions)
            reader.assign([TopicPartition(topic, p, 0) for p in partitions])
            began, in_flight = time.monotonic(), 0
            for at, event in events:
                while not loop.stopping and (
                    time.monotonic() < began + at or in_flight > _MOST_IN_FLIGHT_BYTES
                ):
                    loop.step()
                    producer.poll(0)
                    in_flight = in_flight if self._scored < self.sent else 0
                    yield from _alerts(reader)
                if loop.stopping:
                    break
                # One partition keeps a file's order; its times are in the events, if anywhere.
                producer.produce(TOPIC, event, partition=0, timestamp=_NO_TIMESTAMP)
                self.sent, in_flight = self.sent + 1, in_flight + len(event) + 64
            loop.finish_at({0: self.sent})
            while not loop.stopping:
                loop.step()
                yield from _alerts(reader)
            loop.stop()
            ends = self._cluster.end_offsets(topic, partitions)
            while any(
                max(0, tp.offset) < ends[tp.partition]
                for tp in reader.position(reader.assignment())
            ):
                yield from _alerts(reader, timeout=0.05)

    @property
    def _scored(self) -> int:
        shards = self.loop.session.running if self.loop.session else []
        return sum(shard.buffer.positions[0] for shard in shards)


def _alerts(reader: Consumer, timeout: float = 0) -> Iterator[dict[str, Any]]:
    while (message := reader.poll(timeout)) is not None:
        if not message.error():
            yield orjson.loads(message.value() or b"")
