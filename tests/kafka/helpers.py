"""Drives a real broker and real `stream-detector run` processes, as a user would."""

import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager, suppress

import numpy as np
import orjson
import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

START_MS = 1_700_000_000_000
SHARDINGS = pytest.mark.parametrize(
    "sharding", ["input.sharding=topic", "input.sharding=partition"]
)


def eventually(condition, seconds=60):
    """Wait for something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def slow_proxy(broker, seconds):
    """Gives the address of a way to the broker on which each answer comes late."""
    host, _, port = broker.rpartition(":")

    def relay(source, sink, delay):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(delay)
                sink.sendall(data)

    def serve(client, *_):
        with socket.create_connection((host, int(port))) as upstream:
            threading.Thread(target=relay, args=(upstream, client, seconds), daemon=True).start()
            relay(client, upstream, 0)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def noise(count, keys=3, spikes=(), start=0, seed=0):
    """Events with the fields host, ts, a and b, a second apart. `spikes` are their indices."""
    values = np.random.default_rng([seed, start]).uniform(-1, 1, (count, 2)).round(4).tolist()
    return [
        {"host": f"h{i % keys}", "ts": START_MS + i * 1000, "a": a + 50 * (i in spikes), "b": b}
        for i, (a, b) in enumerate(values, start)
    ]


def spike_indices(alerts):
    """Which events of `noise` these alerts are for."""
    return sorted((alert["event"]["ts"] - START_MS) // 1000 for alert in alerts)


class Topic:
    """A new input topic, and the topics that a detector writes beside it."""

    def __init__(self, brokers, partitions=3, name=None, client=None, replicas=-1):
        self.brokers, self.partitions = brokers, partitions
        self.name = name or f"t{uuid.uuid4().hex[:10]}"
        self.group = f"stream-detector.{self.name}"
        self.client = {"bootstrap.servers": brokers, "log_level": 0, **(client or {})}
        self.admin = AdminClient(self.client)
        self.create(self.name, partitions, replicas=replicas)

    def create(self, name, partitions=1, config=None, replicas=-1):
        wanted = NewTopic(name, partitions, replicas, config=config or {})
        self.admin.create_topics([wanted])[name].result()
        eventually(lambda: self.exists(name))

    def exists(self, name):
        return name in self.admin.list_topics(timeout=30).topics

    def produce(self, events, key="host", spread=False, stamps=None):
        """Send dicts, stamped from `stamps` or a numeric "ts", or raw values to partition 0."""
        producer = Producer(self.client | {"enable.idempotence": True, "retry.backoff.ms": 10})
        for i, event in enumerate(events):
            if isinstance(event, dict):
                where = (
                    {"partition": i % self.partitions} if spread else {"key": str(event.get(key))}
                )
                stamp = event["ts"] if isinstance(event.get("ts"), int) else 0
                stamp = stamps[i] if stamps else stamp
                producer.produce(self.name, orjson.dumps(event), timestamp=stamp, **where)
            else:
                producer.produce(self.name, event, partition=0)
            if i % 50_000 == 49_999:
                producer.flush()
        assert producer.flush(60) == 0

    def read(self, name):
        """All committed records of a topic."""
        found = self.admin.list_topics(timeout=30).topics.get(name)
        if found is None:
            return []
        own = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer(self.client | own | {"enable.auto.commit": False})
        consumer.assign([TopicPartition(name, p, -2) for p in found.partitions])
        unread, records = set(found.partitions), []
        while unread:
            message = consumer.poll(30)
            assert message is not None
            if not message.error():
                records.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
        consumer.close()
        return records

    def alerts(self):
        return [orjson.loads(record.value()) for record in self.read(f"{self.name}.alerts")]

    def dead_letters(self):
        return self.read(f"{self.group}.dead-letters")

    def committed(self, group=None):
        """The group's offset and metadata for each partition that has one."""
        consumer = Consumer(self.client | {"group.id": group or self.group})
        asked = [TopicPartition(self.name, p) for p in range(self.partitions)]
        found = consumer.committed(asked, timeout=30)
        consumer.close()
        return {tp.partition: (tp.offset, tp.metadata) for tp in found if tp.offset >= 0}

    def options(self, *settings, features="a,b", key="host"):
        """Command-line options for this topic. `settings` are section.name=value."""
        words = ["--brokers", self.brokers, "--topic", self.name, "--features", features]
        words += ["--key", key] if key else []
        for setting in ("kafka.start=earliest", "metrics.listen=", *settings):
            words += ["--set", setting]
        return words


class Copy:
    """A `stream-detector run` process. As a context manager, it is killed at the end."""

    def __init__(self, options, folder, environment=None):
        self.port = free_port()
        self._log = folder / f"copy-{self.port}.log"
        command = [
            sys.executable,
            "-X",
            "faulthandler",
            "-m",
            "stream_detector",
            "run",
            *map(str, options),
        ]
        command += ["--set", f"metrics.listen=127.0.0.1:{self.port}"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, cwd=folder, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and text of a page, or (None, "") while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def state(self):
        assert self.process.poll() is None, f"status {self.process.returncode}: {self.log}"
        return self.get("/readyz")[1].strip()

    def wait_until(self, state="running"):
        eventually(lambda: self.state() == state, 120)
        return self

    def metric(self, sample):
        """The value of a sample such as 'events_total{status="scored"}', or None."""
        for line in self.get("/metrics")[1].splitlines():
            if line.startswith(f"stream_detector_{sample} "):
                return float(line.rpartition(" ")[2])
        return None

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # which logs where each thread is stuck
            return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()
