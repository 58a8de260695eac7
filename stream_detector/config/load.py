"""Settings from a file, the environment and the command line, in rising order of precedence."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stream_detector.config.mistakes import first_mistake
from stream_detector.config.settings import Settings
from stream_detector.errors import UserError

DEFAULT_FILE = Path("detector.toml")
ENVIRONMENT_PREFIX = "STREAM_DETECTOR__"
MAX_CHARACTERS = 1 << 20
_SLIPS = {
    "[\u00a0\u2009\u200b\u202f\u3000]": "That line has a no-break or invisible space: retype it.",
    "[\u201c\u201d\u2018\u2019]": 'That line has curly quotes: use straight ones, ".',
    "^```": "Remove the lines of backticks.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*\[?\s*([A-Za-z@]|\d+[smhdw])": 'Text and durations go in quotes, as in "10m".',
}
_EPSILONS = ("epsilon", "log10_epsilon")

Tree = dict[str, Any]


def load_settings(
    path: Path | None = None,
    overrides: Iterable[tuple[str, object]] = (),
    environment: Mapping[str, str] | None = None,
) -> Settings:
    """Read `path`, or detector.toml if there is one, then apply (dotted name, value) overrides."""
    return build_settings(*load_tree(path, overrides, environment))


def load_tree(
    path: Path | None = None,
    overrides: Iterable[tuple[str, object]] = (),
    environment: Mapping[str, str] | None = None,
) -> tuple[Tree, str]:
    """The settings as written, not yet checked, and what to call their source in a message."""
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    tree = read_tree(path) if path else {}
    changes = [*environment_overrides(environment or {}), *overrides]
    source = f"{path}{' with its overrides' if changes else ''}" if path else "settings"
    return apply_overrides(tree, changes), source


def environment_overrides(environment: Mapping[str, str]) -> list[tuple[str, object]]:
    return [
        parse_override(f"{name.removeprefix(ENVIRONMENT_PREFIX).lower().replace('__', '.')}={text}")
        for name, text in sorted(environment.items())
        if name.startswith(ENVIRONMENT_PREFIX)
    ]


def apply_overrides(tree: Tree, overrides: Iterable[tuple[str, object]]) -> Tree:
    """Changes `tree`, and returns it."""
    for name, value in overrides:
        assign(tree, name, value)
    return tree


def build_settings(tree: Tree, source: str = "settings") -> Settings:
    """Check a tree of settings. The first mistake is reported."""
    try:
        return Settings.model_validate({"input": {}} | tree)
    except ValidationError as error:
        raise UserError(f"{source}: {first_mistake(error)}") from None


def parse_override(text: str) -> tuple[str, object]:
    """Split section.name=value. The value is TOML, or else bare text."""
    name, equals, value = text.partition("=")
    if not equals or "." not in name:
        raise UserError(f'--set needs section.name=value, and "{name}" is not of that form.')
    name = name.strip()
    if name.startswith(("kafka.client.", "input.registry.")):  # a password may look numeric
        return name, value.removeprefix('"').removesuffix('"')
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value


def assign(tree: Tree, name: str, value: object) -> None:
    """Set one dotted name. A feature's or a client setting's own name may hold dots."""
    parts = name.replace('"', "").split(".")
    if parts[0] == "feature" and len(parts) > 3:
        end = parts.index("where") if "where" in parts[2:] else len(parts) - 1
        parts[1:end] = [".".join(parts[1:end])]
    elif parts[:2] in (["kafka", "client"], ["input", "registry"]) and len(parts) > 3:
        parts[2:] = [".".join(parts[2:])]
    *tables, last = parts
    for table in tables:
        if not isinstance(tree.setdefault(table, {}), dict):
            raise UserError(f"{name} cannot be set, because {table} is not a table.")
        tree = tree[table]
    if tables == ["threshold"] and last in _EPSILONS:  # two spellings of one setting
        for spelling in _EPSILONS:
            tree.pop(spelling, None)
    tree[last] = value


def read_tree(path: Path) -> Tree:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{path} is larger than a settings file may be, 1 MiB.")
        tree = tomllib.loads(text)
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
    if isinstance(tree.get("feature"), dict):
        tree["feature"] = _join_dotted_features(tree["feature"])
    return tree


def _hint(text: str, error: Exception) -> str:
    """Names what a paste or a hurried edit leaves. The line is not shown: it may hold a secret."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    return next((f" {hint}" for pattern, hint in _SLIPS.items() if re.search(pattern, line)), "")


def _join_dotted_features(tables: Tree, prefix: str = "") -> Tree:
    """TOML reads [feature.cpu.user] as nested tables; it means the feature "cpu.user"."""
    features: Tree = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            features[prefix + name] = table
            continue
        inner = {k: v for k, v in table.items() if isinstance(v, dict) and k != "where"}
        if len(table) > len(inner) or not table:
            features[prefix + name] = {k: v for k, v in table.items() if k not in inner}
        features |= _join_dotted_features(inner, f"{prefix}{name}.")
    return features
