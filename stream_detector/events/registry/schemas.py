"""A decoder for each schema id, with few requests even when the ids are rubbish."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from stream_detector.errors import TryAgainError, UserError
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.registry.client import ForbiddenError, UnavailableError
from stream_detector.events.registry.definitions import Definition, Definitions, Part
from stream_detector.events.registry.extras import MissingExtraError, require
from stream_detector.events.registry.objects import decode_objects
from stream_detector.events.table import Reason, Rejection, Table

log = logging.getLogger(__name__)

MAX_SCHEMAS = 1000
# After this many unknown ids in one batch, the rest are checked against a list of all ids.
MISSES_BEFORE_LISTING = 8
# "No such schema" soon goes stale: the id may be the next one to be given out.
ABSENCE_SECONDS = 1.0
# A call that has spent this long on requests hands control back, and keeps what it has learned.
PATIENCE_SECONDS = 2.0
# How many of a batch's ids may be tried, to tell a 403 for one schema from a 403 for all.
_OTHERS_TO_TRY = 4

Decode = Callable[[Sequence[bytes]], Table | Rejection]


class LoadedSchema(NamedTuple):
    """A schema's format, and what decodes its records or rejects them all."""

    format: str
    decode: Decode


class Schemas:
    """A cache of schemas by id, which fetches those that it lacks."""

    def __init__(
        self,
        definitions: Definitions,
        fields: Sequence[str],
        part: Part = "value",
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._definitions, self.fields, self._part = definitions, fields, part
        self._clock = clock
        self._known: dict[int, LoadedSchema] = {}  # the least recently used first
        self._absent: dict[int, bool] = {}  # True if it is forbidden
        self._absent_since = clock()
        self._interrupted = self._has_warned = False

    def find(self, uses: Counter[int]) -> dict[int, LoadedSchema]:
        """The schemas that can be had, among the ids that one batch uses."""
        started = self._clock()
        if not self._interrupted and started - self._absent_since > ABSENCE_SECONDS:
            self._absent, self._absent_since = {}, started
        self._interrupted = True
        misses = 0
        for schema_id, _ in uses.most_common():
            if schema_id in self._known or schema_id in self._absent:
                continue
            if self._clock() - started > PATIENCE_SECONDS:
                raise TryAgainError(f"Still fetching schemas from {self._definitions.name}.")
            try:
                self._known[schema_id] = self._load(schema_id, uses)
            except UnavailableError as error:
                self._absent[schema_id] = isinstance(error, ForbiddenError)
                misses += 1
                if misses == MISSES_BEFORE_LISTING:
                    self._rule_out(set(uses))
        self._interrupted = False
        found = {i: self._known.pop(i) for i in uses if i in self._known}
        self._known |= found
        while len(self._known) > MAX_SCHEMAS:
            del self._known[next(iter(self._known))]
        return found

    def rejection(self, schema_id: int) -> Rejection:
        """For the records of an id that the latest `find` did not give."""
        if self._absent[schema_id]:
            detail = f"the registry refuses schema {schema_id}, or one that it refers to (HTTP 403)"
        else:
            detail = f"the registry has no schema {schema_id}, or lacks one that it refers to"
        return Rejection(Reason.UNKNOWN_SCHEMA, detail)

    def _rule_out(self, ids: set[int]) -> None:
        listed = self._definitions.all_ids()
        if listed and listed >= self._known.keys():  # or the list is evidently partial
            self._absent = dict.fromkeys(ids - listed, False) | self._absent

    def _fetch(self, schema_id: int, uses: Counter[int]) -> Definition:
        others = [other for other, _ in uses.most_common(_OTHERS_TO_TRY) if other != schema_id]
        try:
            return self._definitions.fetch(schema_id, self._part, others)
        except ForbiddenError:
            if self._part == "key" and not self._has_warned:  # a key is never a dead letter
                self._has_warned = True
                log.warning(
                    "Keys that begin with schema id %d are read as plain bytes, because %s refuses "
                    "it (HTTP 403). If they have a schema, let the login read its subject.",
                    schema_id,
                    self._definitions.name,
                )
            raise

    def _load(self, schema_id: int, uses: Counter[int]) -> LoadedSchema:
        definition = self._fetch(schema_id, uses)
        try:
            return LoadedSchema(definition.format, self._build(definition))
        except MissingExtraError as error:  # the topic's own format was checked at the start
            rejection = Rejection(Reason.MALFORMED, str(error))
            return LoadedSchema(definition.format, lambda values: rejection)
        except Exception as error:
            raise UserError(
                f"Cannot use schema {schema_id} of {self._definitions.name}: {error!s:.300}"
            ) from None

    def _build(self, definition: Definition) -> Decode:
        require(definition.format)
        if definition.format == "avro":
            from stream_detector.events.registry.avro import AvroCodec

            codec = AvroCodec(definition, scalars=self._part == "key")
            return partial(decode_objects, codec, self.fields)
        if definition.format == "protobuf":
            from stream_detector.events.registry.protobuf import ProtobufDecoder

            return ProtobufDecoder(definition, self.fields).decode
        return JsonDecoder(self.fields).decode
