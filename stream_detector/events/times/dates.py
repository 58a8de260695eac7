"""Dates as people and logs spell them, respelled as ISO 8601. Nothing is guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from stream_detector.config.input import DateOrder

_LONGEST = 80
_MONTH_NAMES = "january february march april may june july august september october november december"  # fmt: skip  # noqa: E501
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_CLOCK = re.compile(
    r"(?:^|t|[\s,:_]\s*)(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*"
    r"(z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?(?: [a-z]{3,5}\b|\[.*])?)?",
    re.ASCII,
)
_FILLER = re.compile(r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|(?<=\d)(?:st|nd|rd|th)")
# Day and month as numbers, in either order, and then the year.
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?!\d)", re.ASCII)


def to_iso(text: str, order: DateOrder | None) -> str | None:
    """None if it is not a date, or if it needs an `order` and has none."""
    if len(text) > _LONGEST:
        return None
    lowered = text.strip().lower()
    clock = _CLOCK.search(lowered)
    day = _day(f"{lowered[: clock.start()]} {lowered[clock.end() :]}" if clock else lowered, order)
    if day is None:
        with suppress(ValueError):  # the rarer forms of ISO 8601, such as 20260131T0900
            return datetime.fromisoformat(lowered.upper()).isoformat()
    if day is None or clock is None:
        return day
    return f"{day}T{_spell_clock(clock)}"


@lru_cache(maxsize=4096)
def time_of_day_to_iso(text: str) -> str | None:
    """From 15:04, 3:04:05 PM, 15.04.05, or a whole hour such as 15 or 3 PM."""
    lowered = re.sub(r"^(\d\d?)\.(\d\d)\.(?=\d\d)", r"\1:\2:", text.strip().lower())
    clock = _CLOCK.fullmatch(re.sub(r"^(\d\d?)(?=$| ?[ap])", r"\1:00", lowered))
    return _spell_clock(clock) if clock else None


def _spell_clock(clock: re.Match[str]) -> str:
    hour, minute, second, fraction, half, utc, zone_hours, zone_minutes = clock.groups("")
    if half:
        hour = str(int(hour) % 12 + (12 if half == "p" else 0))
    zone = "Z" if utc else ""
    if zone_hours:
        zone = f"{zone_hours}:{zone_minutes or '00'}"
    return f"{hour:0>2}:{minute}:{second or '00'}{fraction}{zone}"


@lru_cache(maxsize=4096)
def _day(text: str, order: DateOrder | None) -> str | None:
    parts = re.findall(r"[^\s,./-]+", _FILLER.sub("", text))
    names = [part for part in parts if part in _MONTHS]
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    if len(parts) == 2 and any(len(number) == 4 for number in numbers):  # a whole month
        numbers = [*sorted(numbers, key=len, reverse=True), "1"]
        parts.append("1")
    if len(parts) != 3 or len(names) + len(numbers) != 3 or len(names) > 1:
        return None
    year_first = len(numbers[0]) == 4
    if names:
        numbers.insert(1, str(_MONTHS[names[0]]))
    elif not year_first and order is None:
        return None
    elif not year_first and order == "month-first":
        numbers[:2] = numbers[1::-1]
    year, month, day = numbers if year_first else numbers[::-1]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX has it
    try:
        return date(int(year), int(month), int(day)).isoformat() if len(year) == 4 else None
    except (ValueError, OverflowError):
        return None


def needs_order(value: object) -> bool:
    """Whether it has a date such as 01/02/2026, with the day and month as numbers."""
    return isinstance(value, str) and bool(_YEAR_LAST.search(value))


def reads_two_ways(value: str) -> bool:
    return to_iso(value, "day-first") != to_iso(value, "month-first")


def orders_shown(values: Iterable[object]) -> dict[DateOrder, int]:
    """Infers the date order: each order that some value can only have, and where the first is."""
    firsts: dict[tuple[str, ...], int] = {}
    for position, value in enumerate(values):
        if isinstance(value, str) and (written := _YEAR_LAST.search(value)):
            firsts.setdefault(written.groups(), position)
    shown: dict[DateOrder, int] = {}
    for (first, second, year), position in firsts.items():
        if int(first) <= 12 < int(second) <= 31:
            shown.setdefault("month-first", position)
        # With a short year, 24/01/31 may well have the year first.
        elif int(second) <= 12 < int(first) <= 31 and len(year) == 4:
            shown.setdefault("day-first", position)
    return shown
