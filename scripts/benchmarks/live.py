"""A running detector: how soon it alerts, how it bears a storm, and how it changes hands."""

import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

from scripts.benchmarks.contest import GAUSSIAN, Bench, header, ours, ratio, row, run_detector
from scripts.benchmarks.workloads import Workload, encoded, loaded_topic
from tests.kafka.helpers import Copy, Topic, eventually

_SPIKES_A_SECOND = 50


@contextmanager
def traffic(topic: Topic, workload: Workload, rate: int) -> Iterator[list[tuple[float, float]]]:
    """Send events with spikes among them. Gives each alert's event time and time of arrival."""
    arrivals: list[tuple[float, float]] = []
    stop = threading.Event()
    pool = replace(workload, events=max(workload.keys, 100_003))
    records = [
        (
            key,
            value.replace(b'"f0":', b'"f0":9')
            if i % (rate // _SPIKES_A_SECOND + 1) == 0
            else value,
        )
        for i, (key, value) in enumerate(encoded(pool, orjson.dumps))
    ]

    def work() -> None:
        producer = Producer({"bootstrap.servers": topic.brokers, "linger.ms": 2})
        own = {"group.id": "pager", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        with closing(Consumer(topic.client | own)) as pager:
            pager.assign([TopicPartition(f"{topic.name}.alerts", 0, -1)])
            began, sent, source = time.time(), 0, cycle(records)
            while not stop.is_set():
                for _ in range(due := int((time.time() - began) * rate) - sent):
                    key, value = next(source)
                    producer.produce(topic.name, value, key)
                sent += due
                producer.poll(0)
                for message in pager.consume(100, 0.004):
                    stamp = datetime.fromisoformat(orjson.loads(message.value())["time"])
                    arrivals.append((stamp.timestamp(), time.time()))
        producer.flush()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield arrivals
    finally:
        stop.set()
        thread.join()


@contextmanager
def copies(topic: Topic, workload: Workload, *settings: str) -> Iterator[Iterator[Copy]]:
    """Starts another copy at each `next`."""
    options = topic.options("kafka.start=now", *settings, features=",".join(workload.fields))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start() -> Copy:
            stack.callback((copy := Copy(options, Path(folder))).kill)
            return copy

        yield iter(start, None)


def latency(bench: Bench) -> None:
    workload = Workload(events=300_000)
    with loaded_topic(bench.brokers, workload) as topic, copies(topic, workload) as more:
        copy = next(more).wait_until("running")
        time.sleep(2)
        before = _cpu_seconds(copy)
        time.sleep(10)
        idle = (_cpu_seconds(copy) - before) / 10
        with traffic(topic, workload, 50_000) as arrivals:
            time.sleep(10 if bench.quick else 60)
    delays = [1000 * (arrived - happened) for happened, arrived in arrivals]
    median, p99, worst = (f"{delay:.0f} ms" for delay in np.percentile(delays, [50, 99, 100]))
    header("Latency at 50,000 events/s", "Alerts", "Median", "99%", "Worst", "CPU when idle")
    row(len(delays), median, p99, worst, f"{idle:.1%}")


def storm(bench: Bench) -> None:
    workload = bench.sized(Workload(events=1_200_000, keys=100))
    with loaded_topic(bench.brokers, workload) as topic:
        result = run_detector(topic, workload, GAUSSIAN, "threshold.epsilon=0.99")
        alerts = sum(1 for _ in topic.read(result["alerts"]))
    header("A storm", "Alerts", "Thousand alerts/s")
    row(f"{alerts:,}", result["rate"] * alerts / workload.events)


def failover(bench: Bench) -> None:
    """The longest wait of any alert, with 100,000 warm keys and 20,000 events a second."""
    keys = 20_000 if bench.quick else 100_000
    workload = Workload(events=105 * keys, keys=keys)
    header(f"Changing hands, {keys:,} warm keys", "Shards", "SIGTERM", "SIGKILL")
    for sharding in ("topic", "partition"):
        waits = []
        with (
            loaded_topic(bench.brokers, workload) as topic,
            copies(topic, workload, f"input.sharding={sharding}") as more,
        ):
            owner = next(more).wait_until("running")
            eventually(lambda owner=owner: owner.metric('keys{state="warm"}') == keys)
            with traffic(topic, workload, 20_000) as arrivals:
                for number in (signal.SIGTERM, signal.SIGKILL):
                    heir = next(more).wait_until("standby" if sharding == "topic" else "running")
                    time.sleep(5 if bench.quick else 30)  # so that there is a journal to repeat
                    arrivals.clear()
                    owner.process.send_signal(number)
                    eventually(lambda heir=heir: heir.metric('keys{state="warm"}') == keys)
                    recovered = time.time()
                    eventually(lambda t=recovered: arrivals and arrivals[-1][0] > t + 1)
                    waits.append(
                        f"{max(arrived - happened for happened, arrived in arrivals):.1f} s"
                    )
                    owner = heir
        row(sharding, *waits)


def snapshots(bench: Bench) -> None:
    """Long enough for one snapshot under way and one at the end."""
    keys = 100_000 if bench.quick else 1_000_000
    workload = Workload(events=40 * keys, keys=keys)
    with loaded_topic(bench.brokers, workload) as topic:
        without = run_detector(topic, workload, GAUSSIAN, variant="without_snapshots")
        usual = run_detector(topic, workload, GAUSSIAN)
    columns = (
        "Thousand events/s",
        "Without snapshots",
        "Ratio",
        "Snapshots",
        "Rebalances",
        "Peak MB",
    )
    header(f"Snapshots of {keys:,} keys, `multivariate`", *columns)
    rebalances = usual["log"].count("is running") - 1
    rates = usual["rate"], without["rate"]
    peaks = f"{usual['megabytes']:,.0f} ({without['megabytes']:,.0f} without)"
    row(*rates, ratio(*rates), usual["snapshots"], rebalances, peaks)


def scaling(bench: Bench) -> None:
    seconds = []
    for events in (1_000_000, 10_000_000):
        workload = bench.sized(Workload(events=events))
        with loaded_topic(bench.brokers, workload) as topic:
            seconds.append(workload.events / bench.race({"": ours(topic, workload)})[""])
    header("Ten times the events", "Fewer", "More", "Ratio")
    row(*(f"{each:.1f} s" for each in seconds), ratio(*seconds[::-1]))


def _cpu_seconds(copy: Copy) -> float:
    fields = Path(f"/proc/{copy.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100
