"""The cluster, and where in the topic to begin."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainValidator

from stream_detector.config.client import ClientSettings
from stream_detector.config.values import Section, Span, SpanSetting, TopicName

Start = Literal["now", "earliest"] | datetime


def _parse_start(value: object) -> Start:
    if value == "now":
        return "now"
    if value == "earliest":
        return "earliest"
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError('write "now", "earliest" or a time like "2026-11-03T09:00Z"') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _join_addresses(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


class KafkaSettings(Section):
    """The [kafka] table."""

    brokers: Annotated[str, BeforeValidator(_join_addresses)] = "localhost:9092"
    group: TopicName | None = None
    guarantee: Literal["exactly-once", "at-least-once"] = "exactly-once"
    start: Annotated[Start, PlainValidator(_parse_start)] = "now"
    history: SpanSetting = Span(50_000_000, 7 * 86_400)
    client: ClientSettings = ClientSettings()
