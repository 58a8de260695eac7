"""Kafka in memory, with transactions, fencing, a consumer group and compaction.

Every request calls `point(name)` before and after it takes effect. That is where a
simulation crashes or freezes the copy, or fails the request. test_broker_contract.py holds it
to what a real broker does.
"""

from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException

from stream_detector.kafka.client.cluster import Cluster, Committed, TopicInfo
from stream_detector.kafka.client.failures import Request


def refusal(code):
    return KafkaException(KafkaError(code))


@dataclass(eq=False)
class Transaction:
    state: str = "open"
    partitions: set = field(default_factory=set)
    offsets: list = field(default_factory=list)
    on_commit: object = None
    clients: object = None  # of the copy that began it


COMMITTED = Transaction("committed")
NO_GENERATION = -1


class Message:
    def __init__(self, partition, offset, key=None, value=None, stamp=-1, error=None):
        self._partition, self.offset, self.key = partition, lambda: offset, lambda: key
        self._value, self.timestamp, self.error = value, lambda: (1, stamp), lambda: error
        self.transaction = COMMITTED

    def partition(self):
        return self._partition

    def value(self):
        return self._value


class Broker:
    def __init__(self):
        self.topics = {}  # name: a list of messages for each partition, with None for a gap
        self.offsets = {}
        self.holders = {}  # transactional id: its latest producer
        self.open = []
        self.members, self.owners, self.generation = [], {}, 0

    def append(self, topic, partition, key, value, stamp=-1, transaction=COMMITTED):
        log = self.topics[topic][partition]
        log.append(Message(partition, len(log), key, value, stamp))
        log[-1].transaction = transaction
        if transaction is not COMMITTED:
            transaction.partitions.add((topic, partition))

    def end(self, topic, partition, stable):
        log = self.topics[topic][partition]
        if stable and any((topic, partition) in each.partitions for each in self.open):
            return next(m.offset() for m in log if m and m.transaction.state == "open")
        return len(log)

    def visible(self, topic):
        logs = self.topics.get(topic, [])
        return [m for log in logs for m in log if m and m.transaction.state == "committed"]

    def settle(self, transaction, state):
        if transaction not in self.open:
            return
        self.open.remove(transaction)
        transaction.state = state
        for topic, partition in transaction.partitions:
            self.topics[topic][partition].append(None)  # the marker
        if state == "committed" and transaction.offsets:
            self.store(transaction.offsets)
            transaction.on_commit()

    def store(self, offsets):
        self.offsets |= {tp.partition: Committed(tp.offset, tp.metadata) for tp in offsets}

    def compact(self, topic):
        for partition, log in enumerate(self.topics[topic]):
            stable, later = self.end(topic, partition, stable=True), set()
            for message in filter(None, log[:stable][::-1]):
                aborted = message.transaction.state == "aborted"
                if aborted or message.key() in later or message.value() is None:
                    log[message.offset()] = None
                if not aborted:
                    later.add(message.key())

    def expel(self, member):
        if member in self.members:
            self.members.remove(member)
            self.owners = {p: owner for p, owner in self.owners.items() if owner is not member}
            self.generation += 1
            if self.generation % 2:  # as often as not, its client notices before the next poll
                member.forget_id()


class Producer:
    def __init__(self, clients, transactional_id):
        self._clients, self._broker, self._point = clients, clients.broker, clients.point
        self._id, self._queue, self.transaction = transactional_id, [], COMMITTED

    def init_transactions(self, timeout):
        self._point("before init_transactions")
        if earlier := self._broker.holders.get(self._id):
            self._broker.settle(earlier.transaction, "aborted")
        self._broker.holders[self._id] = self
        self._point("after init_transactions")

    def begin_transaction(self):
        self._point("before begin_transaction")
        self.transaction = Transaction(clients=self._clients)
        self._broker.open.append(self.transaction)

    def produce(self, topic, value, key, partition, callback, on_delivery, timestamp, headers):
        self._queue.append((topic, max(partition, 0), key.encode(), value))

    def flush(self, timeout):
        queue, self._queue = self._queue, []
        for topic, partition, key, value in queue:
            kind = topic.rpartition(".")[2]
            if kind == "state":
                kind = key.split(b"/")[1].decode() if value else "tombstone"
            self._point(f"before writing {kind}")
            self._check()
            self._broker.append(topic, partition, key, value, transaction=self.transaction)
        self._point("after flush")
        return 0

    def send_offsets_to_transaction(self, offsets, membership, timeout):
        self._point("before send_offsets")
        self._check()
        if membership.generation != NO_GENERATION:
            membership.member.check(membership.generation)
        self.transaction.offsets = offsets
        self.transaction.on_commit = self._clients.witness(offsets)
        self._point("after send_offsets")

    def commit_transaction(self, timeout):
        self.flush(timeout)
        self._point("before commit_transaction")
        self._check()
        self._broker.settle(self.transaction, "committed")
        self._point("after commit_transaction")

    def abort_transaction(self, timeout):
        self._queue = []
        self._point("before abort_transaction")
        self._check()
        self._broker.settle(self.transaction, "aborted")

    def purge(self, blocking):
        self._queue = []

    def _check(self):
        if self._id and (
            self._broker.holders[self._id] is not self or self.transaction.state != "open"
        ):
            raise refusal(KafkaError._FENCED)


@dataclass
class Generation:
    member: object
    generation: int


class Member:
    """A cooperative group member: a partition moves only after its owner has let it go."""

    def __init__(self, clients):
        self._clients, self._broker = clients, clients.broker
        self._held, self._generation, self._id = [], NO_GENERATION, None

    def subscribe(self, topics, on_assign, on_revoke, on_lost):
        self._topic, self._callbacks = topics[0], (on_assign, on_revoke, on_lost)

    def poll(self, timeout):
        broker, (on_assign, on_revoke, on_lost) = self._broker, self._callbacks
        if self not in broker.members:
            lost, self._held = self._held, []
            on_lost(self, self._named(lost))
            broker.members.append(self)
            self._id, self._generation = "member", 0
            broker.generation += 1
            return
        news, self._generation = self._generation != broker.generation, broker.generation
        partitions = range(len(broker.topics[self._topic]))
        mine = [p for p in partitions if broker.members[p % len(broker.members)] is self]
        if leaving := [p for p in self._held if p not in mine]:
            on_revoke(self, self._named(leaving))
            self._held = [p for p in self._held if p in mine]
            broker.owners = {p: o for p, o in broker.owners.items() if o is not self or p in mine}
            broker.generation += 1
        elif (free := [p for p in mine if p not in broker.owners]) or news:
            self._held += free
            broker.owners |= dict.fromkeys(free, self)
            on_assign(self, self._named(free))

    def consume(self, most, timeout):
        return []

    def memberid(self):
        return self._id

    def forget_id(self):
        self._id, self._generation = None, NO_GENERATION

    def consumer_group_metadata(self):
        return Generation(self, self._generation)

    def check(self, generation):
        if self not in self._broker.members or generation != self._broker.generation:
            raise refusal(KafkaError.ILLEGAL_GENERATION)

    def commit(self, offsets, asynchronous):
        self._clients.point("before committing offsets")
        self.check(self._generation)
        self._broker.store(offsets)
        self._clients.witness(offsets)()
        self._clients.point("after committing offsets")
        return offsets

    def incremental_assign(self, partitions):
        pass

    pause = incremental_assign

    def close(self):
        self._broker.expel(self)

    def _named(self, partitions):
        return [Place(self._topic, p) for p in partitions]


@dataclass
class Place:
    topic: str
    partition: int


class Reader:
    """Gives a few records of one partition at a time, so that others run late."""

    def __init__(self, clients, committed_only):
        self._clients, self._broker, self._stable = clients, clients.broker, committed_only
        self._positions, self._told_end = {}, {}

    def incremental_assign(self, partitions):
        for tp in partitions:
            self._topic, self._positions[tp.partition] = tp.topic, tp.offset
            self._told_end.pop(tp.partition, None)

    assign = incremental_assign

    def unassign(self):
        self._positions = {}

    def incremental_unassign(self, partitions):
        for tp in partitions:
            del self._positions[tp.partition]

    def consume(self, most, timeout):
        self._clients.point("before consume")
        random, messages = self._clients.random, []
        for partition in self._positions:
            if random.random() < 0.6:
                messages += self._read(partition, random.randint(1, 30))
        return messages

    def poll(self, timeout):
        if "state" in self._topic and self._positions:
            self._clients.point("reading state")
        return next((found[0] for p in self._positions if (found := self._read(p, 1))), None)

    def get_watermark_offsets(self, tp, cached):
        return 0, len(self._broker.topics[tp.topic][tp.partition])

    def close(self):
        pass

    def _read(self, partition, most):
        log, messages = self._broker.topics[self._topic][partition], []
        end = self._broker.end(self._topic, partition, self._stable)
        while self._positions[partition] < end and len(messages) < most:
            message = log[self._positions[partition]]
            self._positions[partition] += 1
            if message and not (self._stable and message.transaction.state == "aborted"):
                messages.append(message)
        if not messages and self._told_end.get(partition) != end:
            self._told_end[partition] = end
            return [Message(partition, end, error=KafkaError(KafkaError._PARTITION_EOF))]
        return messages


@dataclass(eq=False)
class Clients:
    broker: Broker
    random: object
    point: object
    witness: object  # given offsets, returns what to call if they come to be committed
    group: str = "group"
    has_classic_group = True

    def reader(self, committed_only=True, wait_ms=0):
        return Reader(self, committed_only)

    def member(self, client_id, on_statistics):
        self.last_member = Member(self)
        return self.last_member

    def transaction_seconds(self, timeout_factor):
        return 5 * timeout_factor

    def producer(self, transactional_id=None, timeout_factor=1, batch_bytes=None):
        return Producer(self, transactional_id)


class FakeCluster(Cluster):
    def __init__(self, clients):
        self.brokers, self._broker = "fake", clients.broker
        self._use(clients, config_of=lambda topic: {})

    def connect(self, topic):
        return self.describe(topic)

    def describe(self, topic):
        logs = self._broker.topics.get(topic)
        return logs and TopicInfo(topic, len(logs))

    def create(self, topic, partitions, config, replicas=None):
        self._broker.topics[topic] = [[] for _ in range(max(1, partitions))]

    def members(self):
        return {}

    def first_offsets(self, topic, partitions):
        return dict.fromkeys(partitions, 0)

    def end_offsets(self, topic, partitions, stable=True):
        return {p: self._broker.end(topic, p, stable) for p in partitions}

    def offsets_at(self, topic, partitions, seconds):
        return dict.fromkeys(partitions, 0)

    def committed(self, topic, partitions):
        with Request("read offsets", "Describe"):
            self.clients.point("before reading offsets")
            pending = {tp.partition for each in self._broker.open for tp in each.offsets}
            if pending.intersection(partitions):
                raise refusal(KafkaError.UNSTABLE_OFFSET_COMMIT)
        return {p: self._broker.offsets[p] for p in partitions if p in self._broker.offsets}
