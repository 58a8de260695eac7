"""Requests to clusters that are old, slow, strict or failing."""

import sys
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Uuid
from confluent_kafka.admin import AdminClient

from stream_detector.config.kafka import KafkaSettings
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client import members, topics
from stream_detector.kafka.client.cluster import BROKER_DEFAULT, Cluster, TopicInfo
from stream_detector.kafka.client.topics import COMPACTED, ensure_topics
from tests.kafka.helpers import eventually, noise, slow_proxy, spike_indices

ZERO = str(Uuid(0, 0))


@pytest.mark.parametrize(
    ("now", "before", "same"),
    [("a", "a", True), ("a", "b", False), ("a", "", True), ("a", ZERO, True), ("", "a", True)],
)
def test_only_two_real_ids_tell_topics_apart(now, before, same):
    assert TopicInfo(now, 1).may_be(before) == same


@pytest.fixture
def cluster(topic):
    return Cluster(KafkaSettings(brokers=topic.brokers), topic.group)


def test_it_waits_for_slow_metadata_and_asks_only_for_its_own_topic(topic, monkeypatch):
    monkeypatch.setattr(AdminClient, "list_topics", Mock(side_effect=AssertionError))
    with slow_proxy(topic.brokers, seconds=1.2) as address:
        assert Cluster(KafkaSettings(brokers=address), "g").require(topic.name).partitions == 3


def test_settings_that_a_service_refuses_are_left_out(topic, cluster, run_to_end, monkeypatch):
    monkeypatch.setattr(topics, "_STATE", topics._STATE | {"not.editable": "1"})
    run_to_end(topic.options())
    assert cluster.config_of(f"{topic.group}.state")["cleanup.policy"] == "compact"


def test_it_runs_on_a_broker_that_cannot_describe_configurations(topic, run_to_end, monkeypatch):
    answer = Mock()
    answer.result.side_effect = KafkaException(KafkaError(KafkaError._UNSUPPORTED_FEATURE))
    monkeypatch.setattr(AdminClient, "describe_configs", lambda _, of, **__: {of[0]: answer})
    topic.produce(noise(600, spikes={500}))
    run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [500]


def cluster_with(existing, refusal=None):
    """Its input has three replicas. With a refusal, it makes only topics with its default."""

    def create(topic, partitions, config, replicas=BROKER_DEFAULT):
        if refusal and replicas != BROKER_DEFAULT:
            raise KafkaException(KafkaError(refusal))
        existing[topic] = replicas

    existing["in"] = TopicInfo("", 1, 3)
    return Mock(describe=existing.get, create=create, brokers="b")


@pytest.mark.parametrize(
    ("refusal", "replicas"), [(None, 3), (KafkaError.POLICY_VIOLATION, BROKER_DEFAULT)]
)
def test_a_topic_gets_the_replicas_of_the_input_unless_a_policy_fixes_them(refusal, replicas):
    ensure_topics(cluster_with(made := {}, refusal), {"new": (1, COMPACTED)}, like="in")
    assert made["new"] == replicas


def test_a_broker_that_is_away_is_no_reason_for_fewer_replicas():
    cluster = cluster_with({}, KafkaError.INVALID_REPLICATION_FACTOR)
    with pytest.raises(UserError, match="--topic new --partitions 1 --replication-factor 3"):
        ensure_topics(cluster, {"new": (1, COMPACTED)}, like="in")


def test_a_topic_that_was_made_with_one_replica_is_named(caplog):
    ensure_topics(cluster_with({"old": TopicInfo("", 1, 1)}), {"old": (1, {})}, like="in")
    assert '"old" has one replica, and "in" has 3' in caplog.text


def test_the_members_of_a_group_are_found(topic, cluster):
    assert not cluster.may_have_members()
    with closing(Consumer(topic.client | {"group.id": topic.group, "client.id": "me"})) as member:
        member.subscribe([topic.name])
        eventually(lambda: member.poll(0.05) or member.assignment())
        assert cluster.members() == {member.memberid(): "me"}
        assert cluster.may_have_members()
    eventually(lambda: not cluster.may_have_members())


def test_a_client_that_dies_while_asking_for_the_members_is_survived(cluster, monkeypatch):
    monkeypatch.setattr(members, "_COMMAND", [sys.executable, "-c", "import os; os._exit(134)"])
    with pytest.raises(TryAgainError, match="Could not describe the group"):
        cluster.members()
