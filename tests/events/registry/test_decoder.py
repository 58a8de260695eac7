import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts.benchmarks.encodings import serializer
from stream_detector.config.client import RegistrySettings
from stream_detector.config.load import build_settings
from stream_detector.errors import UserError
from stream_detector.events.decoders import detect_format, make_decoder, sample_as_json
from tests.events.registry.test_protobuf import Event, find
from tests.events.registry.writers import (
    avro_writer,
    decoder_for,
    header,
    record,
    write_protobuf,
)

FORMATS = ["avro", "protobuf", "json"]
EVENT = {"host": "web-7", "x": 1.5}


def written(registry, format):
    return serializer(format, registry, format, EVENT)(EVENT)


@pytest.mark.parametrize("format", FORMATS)
def test_bad_records_leave_the_good_ones_alone(registry, format):
    good = written(registry, format)
    values = [b"", b"{", good, good[:-1], header(99) + good[5:], b"\0\xff\0\0\0", good] * 2000
    table = decoder_for(registry, format).decode(values)
    assert list(table.empty) == list(range(0, len(values), 7))
    assert sorted(table.rejections) == [i for i in range(len(values)) if i % 7 in (1, 3, 4, 5)]
    assert list(table.columns["x"]) == [None, None, 1.5, None, None, None, 1.5] * 2000
    assert "no schema 99" in table.rejections[4].detail
    assert json.loads(table.event(len(values) - 1)) == EVENT
    assert len(decoder_for(registry, format).decode([]).columns["x"]) == 0


def test_the_registry_says_how_each_record_is_read(registry):
    values = [*(written(registry, format) for format in FORMATS), b'{"x": 1.5}']
    assert decoder_for(registry, "json").decode(values).columns["x"] == [1.5] * 4


@pytest.mark.parametrize("format", FORMATS)
def test_any_bytes_are_decoded_empty_or_faulted(registry, format):
    schema = record(
        x=["null", "float", {"type": "long", "logicalType": "timestamp-millis"}],
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        cores={"type": "map", "values": "string"},
        kids={"type": "array", "items": "Event"},
    )
    leaf = {"x": None, "price": b"\1", "cores": {"1": "a"}, "kids": []}
    rich = Event(x=1, at={"seconds": 5}, price={"value": b"\1"}, cores={1: {}}, kids=[Event()])
    rich.extra.update({"a": [1, {"b": None}]})
    good = {
        "avro": lambda: avro_writer(registry, schema)(leaf | {"x": 0.5, "kids": [leaf]}),
        "protobuf": lambda: write_protobuf(registry, rich),
        "json": lambda: written(registry, "json"),
    }[format]()
    paths = ["x", "price", "at", "cores.1", "extra.a", "kids"]
    decoder = decoder_for(registry, format, [*paths, "@key"])
    damaged = st.builds(
        lambda at, patch, cut: good[:at] + patch + good[at + cut :],
        st.integers(5, len(good)),
        st.binary(max_size=3),
        st.integers(0, 3),
    )
    records = st.binary(max_size=12) | st.binary().map(good[:5].__add__) | damaged | damaged

    @settings(max_examples=150)
    @given(st.lists(records, min_size=5, max_size=20))
    def check(values):
        table = decoder.decode([*values, good])
        unread = [*table.rejections, *table.empty]
        assert len(set(unread)) == len(unread)
        assert len(values) not in unread
        for position in range(len(values) + 1):
            if position in unread:
                assert all(table.columns[path][position] is None for path in paths)
            else:
                assert b"\n" not in (line := table.event(position))
                assert isinstance(json.loads(line, parse_constant=pytest.fail), dict)
        assert len(decoder.decode_keys(values)) == len(values)

    check()


def test_keys_from_serializers_become_plain_values(registry):
    keys = {
        avro_writer(registry, {"type": "string"})("web-7"): "web-7",
        avro_writer(registry, {"type": "long"})(7): 7,
        avro_writer(registry, record(id="int"))({"id": 8}): 8,
        avro_writer(registry, record(a="int", b="string"))({"a": 1, "b": "c"}): '{"a":1,"b":"c"}',
        write_protobuf(registry, find("Second.Inner")(x="web-8")): "web-8",
        written(registry, "json")[:5] + b'"web-9"': "web-9",
    }
    plain = [None, b"", b"web-1", (5).to_bytes(8), (2**24 + 5).to_bytes(8)]
    decoder = decoder_for(registry, "avro", ["x", "@key"])
    for _ in range(2):
        registry.requests.clear()
        assert decoder.decode_keys([*keys, *plain]) == [*keys.values(), *plain]
    assert not registry.requests


def test_keys_cost_nothing_unless_they_are_used(registry):
    keys = [header(1) + b"\2a"]
    assert decoder_for(registry, "avro").decode_keys(keys) is keys
    assert make_decoder(build_settings({"input": {"features": "x"}})).decode_keys(keys) is keys
    assert not registry.requests


@pytest.mark.parametrize("format", FORMATS)
def test_a_sample_gives_its_format_and_its_json(registry, format):
    values = [b"", written(registry, format), b"?", written(registry, format)]
    table = RegistrySettings.model_validate(registry.url)
    assert detect_format(table, "events", values) == format
    lines = sample_as_json(table, "events", format, values)
    assert [line and json.loads(line) for line in lines] == [b"", EVENT, b"", EVENT]


@pytest.mark.parametrize(
    ("format", "module", "extra"),
    [
        ("avro", "fastavro", "avro"),
        ("protobuf", "google.protobuf", "protobuf"),
        ("json", "confluent_kafka.schema_registry", "registry"),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, format, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"pip install '\.\[{extra}\]'"):
        decoder_for("http://127.0.0.1", format)
