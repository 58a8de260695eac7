"""Chooses the decoder for a topic's format."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from stream_detector.config import Settings
from stream_detector.config.client import RegistrySettings
from stream_detector.config.input import RECORD_KEY
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.otlp import OtlpDecoder
from stream_detector.events.plan import FieldPlan, plan_fields
from stream_detector.events.registry.extras import require
from stream_detector.events.reshaping import ReshapingDecoder
from stream_detector.events.table import Decoder

if TYPE_CHECKING:
    from stream_detector.events.registry.decoder import RegistryDecoder


def make_decoder(settings: Settings, extra_fields: Iterable[str] = ()) -> Decoder:
    source, plan = settings.input, plan_fields(settings, extra_fields)
    if source.registry is None:
        return plain_decoder(plan)
    fields = [each for each in plan.fields if each == RECORD_KEY or not source.reshapes]
    decoder = _registry_decoder(source.registry, source.topic, source.format, fields)
    return ReshapingDecoder(plan, decoder) if source.reshapes else decoder


def plain_decoder(plan: FieldPlan) -> Decoder:
    """For records that need no registry, on a topic or in a file of JSON."""
    if plan.input.format == "otlp":
        return OtlpDecoder(plan)
    if plan.input.reshapes:
        return ReshapingDecoder(plan)
    return JsonDecoder(plan.fields, plan.numbers_only)


def detect_format(registry: RegistrySettings, topic: str, values: Sequence[bytes]) -> str:
    """The `input.format` that suits most of these records."""
    return _registry_decoder(registry, topic, "json", []).commonest_format(values)


def sample_as_json(
    registry: RegistrySettings, topic: str, format: str, values: Sequence[bytes]
) -> list[bytes]:
    """Each record as one line of JSON, or as b"" if it is empty or cannot be decoded."""
    table = _registry_decoder(registry, topic, format, []).decode(values)
    decoded = set(table.decoded_positions())
    return [table.event(i) if i in decoded else b"" for i in range(len(table))]


def _registry_decoder(
    registry: RegistrySettings, topic: str | None, format: str, fields: list[str]
) -> "RegistryDecoder":
    require(format)
    from stream_detector.events.registry.decoder import RegistryDecoder

    return RegistryDecoder(registry, topic, format, fields)
