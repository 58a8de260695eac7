"""Finds a time zone from the UTC offsets that times are written with."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import Field
from stream_detector.events.times.dates import time_of_day_to_iso, to_iso

_TIMES_JUDGED = 200
# Many zones share an offset for months, so these are tried first.
_LIKELIEST = (
    "Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago "
    "America/Los_Angeles America/Denver America/Sao_Paulo America/Halifax America/Anchorage "
    "Europe/Moscow Asia/Dubai Asia/Karachi Asia/Kolkata Asia/Bangkok Asia/Shanghai Asia/Tokyo "
    "Australia/Sydney Australia/Adelaide Pacific/Auckland Pacific/Honolulu"
)


def propose_zone(field: Field, seconds: Floats, draft: Draft) -> None:
    """Routines keep to the local clock, so in UTC they would all move when the clocks change."""
    timed = np.flatnonzero(np.isfinite(seconds))[:: 1 + len(seconds) // _TIMES_JUDGED].tolist()
    seen = [(seconds[i], offset) for i in timed if (offset := _offset(field.column[i])) is not None]
    if draft.get("model", "timezone") or not any(offset for _, offset in seen):
        return
    known = available_timezones()
    names = [name for name in _LIKELIEST.split() if name in known] + sorted(known)
    if zone := next((name for name in names if _fits(ZoneInfo(name), seen)), None):
        reason = (
            "It fits the times' UTC offsets, and routines follow its clock. "
            "Other zones may fit too: name yours if its clocks change on other days, or never."
        )
        draft.propose(("model", "timezone"), zone, reason)
    else:
        draft.notes.append(
            f'No one time zone has all the UTC offsets in "{field.name}", so routines are learned '
            "by UTC. Set model.timezone if most of them follow one local clock."
        )


def _offset(value: object) -> timedelta | None:
    if not isinstance(value, str):
        return None
    iso = to_iso(value, "day-first") or to_iso(value, "month-first") or time_of_day_to_iso(value)
    if not (written := re.search(r"([+-])(\d\d):(\d\d)$", iso or "")):
        return None
    sign, hours, minutes = written.groups()
    return timedelta(hours=int(sign + hours), minutes=int(sign + minutes))


def _fits(zone: ZoneInfo, seen: list[tuple[float, timedelta]]) -> bool:
    return all(datetime.fromtimestamp(time, zone).utcoffset() == offset for time, offset in seen)
