"""Finds the schema that an id stands for on one topic, with all that it refers to."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import msgspec

from stream_detector.errors import TryAgainError, UserError
from stream_detector.events.registry.client import (
    ForbiddenError,
    InternalError,
    Registry,
    UnavailableError,
)

Part = Literal["key", "value"]

_CONTEXT = re.compile(r":\.[^:]*:")  # a subject outside the default context is ":.name:subject"
_EVERY_CONTEXT = ":*:"
_PAGE = 1000


class SchemaText(NamedTuple):
    """One schema. A registry may also give Protobuf as a file descriptor, in base64."""

    source: str
    serialized: str | None = None


class Definition(NamedTuple):
    """All that is needed to read the records of one schema id."""

    format: str
    schema: SchemaText
    imports: dict[str, SchemaText]  # those that it refers to, by name; each follows those it needs


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int | None = None


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None
    subject: str | None = None


class _Version(msgspec.Struct):
    subject: str
    version: int
    id: int = 0  # the versions of one id come without it


class _Request(NamedTuple):
    path: str
    query: dict[str, Any]


class Definitions:
    """The schemas of one topic's keys and values. Nothing is cached."""

    def __init__(self, registry: Registry, topic: str | None) -> None:
        self._registry, self._topic = registry, topic
        self.name = registry.name
        self._last_found: int | None = None

    def fetch(self, schema_id: int, part: Part, others: Iterable[int]) -> Definition:
        """Raises an UnavailableError if this one schema cannot be had.

        A 403 may also mean that the login is good for nothing, which must not reject a whole topic.
        So it stands only if it is repeated after another schema was given. `others` are ids to try.
        """
        try:
            return self._fetch(schema_id, part)
        except ForbiddenError:
            if not any(map(self._is_readable, self._ids_in_use(others))):
                raise self._registry.refused(403) from None
        return self._fetch(schema_id, part)

    def all_ids(self) -> set[int]:
        """The id of every schema. Empty if this registry does not list them."""
        try:
            # A registry without contexts may take the wildcard for the start of a subject.
            return self._listed_ids(_EVERY_CONTEXT) or self._listed_ids("")
        except (UnavailableError, TryAgainError, UserError):  # asking for each id will show which
            return set()

    def _fetch(self, schema_id: int, part: Part) -> Definition:
        request, schema = self._find(schema_id, part)
        format = (schema.schema_type or "avro").lower()
        imports: dict[str, SchemaText] = {}
        if schema.references and format != "json":  # JSON is read without its schema
            subject = schema.subject or self._subject_of(request)
            self._add_imports(schema, subject, format, imports, set())
        definition = Definition(format, self._text(request, schema, format), imports)
        self._last_found = schema_id
        return definition

    def _find(self, schema_id: int, part: Part) -> tuple[_Request, _Schema]:
        """Each context has ids of its own, and the subject tells the registry which is meant."""
        path = f"schemas/ids/{schema_id}"
        if self._topic:
            request = _Request(path, {"subject": f"{self._topic}-{part}"})
            with suppress(UnavailableError):  # a producer may name its subjects in another way
                return request, self._registry.get(*request, _Schema)
        request = _Request(path, {})
        return request, self._registry.get(*request, _Schema)

    def _subject_of(self, request: _Request) -> str:
        with suppress(UnavailableError):
            path = f"{request.path}/versions"
            query = request.query | {"deleted": True}
            if versions := self._registry.get(path, query, list[_Version]):
                return versions[0].subject
        return ""

    def _add_imports(
        self,
        schema: _Schema,
        subject: str,
        format: str,
        imports: dict[str, SchemaText],
        seen: set[str],
    ) -> None:
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                referred = _in_context_of(subject, reference.subject)
                request = _Request(_version_path(referred, reference.version), {"deleted": True})
                imported = self._registry.get(*request, _Schema)
                self._add_imports(imported, referred, format, imports, seen)
                imports[reference.name] = self._text(request, imported, format)

    def _text(self, request: _Request, schema: _Schema, format: str) -> SchemaText:
        if format == "protobuf":
            with suppress(InternalError):  # Karapace fails on a schema that has references
                query = request.query | {"format": "serialized"}
                serialized = self._registry.get(request.path, query, _Schema)
                return SchemaText(schema.schema, serialized.schema)
        return SchemaText(schema.schema)

    def _ids_in_use(self, others: Iterable[int]) -> Iterator[int]:
        if self._last_found is not None:
            yield self._last_found
        if self._topic:
            with suppress(UnavailableError):
                yield self._registry.get(_version_path(f"{self._topic}-value"), {}, _Version).id
        yield from others

    def _is_readable(self, schema_id: int) -> bool:
        try:
            self._fetch(schema_id, "value")
        except UnavailableError:
            return False
        return True

    def _listed_ids(self, prefix: str) -> set[int]:
        ids: dict[tuple[str, int], int] = {}
        while True:
            query = {"subjectPrefix": prefix, "deleted": True, "offset": len(ids), "limit": _PAGE}
            versions = self._registry.get("schemas", query, list[_Version])
            page = {(each.subject, each.version): each.id for each in versions}
            if page.keys() <= ids.keys():
                return set(ids.values())
            ids |= page


def _version_path(subject: str, version: int | None = None) -> str:
    return f"subjects/{quote(subject, safe='')}/versions/{version or 'latest'}"


def _in_context_of(referrer: str, subject: str) -> str:
    """A reference that names no context is in that of the schema which has it."""
    context = _CONTEXT.match(referrer)
    return context[0] + subject if context and not _CONTEXT.match(subject) else subject
