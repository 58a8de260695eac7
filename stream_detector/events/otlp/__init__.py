"""OpenTelemetry's metrics: OTLP export requests, in JSON or Protobuf, with no registry."""

from stream_detector.events.otlp.sniffing import is_otlp

__all__ = ["is_otlp"]
