"""Records as Confluent's serializers write them, and decoders to read them."""

import json

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from scripts.benchmarks.encodings import BY_TOPIC
from stream_detector.config.load import build_settings
from stream_detector.events.decoders import make_decoder
from stream_detector.events.json_table import JsonDecoder

CONTEXT = SerializationContext("events", MessageField.VALUE)


def decoder_for(registry, format, fields=("x",), topic="events", **client):
    table = {"url": getattr(registry, "url", registry)} | client
    source = {"topic": topic, "features": [fields[0]], "format": format, "registry": table}
    return make_decoder(build_settings({"input": source}), fields)


def record(name="Event", /, **fields):
    members = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def avro_writer(registry, schema):
    schema = Schema(json.dumps(schema), "AVRO")
    write = AvroSerializer(registry.client(), schema, conf=BY_TOPIC)
    return lambda event: write(event, CONTEXT)


def header(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def avro_header(registry, schema, subject="raw", **references):
    """Each of `references` is a type's name, and the subject whose first version defines it."""
    referred = [{"name": name, "subject": of, "version": 1} for name, of in references.items()]
    body = {"schema": json.dumps(schema), "references": referred}
    return header(registry.register(subject, body)["id"])


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message_classes(*files):
    """Finds a class by its full name, among file descriptors in Protobuf's text format."""
    pool = descriptor_pool.DescriptorPool()

    def add(file):
        for name in file.dependency:
            if name.startswith("google/"):
                known = descriptor_pool.Default().FindFileByName(name)
                add(FileDescriptorProto.FromString(known.serialized_pb))
        pool.Add(file)

    for text in files:
        add(text_format.Parse(text, FileDescriptorProto()))
    return lambda name: GetMessageClass(pool.FindMessageTypeByName(name))


def write_protobuf(registry, message):
    return ProtobufSerializer(type(message), registry.client(), BY_TOPIC)(message, CONTEXT)


def assert_same_as_json(table, twins, paths):
    expected = JsonDecoder(paths).decode([json.dumps(twin).encode() for twin in twins])
    assert not table.rejections
    for path in paths:
        assert list(table.columns[path]) == list(expected.columns[path]), path
    assert [json.loads(table.event(i)) for i in range(len(table))] == twins
