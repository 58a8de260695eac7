"""What the simulation takes for granted, shown on its fake broker and on a real one."""

import random
import uuid
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_detector.config import build_settings
from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Cluster, Committed
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.live.commit import AtLeastOnce, Commit, ExactlyOnce, NotCommittedError
from stream_detector.live.commit_pace import CommitPace
from stream_detector.live.membership import Membership
from stream_detector.live.runtime import Runtime
from tests.kafka.helpers import eventually
from tests.live.simulation.fake_kafka import Broker, Clients, FakeCluster

TIMEOUT = 30


class Rig:
    """A new topic of two partitions, and a new group."""

    def __init__(self, brokers, stack):
        self.topic, self._stack = f"t{uuid.uuid4().hex[:10]}", stack
        source = {"topic": self.topic, "features": "a", "sharding": "partition"}
        self.settings = build_settings({"kafka": {"brokers": brokers or "fake"}, "input": source})
        if brokers:
            self.cluster = Cluster(self.settings.kafka, self.settings.group)
        else:
            clients = Clients(Broker(), random.Random(0), lambda _: None, lambda _: lambda: None)
            self.cluster = FakeCluster(clients)
        self.cluster.create(self.topic, 2, {})
        self.members, self.released, self.enter = [], [], stack.enter_context

    def write(self, *values, producer=None):
        records = [ProducerRecord(self.topic, "k", value, 0) for value in values]
        send(producer or self.cluster.clients.producer(), records)()

    def begin(self):
        producer = self.cluster.clients.producer(self.topic, timeout_factor=20)
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        return producer

    def end(self, stable=True):
        return self.cluster.end_offsets(self.topic, [0], stable)[0]

    def read(self, committed_only=True):
        ends = {0: self.end(committed_only)}
        return [m.value() for m in self.cluster.read(self.topic, {0: 0}, ends, committed_only)]

    def join(self):
        """Add a member, and wait until each has an even share."""
        member = Membership(self.cluster, self.settings, self._release)
        self.members.append(member)
        self._stack.callback(lambda: member in self.members and member.close())
        self.rebalance()
        return member

    def rebalance(self):
        def is_even():
            for member in self.members:
                member.poll()
                owned = [shard for each in self.members for shard in each.owned]
                assert len(owned) == len(set(owned))
            return len(owned) == 2 and all(member.owned for member in self.members)

        eventually(is_even)

    def offsets(self, offset):
        return [TopicPartition(self.topic, 0, offset, f"at {offset}")]

    def committed(self):
        return self.cluster.committed(self.topic, [0, 1])

    def _release(self, shards, cleanly):
        self.released += [(shard, cleanly) for shard in shards]


@pytest.fixture(params=["fake", "real"])
def rig(request):
    with ExitStack() as stack:
        yield Rig(request.getfixturevalue("brokers") if request.param == "real" else None, stack)


def test_a_transaction_shows_once_committed_and_its_marker_takes_an_offset(rig):
    rig.write(b"plain")
    producer = rig.begin()
    rig.write(b"a", b"b", producer=producer)
    rig.write(b"later")
    assert (rig.end(), rig.end(stable=False)) == (1, 4)
    assert rig.read() == [b"plain"]
    assert rig.read(committed_only=False) == [b"plain", b"a", b"b", b"later"]
    producer.commit_transaction(TIMEOUT)
    eventually(lambda: rig.end() == 5)
    assert rig.read() == [b"plain", b"a", b"b", b"later"]


def test_an_aborted_transaction_shows_only_to_those_who_read_everything(rig):
    producer = rig.begin()
    rig.write(b"a", producer=producer)
    producer.abort_transaction(TIMEOUT)
    eventually(lambda: rig.end() == 2)
    assert (rig.read(), rig.read(committed_only=False)) == ([], [b"a"])


def test_a_new_holder_of_a_transactional_id_fences_the_last_and_aborts_its_work(rig):
    old = rig.begin()
    rig.write(b"old", producer=old)
    new = rig.begin()
    with pytest.raises(KafkaException) as refusal:
        old.commit_transaction(TIMEOUT)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    rig.write(b"new", producer=new)
    new.commit_transaction(TIMEOUT)
    assert eventually(rig.read) == [b"new"]


def test_offsets_and_their_metadata_move_only_with_their_transaction(rig):
    generation, producer = rig.join().consumer.consumer_group_metadata(), rig.begin()
    producer.send_offsets_to_transaction(rig.offsets(3), generation, TIMEOUT)
    with pytest.raises(TryAgainError):
        rig.committed()
    producer.commit_transaction(TIMEOUT)
    assert rig.committed() == {0: Committed(3, "at 3")}
    producer.begin_transaction()
    producer.send_offsets_to_transaction(rig.offsets(7), generation, TIMEOUT)
    producer.abort_transaction(TIMEOUT)
    assert rig.committed() == {0: Committed(3, "at 3")}


def test_a_member_commits_offsets_with_metadata_outside_a_transaction(rig):
    rig.join().consumer.commit(offsets=rig.offsets(3), asynchronous=False)
    assert rig.committed() == {0: Committed(3, "at 3")}


def test_offsets_from_an_earlier_generation_are_refused(rig):
    generation, producer = rig.join().consumer.consumer_group_metadata(), rig.begin()
    rig.join()
    with pytest.raises(KafkaException) as refusal:
        producer.send_offsets_to_transaction(rig.offsets(3), generation, TIMEOUT)
    assert refusal.value.args[0].code() == KafkaError.ILLEGAL_GENERATION
    producer.abort_transaction(TIMEOUT)
    assert rig.committed() == {}


def test_a_transaction_with_no_member_id_is_not_fenced(rig):
    rig.join()
    expelled, producer = rig.cluster.clients.member("expelled", lambda _: None), rig.begin()
    assert expelled.memberid() is None
    producer.send_offsets_to_transaction(
        rig.offsets(3), expelled.consumer_group_metadata(), TIMEOUT
    )
    producer.commit_transaction(TIMEOUT)
    expelled.close()
    assert rig.committed() == {0: Committed(3, "at 3")}


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_so_nothing_is_committed_without_one(rig, guarantee):
    if guarantee == "exactly-once":
        runtime = rig.enter(closing(Runtime()))
        publisher = ExactlyOnce(rig.cluster, runtime, rig.topic, CommitPace(), lambda: None)
    else:
        publisher = AtLeastOnce(rig.cluster, lambda: None)
    expelled = rig.enter(closing(rig.cluster.clients.member("expelled", lambda _: None)))
    with pytest.raises(NotCommittedError, match="lost its place"):
        publisher.commit(
            Commit([ProducerRecord(rig.topic, "k", b"a")], rig.offsets(3), []), expelled
        )
    assert (rig.read(), rig.committed()) == ([], {})


def test_a_partition_moves_only_after_its_owner_has_let_it_go(rig):
    first, second = rig.join(), rig.join()
    assert rig.released == [(*second.owned, True)]  # the one that stays was never given up
    rig.members.remove(first)
    first.close()
    rig.rebalance()
    assert second.owned == {0, 1}


def test_the_end_of_a_partition_is_told_once_and_is_past_any_marker(rig):
    producer = rig.begin()
    rig.write(b"a", producer=producer)
    producer.commit_transaction(TIMEOUT)
    eventually(lambda: rig.end() == 2)
    with closing(rig.cluster.clients.reader()) as reader:
        reader.incremental_assign([TopicPartition(rig.topic, 0, 0)])
        record, notice = reader.poll(TIMEOUT), reader.poll(TIMEOUT)
        assert (record.offset(), record.value()) == (0, b"a")
        assert (notice.offset(), notice.error().code()) == (2, KafkaError._PARTITION_EOF)
        assert notice.timestamp()[1] < 0
        assert reader.poll(0.3) is None
