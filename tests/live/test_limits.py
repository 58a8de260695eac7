"""A cluster that limits how much may be written at once, or in a second."""

import random
import subprocess
from unittest.mock import Mock

import orjson
import pytest
from confluent_kafka import KafkaError

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client import cluster, producing
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.client.topics import COMPACTED
from stream_detector.kafka.state.journal import JournalStep, follow_chain, make_chain
from stream_detector.live.commit_pace import CommitPace
from stream_detector.live.dead_letters import shorten_dead_letter
from stream_detector.pipeline.alerts import shorten_alert
from tests.conftest import ROOT, require_tools
from tests.kafka.helpers import Topic, noise, spike_indices


@pytest.mark.parametrize(
    ("guarantee", "is_told"),
    [("exactly-once", True), ("exactly-once", False), ("at-least-once", False)],
)
def test_all_that_is_written_fits_its_topic(brokers, run_to_end, monkeypatch, guarantee, is_told):
    topic, limit = Topic(brokers, 1), 20_000 if is_told else 140_000
    for name in (f"{topic.name}.alerts", f"{topic.group}.dead-letters"):
        topic.create(name, config={"max.message.bytes": str(limit)})
    topic.create(f"{topic.group}.state", config=COMPACTED | {"max.message.bytes": "20000"})
    if not is_told:
        ask = cluster._topic_config
        monkeypatch.setattr(
            cluster,
            "_topic_config",
            lambda admin, name: ask(admin, name) if "state" in name else {},
        )
    spikes = range(400, 1000, 2)
    events = noise(1000, keys=1, spikes=spikes)
    events[400]["padding"] = "x" * 50_000
    many_keys = [event | {"host": f"k{i}"} for i, event in enumerate(noise(500, start=1000))]
    topic.produce([*events, *many_keys, b"{" * 300_000, *[b"{" * 200] * 1000])
    options = topic.options(f"kafka.guarantee={guarantee}", "model.kind=multivariate")
    run_to_end(options)
    alerts, letters = topic.alerts(), topic.dead_letters()
    if guarantee == "at-least-once":  # what went with a batch that was refused is repeated
        letters = sorted({r.key(): r for r in letters}.values(), key=lambda r: -len(r.value()))
    first, *others = alerts
    assert ("max.message.bytes" in first.get("event_omitted", "")) == is_told
    assert len([alert for alert in others if "event" in alert]) > 20
    large, *letters = letters
    assert limit / 2 < len(large.value()) < limit
    assert dict(large.headers())["truncated_from"] == b"300000"
    assert [letter.value() for letter in letters] == [b"{" * 200] * 1000
    topic.produce(noise(3, start=1500))
    assert "learned" not in run_to_end(options)
    assert orjson.loads(topic.committed()[0][1])["snapshot"]["pages"] > 1


def test_an_alert_that_is_too_large_keeps_its_most_telling_features():
    features = [{"name": f"f{i}", "share": 1 / (1 + i)} for i in range(256)]
    json = orjson.dumps({"id": "x", "features": features, "event": {"a": 1}})
    shorter = shorten_alert(json, len(json) - 2000)
    assert 1900 < len(shorter) <= 2000
    alert = orjson.loads(shorter)
    assert list(alert) == ["id", "features", "event_omitted"]
    assert alert["features"] == features[: len(alert["features"])]


def test_a_dead_letter_that_is_cut_twice_tells_its_first_length():
    letter = ProducerRecord("t", "k", b"x" * 5000, headers=[("reason", b"bad_json")])
    shorter = shorten_dead_letter(shorten_dead_letter(letter, 1000), 1000)
    assert shorter.size <= letter.size - 2000
    assert shorter.headers == [("reason", b"bad_json"), ("truncated_from", b"5000")]


def test_a_long_journal_entry_becomes_a_chain_of_the_same_steps():
    chance, keys = random.Random(0), map(str, range(1000))
    steps = [JournalStep({p: chance.getrandbits(40) for p in range(50)}) for _ in range(300)]
    entries = make_chain("before", steps, lambda: next(keys), 8000)
    assert max(map(len, entries.values())) <= 8000
    chain = follow_chain(entries, "before", list(entries)[-1])
    assert [step for entry in chain.values() for step in entry.steps] == steps


def test_a_storm_gets_through_a_produce_quota(brokers, run_to_end):
    """The commit takes longer than a transaction may, and than the group waits for a poll."""
    require_tools("java", "mvn")
    topic = Topic(brokers, 1)
    topic.produce([*noise(400, spikes={390}), *[b"{" * 1000] * 20_000])
    quota = ["--add-config", f"producer_byte_rate={1 << 20}", "--client", topic.name]
    command = [ROOT / "scripts/kafka", "configs", "--bootstrap-server", brokers, "--alter", *quota]
    subprocess.run(command, check=True, capture_output=True)
    client = f"client.id={topic.name}", "session.timeout.ms=6000", "max.poll.interval.ms=6000"
    client = [f"kafka.client.{setting}" for setting in client]
    log = run_to_end(topic.options(*client))
    assert "Lost shard" not in log
    assert spike_indices(topic.alerts()) == [390]
    assert len(topic.dead_letters()) == 20_000


def test_a_write_is_awaited_for_as_long_as_the_broker_takes_records(monkeypatch):
    monkeypatch.setattr(producing, "_STALL_SECONDS", -1)
    slow, stalled, meanwhile = Mock(), Mock(), Mock()
    slow.flush.side_effect, stalled.flush.side_effect = [3, 2, 1, 0], [3, 2, 2, 0]
    producing.send(slow, [], meanwhile)()
    assert meanwhile.call_count == 3
    with pytest.raises(TryAgainError, match="does not answer"):
        producing.send(stalled, [])()


def test_a_refusal_ends_the_wait_for_the_records_behind_it():
    def refuse(topic, value, key, partition, report, *_):
        report(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), Mock(topic=lambda: topic))

    producer = Mock(produce=refuse, flush=Mock(side_effect=[5]))
    with pytest.raises(TryAgainError, match='"t": its max'):
        producing.send(producer, [ProducerRecord("t", "k", b"")])()


@pytest.mark.parametrize("bytes_a_second", [100_000, 1 << 20, 50 << 20])
def test_the_time_that_a_commit_is_given_follows_the_cluster(bytes_a_second):
    pace, size = CommitPace(), 30 << 20

    def gets_through(rate):
        share = size / rate / (5 * pace.factor(size))
        pace.note(size, min(share, 1))
        return share < 1

    assert any(gets_through(bytes_a_second) for _ in range(3))
    assert all(gets_through(bytes_a_second) for _ in range(10))
    assert pace.factor(10_000) == 1
    assert all(gets_through(1 << 30) for _ in range(10))
    assert pace.factor(size) == CommitPace().factor(size)
