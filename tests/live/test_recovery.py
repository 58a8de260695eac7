"""What happens after each thing that an operator, or fate, can do to a detector's topics."""

import math
import threading
import time
from contextlib import closing

import orjson
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from stream_detector.config import build_settings
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.live import commit_policy, topic_watcher
from stream_detector.live.loop import Loop
from stream_detector.live.membership import Membership
from stream_detector.monitor import Monitor
from tests.kafka.helpers import SHARDINGS, Copy, Topic, eventually, noise, spike_indices


def location(topic):
    return orjson.loads(topic.committed()[0][1])["snapshot"]


def configure(topic, name, setting, value):
    entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", name, incremental_configs=[entry])
    topic.admin.incremental_alter_configs([resource])[resource].result()


def remove_before(topic, ends):
    cuts = [TopicPartition(topic.name, partition, offset) for partition, offset in ends.items()]
    for done in topic.admin.delete_records(cuts).values():
        done.result()


def remove_all(topic):
    remove_before(topic, dict.fromkeys(range(topic.partitions), -1))


@SHARDINGS
def test_models_and_incidents_come_back_from_the_snapshot_alone(topic, run_to_end, sharding):
    topic.produce(noise(600, spikes={597}))
    run_to_end(topic.options(sharding))
    remove_all(topic)
    topic.produce(noise(3, start=600, spikes={600}))
    run_to_end(topic.options(sharding, "threshold.epsilon=1e-6"))
    first, second = topic.alerts()
    assert second["incident"] == {"id": first["id"], "opens": False}
    assert second["epsilon"] == 1e-6


def test_an_open_window_survives_a_restart(topic, run_to_end):
    options = topic.options("input.window=10s", "feature.a.aggregate=max", key="")
    topic.produce(noise(2005, spikes={2002}))
    run_to_end(options)
    assert not topic.alerts()
    remove_all(topic)
    topic.produce(noise(60, start=2005))
    run_to_end(options)
    assert [alert["id"] for alert in topic.alerts()] == ["window::2023-11-14T22:46:40.000Z"]


def test_silence_is_noticed_when_idle_and_not_when_behind(topic, tmp_path):
    topic.produce(noise(6000, keys=1))  # several that stop together would be a stall
    with Copy(topic.options("alerts.silence=4s"), tmp_path) as copy:
        eventually(lambda: copy.metric('alerts_total{kind="silence"}') == 1)
        assert copy.stop() == 0
    last_events = {
        f"{topic.name}:{r.partition()}:{r.offset()}:silence"
        for r in topic.read(topic.name)
        if orjson.loads(r.value())["ts"] >= noise(1, start=5999)[0]["ts"]
    }
    assert {alert["id"] for alert in topic.alerts()} == last_events


@pytest.mark.parametrize("damage", [b"not a page", "removed"])
def test_without_its_snapshot_a_shard_learns_from_history(topic, run_to_end, damage):
    topic.produce(noise(600, spikes={500}))
    run_to_end(topic.options())
    state = f"{topic.group}.state"
    if damage == "removed":
        topic.admin.delete_topics([state])[state].result()
        eventually(lambda: not topic.exists(state))
    else:
        producer = Producer(topic.client)
        producer.produce(state, damage, f"{location(topic)['id']}/0")
        producer.flush()
    topic.produce(noise(3, start=600, spikes={601}))
    log = run_to_end(topic.options())
    assert "snapshot is damaged or missing" in log
    assert spike_indices(topic.alerts()) == [500, 601]


def test_input_removed_by_retention_is_counted_and_passed_over(brokers, run_to_end):
    topic = Topic(brokers, 1)
    topic.produce(noise(600))
    run_to_end(topic.options())
    topic.produce(noise(100, start=600, spikes={610, 690}))
    remove_before(topic, {0: 650})
    assert "Retention removed 50 records of partition 0" in run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [690]


def test_a_rewound_group_publishes_the_same_alerts_again(brokers, run_to_end):
    topic = Topic(brokers, 1)
    topic.produce(noise(900, spikes={400, 800}))
    run_to_end(topic.options())
    old = location(topic)["id"]
    operator = Consumer(topic.client | {"group.id": topic.group})
    operator.commit(offsets=[TopicPartition(topic.name, 0, 700)], asynchronous=False)
    operator.close()
    assert "learned 700 records" in run_to_end(topic.options())
    *_, before, again = topic.alerts()
    assert again == before
    assert spike_indices(topic.alerts()) == [400, 800, 800]
    latest = {
        record.key().decode(): record.value() for record in topic.read(f"{topic.group}.state")
    }
    assert latest[f"{old}/0"] is None


@SHARDINGS
def test_a_group_whose_offsets_have_expired_repeats_nothing(topic, run_to_end, sharding):
    topic.produce(noise(600, spikes={500}))
    run_to_end(topic.options(sharding))
    topic.admin.delete_consumer_groups([topic.group])[topic.group].result()
    topic.produce(noise(3, start=600, spikes={601}))
    assert "learned" not in run_to_end(topic.options(sharding))
    assert spike_indices(topic.alerts()) == [500, 601]


def test_changed_model_settings_learn_afresh_and_a_rollback_is_warm(topic, run_to_end):
    topic.produce(noise(600))
    run_to_end(topic.options())
    log = run_to_end(topic.options("model.kind=independent"))
    assert "learns afresh" in log
    assert "learned 600 records" in log
    remove_all(topic)
    topic.produce(noise(3, start=600, spikes={600}))
    assert "rolled back" in run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [600]


@SHARDINGS
def test_a_group_of_the_first_default_relearns_as_auto_and_leaves_its_tuned_epsilon_behind(
    topic, cli, run_to_end, sharding
):
    gaussian = topic.options(sharding, "model.kind=multivariate")
    topic.produce(noise(600, spikes={500}))
    run_to_end(gaussian)
    assert cli("threshold", "set", "1e-30", *gaussian[:4])[0] == 0
    topic.produce(noise(300, start=600, spikes={700}))
    assert "learns afresh" not in run_to_end(gaussian)
    topic.produce(noise(300, start=900, spikes={901}))
    assert "learns afresh" in run_to_end(topic.options(sharding))
    alerts = sorted(topic.alerts(), key=lambda alert: alert["time"])
    assert len({alert["id"] for alert in alerts}) == len(alerts)
    openings = [alert for alert in alerts if alert["incident"]["opens"]]
    assert spike_indices(openings) == [500, 700, 901]
    assert [alert["epsilon"] for alert in openings] == [1e-5, 1e-30, 1e-5]


@SHARDINGS
def test_an_added_partition_is_read_from_its_beginning(brokers, tmp_path, sharding):
    topic = Topic(brokers, 1)
    refresh = "kafka.client.topic.metadata.refresh.interval.ms=500"
    with Copy(topic.options(sharding, "kafka.start=now", refresh), tmp_path) as copy:
        copy.wait_until("running")
        topic.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
        topic.partitions = 2
        topic.produce(noise(600, keys=2, spikes={500, 501}), spread=True)
        eventually(lambda: copy.metric('events_total{status="scored"}') == 400)
    assert spike_indices(topic.alerts()) == [500, 501]


def test_a_topic_made_again_is_read_from_its_beginning_with_new_ids(brokers, tmp_path):
    topic = Topic(brokers, 1)
    topic.produce(noise(600, spikes={500}))
    with Copy(topic.options(), tmp_path) as copy:
        eventually(topic.alerts)
        topic.admin.delete_topics([topic.name])[topic.name].result()
        eventually(lambda: not topic.exists(topic.name))
        topic.create(topic.name)
        topic.produce(noise(900, spikes={500}))
        eventually(lambda: copy.metric('events_total{status="scored"}') == 900)
        assert "deleted and made again" in copy.log
    assert [alert["id"] for alert in topic.alerts()] == [
        f"{topic.name}:0:500",
        f"{topic.name}~2:0:500",
    ]


def test_a_topic_made_again_between_two_checks_doubles_no_alert(brokers, monkeypatch):
    topic = Topic(brokers, 1)
    topic.produce(noise(600, spikes={500}))
    source = {"topic": topic.name, "key": ["host"], "features": ["a", "b"]}
    settings = build_settings({"kafka": {"brokers": brokers, "start": "earliest"}, "input": source})
    loop = Loop(settings, Cluster(settings.kafka, settings.group), Monitor(settings))

    def run_until(condition):
        eventually(lambda: any(loop.step() or condition() for _ in range(20)))

    def shards():
        return loop.session.running if loop.session else []

    with closing(loop):
        loop.start()
        run_until(lambda: any(shard.committed == {0: 600} for shard in shards()))
        monkeypatch.setattr(topic_watcher, "INTERVAL", math.inf)
        topic.admin.delete_topics([topic.name])[topic.name].result()
        eventually(lambda: not topic.exists(topic.name))
        topic.create(topic.name)
        topic.produce(noise(900, spikes={800}))
        run_until(lambda: any(shard.buffer.positions == {0: 900} for shard in shards()))
        time.sleep(commit_policy.COMMIT_INTERVAL)
        loop.step()  # a commit is due
        monkeypatch.undo()
        run_until(lambda: any(shard.committed == {0: 900} for shard in shards()))
    ids = [alert["id"] for alert in topic.alerts()]
    assert ids == [f"{topic.name}:0:500", f"{topic.name}~2:0:800"]


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_an_alerts_topic_that_refuses_writes_stops_the_reading(topic, tmp_path, guarantee):
    alerts = f"{topic.name}.alerts"
    topic.create(alerts, config={"max.message.bytes": "100"})
    with Copy(topic.options(f"kafka.guarantee={guarantee}"), tmp_path) as copy:
        copy.wait_until("running")
        topic.produce(noise(600, spikes={500}))
        copy.wait_until("blocked")
        assert f'Could not write to "{alerts}"' in copy.log
        topic.produce(noise(600, start=600, spikes={700}))
        assert sum(offset for offset, _ in topic.committed().values()) <= 500
        assert copy.get("/healthz")[0] == 200
        configure(topic, alerts, "max.message.bytes", "1000000")
        eventually(lambda: copy.metric('events_total{status="scored"}') == 900)
        copy.wait_until("running")
    assert spike_indices(topic.alerts()) == [500, 700]


def test_a_copy_whose_producer_is_fenced_recovers_and_repeats_nothing(topic, tmp_path):
    with Copy(topic.options("threshold.epsilon=0.999999"), tmp_path) as copy:
        copy.wait_until("running")
        for start in (0, 600, 1200):
            Producer(topic.client | {"transactional.id": topic.group}).init_transactions()
            topic.produce(noise(600, start=start))
            eventually(lambda end=start + 600: copy.state() and len(topic.alerts()) >= end - 300)
    assert spike_indices(topic.alerts()) == list(range(300, 1800))


def test_a_commit_that_never_returns_is_given_up_and_made_again(topic, run_to_end, monkeypatch):
    release, hung = threading.Event(), []

    class Hanging(Producer):
        has_alerts = False

        def produce(self, name, *arguments):
            self.has_alerts |= name.endswith("alerts")
            super().produce(name, *arguments)

        def send_offsets_to_transaction(self, *arguments):
            if self.has_alerts and not hung:
                hung.append(self)
                release.wait()
            else:
                super().send_offsets_to_transaction(*arguments)

    topic.produce(noise(600, spikes={500}))
    monkeypatch.setattr("stream_detector.kafka.client.clients.Producer", Hanging)
    log = run_to_end(topic.options())
    release.set()
    assert "gave no answer" in log
    assert spike_indices(topic.alerts()) == [500]


def test_a_client_that_cannot_get_into_its_group_is_replaced(topic, run_to_end, monkeypatch):
    poll, stuck = Membership.poll, []

    def all_but_the_first(membership):
        stuck.append(membership)
        return membership is stuck[0] or poll(membership)

    monkeypatch.setattr(Membership, "poll", all_but_the_first)
    monkeypatch.setattr("stream_detector.live.loop._CHECKS_TO_JOIN", 3)
    topic.produce(noise(600, spikes={500}))
    assert "Connecting anew" in run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [500]


def test_a_member_that_can_never_join_ends_with_the_cause(topic, cli):
    client = "kafka.client.group.protocol=consumer", "kafka.client.group.remote.assignor=none"
    status, _, log = cli("run", *topic.options(*client))
    assert status == 2
    assert "Could not take part in the group" in log
    assert "assignor or its version range is not supported" in log


@SHARDINGS
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_second_copy_shares_or_stands_by_and_then_takes_over(
    brokers, tmp_path, sharding, protocol
):
    topic = Topic(brokers, 2)
    options = topic.options(sharding, f"kafka.client.group.protocol={protocol}")
    topic.produce(noise(600, keys=2, spikes={500}), spread=True)
    with Copy(options, tmp_path) as first:
        eventually(topic.alerts)
        with Copy(options, tmp_path) as second:
            shared = sharding.endswith("partition")
            second.wait_until("running" if shared else "standby")
            eventually(lambda: first.metric('keys{state="warm"}') == (1 if shared else 2))
            assert first.log.count("is running") == (2 if shared else 1)  # what stayed never paused
            assert first.stop() == 0
            topic.produce(noise(2, keys=2, start=600, spikes={600, 601}), spread=True)
            eventually(lambda: len(topic.alerts()) == 3)
            assert "learned" not in second.log
    assert spike_indices(topic.alerts()) == [500, 600, 601]


def test_input_written_in_transactions_is_read_as_committed(brokers, run_to_end):
    topic = Topic(brokers, 1)
    producer = Producer(topic.client | {"transactional.id": topic.name, "retry.backoff.ms": 10})
    producer.init_transactions()
    for start, end in ((0, producer.commit_transaction), (600, producer.abort_transaction)):
        producer.begin_transaction()
        for event in noise(600, start=start, spikes={500, 1100}):
            producer.produce(topic.name, orjson.dumps(event))
        producer.flush()
        end()
    run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [500]
