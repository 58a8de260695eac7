"""Numbers, tables and users' text, on their way to a person."""

import math
from collections.abc import Sequence

_FORMATS = [[f"{comma}.{digits}g" for digits in range(18)] for comma in ("", ",")]


def printable(text: str) -> str:
    """Control characters from the events are shown as escapes, so they cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def show_score(score: float) -> str:
    return f"{score:,.0f}" if 1000 <= score < 1e9 else f"{score:.4g}"


def show_number(value: float, step: float) -> str:
    """Three significant digits, or more where a change of `step` would not show."""
    size = abs(value)
    if (size < 999 and size <= 100 * step) or not (0 < step < math.inf and 0 < size < math.inf):
        return f"{value:.3g}"
    magnitude = math.floor(math.log10(size))
    least = magnitude + 1 if 2 < magnitude < 12 else 3  # no exponent below a trillion
    digits = magnitude + 1 - math.floor(math.log10(step))
    digits = least if digits < least else digits if digits < 17 else 17
    return format(value, _FORMATS[1 if size >= 999 else 0][digits])
