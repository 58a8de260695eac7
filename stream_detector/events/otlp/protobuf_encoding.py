"""OTLP's Protobuf, by the definitions in OpenTelemetry's package. Needs the "otlp" extra."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from stream_detector.events.otlp.encoding import Encoding, MalformedError


def _request_class() -> Any:
    """The package's own, but with each attribute left as bytes, which is the same on the wire."""
    pool = DescriptorPool()
    for module in (common_pb2, resource_pb2, metrics_pb2):
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for message in file.message_type for field in message.field):
            if field.name == "attributes":
                field.type = FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")
        pool.Add(file)
    # An export request has the same one field, and is defined beside the gRPC service.
    return GetMessageClass(pool.FindMessageTypeByName(metrics_pb2.MetricsData.DESCRIPTOR.full_name))


_Request = _request_class()


def _parse(message_class: Any, value: bytes) -> Any:
    try:
        return message_class.FromString(value)
    except DecodeError:
        raise MalformedError("its Protobuf is corrupt, cut short or of another type") from None


def _parse_attributes(pairs: Iterable[bytes]) -> list[Any]:
    return [_parse(common_pb2.KeyValue, pair) for pair in pairs]


PROTOBUF = Encoding(
    lambda value: _parse(_Request, value), lambda pairs: tuple(pairs[:]), _parse_attributes
)
