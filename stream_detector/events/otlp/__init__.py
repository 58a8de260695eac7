"""OpenTelemetry's metrics: OTLP export requests, in JSON or Protobuf, with no registry.

Each encoding parses a record into messages with the same members, which `points` flattens.
"""

from stream_detector.events.otlp.decoder import OtlpDecoder
from stream_detector.events.otlp.sniffing import is_otlp

__all__ = ["OtlpDecoder", "is_otlp"]
