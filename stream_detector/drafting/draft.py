"""Settings being drawn up, each with its reason, and their TOML."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, cast

import tomlkit
from tomlkit.items import Array, Item, Table

from stream_detector.config import Settings, build_settings
from stream_detector.config.client import flatten_with_url
from stream_detector.config.load import Tree, apply_overrides
from stream_detector.text import printable

Place = tuple[str, ...]  # the names of the tables, then the setting's

_ORDER = ("kafka", "input", "feature", "model", "threshold", "alerts", "metrics")
_CLIENTS = ("kafka", "client"), ("input", "registry")
_PUBLIC = re.compile(r"url|.*\.(protocol|mechanisms?|location|username|source|ms|id|algorithm)")
_LINE = 100


class Draft:
    """The settings that the user gave, and proposals for the rest, which never replace them."""

    NO_FEATURE = "(none yet)"

    def __init__(self, given: Tree) -> None:
        self.heading: list[str] = []
        self.notes: list[str] = []
        self._tree = deepcopy(given)
        self._reasons: dict[Place, str] = {}
        self.settings()

    def get(self, *place: str) -> Any:
        value: Any = self._tree
        for name in place:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def propose(self, place: Place, value: object, reason: str = "") -> None:
        table = self._tree
        for name in place[:-1]:
            table = table.setdefault(name, {})
        spellings = ["epsilon", "log10_epsilon"] if place[-1].endswith("epsilon") else place[-1:]
        if not any(name in table for name in spellings):
            table[place[-1]] = value
            self._reasons[place] = reason

    def explain(self, place: Place, reason: str) -> None:
        if place in self._reasons:
            self._reasons[place] = reason

    def overridden(self, overrides: Iterable[tuple[str, object]]) -> "Draft":
        return Draft(apply_overrides(deepcopy(self._tree), overrides))

    def settings(self, **source: object) -> Settings:
        """With `source` in place of those settings of [input]."""
        given = self._tree.get("input", {})
        if not isinstance(given, dict):
            return build_settings(self._tree)
        return build_settings(
            self._tree | {"input": {"features": [self.NO_FEATURE]} | given | source}
        )

    def reasons(self) -> Iterator[str]:
        for place, reason in self._reasons.items():
            if reason:
                yield f"{'.'.join(place)} = {_as_text(_item(self.get(*place)))}"
                yield f"    {reason}"

    def toml(self) -> str:
        document = tomlkit.document()
        _add_comments(document, self.heading)
        for name in sorted(self._tree, key=_ORDER.index):
            if self._tree[name]:
                document.add(name, self._table((name,), self._tree[name]))
        if self.notes:
            document.add(tomlkit.nl())
            _add_comments(document, self.notes)
        return _as_text(document)

    def _table(self, place: Place, values: Any) -> Table:
        if place in _CLIENTS:
            values = dict(self._without_secrets(values))
        inner = [name for name in values if place == ("feature",) or (*place, name) in _CLIENTS]
        table = tomlkit.table(is_super_table=len(inner) == len(values))
        for name, value in values.items():
            if name not in inner:
                _add_comments(table, [self._reasons.get((*place, name), "")])
                item = _item(value)
                if isinstance(item, Array):
                    item.multiline(len(tomlkit.dumps({name: item}).rstrip()) > _LINE)
                table.add(name, item)
        for name in filter(values.get, inner):
            table.add(name, self._table((*place, name), values[name]))
        return table

    def _without_secrets(self, table: Tree | str) -> Iterator[tuple[str, str]]:
        """Settings files get shared, so what may be a secret is left to the environment."""
        for name, value in flatten_with_url(table).items():
            if re.fullmatch(r"\$\{\w+\}", value) or (_PUBLIC.fullmatch(name) and "@" not in value):
                yield name, value
                continue
            variable = re.sub(r"\W", "_", "registry url" if name == "url" else name).upper()
            note = f"Put the value of {name} in the environment variable {variable}."
            if note not in self.notes:
                self.notes.append(note)
            yield name, f"${{{variable}}}"


def _add_comments(container: Table | tomlkit.TOMLDocument, paragraphs: Iterable[str]) -> None:
    for text in paragraphs:
        for line in textwrap.wrap(printable(text), _LINE - 2):
            container.add(tomlkit.comment(line))


def _item(value: Any) -> Item:
    """A table within a setting, as in `where`, stays on the setting's line."""
    if not isinstance(value, dict):
        return cast(Item, tomlkit.item(value))
    table = tomlkit.inline_table()
    table.update({name: _item(member) for name, member in value.items()})
    if members := [member for _, member in table.value.body]:  # spaced as in the docs: { a = 1 }
        members[0].trivia.indent = members[-1].trivia.trail = " "
    return table


def _as_text(item: Item | tomlkit.TOMLDocument) -> str:
    """tomlkit escapes only what TOML requires. Other control characters could steer a terminal."""
    text = item.as_string()
    return "".join(c if c.isprintable() or c == "\n" else f"\\U{ord(c):08x}" for c in text)
