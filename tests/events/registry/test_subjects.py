"""Which schema an id stands for, and what happens when the login may not read it."""

import pytest

from stream_detector.errors import UserError
from stream_detector.events.table import Reason
from tests.events.registry.writers import avro_header, decoder_for, header, record

NO_SUCH_SCHEMA = 404, {"error_code": 40403}


def one(registry, subject, name="Event"):
    return avro_header(registry, record(name, x="int"), subject) + b"\2"


def test_an_id_is_looked_up_in_the_context_of_the_topics_subject(registry):
    others = avro_header(registry, record(y="int"), "other-value")
    key = avro_header(registry, "int", ":.keys:events-key") + b"\x0e"
    value = one(registry, ":.team:events-value")
    assert others == key[:5] == value[:5]
    decoder = decoder_for(registry, "avro", ["x", "@key"])
    assert decoder.decode([value]).columns["x"] == [1]
    assert decoder.decode_keys([key]) == [7]


def test_a_reference_is_in_its_schemas_context_unless_it_names_one(registry):
    avro_header(registry, record("Near", wrong="int"), "near")
    avro_header(registry, record("Near", v="int"), ":.team:near")
    avro_header(registry, record("Unit", v="int"), ":.shared:unit")
    avro_header(registry, record("Far", unit="Unit"), ":.shared:far", Unit="unit")
    references = {"Near": "near", "Far": ":.shared:far"}
    start = avro_header(registry, record(a="Near", b="Far"), ":.team:events-value", **references)
    table = decoder_for(registry, "avro").decode([start + b"\2\4"])
    assert table.event(0) == b'{"a":{"v":1},"b":{"unit":{"v":2}}}'


def test_a_flood_of_unknown_ids_loses_no_event_in_a_context(registry):
    one(registry, "other-value")
    good = [one(registry, ":.team:events-value", name) for name in "AB"][-1]
    table = decoder_for(registry, "avro").decode([*map(header, range(100, 200)), good])
    assert sorted(table.rejections) == list(range(100))


@pytest.mark.parametrize("answer", [NO_SUCH_SCHEMA, (403, {"error_code": 40301})], ids=str)
def test_subjects_need_not_be_named_after_the_topic(registry, answer):
    value = one(registry, "com.example.Event")
    registry.override = lambda path: answer if "subject=" in registry.requests[-1] else None
    assert decoder_for(registry, "avro").decode([value]).columns["x"] == [1]


@pytest.mark.parametrize("proof", ["an earlier batch", "the same batch", "the topic's subject"])
def test_a_forbidden_id_rejects_only_its_records(registry, proof):
    subject = "events-value" if proof == "the topic's subject" else "com.example.Event"
    good, secret = one(registry, subject), one(registry, "payroll-value", "Pay")
    registry.readable = {subject}
    decoder = decoder_for(registry, "avro")
    if proof == "an earlier batch":
        decoder.decode([good])
    table = decoder.decode([secret, secret, header(99), *[good] * (proof == "the same batch")])
    assert sorted(table.rejections) == [0, 1, 2]
    assert table.rejections[0].reason is Reason.UNKNOWN_SCHEMA
    assert "refuses schema 2" in table.rejections[0].detail
    assert decoder.decode([good, secret]).columns["x"] == [1, None]


@pytest.mark.parametrize("has_worked", [False, True])
def test_a_login_that_can_read_nothing_is_an_error_and_rejects_nothing(registry, has_worked):
    old, new = one(registry, "events-value"), one(registry, "events-value", "New")
    decoder = decoder_for(registry, "avro")
    if has_worked:
        decoder.decode([old])
    registry.readable = set()
    with pytest.raises(UserError, match=r"HTTP 403.*read the topic's subjects"):
        decoder.decode([old, new])
    registry.readable = None
    assert decoder.decode([old, new]).columns["x"] == [1, 1]


def test_a_login_that_cannot_read_what_every_schema_refers_to_is_an_error(registry):
    avro_header(registry, record("Unit", v="int"), "unit")
    start = avro_header(registry, record(x="Unit"), "events-value", Unit="unit")
    registry.readable = {"events-value"}
    with pytest.raises(UserError, match="HTTP 403"):
        decoder_for(registry, "avro").decode([start + b"\2"])


def test_a_passing_refusal_rejects_nothing(registry):
    value = one(registry, "events-value")
    registry.override = lambda path: (403, b"<html>") if len(registry.requests) <= 2 else None
    assert decoder_for(registry, "avro").decode([value]).columns["x"] == [1]


def test_a_key_with_a_forbidden_id_stays_as_it_is_with_a_warning(registry, caplog):
    one(registry, "events-value")
    registry.readable = {"events-value"}
    keys = [(5).to_bytes(8), (2**40).to_bytes(8)]
    assert decoder_for(registry, "avro", ["x", "@key"]).decode_keys(keys) == keys
    assert caplog.text.count("read as plain bytes") == 1
