"""One seeded schedule: copies of the real loop, a fake broker, and faults at random steps."""

import random
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
import orjson
from confluent_kafka import KafkaError

from stream_detector.config import build_settings
from stream_detector.engine import Engine
from stream_detector.errors import TryAgainError
from stream_detector.events.table import Records
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.control.thresholds import ThresholdRecord
from stream_detector.live.loop import Loop
from stream_detector.live.shard import Shard
from stream_detector.monitor import Monitor
from stream_detector.pipeline import KeyLimit, Mode, Pipeline, TopicSource
from tests.live.simulation.fake_kafka import Broker, Clients, FakeCluster, refusal

PARTITIONS, EVENTS = 2, 240
MOST_IDLE_STEPS = 200  # of a copy that has work to do


class Crash(BaseException):
    pass


class Applied(NamedTuple):
    step: object
    threshold: object
    key_limit: KeyLimit
    alerts: list


class WatchedShard(Shard):
    """Notes what was done live, apart from the journal, for the undisturbed run to repeat."""

    def _apply(self, step, mode):
        in_force = self.engine.threshold, self.engine.key_limit
        result = super()._apply(step, mode)
        if mode is Mode.LIVE:
            self.__dict__.setdefault("done", []).append(Applied(step, *in_force, result.alerts))
        return result


def batches_of(applied):
    return [each.step for each in applied if isinstance(each.step, Records)]


class Copy:
    """One process, and the runtime that its loop sees."""

    def __init__(self, world, settings=None):
        self.world, self.dead, self.frozen, self.jobs = world, False, False, []
        self.clients = Clients(world.broker, world.random, self.point, self.witness)
        self.settings = settings or world.settings
        self.monitor = Monitor(self.settings, self.now)
        self.loop = Loop(self.settings, FakeCluster(self.clients), self.monitor, self)
        self.started = False
        self.committed_records = 0
        self.missed_a_commit = False  # it went through, and the copy was not told
        self._standing, self._idle_steps = None, 0

    def now(self):
        return self.world.time

    def sleep(self, seconds):
        self.world.time += seconds
        self.run_a_job()

    def unique(self):
        return f"{self.world.random.getrandbits(48):x}"

    def spawn(self, pool, job):
        future = Future()
        if pool == "scoring":  # the loop waits for these
            future.set_result(job())
        else:
            self.jobs.append((future, job))
        return future

    def within(self, seconds, job):
        return job()

    def close(self):
        pass

    def run_a_job(self):
        if self.jobs:
            future, job = self.jobs.pop(0)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except TryAgainError as error:
                    future.set_exception(error)

    def step(self):
        with suppress(Crash):
            if not self.started:
                try:
                    self.loop.start()
                except TryAgainError:
                    self.die()
                self.started = True
            while self.jobs and self.world.random.random() < 0.7:
                self.run_a_job()
            self.loop.step()
            self._check_progress()

    def _check_progress(self):
        session, logs = self.loop.session, self.world.broker.topics["in"]
        shards = session.shards.values() if session else ()
        standing = [(s.name, s.phase, s.buffer.positions, s.committed) for s in shards]
        has_work = session and (
            not session.all_running
            or any(at < len(logs[p]) for shard in shards for p, at in shard.committed.items())
        )
        self._idle_steps = self._idle_steps + 1 if has_work and standing == self._standing else 0
        self._standing = standing
        assert self._idle_steps < self.world.most_idle_steps, "the loop makes no progress"

    def stop(self):
        with suppress(Crash):
            self.loop.stop()
            self.loop.close()
        self.dead = True

    def die(self):
        self.dead = True
        raise Crash

    def point(self, name):
        world = self.world
        if self.dead:
            raise Crash
        if not world.is_fault_due(name):
            return
        fault = world.random.choice(["crash", "crash", "error", "freeze"])
        world.faults.add((fault, name))
        self.missed_a_commit |= name == "after commit_transaction" and fault != "freeze"
        if fault == "crash":
            self.die()
        if fault == "error":
            raise refusal(KafkaError._TIMED_OUT)
        self.frozen = True
        world.broker.expel(getattr(self.clients, "last_member", None))
        world.play(world.random.randint(1, 15))
        self.frozen = False

    def witness(self, offsets):
        shards = self.loop.session.shards
        names = {tp.partition for tp in offsets} if self.world.by_partition else {None}
        done = {name: shards[name].__dict__.get("done", []) for name in names}

        def on_commit():
            for name, steps in done.items():
                self.world.committed_steps[name] += steps
                self.committed_records += sum(len(batch.table) for batch in batches_of(steps))
                steps.clear()

        return on_commit


class World:
    def __init__(self, seed, points, guarantee="exactly-once", kind="multivariate"):
        """Among its random faults, this schedule aims some at one of `points`."""
        self.random = random.Random(seed)
        self.by_partition, windowed = bool(seed & 1), bool(seed & 2)
        self.aim = points[seed // 4 % len(points)]
        source = {"topic": "in", "key": "k", "features": "a,b"}
        source["sharding"] = "partition" if self.by_partition else "topic"
        self.tree = {
            "kafka": {"start": "earliest", "guarantee": guarantee},
            "input": source | ({"window": "2s", "grace": "1s"} if windowed else {}),
            "model": {"kind": kind, "warmup": 5, "hold": 6, "max_keys": 8},
            "threshold": {"epsilon": 0.1},
            "alerts": {
                "quiet": 3,
                "silence": "5s",
                "mode": self.random.choice(["events", "incidents"]),
            },
        }
        if seed % 5 == 0:  # room for a few keys, and so for no copy of them
            one_key = Engine(build_settings(self.tree)).stats().bytes_per_key + 250
            self.tree["model"]["max_memory"] = 7 * one_key
        self.settings = build_settings(self.tree)
        self.topics, self.broker = Topics.of(self.settings), Broker()
        self.broker.topics["in"] = [[] for _ in range(PARTITIONS)]
        self.time, self.sent, self.versions, self.faults_left = 0.0, 0, 0, 6
        self.copies, self.all_copies, self.faults = [], [], set()
        self.most_idle_steps = MOST_IDLE_STEPS
        self.committed_steps = defaultdict(list)
        self._delayed = []

    def is_fault_due(self, name):
        aimed = self.aim in name and name != "before consume"
        due = self.faults_left > 0 and self.random.random() < (0.3 if aimed else 0.004)
        self.faults_left -= due
        return due

    def run(self):
        while self.sent < EVENTS:
            self.play(1)
        self.faults_left = 0
        self._deliver(len(self._delayed))
        ends = {p: len(log) for p, log in enumerate(self.broker.topics["in"])}
        for _ in range(2000):
            self.play(1, calm=True)
            if {p: commit.offset for p, commit in self.broker.offsets.items()} == ends:
                return self
        raise AssertionError("the copies never finished")

    def play(self, rounds, calm=False):
        chance = self.random.random
        for _ in range(rounds):
            self.time += self.random.choice([0.02, 0.1, 0.3, 1.0])
            self._time_out()
            awake = [copy for copy in self.copies if not copy.frozen and not copy.dead]
            if not awake or (len(awake) < 3 and not calm and chance() < 0.03):
                self.add(Copy(self))
            elif not calm and chance() < 0.02:
                self.random.choice(awake).stop()
            if not calm:
                self._disturb()
            for copy in awake:
                if not copy.dead and not copy.frozen:
                    copy.step()

    def add(self, copy):
        self.copies.append(copy)
        self.all_copies.append(copy)

    def _time_out(self):
        for copy in [copy for copy in self.copies if copy.dead and self.random.random() < 0.5]:
            self.broker.expel(getattr(copy.clients, "last_member", None))
            self.copies.remove(copy)
        for transaction in [t for t in self.broker.open if self.random.random() < 0.3]:
            self.broker.settle(transaction, "aborted")

    def _disturb(self):
        chance = self.random.random
        if self.time % 12 < 8:  # and then a lull, in which ticks come
            for _ in range(min(EVENTS - self.sent, self.random.randint(0, 12))):
                self._produce()
        if chance() < 0.3:
            self._deliver(self.random.randint(0, len(self._delayed)))
        if self.topics.state in self.broker.topics and chance() < 0.1:
            self.broker.compact(self.topics.state)
        if self.topics.control in self.broker.topics and chance() < 0.04:
            self.change_epsilon()
        if chance() < 0.02:  # for the copies that start from now on
            self.change_settings(model={"max_keys": self.random.choice([6, 8, 12])})

    def change_epsilon(self):
        self.versions += 1
        record = ThresholdRecord(self.versions, -0.5 - self.random.random(), "test", time=0)
        self.broker.append(self.topics.control, 0, b"", msgspec.json.encode(record))

    def change_settings(self, **sections):
        for name, values in sections.items():
            self.tree[name] |= values
        self.settings = build_settings(self.tree)

    def _produce(self):
        self.sent += 1
        rare = self.random.random() < 0.1
        key = self.random.randrange(20 if rare else 4)
        shift = 8 * (key == 0 and self.sent > EVENTS // 2)
        value = orjson.dumps(
            {"k": key, "a": self.random.gauss(shift, 1), "b": self.random.random()}
        )
        partition = key % PARTITIONS if self.by_partition else self.random.randrange(PARTITIONS)
        stamp = int(self.time * 3000) + self.sent + 10**13 * (self.random.random() < 0.005)
        record = partition, None, value[:5] if self.sent % 50 == 0 else value, stamp
        if partition:  # this partition runs late
            self._delayed.append(record)
        else:
            self.broker.append("in", *record)

    def _deliver(self, count):
        for record in self._delayed[:count]:
            self.broker.append("in", *record)
        del self._delayed[:count]

    def published(self, topic):
        return sorted(message.value() for message in self.broker.visible(topic))

    def scored(self):
        """The partition and offset of each record in a committed batch."""
        batches = [batch for steps in self.committed_steps.values() for batch in batches_of(steps)]
        places = (np.column_stack([batch.partitions, batch.offsets]).tolist() for batch in batches)
        return sorted(place for each in places for place in each)

    def committed_alerts(self):
        """Those that were raised by the steps whose offsets were committed."""
        applied = [each for steps in self.committed_steps.values() for each in steps]
        return sorted(alert.json for each in applied for alert in each.alerts)

    def undisturbed_alerts(self):
        alerts = []
        for name, steps in self.committed_steps.items():
            pipeline = Pipeline(self.settings, TopicSource("in"), partition=name)
            for step, threshold, key_limit, _ in steps:
                pipeline.apply(threshold)
                pipeline.apply(key_limit)
                alerts += pipeline.apply(step).alerts
        return sorted(alert.json for alert in alerts)
