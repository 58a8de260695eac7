"""The optional libraries that each format needs."""

from importlib import import_module

from stream_detector.errors import UserError

_CLIENT = "confluent_kafka.schema_registry"
_NEEDS = {
    "json": ("JSON through a Schema Registry", "registry", [_CLIENT]),
    "avro": ("Avro", "avro", [_CLIENT, "fastavro"]),
    "protobuf": ("Protobuf", "protobuf", [_CLIENT, "google.protobuf"]),
    "otlp": ("OTLP in Protobuf", "otlp", ["opentelemetry.proto.metrics.v1.metrics_pb2"]),
}


class MissingExtraError(UserError):
    """A format's optional library is not installed."""


def require(format: str) -> None:
    subject, extra, modules = _NEEDS[format]
    try:
        for module in modules:
            import_module(module)
    except ImportError:
        raise MissingExtraError(install_advice(subject, extra)) from None


def install_advice(subject: str, extra: str) -> str:
    return (
        f'{subject} needs the "{extra}" extra. '
        f"In a checkout of stream-detector, run: pip install '.[{extra}]'"
    )
