import json

import pytest
from google.protobuf import __version__, json_format
from packaging.version import Version

from stream_detector.events.table import Reason
from tests.events.registry.writers import (
    assert_same_as_json,
    decoder_for,
    message_classes,
    varint,
    write_protobuf,
)

CPU = """
name: "cpu.proto" package: "lib" syntax: "proto3"
message_type { name: "Cpu" field { name: "user" number: 1 type: TYPE_FLOAT } }
enum_type { name: "Level" value { name: "LOW" number: 0 } value { name: "HIGH" number: 1 } }
"""
DECIMAL = """
name: "confluent/type/decimal.proto" package: "confluent.type" syntax: "proto3"
message_type {
  name: "Decimal"
  field { name: "value" number: 1 type: TYPE_BYTES }
  field { name: "scale" number: 3 type: TYPE_INT32 }
}
"""
EVENT = """
name: "event.proto" syntax: "proto3"
dependency: ["cpu.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
  "google/protobuf/duration.proto", "google/protobuf/struct.proto", "confluent/type/decimal.proto"]
message_type {
  name: "Event"
  field { name: "x" number: 1 type: TYPE_DOUBLE }
  field { name: "maybe" number: 2 type: TYPE_INT64 proto3_optional: true oneof_index: 0 }
  field { name: "cpu" number: 3 type_name: ".lib.Cpu" }
  field { name: "level" number: 4 type_name: ".lib.Level" }
  field { name: "at" number: 5 type_name: ".google.protobuf.Timestamp" }
  field { name: "wrapped" number: 6 type_name: ".google.protobuf.DoubleValue" }
  field { name: "took" number: 7 type_name: ".google.protobuf.Duration" }
  field { name: "extra" number: 8 type_name: ".google.protobuf.Struct" }
  field { name: "price" number: 9 type_name: ".confluent.type.Decimal" }
  field { name: "cores" number: 10 type_name: ".Event.CoresEntry" label: LABEL_REPEATED }
  field { name: "raw" number: 11 type: TYPE_BYTES }
  field { name: "kids" number: 12 type_name: ".Event" label: LABEL_REPEATED }
  oneof_decl { name: "_maybe" }
  nested_type {
    name: "CoresEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_INT32 }
    field { name: "value" number: 2 type_name: ".lib.Cpu" }
  }
}
message_type {
  name: "Second" field { name: "x" number: 7 type: TYPE_SINT32 }
  nested_type { name: "Inner" field { name: "x" number: 3 type: TYPE_STRING } }
}
"""
SAYS_WHY = Version(__version__) >= Version("7.35")  # of a record that it cannot parse
ZEROS = {"x": 0.0, "level": "LOW", "cores": {}, "raw": "", "kids": []}
find = message_classes(CPU, DECIMAL, EVENT)
Event = find("Event")


def test_values_are_what_json_would_give(registry):
    full = {
        "x": 2.5,
        "maybe": 2**62 + 1,
        "cpu": {"user": 0.1},
        "level": "HIGH",
        "at": "2026-11-03T09:14:07.120000Z",
        "wrapped": 1.5,
        "extra": {"a.b": 1.0, "c": {"d": "text", "e": [True, None]}, "f": None},
        "cores": {"3": {"user": 0.7}},
        "raw": "/wA=",
        "kids": [ZEROS],
    }
    typed = {"took": "-1.250s", "price": {"value": "BNI=", "scale": 2}}
    set_to_zero = {"maybe": 0, "cpu": {"user": 0.0}, "wrapped": 0.0, "level": 9}
    written = [full | typed, {}, set_to_zero]
    twins = [full | {"took": -1.25, "price": 12.34}, ZEROS, ZEROS | set_to_zero]
    values = [write_protobuf(registry, json_format.ParseDict(w, Event())) for w in written]
    paths = [*full.keys() - {"cpu", "extra", "cores"}, *typed, "cpu.user", "cores.3.user"]
    paths += ["extra.a.b", "extra.c.d", "kids.x", "x.y", "at.seconds", "absent", "cpu.absent"]
    assert_same_as_json(decoder_for(registry, "protobuf", paths).decode(values), twins, paths)


def test_a_record_picks_its_message_from_the_schema(registry):
    messages = [Event(x=1.5), find("Second")(x=-2), find("Second.Inner")(x="3"), Event(x=4)]
    values = [write_protobuf(registry, message) for message in messages]
    assert decoder_for(registry, "protobuf").decode(values).columns["x"] == [1.5, -2, "3", 4]


def test_a_field_that_the_writer_lacks_is_missing_and_not_zero(registry):
    old = find("lib.Cpu")(user=1)
    table = decoder_for(registry, "protobuf").decode(
        [write_protobuf(registry, old), write_protobuf(registry, Event())]
    )
    assert table.columns["x"] == [None, 0.0]


def test_an_unset_proto2_field_is_missing(registry):
    text = """name: "old.proto" message_type { name: "Old"
        field { name: "x" number: 1 type: TYPE_INT32 default_value: "5" } }"""
    old = message_classes(text)("Old")
    values = [write_protobuf(registry, message) for message in (old(), old(x=5))]
    assert decoder_for(registry, "protobuf").decode(values).columns["x"] == [None, 5]


def nested(depth):
    data = b""
    for _ in range(depth):
        data = b"\x62" + varint(len(data)) + data
    return b"\0" + data


def test_large_and_deep_records_are_read_up_to_the_limits(registry):
    start = write_protobuf(registry, Event())[:5]
    large = Event(kids=[Event()] * 2000, raw=bytes(500_000), cores={1: {}}, cpu={})
    values = [start + nested(100), write_protobuf(registry, large)]
    table = decoder_for(registry, "protobuf").decode(values)
    assert not table.rejections
    assert table.event(0).count(b"kids") == 101
    assert len(json.loads(table.event(1))["kids"]) == 2000


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", Reason.MALFORMED),
        (b"\2\x08", Reason.MALFORMED),
        (b"\2\1", Reason.MALFORMED),
        (b"\x80\0", Reason.MALFORMED),
        (varint(2**30) + bytes(100_000), Reason.MALFORMED),
        (b"\xff" * 1_000_000, Reason.MALFORMED),
        (b"\0\x5a" + varint(2**31 - 1), Reason.MALFORMED),
        (nested(5000), Reason.TOO_DEEP if SAYS_WHY else Reason.MALFORMED),
        (b"\0" + b"\x62\0" * 100_000, Reason.TOO_LARGE),
    ],
    ids=lambda value: str(value)[:24],
)
def test_hostile_bytes_are_refused(registry, data, reason):
    good = write_protobuf(registry, Event(x=1))
    table = decoder_for(registry, "protobuf").decode([good[:5] + data, good])
    assert {i: fault.reason for i, fault in table.rejections.items()} == {0: reason}
    assert table.columns["x"] == [None, 1]
