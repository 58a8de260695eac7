"""A cluster inside this process: librdkafka's mock, which speaks Kafka's protocol.

It serves the demo. It keeps about 5 MB a partition, stores no transactional offsets and
fences nobody, so it cannot show recovery or exactly-once delivery.
"""

from collections.abc import Iterable, Mapping
from contextlib import closing

from confluent_kafka import Producer, TopicPartition

from stream_detector.config.kafka import KafkaSettings
from stream_detector.kafka.client.cluster import (
    BROKER_DEFAULT,
    TIMEOUT,
    Cluster,
    Offsets,
    TopicInfo,
)


class EmbeddedBroker:
    """Listens on loopback for as long as this object lives."""

    def __init__(self) -> None:
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        broker = next(iter(self._host.list_topics(timeout=TIMEOUT).brokers.values()))
        self.settings = {
            "kafka.brokers": f"{broker.host}:{broker.port}",
            "kafka.client.group.protocol": "consumer",  # the classic one takes seconds to join
        }


class EmbeddedCluster(Cluster):
    """Stands in for the requests that the mock does not know. Any topic exists once named."""

    def __init__(self, settings: KafkaSettings, group: str) -> None:
        super().__init__(settings, group)
        self._use(self.clients, config_of=lambda _: {})

    def describe(self, topic: str, timeout: float = TIMEOUT) -> TopicInfo | None:
        found = self.clients.producer().list_topics(topic, timeout=TIMEOUT).topics[topic]
        return TopicInfo(topic, len(found.partitions))

    def create(
        self, topic: str, partitions: int, config: Mapping[str, str], replicas: int = BROKER_DEFAULT
    ) -> None:
        self.describe(topic)

    def members(self) -> dict[str, str]:
        return {}

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> Offsets:
        return self._watermarks(topic, partitions, 0)

    def end_offsets(self, topic: str, partitions: Iterable[int], stable: bool = True) -> Offsets:
        return self._watermarks(topic, partitions, 1)

    def _watermarks(self, topic: str, partitions: Iterable[int], which: int) -> Offsets:
        with closing(self.clients.reader()) as reader:
            ask = reader.get_watermark_offsets
            return {p: ask(TopicPartition(topic, p), timeout=TIMEOUT)[which] for p in partitions}
