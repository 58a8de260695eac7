"""Values of types that JSON lacks, as a JSON writer would give them."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import date

import numpy as np
import orjson

_EPOCH = date(1970, 1, 1)
_MICROSECONDS = range(-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)  # the years 1 to 9999
_MAX_DECIMAL_BYTES = 128
_MAX_SCALE = 400


def instants(microseconds: Sequence[int], utc: bool = True) -> list[str | int]:
    """ISO 8601. Outside the years 1 to 9999, where "never" is often put, the number stays."""
    if microseconds and not (
        min(microseconds) in _MICROSECONDS and max(microseconds) in _MICROSECONDS
    ):
        return [instants([n], utc)[0] if n in _MICROSECONDS else n for n in microseconds]
    times = np.array(microseconds, np.int64).view("datetime64[us]")
    return list(np.datetime_as_string(times, timezone="UTC" if utc else "naive").tolist())


def day(days: int) -> str | int:
    try:
        return date.fromordinal(_EPOCH.toordinal() + days).isoformat()
    except (OverflowError, ValueError):
        return days


def decimal(digits: bytes, scale: int) -> float | int | None:
    """A big-endian integer, divided by 10 ** scale. None if no float can hold it."""
    if len(digits) > _MAX_DECIMAL_BYTES or abs(scale) > _MAX_SCALE:
        return None
    number = int.from_bytes(digits, signed=True)
    power: int = 10 ** abs(scale)
    return number / power if scale > 0 else number * power


def singles(numbers: Sequence[float]) -> list[float | None]:
    """32-bit floats as they are written in text: 0.1, not 0.10000000149."""
    text = orjson.dumps(np.array(numbers, np.float32), option=orjson.OPT_SERIALIZE_NUMPY)
    return list(orjson.loads(text))


def base64(data: bytes) -> str:
    return b64encode(data).decode()
