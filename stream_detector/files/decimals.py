"""Numbers as spreadsheets write them: 1,234.5 or 1.234,5 or $12 or 5%."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow.compute as pc

from stream_detector.arrays import Flags, Repeats
from stream_detector.config.input import DecimalMark
from stream_detector.events.numbers import to_number
from stream_detector.events.table import Column
from stream_detector.files import arrow
from stream_detector.files.ambiguity import Ambiguity
from stream_detector.files.records import Place

_OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_SIMPLE = r"^-?\d+(\.\d+)?([eE][-+]?\d\d?)?$"
_GAPS = " '\u2019\u00a0\u202f"
_BEFORE, _AFTER = "[-+\u2212(]?[$€£¥₹]?[ \u00a0]?-?", "[ \u00a0]?[$€£¥₹%]?\\)?"


def _number(mark: DecimalMark) -> str:
    grouped = f"[1-9]\\d{{0,2}}(?:[{_OTHER[mark]}{_GAPS}]\\d{{3}})+"
    digits = f"(?:{grouped}|\\d*)(?:[{mark}]\\d+)?(?:[eE][-+]?\\d+)?"
    return f"^ *({_BEFORE})({digits}){_AFTER} *$"


_NUMBERS = {mark: _number(mark) for mark in _OTHER}
_PATTERNS = {mark: re.compile(pattern, re.ASCII) for mark, pattern in _NUMBERS.items()}
_TO_PLAIN = {mark: str.maketrans(mark, ".", _OTHER[mark] + _GAPS) for mark in _OTHER}


def _plain(text: str, mark: DecimalMark) -> str | None:
    written = _PATTERNS[mark].match(text)
    if not written or not written[2]:
        return None
    sign = "-" if set(written[1]) & set("-\u2212(") else ""
    return sign + written[2].translate(_TO_PLAIN[mark])


class Decimals:
    """One file's decimal mark, which is learned from the numbers that allow only one reading."""

    def __init__(self, mark: DecimalMark | None, point_is_usual: bool) -> None:
        """With `point_is_usual`, 1.234 needs no proof. 1,234 always does."""
        self.mark = mark
        self._point_is_usual = point_is_usual

    def learn(
        self, columns: Mapping[str, arrow.Array], fields: Collection[str], place: Place
    ) -> Ambiguity | None:
        """Gives the first number that could be read two ways, while the mark is not known."""
        if self.mark:
            return None
        proven: set[DecimalMark] = set()
        ambiguity, points = None, False
        for field in fields:
            texts = columns[field]
            if not arrow.holds_any(texts, b".,"):
                continue
            point, comma = (_matching(texts, pattern) for pattern in _NUMBERS.values())
            if 2 * (point | comma).sum() < len(texts) - texts.null_count:
                continue  # such as IP addresses, of which a few look like numbers
            for mark, proof in zip(_NUMBERS, (point & ~comma, comma & ~point), strict=True):
                if proof.sum() >= max(min(3, len(texts)), len(texts) / 100):  # not a stray cell
                    proven.add(mark)
            unsure = point & comma & _matching(texts, "," if self._point_is_usual else "[.,]")
            points |= bool((point & _matching(texts, "\\.")).any())
            if not ambiguity and unsure.any():
                at = int(unsure.argmax())
                ambiguity = Ambiguity(place(at), _two_readings(field, texts[at].as_py()))
        if len(proven) == 1:
            self.mark = proven.pop()
        elif points and self._point_is_usual and not (proven or ambiguity):
            self.mark = "."
        return None if self.mark else ambiguity

    def plain(self, text: str) -> str:
        """As Python would write the number, if it is one."""
        number = _plain(text, self.mark or ".")
        if number is None and not self.mark:
            return _plain(text, ",") or text
        return text if number is None else number

    def read(self, texts: arrow.Array, keep_words: bool) -> Column:
        """Floats, or a list in which what is no number is still text.

        With `keep_words`, so are words that stand for a number, such as "true".
        """
        simple = texts
        if self.mark == ",":
            if arrow.holds_any(texts, b"."):  # it groups thousands
                simple = pc.replace_substring(simple, ".", "_")
            simple = pc.replace_substring(simple, ",", ".")
        if (numbers := arrow.parse_floats(simple)) is not None:
            return numbers
        is_simple = pc.match_substring_regex(simple, _SIMPLE)
        numbers = np.full(len(texts), np.nan)
        numbers[_flags(is_simple)] = arrow.to_floats(simple.filter(is_simple))
        is_odd = pc.invert(is_simple)
        distinct, which = arrow.distinct(texts.filter(is_odd))
        plain = [text and self.plain(text.strip()) for text in distinct]
        numbered = (None if keep_words and text else to_number(text) for text in plain)
        values = [text if n is None else n for text, n in zip(plain, numbered, strict=True)]
        column = numbers.astype(object) if str in map(type, values) else numbers
        column[_flags(is_odd)] = Repeats(values, which)
        return column if column is numbers else list(column)


def _flags(booleans: arrow.Array) -> Flags:
    """False where null."""
    return arrow.where_null(booleans, False, arrow.to_numpy(booleans.cast("uint8"), np.bool_))


def _matching(texts: arrow.Array, pattern: str) -> Flags:
    return _flags(pc.match_substring_regex(texts, pattern))


def _two_readings(field: str, text: str) -> str:
    readings = " or ".join(f'"{mark}" to read {_plain(text, mark)}' for mark in _NUMBERS)
    return f'"{field}" is {text.strip()}. Set input.decimal to {readings}.'
