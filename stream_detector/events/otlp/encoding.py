"""What differs between OTLP's two encodings."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple


class MalformedError(Exception):
    """A record is not OTLP metrics. The message says why."""


class Encoding(NamedTuple):
    """Gives messages that have the members of Protobuf's. Raises MalformedError for bad bytes."""

    parse: Callable[[bytes], Any]  # a record, into an export request
    # Attributes repeat in every export, so they are parsed only when their bytes are new.
    attribute_bytes: Callable[[Any], Hashable]  # of a message's `attributes`
    parse_attributes: Callable[[Any], Iterable[Any]]  # those bytes, into keys and values
