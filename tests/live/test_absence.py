"""What a live copy makes of wrong times, an input that stops, and keys that change partition."""

from contextlib import closing

import orjson
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from stream_detector.config import build_settings
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.live import moved_keys
from stream_detector.live.loop import Loop
from stream_detector.monitor import Monitor
from stream_detector.monitor.catalogue import Metric
from tests.kafka.helpers import START_MS, Topic, eventually

HOSTS = range(8)


def send(topic, minutes, hosts=HOSTS, shift=lambda host, second: 0):
    """An event for each host every ten seconds, in the partition that its number gives."""
    producer = Producer(topic.client | {"enable.idempotence": True})  # or a retry may reorder
    for second in range(60 * minutes.start, 60 * minutes.stop, 10):
        for host in hosts:
            stamp = START_MS + 1000 * second
            event = {"ts": stamp + 1000 * shift(host, second), "a": 1}
            place = {"partition": host % topic.partitions, "timestamp": stamp}
            producer.produce(topic.name, orjson.dumps(event), f"h{host}", **place)
    assert producer.flush(30) == 0


def add_partitions(topic, total):
    topic.admin.create_partitions([NewPartitions(topic.name, total)])[topic.name].result()
    topic.partitions = total
    # Until the broker shows them, a producer would fail their records.
    eventually(
        lambda: len(topic.admin.list_topics(topic.name).topics[topic.name].partitions) == total
    )


class InProcess:
    """A loop that the test turns by hand."""

    def __init__(self, topic, sharding="partition"):
        source = {"topic": topic.name, "key": "@key", "time": "ts", "features": "n,a"}
        refresh = {"topic.metadata.refresh.interval.ms": 500}
        settings = build_settings(
            {
                "kafka": {"brokers": topic.brokers, "start": "earliest", "client": refresh},
                "input": source | {"window": "1m", "sharding": sharding},
                "feature": {"n": {"aggregate": "count"}},
                "alerts": {"silence": "2m"},
                "model": {"warmup": 20},
            }
        )
        self.topic, self.monitor = topic, Monitor(settings)
        self.loop = Loop(settings, Cluster(settings.kafka, settings.group), self.monitor)
        self.loop.start()

    def close(self):
        self.loop.close()

    @property
    def shards(self):
        return self.loop.session.running

    def until(self, condition):
        eventually(lambda: any(self.loop.step() or condition() for _ in range(20)))

    def catch_up(self):
        cluster = Cluster(self.monitor.settings.kafka, self.topic.group)
        ends = cluster.end_offsets(self.topic.name, range(self.topic.partitions))
        self.until(lambda: {p: n for s in self.shards for p, n in s.committed.items()} == ends)

    def metric(self, wanted):
        return sum(value for metric, _, value in self.monitor.samples() if metric is wanted)


def test_dropped_events_and_a_clock_that_is_ahead_are_logged_and_counted(brokers, caplog):
    def shift(host, second):
        return 300 if host == 1 else 43_200 * (host == 2 and second in (600, 1200))

    topic = Topic(brokers, 2)
    with closing(InProcess(topic, "topic")) as copy:
        for minutes in (range(15), range(15, 30)):
            send(topic, minutes, shift=shift)
            copy.catch_up()
        assert caplog.text.count("Left out of their windows") <= 1  # the rest waits its turn
        assert copy.metric(Metric.LATE_EVENTS_TOTAL) == 2
        assert copy.metric(Metric.EVENTS_TOTAL) == 30 * 6 * len(HOSTS)
    said = [message for message in caplog.messages if "Left out of their windows" in message]
    assert sum(int(message.partition("from h2 (")[2][0]) for message in said) == 2
    assert caplog.text.count("h1 by 5m") == 1
    assert not topic.alerts()


def test_an_input_that_stops_is_one_alert_and_a_gauge(brokers):
    topic = Topic(brokers, 2)
    send(topic, range(40))
    with closing(InProcess(topic, "topic")) as copy:
        copy.catch_up()
        assert copy.metric(Metric.STALLED_SHARDS) == 0
        copy.shards[0].tick(400)
        copy.until(lambda: copy.metric(Metric.STALLED_SHARDS) == 1)
        send(topic, range(40, 50))  # what the senders held
        copy.catch_up()
        copy.until(lambda: copy.metric(Metric.STALLED_SHARDS) == 0)
    assert [alert["kind"] for alert in topic.alerts()] == ["stalled"]


@pytest.mark.parametrize("is_running", [True, False])
def test_keys_that_move_raise_nothing_and_one_that_dies_meanwhile_does(
    brokers, monkeypatch, caplog, is_running
):
    topic = Topic(brokers, 2)
    send(topic, range(40))
    with closing(InProcess(topic)) as copy:
        copy.catch_up()
        add_partitions(topic, 4)
        send(topic, range(40, 60), hosts=HOSTS[1:])
        if is_running:
            copy.catch_up()
    with closing(InProcess(topic)) as copy:  # which has only the journal to go by
        copy.catch_up()
        assert not topic.alerts()
    monkeypatch.setattr(moved_keys, "_PRODUCERS_NOTICE", -moved_keys._LEAST_WAIT)
    with closing(InProcess(topic)) as copy:
        copy.catch_up()
        copy.until(lambda: not any(shard.engine.layout.moving_since for shard in copy.shards))
        send(topic, range(60, 70), hosts=HOSTS[1:])
        copy.catch_up()
    with closing(InProcess(topic)) as copy:
        copy.catch_up()
        keys = {shard.id: sorted(shard.engine.keys) for shard in copy.shards}
    assert keys == {p: [f"h{p}", f"h{p + 4}"] for p in range(4)}
    found = {(alert["key"]["@key"], alert["kind"]) for alert in topic.alerts()}
    assert found == {("h0", "anomaly"), ("h0", "silence")}
    assert "two models" not in caplog.text


@pytest.mark.parametrize("partitions", [2, 4])
def test_a_replay_over_added_partitions_finds_only_the_key_that_died(brokers, cli, partitions):
    topic = Topic(brokers, 2)
    send(topic, range(40))
    if partitions > 2:
        add_partitions(topic, partitions)
    send(topic, range(40, 60), hosts=HOSTS[1:])
    settings = "input.time=ts", "alerts.silence=2m"
    options = topic.options(*settings, features="a", key="@key")
    _, out, err = cli("replay", *options, "--alerts", "-")
    assert [orjson.loads(line)["key"] for line in out.splitlines()] == [{"@key": "h0"}]
    assert ("replayed as one shard" in err) == (partitions > 2)
