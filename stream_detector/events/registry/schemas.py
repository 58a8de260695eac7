"""A decoder for each schema id, with few requests even when the ids are rubbish."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from stream_detector.errors import TryAgainError, UserError
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.registry.client import Definition, NoSuchSchemaError, Registry
from stream_detector.events.registry.extras import MissingExtraError, require
from stream_detector.events.registry.objects import decode_objects
from stream_detector.events.table import Reason, Rejection, Table

MAX_SCHEMAS = 1000
# After this many unknown ids in one batch, the rest are checked against a list of all ids.
MISSES_BEFORE_LISTING = 8
# "No such schema" soon goes stale: the id may be the next one to be given out.
ABSENCE_SECONDS = 1.0
# A call that has spent this long on requests hands control back, and keeps what it has learned.
PATIENCE_SECONDS = 2.0

Decode = Callable[[Sequence[bytes]], Table | Rejection]


class LoadedSchema(NamedTuple):
    """A schema's format, and what decodes its records or rejects them all."""

    format: str
    decode: Decode


class Schemas:
    """A cache of schemas by id, which fetches those that it lacks."""

    def __init__(
        self,
        registry: Registry,
        fields: Sequence[str],
        *,
        for_keys: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._registry, self.fields, self._for_keys = registry, fields, for_keys
        self._clock = clock
        self._known: dict[int, LoadedSchema] = {}  # the least recently used first
        self._absent: set[int] = set()
        self._absent_since = clock()
        self._interrupted = False

    def find(self, uses: Counter[int]) -> dict[int, LoadedSchema]:
        """The schemas that exist, among the ids that one batch uses."""
        started = self._clock()
        if not self._interrupted and started - self._absent_since > ABSENCE_SECONDS:
            self._absent, self._absent_since = set(), started
        self._interrupted = True
        misses = 0
        for schema_id, _ in uses.most_common():
            if schema_id in self._known or schema_id in self._absent:
                continue
            if self._clock() - started > PATIENCE_SECONDS:
                raise TryAgainError(f"Still fetching schemas from {self._registry.name}.")
            try:
                self._known[schema_id] = self._load(schema_id)
            except NoSuchSchemaError:
                self._absent.add(schema_id)
                misses += 1
                if misses == MISSES_BEFORE_LISTING:
                    self._rule_out(set(uses))
        self._interrupted = False
        found = {i: self._known.pop(i) for i in uses if i in self._known}
        self._known |= found
        while len(self._known) > MAX_SCHEMAS:
            del self._known[next(iter(self._known))]
        return found

    def _rule_out(self, ids: set[int]) -> None:
        listed = self._registry.all_ids()
        if listed and listed >= self._known.keys():  # or the list is evidently partial
            self._absent |= ids - listed

    def _load(self, schema_id: int) -> LoadedSchema:
        definition = self._registry.definition(schema_id)
        try:
            return LoadedSchema(definition.format, self._build(definition))
        except MissingExtraError as error:  # the topic's own format was checked at the start
            rejection = Rejection(Reason.MALFORMED, str(error))
            return LoadedSchema(definition.format, lambda values: rejection)
        except Exception as error:
            raise UserError(
                f"Cannot use schema {schema_id} of {self._registry.name}: {error!s:.300}"
            ) from None

    def _build(self, definition: Definition) -> Decode:
        require(definition.format)
        if definition.format == "avro":
            from stream_detector.events.registry.avro import AvroCodec

            return partial(decode_objects, AvroCodec(definition, self._for_keys), self.fields)
        if definition.format == "protobuf":
            from stream_detector.events.registry.protobuf import ProtobufDecoder

            return ProtobufDecoder(definition, self.fields).decode
        return JsonDecoder(self.fields).decode
