"""Particular turns of events, on the fake broker and with no random faults."""

import gc
import math
import weakref

import orjson
import pytest

from stream_detector.errors import UserError
from stream_detector.live import checkpointer, topic_watcher
from tests.live.simulation.fake_kafka import FakeCluster
from tests.live.simulation.world import Copy, World

SHARDINGS = pytest.mark.parametrize("sharding", ["topic", "partition"])


def calm_world(sharding, **sections):
    world = World(int(sharding == "partition"), ["nowhere"])
    world.faults_left, world.most_idle_steps = 0, math.inf  # a stray record is held for long
    world.change_settings(**sections)
    return world


def send(world, partition, **event):
    world.broker.append("in", partition, None, orjson.dumps(event), int(world.time * 1000))


def run(world, *copies, seconds=30, pace=0.1):
    end = world.time + seconds
    while world.time < end:
        world.time += pace
        for copy in copies:
            copy.step()


def kill(world, copy):
    copy.dead = True
    world.broker.expel(copy.clients.last_member)


def all_is_committed(world):
    committed = {p: commit.offset for p, commit in world.broker.offsets.items()}
    return committed == {p: len(log) for p, log in enumerate(world.broker.topics["in"])}


def keys_of(copy, shard):
    return sorted(copy.loop.session.shards[shard].engine.keys)


@SHARDINGS
def test_a_misspelt_feature_in_large_events_is_refused(sharding):
    world = calm_world(sharding, input={"features": "latency"})
    for i in range(800):
        send(world, i % 2, k=1, latency_ms=1, body="x" * 50_000)
    with pytest.raises(UserError, match=r'nothing was committed.*Did you mean "latency_ms"\?'):
        run(world, Copy(world))
    assert not world.published(world.topics.dead_letters)


@SHARDINGS
def test_events_are_scored_after_a_stray_record_and_a_lull_that_fills_the_journal(
    sharding, monkeypatch
):
    monkeypatch.setattr(checkpointer, "_MOST_JOURNAL_NUMBERS", 200)  # or it takes six hours
    world = calm_world(sharding)
    copy = Copy(world)
    send(world, 0, k=1, stray=True)
    run(world, copy, seconds=600, pace=0.5)
    for i in range(20):
        send(world, i % 2, k=i % 2, a=i, b=i)
    run(world, copy)
    assert all_is_committed(world)
    assert len(world.published(world.topics.dead_letters)) == 1


def test_a_stray_record_does_not_keep_other_shards_from_starting():
    world = calm_world("partition")
    world.broker.topics["in"] = [[]]
    copy = Copy(world)
    send(world, 0, k=0, stray=True)
    run(world, copy)
    assert not all_is_committed(world)
    world.broker.topics["in"].append([])
    send(world, 1, k=1, a=1, b=1)
    run(world, copy)
    assert all_is_committed(world)


def test_a_standby_takes_over_partitions_that_it_has_not_heard_of(monkeypatch, caplog):
    world = calm_world("topic")
    owner, standby = Copy(world), Copy(world)
    run(world, owner, standby)
    world.broker.topics["in"].append([])
    for i in range(9):
        send(world, i % 3, k=i % 3, a=i, b=i)
    run(world, owner)
    keys = keys_of(owner, None)
    kill(world, owner)
    monkeypatch.setattr(topic_watcher, "INTERVAL", math.inf)
    caplog.set_level("WARNING", "stream_detector")
    caplog.clear()
    run(world, standby)
    assert keys_of(standby, None) == keys == ["0", "1", "2"]
    assert not caplog.messages


@pytest.mark.parametrize("change", ["partitions", "max_keys"])
def test_a_recovery_evicts_the_keys_that_the_committed_run_did(change):
    world, committed = calm_world("partition"), []
    for round_, (partitions, max_keys) in enumerate([(2, 8), (4, 4), (8, 2)]):
        if change == "partitions":
            world.broker.topics["in"] += [
                [] for _ in range(partitions - len(world.broker.topics["in"]))
            ]
        else:
            world.change_settings(model={"max_keys": max_keys})
        copy = Copy(world)
        run(world, copy)
        assert keys_of(copy, 0) == committed
        for key in range(6):
            send(world, 0, k=f"{round_}-{key}", a=1, b=1)
        run(world, copy)
        assert all_is_committed(world)
        committed = keys_of(copy, 0)
        assert len(committed) == max_keys // 2
        kill(world, copy)


def fill(world, keys, start=0):
    for key in range(start, start + keys):
        send(world, 0, k=key, a=1, b=1)


def test_a_recovery_keeps_to_the_memory_limit_of_the_committed_run(caplog):
    world = calm_world("topic", model={"max_keys": 1000, "max_memory": "100kB"})
    run(world, copy := Copy(world))
    fill(world, 300)
    run(world, copy)
    committed = keys_of(copy, None)
    kill(world, copy)
    assert "more than model.max_memory = 100kB" in caplog.text
    world.change_settings(model={"max_memory": "50kB"})
    run(world, copy := Copy(world))
    assert keys_of(copy, None) == committed
    assert "model.max_memory allows it 50kB. When a new key comes" in caplog.text
    fill(world, 1, start=300)
    run(world, copy)
    assert len(keys_of(copy, None)) == pytest.approx(len(committed) / 2, rel=0.1)


@pytest.mark.parametrize(("max_memory", "waits"), [("1MB", False), ("100kB", True)])
def test_scoring_waits_for_a_snapshot_only_with_no_room_for_a_copy(monkeypatch, max_memory, waits):
    world = calm_world("topic", model={"max_keys": 1000, "max_memory": max_memory})
    run(world, copy := Copy(world))
    fill(world, 150)
    run(world, copy)
    shard, save = copy.loop.session.shards[None], []
    monkeypatch.setattr(checkpointer, "SNAPSHOT_SECONDS", 0)
    with monkeypatch.context() as slow_broker:
        spawn = copy.spawn

        def hold_snapshots(pool, job):
            future = spawn(pool, job)
            if pool == "snapshots":
                save.append(copy.jobs.pop())
            return future

        slow_broker.setattr(copy, "spawn", hold_snapshots)
        run(world, copy)
        fill(world, 1, start=150)
        run(world, copy)
    assert shard.checkpointer.writing
    assert ("150" not in shard.engine.keys) == waits
    copy.jobs += save
    run(world, copy)
    assert "150" in shard.engine.keys
    assert all_is_committed(world)


def test_a_shard_that_is_dropped_gives_its_memory_back_at_once():
    world = calm_world("topic")
    run(world, copy := Copy(world))
    fill(world, 5)
    run(world, copy)
    table = weakref.ref(copy.loop.session.shards[None].engine._table)
    gc.disable()  # `run` collects rarely
    try:
        copy.loop.session.drop_all()
        assert table() is None
    finally:
        gc.enable()


@SHARDINGS
@pytest.mark.parametrize("loaded", [0, 60, 120])
def test_offsets_that_are_lost_or_old_after_a_kill_repeat_no_alert(sharding, loaded):
    world = calm_world(sharding, alerts={"mode": "events"})
    first = Copy(world)
    for i in range(200):
        if i == loaded:
            old = dict(world.broker.offsets)
        send(world, i % 2, k=i % 2, a=i % 7 + 1000 * (i in (101, 150)), b=i % 3)
        run(world, first, seconds=0.1)
    kill(world, first)
    before = world.published(world.topics.alerts)
    world.broker.offsets = old
    for partition in (0, 1):
        send(world, partition, k=partition, a=3, b=1)
    run(world, Copy(world), seconds=3, pace=0.01)
    assert all_is_committed(world)
    assert len(before) >= 2
    assert world.published(world.topics.alerts) == before


def test_copies_that_differ_for_longer_than_a_rolling_update_log_an_error(caplog):
    world = calm_world("topic")
    for i in range(40):
        send(world, i % 2, k=1, a=i % 7, b=i % 3)
    first = Copy(world)
    run(world, first, seconds=5)
    world.change_settings(input={"features": "a"})
    standby = Copy(world)
    run(world, first, standby, seconds=890, pace=2)
    assert [r.levelname for r in caplog.records if "other model" in r.message] == ["WARNING"]
    run(world, first, standby, seconds=60, pace=2)
    assert [r.levelname for r in caplog.records if "other model" in r.message][1:] == ["ERROR"]


def test_a_topic_that_gains_an_id_is_the_same_topic_until_that_id_changes(monkeypatch):
    world, describe, topic_id = calm_world("topic"), FakeCluster.describe, ""

    def with_id(cluster, name):
        return (info := describe(cluster, name)) and info._replace(
            id=topic_id if name == "in" else name
        )

    monkeypatch.setattr(FakeCluster, "describe", with_id)
    copy, generations = Copy(world), []
    for topic_id in ("", "first", "", "second"):  # noqa: B007
        run(world, copy, seconds=5)
        generations.append(copy.loop.session.start.generation)
    assert generations == [1, 1, 1, 2]


def test_models_outlive_two_mistyped_starts_in_a_row():
    world = calm_world("topic", kafka={"history": 0})
    for i in range(40):
        send(world, i % 2, k=1, a=i % 7, b=i % 3)
    for features in ("a,b", "aa", "ab"):
        world.change_settings(input={"features": features})
        run(world, copy := Copy(world), seconds=5)
        copy.stop()
    world.change_settings(input={"features": "a,b"})
    run(world, copy := Copy(world), seconds=5)
    assert keys_of(copy, None) == ["1"]
