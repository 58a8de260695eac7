import logging
from collections import Counter

import orjson
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.failures import Request
from stream_detector.kafka.client.producing import send
from stream_detector.kafka.state import snapshots
from stream_detector.live import checkpointer, commit, loop, session, shard
from stream_detector.live.commit_policy import Action
from stream_detector.monitor.server import registry_of
from stream_detector.tuning import control
from tests.live.simulation.strays import StrayWorld
from tests.live.simulation.world import WatchedShard, World

WRITES = [
    f"before writing {what}"
    for what in ("alerts", "dead-letters", "journal", "snapshot", "spare", "tombstone")
]
READS = ["before reading offsets", "reading state"]
TRANSACTION = [
    f"{when} {request}"
    for request in ("init_transactions", "send_offsets", "commit_transaction")
    for when in ("before", "after")
]
POINTS = [*WRITES, *READS, *TRANSACTION, "before begin_transaction", "after flush"]


@pytest.fixture(autouse=True)
def _small_scale(monkeypatch, caplog):
    monkeypatch.setattr(checkpointer, "SNAPSHOT_RECORDS", 60)
    monkeypatch.setattr(checkpointer, "SNAPSHOT_RECORDS_PER_KEY", 0)
    monkeypatch.setattr(shard, "RECORDS_WORTH_A_THREAD", 10)
    monkeypatch.setattr(session, "_MOST_OUTPUTS", 12)
    monkeypatch.setattr(checkpointer, "_MOST_JOURNAL_NUMBERS", 12)
    monkeypatch.setattr(snapshots, "PAGE_BYTES", 4096)
    monkeypatch.setattr(session, "Shard", WatchedShard)
    caplog.set_level(logging.CRITICAL, "stream_detector")


def check_exactly_once(world):
    everything = [[m.partition(), m.offset()] for m in world.broker.visible("in")]
    assert world.scored() == everything
    assert world.published(world.topics.alerts) == world.undisturbed_alerts(), "the alerts differ"
    malformed = [value for value in world.published("in") if len(value) == 5]
    assert world.published(world.topics.dead_letters) == malformed


def check_monitors(world):
    """Each copy's scrape counts what that copy committed, and nothing that was aborted."""
    for copy in world.all_copies:
        scraped = Counter()
        for family in text_string_to_metric_families(
            generate_latest(registry_of(copy.monitor)).decode()
        ):
            for sample in family.samples:
                scraped[sample.name.removeprefix("stream_detector_")] += sample.value
        committed = {"events_total": copy.committed_records}
        topics = {"alerts_total": world.topics.alerts, "rejected_total": world.topics.dead_letters}
        for name, topic in topics.items():
            messages = world.broker.visible(topic)
            committed[name] = sum(m.transaction.clients is copy.clients for m in messages)
        for name, count in committed.items():
            assert scraped[name] <= count if copy.missed_a_commit else scraped[name] == count, name


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_alerts_equal_an_undisturbed_run_whatever_the_faults(first):
    faults, kinds = set(), set()
    for seed in range(first, first + 250):
        print("seed", seed)
        world = World(seed, POINTS, kind="multivariate" if seed % 3 else "auto").run()
        check_exactly_once(world)
        check_monitors(world)
        alerts = list(map(orjson.loads, world.published(world.topics.alerts)))
        assert len({alert["id"] for alert in alerts}) == len(alerts)
        faults |= world.faults
        kinds |= {alert["kind"] for alert in alerts}
    assert faults >= {(fault, point) for point in POINTS for fault in ("crash", "error", "freeze")}
    assert kinds >= {"anomaly", "resolved", "silence"}


def test_threshold_show_agrees_with_the_copies_whatever_strays_come(monkeypatch):
    seen = Counter()
    for seed in range(120):
        print("seed", seed)
        world = StrayWorld(seed, [*POINTS, "before writing control"])
        monkeypatch.setattr(control, "connect", world.connect)
        world.run()
        assert world.scored() == [[m.partition(), m.offset()] for m in world.broker.visible("in")]
        if world.has_one_model:
            check_exactly_once(world)
        seen += world.seen
    assert min(seen[each] for each in StrayWorld.SIGHTS) >= 10, seen


def test_at_least_once_may_repeat_an_alert_and_never_loses_one():
    points, repeats = [*WRITES, *READS, "committing offsets"], 0
    for seed in range(100):
        world = World(seed, points, "at-least-once").run()
        published = world.published(world.topics.alerts)
        assert world.scored() == [[m.partition(), m.offset()] for m in world.broker.visible("in")]
        assert set(published) >= set(world.undisturbed_alerts())
        repeats += len(published) - len(set(published))
    assert repeats


def test_the_state_topic_keeps_only_what_a_checkpoint_points_to():
    for seed in range(8):
        world = World(seed, POINTS)
        world.faults_left = 0
        world.run()
        while copies := [copy for copy in world.copies if not copy.dead]:
            copies[0].stop()
            world.play(40 * (len(copies) > 1), calm=True)
        world.broker.compact(world.topics.state)
        locations = [
            orjson.loads(c.metadata)["snapshot"]["id"] for c in world.broker.offsets.values()
        ]
        kept = {
            m.key().decode().rpartition("/")[0] for m in world.broker.visible(world.topics.state)
        }
        assert kept == {
            *locations,
            *(location.split("/")[0] for location in locations),
        }  # and spares


@pytest.mark.parametrize(("first", "harm"), [("records", "doubled"), ("offsets", "lost")])
def test_the_simulation_notices_a_broken_commit_order(monkeypatch, first, harm):
    def in_two_transactions(self, work, member):
        producer = self._producer
        for part in sorted(["records", "offsets"], key=lambda part: part != first):
            with Request("commit", "Write"):
                producer.begin_transaction()
                if part == "records":
                    send(producer, work.records)()
                else:
                    if not member.memberid():
                        raise TryAgainError("expelled")
                    generation = member.consumer_group_metadata()
                    producer.send_offsets_to_transaction(work.offsets, generation, 1)
                producer.commit_transaction(1)

    monkeypatch.setattr(commit.ExactlyOnce, "commit", in_two_transactions)
    harms = set()
    for seed in range(100):
        world = World(seed, POINTS).run()
        published = world.published(world.topics.alerts)
        found = {
            "doubled": len(set(published)) < len(published),
            "lost": not set(published) >= set(world.committed_alerts()),
        }
        if any(found.values()):
            harms |= {name for name in found if found[name]}
            with pytest.raises(AssertionError, match="the alerts differ"):
                check_exactly_once(world)
    assert harms == {harm}


def test_the_simulation_notices_a_loop_that_never_commits(monkeypatch):
    monkeypatch.setattr(loop, "decide", lambda facts: Action.FETCH)
    with pytest.raises(AssertionError, match="the loop makes no progress"):
        World(0, POINTS).run()


def test_the_simulation_notices_a_journal_that_is_not_kept(monkeypatch):
    note = checkpointer.Checkpointer.note
    monkeypatch.setattr(
        checkpointer.Checkpointer, "note", lambda self, step, records=0: note(self, None, records)
    )
    worlds = (World(seed, POINTS).run() for seed in range(100))
    assert any(w.published(w.topics.alerts) != w.undisturbed_alerts() for w in worlds)
