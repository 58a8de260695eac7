"""Chooses the decoder for a topic's format."""

from collections.abc import Iterable

from stream_detector.config import Settings
from stream_detector.events.extract import wanted_fields
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.table import Decoder


def make_decoder(settings: Settings, extra_fields: Iterable[str] = ()) -> Decoder:
    return JsonDecoder([*wanted_fields(settings), *extra_fields])
