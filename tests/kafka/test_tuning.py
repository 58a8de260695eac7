"""From a wrong alert to a new ε on every copy."""

import json

import pytest
from confluent_kafka import Producer

from scripts.benchmarks.encodings import loopback_registry, serializer
from stream_detector.config.load import build_settings
from stream_detector.errors import ServiceError
from stream_detector.events.times.iso import format_time
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.control import labels as labels_topic
from stream_detector.kafka.control.admin import ThresholdAdmin
from tests.history.history import save
from tests.kafka.helpers import START_MS, Copy, Topic, eventually, noise

FAULTS, BLIPS = set(range(700, 3000, 230)), set(range(815, 3000, 230))
LOG10_EPSILON = "threshold_log10_epsilon"


def traffic(count, faults, blips, start=0):
    events = noise(count, keys=6, spikes=faults, start=start)
    return [e | {"a": 4.0} if i in blips else e for i, e in enumerate(events, start)]


def row_of(alert):
    return (alert["event"]["ts"] - START_MS) // 1000


def where(topic):
    return "--brokers", topic.brokers, "--topic", topic.name


def shown(cli, topic):
    return json.loads(cli("threshold", "show", *where(topic), "--json")[1])


def produce_labels(topic, labels):
    producer = Producer(topic.client)
    for alert_id, value in labels:
        producer.produce(f"{topic.group}.labels", value, alert_id)
    assert producer.flush(30) == 0


def test_label_tune_apply_kill_and_roll_back_with_two_copies(topic, cli, tmp_path):
    def alerts_up_to(row):
        eventually(lambda: sum(offset for offset, _ in topic.committed().values()) == row)
        return sorted((row_of(alert), alert["threshold_version"]) for alert in topic.alerts())

    options = topic.options("model.kind=multivariate", key="@key")  # `auto` learns the blips
    topic.produce(traffic(3000, FAULTS, BLIPS))
    with Copy(options, tmp_path) as first, Copy(options, tmp_path) as second:
        copies = first.wait_until(), second.wait_until()
        expected = sorted((row, 0) for row in FAULTS | BLIPS)
        assert alerts_up_to(3000) == expected
        one, *rest = topic.alerts()
        for label in ("true", "false", row_of(one) in FAULTS):
            assert cli("label", one["id"], label, *where(topic))[::2] == (0, "")
        produce_labels(topic, [(a["id"], json.dumps(row_of(a) in FAULTS)) for a in rest])

        result = json.loads(cli("tune", *options, "--apply", "--json")[1])
        assert (result["applied_version"], result["holdout"]["f1"]) == (1, 1)
        assert result["current"]["f1"] < 0.8
        new = result["log10_epsilon"]
        eventually(lambda: all(copy.metric(LOG10_EPSILON) == new for copy in copies), 10)
        assert all("from version 1 on the control topic" in copy.log for copy in copies)
        assert "Nothing to apply" in cli("tune", *options, "--apply")[1]

        topic.produce(traffic(300, range(3000, 3006), range(3200, 3206), start=3000))
        first.kill()
        expected += [(row, 1) for row in range(3000, 3006)]
        assert alerts_up_to(3300) == expected

        assert cli("threshold", "rollback", *where(topic))[1].endswith("from the settings.\n")
        eventually(lambda: second.metric(LOG10_EPSILON) == -5, 10)
        topic.produce(traffic(300, (), {3500}, start=3300))
        assert alerts_up_to(3600) == [*expected, (3500, 0)]
    assert "was rolled back before" in cli("tune", *options, "--apply")[2]
    history = cli("threshold", "show", *where(topic))[1]
    assert "rolled back  tune --apply" in history
    assert f"held-out F1 {result['current']['f1']:.2f} → 1.00" in history


def test_set_comes_before_the_first_event_and_yields_to_new_settings(topic, cli, run_to_end):
    assert "nothing to roll back" in cli("threshold", "rollback", *where(topic))[2]
    for bad in ("0", "2", "x", "nan"):
        assert cli("threshold", "set", bad, *where(topic))[0] == 2
    assert cli("threshold", "set", "1e-7", *where(topic)[:-1], "misspelt")[0] == 2
    cli("threshold", "set", "1e-400", *where(topic))
    assert shown(cli, topic)["log10_epsilon"] == -400
    cli("threshold", "set", "1e-30", *where(topic), "--reason", "quiet, please")
    topic.produce(traffic(1000, {700}, {815}))
    run_to_end(topic.options())
    assert [(row_of(a), a["epsilon"]) for a in topic.alerts()] == [(700, 1e-30)]
    assert "1e-30 (live version 2): 1 flagged" in cli("replay", *topic.options())[1]
    assert "1e-05: 2 flagged" in cli("replay", *topic.options(), "--epsilon", "1e-5")[1]
    run_to_end(topic.options("threshold.epsilon=1e-6"))
    assert (shown(cli, topic)["epsilon"], shown(cli, topic)["version"]) == (1e-6, 0)


def test_apply_refuses_what_would_do_harm(topic, cli, run_to_end):
    later_blips = {row for row in BLIPS if row > 2000}
    events = traffic(3000, FAULTS, BLIPS)
    topic.produce([e | {"y": i in FAULTS | later_blips} for i, e in enumerate(events)])
    options = topic.options()
    run_to_end(options)
    tune = "tune", *options, "--label", "y", "--apply"
    for other in (
        "model.kind=independent",
        "threshold.on=density",
        "feature.a.min_change=65",
        "alerts.persist=3",
    ):
        assert "last started with other" in cli(*tune, "--set", other, "--force")[2]
    status, out, err = cli(*tune)
    assert (status, "held out" in out, shown(cli, topic)["version"]) == (2, True, 0)
    assert "does worse than today's on the held-out part" in err
    assert "Applied as version 1" in cli(*tune, "--force")[1]


def test_an_outage_blinds_nothing_and_a_blind_epsilon_is_mended(topic, cli, run_to_end):
    def events(count, spikes, start=0):
        return [
            e | {"a": e["a"] * 10 if e["a"] > 9 else e["a"]}
            for e in noise(count, 20, spikes, start)
        ]

    topic.produce(events(12_000, range(8000, 8200)))
    options = topic.options()
    run_to_end(options)
    cli("threshold", "set", "1e-645", *where(topic))
    tune = "tune", *options, "--alert-rate", "1/h", "--apply"
    status, out, _ = cli(*tune)
    assert (status, "Today's ε misses" in out, "Applied as version 2" in out) == (0, True, True)
    assert "Nothing to apply" in cli(*tune)[1]
    assert "planted faults of 25σ, and flags" in cli("threshold", "show", *where(topic))[1]

    before, fresh = len(topic.alerts()), noise(20_000, 20, start=12_000)
    fresh[-1]["a"] = 50 * 3**-0.5  # in deviations of uniform noise
    topic.produce(fresh)
    run_to_end(options)
    rows = [row_of(alert) for alert in topic.alerts()]
    assert (max(rows), len(rows) - before <= 200) == (31_999, True)


def test_label_takes_only_an_id_that_names_something(topic, cli, run_to_end, monkeypatch):
    def label(name, verdict="true"):
        status, out, err = cli("label", name, verdict, *where(topic))
        return out if status == 0 else (status, err)

    topic.produce(noise(1200, spikes={500, 800, 1100}))
    run_to_end(topic.options("input.window=3s"))
    monkeypatch.setattr(labels_topic, "SEARCHED_AT_ONCE", 1)
    oldest = topic.alerts()[0]["id"]
    assert len(topic.alerts()) > 1
    assert "Recorded" in label(oldest)
    partition, (end, _) = max(topic.committed().items(), key=lambda item: item[1][0])
    assert "Recorded" in label(f"{topic.name}:{partition}:{end - 1}")
    strays = f"{topic.name}:{partition}:{end}", f"{topic.name}:9:0", oldest.replace("h", "x"), "x"
    for stray, verdict in zip(strays, ("true", "false", "true", "none"), strict=True):
        status, message = label(stray, verdict)
        assert (status, "Nothing was recorded" in message) == (2, True)
    assert len(topic.read(f"{topic.group}.labels")) == 2

    produce_labels(topic, [("expired:0:1", '{"label": true, "key": {}, "time": "2026-01-01"}')])
    assert "Recorded" in label("expired:0:1", "false")
    assert json.loads(topic.read(f"{topic.group}.labels")[-1].value())["time"] == "2026-01-01"
    assert label("expired:0:1", "none") == label("expired:0:1", "none") == "Label removed.\n"


@pytest.mark.parametrize("format", ["json", "avro", "protobuf"])
def test_chargebacks_name_events_by_a_field(brokers, cli, run_to_end, format):
    topic, frauds = Topic(brokers, partitions=1), range(700, 3000, 230)
    events = [e | {"txn": 10**17 + i} for i, e in enumerate(noise(3000, spikes=frauds))]
    with loopback_registry() as registry:
        settings = ["input.id=txn", "input.time=ts", "model.kind=multivariate"]
        if format == "json":
            topic.produce(events)
        else:
            settings += [f"input.format={format}", f"input.registry.url={registry.url}"]
            topic.produce(map(serializer(format, registry, topic.name, events[0]), events))
        run_to_end(options := topic.options(*settings))
        first, *rest = ids = [str(10**17 + row) for row in frauds]
        assert [alert["event_id"] for alert in topic.alerts()] == ids
        assert cli("label", first, "true", *where(topic))[0] == 0
        produce_labels(topic, [(name, "true") for name in rest])
        located = [*where(topic), *(word for each in settings for word in ("--set", each))]
        assert "Recorded" in cli("label", 10**17 + 1000, "true", *located)[1]  # it raised no alert
        assert "only in files" in cli("label", "1000", "true", *located)[2]
        fit = json.loads(cli("tune", *options, "--holdout", 0, "--json")[1])["fit"]
    assert (fit["found"], fit["positives"], fit["false_alarms"]) == (10, 11, 0)
    both = {first, topic.alerts()[0]["id"]}
    for name in both:
        cli("label", name, "none", *where(topic))
        records = topic.read(f"{topic.group}.labels")[-2:]
        assert {r.key().decode() for r in records if r.value() is None} == both


def test_a_writer_that_loses_the_race_is_told(topic):
    tree = {"kafka": {"brokers": topic.brokers}, "input": {"topic": topic.name, "features": "a"}}
    settings = build_settings(tree)
    early, late = (ThresholdAdmin(Cluster(settings.kafka, settings.group), settings) for _ in "12")
    assert early.set(-7.0, "early", {}) == 1
    with pytest.raises(ServiceError, match="meanwhile"):
        late.set(-9.0, "late", {})
    assert late.live.log10_epsilon == -7


def test_files_hold_the_history_that_the_topic_has_lost(topic, cli):
    events = traffic(3000, FAULTS, BLIPS)
    topic.produce(events[1500:])  # overlaps the file
    topic.create(f"{topic.group}.labels")
    labels = [
        (
            f"lost:0:{row}",
            json.dumps(
                {
                    "label": row in FAULTS,
                    "key": {"host": f"h{row % 6}"},
                    "time": format_time(events[row]["ts"] / 1000),
                }
            ),
        )
        for row in FAULTS | BLIPS
    ]
    produce_labels(topic, [*labels, ("odd", b"\xff"), ("odd", '{"verdict": 1}')])
    both = save("old.csv", events[:2000]), *topic.options(), "--time", "ts"
    result = json.loads(cli("tune", *both, "--json", "--report", "r.html")[1])
    assert (result["fit"]["positives"], result["holdout"]["f1"]) == (7, 1)
    assert result["notes"][:3] == [
        "Of 20 labels, each matched a scored event.",
        "2 labels could not be read as true or false.",
        "Unlabelled events were left out: 2,380.",
    ]
