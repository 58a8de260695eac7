"""A Schema Registry on loopback, and Confluent's serializers for flat events."""

import base64
import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import SSLContext
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

Event = Mapping[str, Any]
Answer = tuple[int, Any]

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
_FORBIDDEN = 403, {"error_code": 403, "message": "Forbidden"}
_PLACE = "subject", "version", "id"
_AVRO_TYPES = {str: "string", float: "double", int: "long", bool: "boolean"}
_JSON_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean"}
_PROTOBUF_TYPES = {
    str: FieldDescriptorProto.TYPE_STRING,
    float: FieldDescriptorProto.TYPE_DOUBLE,
    int: FieldDescriptorProto.TYPE_INT64,
    bool: FieldDescriptorProto.TYPE_BOOL,
}


class LoopbackRegistry:
    """As much of Confluent's REST interface as serializers and readers use, with contexts."""

    def __init__(self) -> None:
        self.url = ""
        self.requests: list[str] = []
        self.login: str | None = None  # "user:password", to require it
        self.override: Callable[[str], Answer | None] = lambda path: None  # to play an outage
        self.readable: set[str] | None = None  # subjects; all else gets a 403, as from Redpanda
        self.give: Callable[[dict[str, Any], bool], Answer] = _give  # to play another registry
        self._schemas: dict[str, list[dict[str, Any]]] = {"": []}  # by context
        self._subjects: dict[str, list[int]] = {}

    def client(self) -> SchemaRegistryClient:
        return SchemaRegistryClient({"url": self.url})

    def register(self, subject: str, schema: dict[str, Any]) -> dict[str, Any]:
        schema = {name: value for name, value in schema.items() if value}
        schemas = self._schemas.setdefault(_context(subject), [])
        if schema not in schemas:
            schemas.append(schema)
        schema_id, ids = schemas.index(schema) + 1, self._subjects.setdefault(subject, [])
        if schema_id not in ids:
            ids.append(schema_id)
        return self._versions(subject)[ids.index(schema_id)]

    def answer(self, target: str, authorization: str | None, body: bytes) -> Answer:
        self.requests.append(target)
        url = urlsplit(target)
        if overridden := self.override(url.path):
            return overridden
        if (
            self.login
            and authorization != f"Basic {base64.b64encode(self.login.encode()).decode()}"
        ):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        query = dict(parse_qsl(url.query))
        serialized = query.get("format") == "serialized"
        match [unquote(part) for part in url.path.split("/")[1:]]:
            case ["subjects", subject] | ["subjects", subject, "versions"] if body:
                return 200, self.register(subject, json.loads(body))
            case ["subjects", subject, "versions", version]:
                versions = self._versions(subject)
                if not self._may_read(subject):
                    return _FORBIDDEN
                if not versions or (version != "latest" and int(version) > len(versions)):
                    return 404, {"error_code": 40402, "message": "Version not found"}
                place = -1 if version == "latest" else int(version) - 1
                return self.give(versions[place], serialized)
            case ["schemas", "ids", schema_id, *listed]:
                uses = self._uses(int(schema_id), query.get("subject", ""))
                if not self._may_read(*(use["subject"] for use in uses)):
                    return _FORBIDDEN
                if not uses:
                    return 404, {"error_code": 40403, "message": "Schema not found"}
                if listed:
                    return 200, [{name: use[name] for name in _PLACE[:2]} for use in uses]
                schema = {name: value for name, value in uses[0].items() if name not in _PLACE}
                return self.give(schema, serialized)
            case ["schemas"]:
                everywhere = query.get("subjectPrefix") == ":*:"
                subjects = [s for s in self._subjects if everywhere or not _context(s)]
                versions = self._versions(*filter(self._may_read, subjects))
                return 200, versions[int(query["offset"]) :][: int(query["limit"])]
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _may_read(self, *subjects: str) -> bool:
        return self.readable is None or not self.readable.isdisjoint(subjects)

    def _uses(self, schema_id: int, subject: str) -> list[dict[str, Any]]:
        """Those of the first context in which the subject has this id, or else of the default."""
        uses = [use for use in self._versions(*self._subjects) if use["id"] == schema_id]
        having = {use["subject"] for use in uses}
        context = next((each for each in self._schemas if each + subject in having), "")
        return [use for use in uses if _context(use["subject"]) == context]

    def _versions(self, *subjects: str) -> list[dict[str, Any]]:
        return [
            self._schemas[_context(subject)][schema_id - 1]
            | {"subject": subject, "version": version, "id": schema_id}
            for subject in subjects
            for version, schema_id in enumerate(self._subjects.get(subject, []), 1)
        ]


def _context(subject: str) -> str:
    qualified = re.match(r":\.\w+:", subject)
    return qualified[0] if qualified else ""


def _give(schema: dict[str, Any], serialized: bool) -> Answer:
    """Confluent's gives Protobuf as source text, unless it is asked for a descriptor."""
    if schema.get("schemaType") == "PROTOBUF" and not serialized:
        return 200, schema | {"schema": 'syntax = "proto3";'}
    return 200, schema


@contextmanager
def loopback_registry(tls: SSLContext | None = None) -> Iterator[LoopbackRegistry]:
    registry = LoopbackRegistry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, answer = registry.answer(self.path, self.headers["Authorization"], body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        registry.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()


def serializer(
    format: str, registry: LoopbackRegistry, topic: str, example: Event
) -> Callable[[Event], bytes]:
    """Confluent's serializer, for events that have the fields and types of `example`."""
    client, context = registry.client(), SerializationContext(topic, MessageField.VALUE)
    if format == "protobuf":
        message = _message_class(example)
        write_message = ProtobufSerializer(message, client, BY_TOPIC)
        return lambda event: write_message(message(**event), context)
    if format == "avro":
        write = AvroSerializer(client, _avro_schema(example), conf=BY_TOPIC)
    else:
        write = JSONSerializer(_json_schema(example), client, conf=BY_TOPIC | {"validate": False})
    return lambda event: write(event, context)


def deserializer(
    format: str, registry: LoopbackRegistry, topic: str, example: Event
) -> Callable[[bytes], Any]:
    """Confluent's deserializer, set up to do the least: Protobuf's needs no registry."""
    context = SerializationContext(topic, MessageField.VALUE)
    if format == "protobuf":
        read = ProtobufDeserializer(_message_class(example), BY_TOPIC)
    elif format == "avro":
        read = AvroDeserializer(registry.client(), conf=BY_TOPIC)
    else:
        read = JSONDeserializer(_json_schema(example), conf=BY_TOPIC | {"validate": False})
    return lambda value: read(value, context)


def _avro_schema(example: Event) -> str:
    fields = [{"name": name, "type": _AVRO_TYPES[type(value)]} for name, value in example.items()]
    return json.dumps({"type": "record", "name": "Event", "fields": fields})


def _json_schema(example: Event) -> str:
    members = {name: {"type": _JSON_TYPES[type(value)]} for name, value in example.items()}
    return json.dumps({"title": "Event", "type": "object", "properties": members})


def _message_class(example: Event) -> Any:
    file = FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name="Event")
    for number, (name, value) in enumerate(example.items(), 1):
        optional = FieldDescriptorProto.LABEL_OPTIONAL
        message.field.add(
            name=name, number=number, type=_PROTOBUF_TYPES[type(value)], label=optional
        )
    descriptor = DescriptorPool().AddSerializedFile(file.SerializeToString())
    return GetMessageClass(descriptor.message_types_by_name["Event"])
