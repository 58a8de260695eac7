import orjson
import pytest
from confluent_kafka import Producer

from scripts.benchmarks.encodings import loopback_registry, serializer
from tests.kafka.helpers import Copy, Topic, eventually, noise


@pytest.fixture
def registry():
    with loopback_registry() as server:
        yield server


def evolving_events():
    """Half-way, "b" is dropped, "c" is added, and the fields change places."""
    old = noise(600, spikes={400})
    new = [
        {"c": event["b"], "a": event["a"], "ts": event["ts"], "host": event["host"]}
        for event in noise(600, start=600, spikes={602, 1100})
    ]
    new[550]["c"] = 40.0
    return old, new


def encode(format, registry, topic, events):
    return list(map(serializer(format, registry, topic.name, events[0]), events))


def through(registry, format):
    return f"input.format={format}", f"input.registry.url={registry.url}", "input.time=ts"


def comparable(topic):
    return orjson.loads(orjson.dumps(topic.alerts()).replace(topic.name.encode(), b"topic"))


def test_each_format_gives_the_alerts_of_its_json_twin(brokers, registry, run_to_end):
    old, new = evolving_events()
    twin = Topic(brokers, partitions=1)
    twin.produce(map(orjson.dumps, old + new))
    run_to_end(twin.options("input.time=ts", features="a,b,c"))
    expected = comparable(twin)
    assert sorted(alert["source"]["offset"] for alert in expected) == [400, 602, 1100, 1150]
    for format in ("avro", "protobuf"):
        topic = Topic(brokers, partitions=1)
        topic.produce(encode(format, registry, topic, old) + encode(format, registry, topic, new))
        run_to_end(topic.options(*through(registry, format), features="a,b,c"))
        assert sorted(comparable(topic), key=by_id) == sorted(expected, key=by_id), format
        assert not topic.dead_letters()


def by_id(alert):
    return alert["id"]


def test_an_outage_pauses_the_run_and_loses_nothing(topic, registry, tmp_path):
    old, new = (encode("avro", registry, topic, events) for events in evolving_events())
    unknown = b"\0\0\0\0\x63?"
    topic.produce(old)
    with Copy(topic.options(*through(registry, "avro"), features="a,b,c"), tmp_path) as copy:
        eventually(topic.alerts, 120)
        registry.override = lambda path: (503, b"away")
        registry.requests.clear()
        topic.produce([*new, unknown])
        eventually(lambda: len(registry.requests) >= 2)
        assert "HTTP 503" in copy.log
        assert topic.committed()[0][0] == len(old)
        registry.override = lambda path: None
        eventually(lambda: topic.committed()[0][0] == len(old) + len(new) + 1)
        assert copy.stop() == 0
    assert sorted(alert["source"]["offset"] for alert in topic.alerts()) == [400, 602, 1100, 1150]
    assert [letter.value() for letter in topic.dead_letters()] == [unknown]


@pytest.mark.parametrize(("password", "refusal"), [("right", 401), ("hunter2", 403)])
def test_a_wrong_login_stops_the_run_before_any_event_is_lost(
    topic, registry, cli, password, refusal
):
    topic.produce(encode("avro", registry, topic, noise(10)))
    registry.login, registry.readable = f"me:{password}", set()
    login = "input.registry.basic.auth.user.info=me:hunter2"
    status, _, log = cli("run", "--until-end", *topic.options(*through(registry, "avro"), login))
    assert status == 2
    assert f"HTTP {refusal}" in log
    assert "hunter2" not in log
    assert not topic.dead_letters()
    assert all(offset == 0 for offset, _ in topic.committed().values())


def test_a_forbidden_schema_costs_only_its_own_records(brokers, registry, run_to_end):
    topic, events = Topic(brokers, partitions=1), noise(600, spikes={400})
    stray = serializer("avro", registry, "payroll", {"pay": 1.0})({"pay": 1.0})
    topic.produce([*encode("avro", registry, topic, events), stray])
    registry.readable = {f"{topic.name}-value"}
    run_to_end(topic.options(*through(registry, "avro")))
    topic.produce([stray])  # all that the next start has to read
    run_to_end(topic.options(*through(registry, "avro")))
    assert [alert["source"]["offset"] for alert in topic.alerts()] == [400]
    assert [letter.value() for letter in topic.dead_letters()] == [stray, stray]


def test_a_serialized_key_names_the_model(brokers, registry, run_to_end):
    topic, events = Topic(brokers, partitions=1), noise(900, spikes={500})
    keys = encode("avro", registry, topic, [{"host": event["host"]} for event in events])
    producer = Producer(topic.client)
    for key, value in zip(keys, encode("json", registry, topic, events), strict=True):
        producer.produce(topic.name, value, key)
    assert producer.flush(60) == 0
    run_to_end(topic.options(*through(registry, "json"), key="@key"))
    assert [alert["key"] for alert in topic.alerts()] == [{"@key": "h2"}]
