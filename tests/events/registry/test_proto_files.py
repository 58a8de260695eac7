"""Protobuf schemas as each registry gives them, and the files that all of them leave out."""

import json
import subprocess
import sys
from base64 import b64encode

import pytest
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stream_detector.errors import TryAgainError, UserError
from tests.conftest import ROOT
from tests.events.registry.writers import decoder_for, header

CPU = 'syntax = "proto3"; package lib; message Cpu { sint32 user = 1; }'
EVENT = """syntax = "proto3";
import "lib/cpu.proto";
import "google/protobuf/duration.proto";
import "google/type/money.proto";  // not google/type/cash.proto
import "confluent/type/decimal.proto";
message Event {
  optional int32 x = 1;
  lib.Cpu cpu = 2;
  google.protobuf.Duration took = 3;
  google.type.Money cost = 4;
  confluent.type.Decimal price = 5;
  map<string, int32> cores = 6;
}"""
# The index of the message, then each field.
RECORD = bytes.fromhex("00 0800 12020804 1a020803 22021009 2a050a017d1801 32050a01611005")
READ = {
    "x": 0,
    "cpu": {"user": 2},
    "took": 3.0,
    "cost": {"currency_code": "", "units": 9, "nanos": 0},
    "price": 12.5,
    "cores": {"a": 5},
}


def register(registry, text, subject="events-value", references=()):
    referred = [{"name": name, "subject": name, "version": 1} for name in references]
    body = {"schemaType": "PROTOBUF", "schema": text, "references": referred}
    return header(registry.register(subject, body)["id"])


def descriptor(fields, imports=()):
    text = f'syntax: "proto3" dependency: {list(imports)} message_type {{ name: "E" {fields} }}'
    return b64encode(text_format.Parse(text, FileDescriptorProto()).SerializeToString()).decode()


def as_registered(schema, serialized):
    return 200, schema


def apicurio(schema, serialized):
    """By id it ignores the format. By subject it gives a descriptor's bytes, without base64."""
    return 200, schema | (
        {"schema": "\n\tcpu.proto\ufffd"} if serialized and "id" in schema else {}
    )


def karapace(schema, serialized):
    """By subject it ignores the format. By id it fails on a schema that has references."""
    return (500, {"error_code": 500}) if serialized and "id" not in schema else (200, schema)


@pytest.mark.parametrize("give", [apicurio, karapace])
def test_source_is_compiled_where_there_is_no_descriptor(registry, give):
    registry.give = give
    register(registry, CPU, "lib/cpu.proto")
    start = register(registry, EVENT, references=["lib/cpu.proto"])
    assert json.loads(decoder_for(registry, "protobuf").decode([start + RECORD]).event(0)) == READ


@pytest.mark.parametrize(
    ("source", "field", "data", "read"),
    [
        ("optional int32", "type: TYPE_INT32 proto3_optional: true", b"", None),
        ("map<string, int32>", 'type_name: "map<string, int32>"', b"\n\5\n\1a\x10\5", {"a": 5}),
        ("E", 'type_name: "E"', b"\n\0", {}),
    ],
)
def test_karapaces_descriptors_are_read_or_replaced(registry, source, field, data, read):
    written = descriptor(f'field {{ name: "x" number: 1 label: LABEL_OPTIONAL {field} }}')
    registry.give = lambda schema, serialized: (
        200,
        schema | {"schema": written} if serialized else schema,
    )
    start = register(registry, f'syntax = "proto3"; message E {{ {source} x = 1; }}')
    table = decoder_for(registry, "protobuf").decode([start + b"\0" + data])
    assert (table.columns["x"], table.rejections) == ([read], {})


def test_apicurio_gives_back_the_descriptor_that_python_registered(registry):
    registry.give = apicurio
    start = register(registry, descriptor('field { name: "x" number: 1 type: TYPE_INT32 }'))
    assert decoder_for(registry, "protobuf").decode([start + b"\0\x08\7"]).columns["x"] == [7]


def test_an_outage_between_two_requests_is_still_an_outage(registry):
    registry.give = lambda schema, serialized: (503, b"away") if serialized else (200, schema)
    with pytest.raises(TryAgainError, match="HTTP 503"):
        decoder_for(registry, "protobuf").decode([register(registry, CPU) + b"\0"])


@pytest.mark.parametrize("name", ["confluent/type/decimal.proto", "confluent/types/decimal.proto"])
def test_decimal_is_read_under_either_name(registry, name):
    field = 'field { name: "x" number: 1 type_name: ".confluent.type.Decimal" }'
    value = register(registry, descriptor(field, [name])) + bytes.fromhex("00 0a05 0a017d 1801")
    assert decoder_for(registry, "protobuf").decode([value]).columns["x"] == [12.5]


def test_built_in_files_are_found_by_a_process_that_has_loaded_no_serializer(registry):
    types = ["date", "decimal", "interval", "localized_text", "money", "phone_number"]
    imports = [f"google/type/{name}.proto" for name in types]
    imports += ["google/protobuf/field_mask.proto", "google/rpc/status.proto"]
    imports += ["confluent/meta.proto", "confluent/type/decimal.proto"]
    field = 'field { name: "x" number: 1 type_name: ".google.type.Decimal" }'
    value = register(registry, descriptor(field, imports)) + b"\0\n\5\n\x031.5"
    program = f"""
from stream_detector.config.client import RegistrySettings
from stream_detector.events.decoders import sample_as_json
settings = RegistrySettings.model_validate("{registry.url}")
print(sample_as_json(settings, "events", "protobuf", [{value!r}])[0].decode())"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)
    assert json.loads(printed) == {"x": {"value": "1.5"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (descriptor("", ["google/type/cash.proto"]), 'imports "google/type/cash.proto"'),
        ('syntax = "proto3"; import "own.proto";', "does not compile: own.proto: File not found"),
        ("message {", "does not compile: .*Expected message name"),
    ],
)
def test_a_schema_that_cannot_be_used_is_named_with_the_reason(registry, text, message):
    registry.give = as_registered
    with pytest.raises(UserError, match=f"Cannot use schema 1 .*{message}"):
        decoder_for(registry, "protobuf").decode([register(registry, text) + b"\0"])


def test_a_missing_compiler_gives_the_install_command(registry, monkeypatch):
    registry.give = as_registered
    monkeypatch.setitem(sys.modules, "grpc_tools", None)
    with pytest.raises(UserError, match=r"compiled.*pip install '\.\[protobuf\]'"):
        decoder_for(registry, "protobuf").decode([register(registry, CPU) + b"\0"])
