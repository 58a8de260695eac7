"""Faults for two detectors, one with each kind of shard, on real brokers of their own."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient

from stream_detector.config import load_settings
from stream_detector.config.kafka import KafkaSettings
from stream_detector.config.load import parse_override
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.pipeline import Pipeline, TopicSource
from tests.kafka.helpers import Copy, Topic, eventually, noise

KAFKA = Path(__file__).parents[2] / "scripts/kafka"
FAULTS = {"kill": 5, "freeze": 3, "stop": 3, "join": 7, "restart": 2}  # with their weights
PAST_THE_SESSION_TIMEOUT = 8
SETTINGS = ["input.time=ts", "threshold.epsilon=0.1", "alerts.quiet=5"]


THREE_BROKERS = """
default.replication.factor=1
num.partitions=3
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=3
transaction.state.log.num.partitions=3
transaction.state.log.min.isr=2
"""


class Brokers:
    """A cluster of `scripts/kafka`'s. The first broker has the controller, and is never lost."""

    def __init__(self, folder, count=1, version=None, properties=""):
        self.folders = [folder / f"kafka{number or ''}" for number in range(count)]
        self._properties = folder / "broker.properties"
        self._properties.write_text(properties)
        self._environment = os.environ | {"KAFKA_PROPERTIES": str(self._properties)}
        self._environment |= {"KAFKA_VERSION": version} if version else {}

    def start(self):
        addresses = ",".join(self._script("start", folder).split()[-1] for folder in self.folders)
        # A client that first hears of no controller would not ask again for minutes.
        admin = AdminClient({"bootstrap.servers": addresses, "log_level": 0})
        eventually(lambda: admin.list_topics(timeout=30).controller_id >= 0)
        return addresses

    def restart(self):
        self._script("restart", self.folders[0])

    def upgrade(self):
        """From now on it speaks the protocol of its own release."""
        self._properties.write_text("")
        self.restart()

    def lose(self, preferred):
        """End one for good, with its data: if it can be, one of those with these ports."""
        victim = max(self.folders[1:], key=lambda f: int((f / "port").read_text()) in preferred)
        self._script("stop", victim)

    def stop(self):
        for folder in reversed(self.folders):
            self._script("stop", folder)

    def _script(self, verb, folder):
        own = {"KAFKA_DIR": str(folder), "KAFKA_JOIN": str(self.folders[0])}
        return subprocess.check_output([KAFKA, verb], env=self._environment | own, text=True)


class Fleet:
    """Up to three copies of one detector."""

    def __init__(self, topic, sharding, folder, stack):
        self.topic, self.sharding, self._folder, self._stack = topic, sharding, folder, stack
        self.group = f"{topic.name}-{sharding}"
        self.settings = [*SETTINGS, f"input.sharding={sharding}", f"kafka.group={self.group}"]
        self.settings.append(f"alerts.topic={self.group}.alerts")
        self.copies = []
        self.join()

    def join(self):
        if len(self.copies) < 3:
            self.copies.append(Copy(self.topic.options(*self.settings), self._folder))
            self._stack.callback(self.copies[-1].kill)
            eventually(lambda: self.copies[-1].state() not in ("", "starting"), 120)

    def victim(self, chance):
        """Usually a copy that is working."""
        working = [copy for copy in self.copies if copy.state() != "standby"]
        return chance.choice(working if working and chance.random() < 0.85 else self.copies)

    def end(self, copy, cleanly):
        self.copies.remove(copy)
        if cleanly:
            assert copy.stop() == 0, copy.log
        copy.kill()
        if not self.copies:
            self.join()

    def committed(self):
        assert all(c.process.poll() is None for c in self.copies), [c.log for c in self.copies]

        def ask():
            with suppress(KafkaException):  # while the group's coordinator moves
                return [self.topic.committed(self.group)]

        (found,) = eventually(ask, 120)
        return sum(offset for offset, _ in found.values())

    def await_progress(self):
        before = self.committed()
        eventually(lambda: self.committed() > before + 500, 120)

    def finish(self, events):
        eventually(lambda: self.committed() == events, 120)
        while self.copies:
            assert self.copies.pop().stop() == 0

    def published(self):
        return Counter(record.value() for record in self.topic.read(f"{self.group}.alerts"))

    def expected(self, records):
        """Each key keeps to one partition, so any order of the partitions gives these alerts."""
        given = [f"input.topic={self.topic.name}", "input.key=host", "input.features=a,b"]
        settings = load_settings(Path(os.devnull), map(parse_override, given + self.settings))
        table = make_decoder(settings).decode([record.value() for record in records])
        places = np.array([(record.partition(), record.offset()) for record in records]).T.copy()
        result = Pipeline(settings, TopicSource(self.topic.name)).apply(Records(table, *places))
        return Counter(alert.json for alert in result.alerts)


def flow(topic, stop):
    producer, sent = Producer(topic.client | {"enable.idempotence": True}), 0
    while not stop.wait(0.05):
        for event in noise(25, keys=20, start=sent, spikes=range(3001, 10**9, 97)):
            producer.produce(topic.name, orjson.dumps(event), event["host"])
        sent += 25
        producer.poll(0)
    producer.flush(60)


def topic_id(topic):
    """None while a broker that has just started has not yet heard of the topic."""
    info = Cluster(KafkaSettings(brokers=topic.brokers), topic.group).connect(topic.name)
    return info and info.id


def inflict(fault, fleets, chance, brokers):
    topic = fleets[0].topic
    if fault == "restart":
        brokers.restart()
    elif fault == "upgrade":
        assert topic_id(topic) == ""
        brokers.upgrade()
        eventually(lambda: topic_id(topic))
    elif fault == "lose":
        groups = topic.admin.describe_consumer_groups([fleet.group for fleet in fleets])
        brokers.lose(preferred={group.result().coordinator.port for group in groups.values()})
    elif fault == "freeze":
        frozen = [fleet.victim(chance).process for fleet in fleets]
        for process in frozen:
            process.send_signal(signal.SIGSTOP)
        time.sleep(PAST_THE_SESSION_TIMEOUT)
        for process in frozen:
            process.send_signal(signal.SIGCONT)
    for fleet in fleets:
        if fault == "progress":
            fleet.await_progress()
        elif fault == "join":
            fleet.join()
        elif fault in ("kill", "stop"):
            fleet.end(fleet.victim(chance), cleanly=fault == "stop")


def keep_evidence(folder):
    """The broker's logs, and its own record of the offsets and transactions."""
    kept = folder / "broker"
    kept.mkdir()
    for log in folder.glob("kafka/*log"):
        shutil.copy(log, kept)
    for partition in folder.glob("kafka/data/__[ct]*"):
        shutil.copytree(partition, kept / partition.name, ignore=shutil.ignore_patterns("*index"))


def run_chaos(faults, seed, folder, brokers=None):
    """For each kind of shard: how many alerts there should be, how many are missing, and extra."""
    chance, stop, brokers = random.Random(seed), threading.Event(), brokers or Brokers(folder)
    with ExitStack() as stack:
        stack.callback(brokers.stop)
        stack.callback(keep_evidence, folder)
        topic = Topic(brokers.start(), partitions=6, replicas=len(brokers.folders))
        fleets = [Fleet(topic, sharding, folder, stack) for sharding in ("topic", "partition")]
        traffic = threading.Thread(target=flow, args=(topic, stop))
        traffic.start()
        try:
            for number, fault in enumerate(faults, 1):
                time.sleep(chance.uniform(0, 3))
                states = [[copy.state() for copy in fleet.copies] for fleet in fleets]
                print(time.strftime("%T"), number, fault, states, flush=True)
                inflict(fault, fleets, chance, brokers)
        finally:
            stop.set()
            traffic.join()
        records, outcome = topic.read(topic.name), {}
        for fleet in fleets:
            fleet.finish(len(records))
            expected, published = fleet.expected(records), fleet.published()
            missing, extra = expected - published, published - expected
            for name, alerts in {"missing": missing, "extra": extra}.items():
                (folder / f"{fleet.sharding}-{name}.jsonl").write_bytes(b"\n".join(alerts))
            outcome[fleet.sharding] = expected.total(), missing.total(), extra.total()
        return outcome


def main():
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    faults = random.Random(given.seed).choices(list(FAULTS), list(FAULTS.values()), k=given.faults)
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Logs are in {folder}. Faults: {dict(Counter(faults))}")
    outcome = run_chaos(faults, given.seed, folder)
    for sharding, (alerts, missing, extra) in outcome.items():
        print(
            f"{sharding} shards: {alerts:,} alerts; {missing} missing, {extra} doubled or changed"
        )
    raise SystemExit(any(missing or extra for _, missing, extra in outcome.values()))


if __name__ == "__main__":
    main()
