"""From a wrong alert to a new ε on every copy."""

import json

import pytest
from confluent_kafka import Producer

from stream_detector.config.load import build_settings
from stream_detector.errors import ServiceError
from stream_detector.events.times.iso import format_time
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.control.admin import ThresholdAdmin
from tests.history.history import save
from tests.kafka.helpers import START_MS, Copy, eventually, noise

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
    for other in ("model.kind=independent", "threshold.on=density"):
        assert "last started with other" in cli(*tune, "--set", other, "--force")[2]
    status, out, err = cli(*tune)
    assert (status, "held out" in out, shown(cli, topic)["version"]) == (2, True, 0)
    assert "does worse than today's on the held-out part" in err
    assert "Applied as version 1" in cli(*tune, "--force")[1]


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
    assert "None of the latest alerts" in cli("label", "gone", "true", *where(topic))[2]
    assert cli("label", "gone", "none", *where(topic))[0] == 0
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
