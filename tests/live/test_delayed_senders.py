"""Wrong clocks and delays on a real broker: `run` drops nothing, and says what `replay` says."""

import time

import numpy as np
import orjson
import pandas as pd
from confluent_kafka import Producer

from tests.kafka.helpers import SHARDINGS, Copy, Topic, eventually
from tests.pipeline.fleet import HOUR, MINUTE, fleet, hold_up, send_in_batches
from tests.pipeline.stream import T0

CLOSED = 'windows_total{status="scored"}', 'windows_total{status="warming"}'
WINDOWS = "input.time=t", "feature.n.aggregate=count", "threshold.epsilon=1e-9", "model.warmup=20"


def produce(topic, events):
    """In order of arrival. A record is stamped by its sender, whose clock may be wrong."""
    producer = Producer(topic.client)
    for event in events.sort_values(["arrives", "host", "sent"]).to_dict("records"):
        stamp = int(event["t"] * 1000)
        producer.produce(topic.name, orjson.dumps(event), None, event["partition"], timestamp=stamp)
    assert producer.flush(60) == 0


@SHARDINGS
def test_every_kind_of_delay_at_once_costs_nothing(brokers, cli, run_to_end, tmp_path, sharding):
    events, topic = fleet(HOUR), Topic(brokers, 4)
    events.loc[(events.host == "h3") & (events.sent // MINUTE == 50), "x"] += 60
    events.loc[events.host == "h0", "t"] += 5 * MINUTE
    events.loc[(events.partition == 1) & (events.sent > 25 * MINUTE), "arrives"] += 90
    send_in_batches(events, events.host == "h2", MINUTE)
    send_in_batches(events, events.host == "h4", 5 * MINUTE)
    hold_up(events, events.host != "h4", 32 * MINUTE, 130)
    wrong = events[events.host == "h7"].iloc[[400, 400]].assign(t=T0 + 12 * HOUR + np.arange(2))
    produce(topic, pd.concat([events, wrong]))
    options = topic.options(
        *WINDOWS, sharding, "input.window=1m", "alerts.silence=2m", features="n,x"
    )
    log = run_to_end(options)
    [alert] = topic.alerts()
    assert (alert["key"], alert["time"]) == ({"host": "h3"}, "2023-11-14T23:04:00.000Z")
    _, summary, _ = cli("replay", *options, "--alerts", "alerts.jsonl")
    assert orjson.loads((tmp_path / "alerts.jsonl").read_bytes()) == alert
    for text in (log, summary):
        assert "They are from h7 (2)." in text
        assert "Ahead of most keys' times: h0 by 5m." in text


def test_a_stall_that_outlasts_the_grace_drops_nothing(brokers, tmp_path):
    events, topic = fleet(600, 8, gap=1), Topic(brokers, 4)
    events["t"] = T0 + events.sent / 10  # so that windows, and their grace, are short
    options = topic.options(*WINDOWS, "input.window=500ms", features="n,x")
    with Copy(options, tmp_path) as copy:
        produce(topic, events[events.sent < 502])
        eventually(lambda: copy.metric('events_total{status="windowed"}') == 8 * 502, 120)
        time.sleep(9)
        produce(topic, events[events.sent >= 502])
        eventually(lambda: sum(map(copy.metric, CLOSED)) == 8 * 120)
        assert copy.metric("late_events_total") == 0
    assert topic.alerts() == []
