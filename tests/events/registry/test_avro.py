import struct
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from stream_detector.events.table import MAX_EVENT_BYTES, Reason
from tests.events.registry.writers import (
    assert_same_as_json,
    avro_header,
    avro_writer,
    decoder_for,
    record,
    varint,
)

MOMENT = datetime(2026, 11, 3, 9, 14, 7, 120_000, UTC)
NODE = record("Node", next=["null", "Node"])


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("kind", "value", "twin"),
    [
        ("double", 0.1, 0.1),
        ("float", 0.1, 0.1),
        ("float", float("nan"), None),
        ("long", 2**62 + 1, 2**62 + 1),
        ("boolean", True, True),
        ("string", "é\n", "é\n"),
        ("bytes", b"\xff\0", "/wA="),
        ({"type": "fixed", "name": "Two", "size": 2}, b"\xff\0", "/wA="),
        ({"type": "enum", "name": "Level", "symbols": ["LOW", "HIGH"]}, "HIGH", "HIGH"),
        (["null", "double"], None, None),
        (["null", "string", "double"], 2.5, 2.5),
        (array(record("Item", a="int")), [{"a": 1}], [{"a": 1}]),
        (array("null"), [None, None], [None, None]),
        (logical("long", "timestamp-millis"), MOMENT, "2026-11-03T09:14:07.120000Z"),
        (["null", logical("long", "timestamp-micros")], MOMENT, "2026-11-03T09:14:07.120000Z"),
        (logical("long", "timestamp-nanos"), 1_500_000_000, "1970-01-01T00:00:01.500000Z"),
        (logical("long", "local-timestamp-millis"), 1000, "1970-01-01T00:00:01.000000"),
        (logical("long", "timestamp-micros"), 2**63 - 1, 2**63 - 1),
        (
            logical("long", "timestamp-micros"),
            -62_135_596_800 * 10**6,
            "0001-01-01T00:00:00.000000Z",
        ),
        (logical("long", "timestamp-millis"), 253_402_300_799_999, "9999-12-31T23:59:59.999000Z"),
        (logical("int", "date"), date(2026, 11, 3), "2026-11-03"),
        (logical("int", "time-millis"), 1500, 1500),
        (logical("string", "uuid"), UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-12.34"), -12.34),
        (
            logical("fixed", "decimal", name="D", size=8, precision=18),
            Decimal(10**17 + 1),
            10**17 + 1,
        ),
    ],
)
def test_a_value_is_what_json_would_give(registry, kind, value, twin):
    written = avro_writer(registry, record(x=kind))({"x": value})
    assert_same_as_json(decoder_for(registry, "avro").decode([written]), [{"x": twin}], ["x"])


def test_paths_go_through_records_unions_and_maps(registry):
    cpu = record("Cpu", user="double")
    tags = {"type": "map", "values": ["string", {"type": "map", "values": "int"}]}
    write = avro_writer(registry, record(cpu=["null", "int", cpu], tags=tags))
    events = [
        {"cpu": {"user": 0.5}, "tags": {"k8s.pod": "a", "env": "prod"}},
        {"cpu": None, "tags": {"k8s": {"pod": 7}}},
        {"cpu": 3, "tags": {}},
    ]
    paths = ["cpu.user", "tags.env", "tags.k8s.pod", "cpu.user.more", "absent", "absent.too"]
    table = decoder_for(registry, "avro", paths).decode(list(map(write, events)))
    assert table.columns["tags.k8s.pod"] == ["a", 7, None]
    assert_same_as_json(table, events, paths)


def test_a_column_may_mix_types(registry):
    start = avro_header(registry, record(x=["null", "float", logical("long", "timestamp-micros")]))
    data = [b"\0", b"\2" + struct.pack("<f", 0.1), b"\4\0", b"\4" + varint(2**63)]
    table = decoder_for(registry, "avro").decode([start + each for each in data])
    twins = [{"x": x} for x in (None, 0.1, "1970-01-01T00:00:00.000000Z", 2**62)]
    assert_same_as_json(table, twins, ["x"])


def test_each_record_is_read_with_its_own_schema(registry):
    old = avro_writer(registry, record(x="int", gone="string"))
    new = avro_writer(registry, record(added="double", x="double"))
    events = [{"x": i, "gone": "a"} if i % 3 else {"added": 1.5, "x": i / 2} for i in range(9000)]
    values = [(old if "gone" in event else new)(event) for event in events]
    paths = ["x", "gone", "added"]
    assert_same_as_json(decoder_for(registry, "avro", paths).decode(values), events, paths)


def test_references_are_followed_even_when_two_share_one(registry):
    avro_header(registry, record("Unit", v="float") | {"namespace": "a"}, "unit")
    unit = {"a.Unit": "unit"}
    avro_header(registry, record("Left", u="Unit") | {"namespace": "a"}, "left", **unit)
    avro_header(registry, record("b.Right", u=array("a.Unit")), "right", **unit)
    sides = {"a.Left": "left", "b.Right": "right"}
    start = avro_header(registry, record(left="a.Left", right="b.Right"), **sides)
    value = start + struct.pack("<fBfB", 0.1, 2, 0.2, 0)
    event = {"left": {"u": {"v": 0.1}}, "right": {"u": [{"v": 0.2}]}}
    table = decoder_for(registry, "avro", ["left.u.v"]).decode([value])
    assert_same_as_json(table, [event], ["left.u.v"])


def test_a_topic_may_hold_several_types_of_record(registry):
    start = avro_header(registry, [record("A", x="int"), record("B", y="int"), "string"])
    table = decoder_for(registry, "avro").decode([start + b for b in (b"\0\2", b"\2\2", b"\4\0")])
    assert table.columns["x"] == [1, None, None]
    assert {i: fault.reason for i, fault in table.rejections.items()} == {2: Reason.NOT_AN_OBJECT}


def test_a_wrong_default_does_not_make_a_schema_unreadable(registry):
    schema = record(x="double")
    schema["fields"][0]["default"] = None
    value = avro_header(registry, schema) + struct.pack("<d", 2.5)
    assert decoder_for(registry, "avro").decode([value]).columns["x"] == [2.5]


def test_nesting_is_read_up_to_the_limit(registry):
    start = avro_header(registry, NODE)
    values = [start + b"\2" * (depth - 1) + b"\0" for depth in (60, 300)]
    table = decoder_for(registry, "avro").decode(values)
    assert table.event(0).count(b"{") == 60
    assert list(table.rejections) == [1]


@pytest.mark.parametrize(
    ("kind", "data", "reason"),
    [
        ("string", varint(2**62) + b"a", Reason.MALFORMED),
        ("bytes", varint(2**34) + b"a", Reason.MALFORMED),
        ("string", b"\1a", Reason.MALFORMED),
        ("long", b"\xff" * 100_000, Reason.MALFORMED),
        ("int", b"\2\2", Reason.MALFORMED),
        ("double", b"\0\0\0", Reason.MALFORMED),
        (["null", "int"], b"\x08", Reason.MALFORMED),
        (["int", "null"], varint(2**40 + 1), Reason.MALFORMED),
        (array("boolean"), varint(2**62), Reason.MALFORMED),
        (array("double"), varint(2**62), Reason.MALFORMED),
        (array(["null"]), varint(2**62), Reason.MALFORMED),
        ({"type": "map", "values": "null"}, varint(2**62), Reason.MALFORMED),
        (array("null"), varint(2**62), Reason.MALFORMED),
        (array("null"), varint(2**24), Reason.TOO_LARGE),
        (array(record("Empty")), varint(2**24), Reason.TOO_LARGE),
        (
            array(["null", record("Item", a="int")]),
            varint(2**19) + bytes(2**18 + 1),
            Reason.TOO_LARGE,
        ),
        (NODE, b"\2" * 1_000_000, Reason.TOO_DEEP),
        (record("Loop", again="Loop"), b"", Reason.TOO_DEEP),
        (record("Tree", kids=array("Tree")), b"\2" * 1_000_000, Reason.TOO_DEEP),
        (record("Tree", kids=array("Tree")), b"\2" * 200 + b"\0" * 201, Reason.TOO_DEEP),
        ("bytes", varint(2 * MAX_EVENT_BYTES) + bytes(MAX_EVENT_BYTES), Reason.TOO_LARGE),
    ],
    ids=lambda value: str(value)[:24],
)
def test_hostile_bytes_are_refused_in_little_memory(registry, kind, data, reason):
    value = avro_header(registry, record(x=kind)) + data
    decoder = decoder_for(registry, "avro")
    decoder.decode([value[:5]])
    tracemalloc.start()
    try:
        table = decoder.decode([value])
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_EVENT_BYTES
    finally:
        tracemalloc.stop()
    assert table.rejections[0].reason is reason
    assert table.columns["x"] == [None]
