"""The [input.registry] table: a Schema Registry."""

from stream_detector.config.values import Section


class RegistrySettings(Section):
    url: str
