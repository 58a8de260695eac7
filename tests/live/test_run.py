import socket
import time

import orjson
import pytest

from tests.kafka.helpers import SHARDINGS, Copy, Topic, eventually, noise, spike_indices


@SHARDINGS
def test_spikes_become_explained_alerts_once(topic, run_to_end, sharding):
    topic.produce(noise(900, spikes={500, 700}))
    run_to_end(topic.options(sharding))
    run_to_end(topic.options(sharding))
    records = topic.read(f"{topic.name}.alerts")
    assert sorted(record.key() for record in records) == [b"h1", b"h2"]
    alert = orjson.loads(next(r.value() for r in records if r.key() == b"h2"))
    source = alert["source"]
    assert alert["id"] == f"{topic.name}:{source['partition']}:{source['offset']}"
    assert (alert["detector"], alert["key"]) == (topic.group, {"host": "h2"})
    assert alert["time"] == "2023-11-14T22:21:40.000Z"
    assert alert["features"][0]["name"] == "a"
    assert sum(offset for offset, _ in topic.committed().values()) == 900


@SHARDINGS
def test_a_first_start_learns_history_silently(topic, run_to_end, sharding):
    options = topic.options(sharding, "kafka.start=now")
    topic.produce(noise(900, spikes={800}))
    assert "of which 1 would have been flagged" in run_to_end(options)
    topic.produce(noise(3, start=900, spikes={900}))
    run_to_end(options)
    assert spike_indices(topic.alerts()) == [900]


@pytest.mark.parametrize(("history", "learned"), [('"5m"', 302), ("90", 90)])
def test_history_is_bounded_by_time_or_count(topic, run_to_end, history, learned):
    topic.produce(noise(900), spread=True)
    log = run_to_end(topic.options("kafka.start=now", f"kafka.history={history}"))
    assert f"learned {learned} records" in log


def test_alerts_begin_at_a_given_time(topic, run_to_end):
    topic.produce(noise(900, spikes={599, 600}))
    run_to_end(topic.options("kafka.start=2023-11-14T22:23:20Z"))
    assert spike_indices(topic.alerts()) == [600]


def test_the_record_key_can_name_the_model(topic, run_to_end):
    topic.produce(noise(900, spikes={500}))
    log = run_to_end(topic.options(key="@key"))
    assert [alert["key"] for alert in topic.alerts()] == [{"@key": "h2"}]
    assert "Shard 2 is running" in log


def test_bad_records_go_to_the_dead_letters_and_the_stream_goes_on(topic, run_to_end):
    bad = [b"{", b"\xff\xfe", b"[]"]
    topic.produce([None, *bad])
    topic.produce(noise(900, spikes={800}))
    run_to_end(topic.options())
    letters = [(record.value(), dict(record.headers())) for record in topic.dead_letters()]
    assert [value for value, _ in letters] == bad
    assert [h["reason"] for _, h in letters] == [b"malformed", b"malformed", b"not_an_object"]
    sources = [(h["topic"].decode(), h["partition"], h["offset"]) for _, h in letters]
    assert sources == [(topic.name, b"0", offset) for offset in (b"1", b"2", b"3")]
    assert spike_indices(topic.alerts()) == [800]


@pytest.mark.parametrize("count", [5, 5000])
def test_a_misspelt_feature_stops_the_run_and_loses_nothing(topic, cli, run_to_end, count):
    events = [event | {"latency_ms": event["a"]} for event in noise(count, spikes={700})]
    topic.produce(events)
    status, _, log = cli("run", "--until-end", *topic.options(features="latency"))
    assert status == 2
    assert 'names "latency", but the events have no such field. Did you mean "latency_ms"?' in log
    assert not topic.dead_letters()
    run_to_end(topic.options(features="latency_ms"))
    assert len(topic.alerts()) == (count > 700)


def test_a_misspelt_feature_in_large_events_stops_the_run_too(brokers, cli):
    topic = Topic(brokers, 1)
    topic.produce(event | {"latency_ms": 1, "body": "x" * 50_000} for event in noise(2500))
    status, _, log = cli("run", "--until-end", *topic.options(features="latency"))
    assert status == 2
    assert 'Did you mean "latency_ms"?' in log
    assert not topic.dead_letters()


@SHARDINGS
@pytest.mark.parametrize("start", ["earliest", "now"])
def test_a_misspelt_feature_that_a_few_events_have_stops_every_run(topic, cli, sharding, start):
    names = ["latency_ms" if i % 100 else "latency" for i in range(3000)]
    topic.produce(event | {name: 1} for event, name in zip(noise(3000), names, strict=True))
    options = topic.options(sharding, f"kafka.start={start}", features="latency")
    for _ in range(2):
        status, _, log = cli("run", "--until-end", *options)
        assert status == 2
        assert 'events have it. Did you mean "latency_ms"?' in log
    assert not topic.dead_letters()


def test_a_feature_that_is_always_text_stops_the_run(topic, cli):
    topic.produce(noise(100))
    status, _, log = cli("run", "--until-end", *topic.options(features="a,host"))
    assert status == 2
    assert "not a number" in log


def test_a_renamed_field_and_an_unreadable_one_are_logged_and_measured(topic, tmp_path):
    topic.produce(event | {"latency": 1} for event in noise(600))
    missing = 'field_missing{field="latency"}'
    with Copy(topic.options(features="a,b,latency"), tmp_path) as copy:
        eventually(lambda: copy.metric('events_total{status="scored"}') == 300)
        assert copy.metric(missing) == 0
        events = [event | {"latency_ms": 1} for event in noise(300, start=600, spikes={700})]
        events[100]["b"] = "5.001, 5.001"
        topic.produce(events)
        eventually(lambda: copy.metric(missing) == 1)
        eventually(lambda: copy.metric('unreadable_values_total{field="b"}') == 1)
        topic.produce(event | {"latency": 1} for event in noise(1100, start=900))
        eventually(lambda: copy.metric(missing) == 0)
    assert copy.log.count('Did you mean "latency_ms"?') == 1
    assert "'5.001, 5.001', not a number" in copy.log
    assert spike_indices(topic.alerts()) == [700]
    assert not topic.dead_letters()


def test_one_misspelt_feature_of_several_is_warned_of(topic, run_to_end):
    topic.produce(event | {"latency_ms": 1} for event in noise(50))
    assert 'Did you mean "latency_ms"?' in run_to_end(topic.options(features="a,latency"))


def test_a_field_that_old_history_lacks_is_no_mistake(topic, run_to_end):
    topic.produce({"ts": event["ts"], "a": 0} for event in noise(20_000))
    topic.produce(noise(600, start=20_000))
    run_to_end(topic.options("kafka.start=now"))
    topic.produce(noise(3, start=20_600, spikes={20_600}))
    run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [20_600]


def test_silence_is_noticed_while_other_records_keep_coming(topic, tmp_path):
    topic.produce(noise(200, keys=1))
    with Copy(topic.options("alerts.silence=2s", "input.where={host='h0'}"), tmp_path) as copy:
        eventually(
            lambda: topic.produce([{"host": "x"}]) or copy.metric('alerts_total{kind="silence"}')
        )


def test_one_tick_may_publish_more_than_a_usual_transaction_holds(topic, run_to_end, monkeypatch):
    monkeypatch.setattr("stream_detector.live.commit_pace._USUAL_BYTES", 100)
    topic.produce(noise(900, spikes={500, 501}))
    run_to_end(topic.options())
    assert spike_indices(topic.alerts()) == [500, 501]


def test_a_missing_topic_is_named(topic, cli):
    options = [word.replace(topic.name, f"{topic.name}x") for word in topic.options()]
    status, _, log = cli("run", *options)
    assert f'Did you mean "{topic.name}"?' in log
    assert status == 2


def test_an_unreachable_broker_is_one_message(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        options = [
            "--brokers",
            address,
            "--topic",
            "t",
            "--features",
            "a",
            "--set",
            "metrics.listen=",
        ]
        status, _, log = cli("run", *options)
    assert status == 1
    assert log.count("\n") == 1
    assert f"Cannot reach Kafka at {address}" in log


def test_a_state_topic_that_is_not_compacted_is_refused(topic, cli):
    topic.create(f"{topic.group}.state")
    status, _, log = cli("run", *topic.options())
    assert status == 2
    assert "--add-config cleanup.policy=compact" in log


def test_keys_spread_over_partition_shards_are_warned_of(topic, run_to_end):
    topic.produce(noise(90, keys=2), spread=True)
    assert 'set input.sharding = "topic"' in run_to_end(topic.options("input.sharding=partition"))


@pytest.mark.parametrize("spread", [True, False])
def test_a_key_in_the_partitions_of_two_copies_is_warned_of(brokers, tmp_path, spread):
    topic = Topic(brokers, 2)
    options = topic.options("input.sharding=partition")
    with Copy(options, tmp_path) as first, Copy(options, tmp_path) as second:
        eventually(lambda: first.metric("shards") == second.metric("shards") == 1)
        topic.produce(noise(900, keys=3 if spread else 2), spread=True)
        for copy in (first, second):
            eventually(lambda copy=copy: copy.metric('events_total{status="scored"}'))
        if spread:
            eventually(lambda: "has two models" in first.log + second.log)
        else:
            time.sleep(3)  # for a sample to be taken
            assert "WARNING" not in first.log + second.log


def test_a_new_key_in_every_event_is_warned_of(topic, run_to_end):
    topic.produce(noise(500, keys=500))
    assert "model.max_keys = 50" in run_to_end(topic.options("model.max_keys=50"))


def test_a_live_copy_serves_metrics_and_stops_cleanly(brokers, tmp_path):
    topic = Topic(brokers)
    topic.produce(noise(600))
    with Copy(topic.options("kafka.start=now"), tmp_path) as copy:
        copy.wait_until("running")
        assert copy.get("/healthz") == (200, "ok\n")
        topic.produce([*noise(30, start=600, spikes={610}), b"{"])
        eventually(lambda: copy.metric('events_total{status="scored"}') == 30)
        eventually(lambda: copy.metric('rejected_total{reason="malformed"}') == 1)
        eventually(lambda: copy.metric("open_incidents") == 1)
        assert copy.metric('alerts_total{kind="anomaly"}') == copy.metric("incidents_total") == 1
        assert copy.metric('keys{state="warm"}') == 3
        assert copy.metric("score_count") == 30
        assert copy.metric("threshold_log10_epsilon") == -5
        assert copy.stop() == 0
    assert spike_indices(topic.alerts()) == [610]
