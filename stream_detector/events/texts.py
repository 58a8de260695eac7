"""Column values into text, for keys and filters, so that 7, 7.0 and "7" are the same."""

import re
import unicodedata
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from functools import lru_cache

import numpy as np

from stream_detector.arrays import Repeats
from stream_detector.config.input import ALL_MEMBERS, METRIC
from stream_detector.events.table import Column

# Joins the parts of a key, so it is escaped within one.
SEPARATOR = "\x1f"
MAX_KEY_CHARACTERS = 1024

NO_LABELS = "{}"

_LABEL = re.compile(r"((?:[^\\,=]|\\.)*)=((?:[^\\,=]|\\.)*)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d*)\.0")


def to_texts(column: Column) -> Sequence[str]:
    """Each value's text, or "" where it is missing, too long, or not a single value."""
    if isinstance(column, Repeats):
        texts = to_texts(column.distinct)
        return column if texts is column.distinct else Repeats(texts, column.which)
    values = column.tolist() if isinstance(column, np.ndarray) else column
    if _already_plain(values):
        return values
    with suppress(TypeError):  # a list or an object cannot be remembered
        return list(map(_remembered_text, values))
    return list(map(to_text, values))


def none_longer(values: Sequence[Sized], limit: int) -> bool:
    """`limit` is at least 255: seeing that lengths fit in bytes is far quicker than comparing."""
    try:
        bytes(map(len, values))
    except ValueError:
        return max(map(len, values)) <= limit
    return True


def _already_plain(values: Sequence[str]) -> bool:
    try:
        # First, as one huge text may be inherited by every event of its record.
        if not none_longer(values, MAX_KEY_CHARACTERS):
            return False
        joined = "\n".join(values) + "\n"
    except TypeError:
        return False
    plain = not ("." in joined and ".0\n" in joined) and SEPARATOR not in joined
    return plain and unicodedata.is_normalized("NFC", joined)


def to_text(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str | int | float) or value != value:
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_KEY_CHARACTERS:
        return ""
    if _WHOLE_NUMBER.fullmatch(text):
        return text[:-2]
    return unicodedata.normalize("NFC", text).replace(SEPARATOR, r"\x1f")


_remembered_text = lru_cache(maxsize=1 << 14, typed=True)(to_text)


def join_key(parts: Sequence[Sequence[str]], size: int) -> Sequence[str]:
    """One key for each of `size` events, from the texts of its fields."""
    if len(parts) == 1:
        return parts[0]
    return list(map(SEPARATOR.join, zip(*parts, strict=True))) if parts else [""] * size


def join_labels(labels: Mapping[str, str]) -> str:
    pairs = (f"{_escape(name)}={_escape(value)}" for name, value in sorted(labels.items()))
    return "{" + ",".join(pairs) + "}"


def _escape(text: str) -> str:
    return re.sub(r"[\\,=]", r"\\\g<0>", text)


def split_key(key: str, fields: Sequence[str]) -> dict[str, str]:
    """Each label of an object is a field of its own, and a series' name is "metric"."""
    parts = {}
    for field, part in zip(fields, key.split(SEPARATOR), strict=False):
        if not field.endswith(ALL_MEMBERS):
            parts["metric" if field == METRIC and "metric" not in fields else field] = part
            continue
        for pair in _LABEL.findall(part[1:-1]):
            name, value = (re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL) for text in pair)
            parts[field.removesuffix("*") + name] = value
    return parts


def show_key(key: str) -> str:
    """A key as users see and type it: its parts, joined by "|"."""
    return key.replace(SEPARATOR, "|")
