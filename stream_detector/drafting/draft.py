"""Settings being drawn up, each with its reason, and their TOML."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from datetime import date, time
from typing import Any

from stream_detector.config import Settings, build_settings
from stream_detector.config.client import flatten
from stream_detector.config.load import Tree, apply_overrides
from stream_detector.text import printable

Place = tuple[str, ...]  # the names of the tables, then the setting's

_ORDER = ("kafka", "input", "feature", "model", "threshold", "alerts", "metrics")
_CLIENTS = ("kafka", "client"), ("input", "registry")
_PUBLIC = re.compile(r"url|.*\.(protocol|mechanisms?|location|username|source|ms|id|algorithm)")
_LINE = 100


class Draft:
    """What the user gave is never changed by what is found."""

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

    def copy(self) -> "Draft":
        return deepcopy(self)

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
                yield f"{'.'.join(place)} = {_value(self.get(*place))}"
                yield f"    {reason}"

    def toml(self) -> str:
        lines = [line for text in self.heading for line in _comment(text)]
        for name in sorted(self._tree, key=_ORDER.index):
            lines += self._table((name,), self._tree[name])
        lines += [""] * bool(self.notes) + [line for note in self.notes for line in _comment(note)]
        return "\n".join(lines) + "\n"

    def _table(self, place: Place, table: Any) -> Iterator[str]:
        if place in _CLIENTS:
            table = dict(self._without_secrets({"url": table} if isinstance(table, str) else table))
        inner = [name for name in table if place == ("feature",) or (*place, name) in _CLIENTS]
        if len(inner) < len(table):
            yield from ("", f"[{'.'.join(map(_name, place))}]")
        for name, value in table.items():
            if name not in inner:
                yield from _comment(self._reasons.get((*place, name), ""))
                yield _assignment(name, value)
        for name in inner:
            yield from self._table((*place, name), table[name])

    def _without_secrets(self, table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Settings files get shared, so what may be a secret is left to the environment."""
        urls = table.get("url")
        table = {**table, "url": ",".join(urls)} if isinstance(urls, list) else table
        for name, value in flatten(dict(table)).items():
            if re.fullmatch(r"\$\{\w+\}", value) or (_PUBLIC.fullmatch(name) and "@" not in value):
                yield name, value
                continue
            variable = re.sub(r"\W", "_", "registry url" if name == "url" else name).upper()
            note = f"Put the value of {name} in the environment variable {variable}."
            self.notes += [note] * (note not in self.notes)
            yield name, f"${{{variable}}}"


def _comment(text: str) -> list[str]:
    return ["# " + line for line in textwrap.wrap(printable(text), _LINE - 2)]


def _assignment(name: str, value: object) -> str:
    line = f"{_name(name)} = {_value(value)}"
    if len(line) <= _LINE or not isinstance(value, list):
        return line
    return "\n".join([f"{_name(name)} = [", *(f"    {_value(item)}," for item in value), "]"])


def _name(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, str):
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_name(k)} = {_value(v)}" for k, v in value.items()) + " }"
    return value.isoformat() if isinstance(value, date | time) else repr(value).lower()
