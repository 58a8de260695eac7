"""Simulated traffic for a real topic: python -m stream_detector.demo --brokers B --topic T"""

import itertools
import sys
import time

import orjson
from cyclopts import run

from stream_detector.config.kafka import KafkaSettings
from stream_detector.demo.fleet import KEY, Fault, FaultKind, Fleet
from stream_detector.errors import ServiceError, UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.kafka.client.topics import ensure_topics

_HISTORY_ROUNDS = 300
_ROUNDS_BETWEEN_FAULTS = 120
_FAULT_ROUNDS = {FaultKind.SPIKE: 1, FaultKind.DECOUPLED: 30, FaultKind.SHIFT: 600}


def traffic(*, brokers: str, topic: str, hosts: int = 12, interval: float = 1.0) -> None:
    """Create the topic, give it some history, and then send events and faults for ever."""
    cluster = Cluster(KafkaSettings(brokers=brokers), topic)
    cluster.connect(topic)
    ensure_topics(cluster, {topic: (3, {})})
    producer, fleet, faults = cluster.clients.producer(), Fleet(hosts), list[Fault]()
    victims = zip(itertools.cycle(_FAULT_ROUNDS), itertools.cycle(fleet.hosts))
    began = time.time()
    for round_ in itertools.count(-_HISTORY_ROUNDS):
        if round_ > 0 and round_ % _ROUNDS_BETWEEN_FAULTS == 0:
            kind, host = next(victims)
            faults = [fault for fault in faults if round_ in fault.rounds]
            faults.append(Fault(kind, host, range(round_, round_ + _FAULT_ROUNDS[kind])))
            print(f"Planted a {kind} on {host}.", flush=True)
        due = began + round_ * interval
        time.sleep(max(0.0, due - time.time()))
        events = fleet.report(round_, due, faults)
        records = [ProducerRecord(topic, str(event[KEY]), orjson.dumps(event)) for event in events]
        send(producer, records)()


if __name__ == "__main__":
    try:
        run(traffic)
    except (UserError, ServiceError) as error:
        sys.exit(f"error: {error}")
