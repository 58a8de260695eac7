"""Nothing changes ε by accident: not a typo, a stray copy, nor a bad record."""

import orjson
import pytest
from confluent_kafka import Producer

from tests.kafka.helpers import SHARDINGS, Copy, Topic, eventually, noise

LOG10_EPSILON = "threshold_log10_epsilon"


@pytest.fixture
def threshold(cli, topic):
    def run(*words):
        status, out, err = cli("threshold", *words, *topic.options()[:4])
        assert status == 0, err
        return out

    return run


def in_use(threshold):
    uses = orjson.loads(threshold("show", "--json").splitlines()[-1])["in_use"]
    return sorted(use["log10_epsilon"] for use in uses)


def test_a_tuned_epsilon_outlives_a_typo_and_comes_back_with_its_model(
    topic, cli, run_to_end, threshold
):
    topic.produce(noise(600))
    run_to_end(topic.options())
    threshold("set", "1e-9")
    before = threshold("show")
    topic.produce(noise(100, start=600))
    status, _, log = cli("run", "--until-end", *topic.options(features="aa"))
    assert (status, "nothing was committed" in log) == (2, True)
    assert threshold("show") == before
    assert "ε is 1e-05, from the settings" in run_to_end(topic.options(features="a"))
    assert in_use(threshold) == [-5]
    run_to_end(topic.options())
    run_to_end(topic.options(features="a"))
    run_to_end(topic.options())  # this time it has nothing to learn
    assert in_use(threshold) == [-9]
    topic.produce(noise(3, start=700, spikes={701}))
    run_to_end(topic.options())
    assert [(a["epsilon"], a["threshold_version"]) for a in topic.alerts()] == [(1e-9, 1)]
    assert "in force  threshold set" in threshold("show")
    assert threshold("rollback").endswith("from the settings.\n")


@SHARDINGS
def test_a_stray_copy_is_shown_and_leaves_nothing_behind(topic, tmp_path, threshold, sharding):
    topic.produce(noise(600, keys=30), spread=True)
    with Copy(topic.options(sharding), tmp_path) as copy:
        eventually(lambda: in_use(threshold))
        threshold("set", "1e-9")
        with Copy(topic.options(sharding, "threshold.epsilon=1e-3"), tmp_path) as stray:
            eventually(lambda: stray.metric("settings_differ") or copy.metric("settings_differ"))
            if sharding.endswith("partition"):
                eventually(lambda: in_use(threshold) == [-9, -3])
                assert "The copies have different settings" in threshold("show")
            assert "That is expected in a rolling update" in stray.log + copy.log
            assert stray.stop() == 0
        eventually(lambda: in_use(threshold) == [-9])
        eventually(lambda: copy.metric("settings_differ") == 0)
        assert copy.metric(LOG10_EPSILON) == -9
        assert threshold("set", "1e-12").startswith("ε is 1e-12")
        eventually(lambda: copy.metric(LOG10_EPSILON) == -12)


def test_a_control_record_that_cannot_be_right_is_ignored(topic, run_to_end, threshold):
    topic.produce(noise(600))
    run_to_end(topic.options())
    producer = Producer(topic.client)
    for version, bad in enumerate(
        [{"log10_epsilon": 1e308}, {"log10_epsilon": 1e-7}, {"format": 2}]
    ):
        record = {"type": "threshold", "time": 0, "version": version + 1, "log10_epsilon": -99}
        value = orjson.dumps(record | {"by": "hand"} | bad)
        producer.produce(f"{topic.group}.control", value, str(version))
    assert producer.flush(30) == 0
    topic.produce(noise(100, start=600, spikes={650}))
    assert run_to_end(topic.options()).count("ERROR   Ignoring offset") == 3
    assert [alert["epsilon"] for alert in topic.alerts()] == [1e-5]
    assert threshold("set", "1e-9").startswith("ε is 1e-09")


@pytest.mark.parametrize("option", ["--key", "--features", "--time", "--model", "--epsilon"])
@pytest.mark.parametrize("command", ["threshold set 1e-20", "threshold show", "label t:0:1 true"])
def test_commands_refuse_the_options_that_they_do_not_use(cli, command, option):
    status, _, err = cli(*command.split(), option, "api-007")
    assert (status, f"Unknown option: {option}" in err) == (2, True)


def test_a_group_cannot_serve_two_detectors(brokers, topic, cli, tmp_path):
    with Copy(topic.options(), tmp_path) as copy:
        copy.wait_until("running")
        others = {
            "belongs to a detector of the topic": Topic(brokers).options(
                f"kafka.group={topic.group}"
            ),
            "with another alerts.topic": topic.options(f"alerts.topic={topic.name}.other"),
            "that has none of these features": topic.options(features="c,d"),
        }
        for cause, options in others.items():
            status, _, log = cli("run", *options)
            assert (status, cause in log, "a kafka.group of its own" in log) == (2, True, True)
        renamed = topic.options("feature.c.field=a", features="c")
        assert cli("run", "--until-end", *renamed)[0] == 0


def test_a_copy_ends_when_its_control_topic_is_replaced(topic, tmp_path, threshold):
    with Copy(topic.options(), tmp_path) as copy:
        copy.wait_until()
        topic.admin.delete_topics([name := f"{topic.group}.control"])[name].result()
        eventually(lambda: not topic.exists(name))
        threshold("set", "1e-12")
        assert copy.process.wait(60) == 2
        assert "has been deleted, and with it the history of ε" in copy.log
