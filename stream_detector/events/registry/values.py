"""Values of types that JSON lacks, as a JSON writer would give them."""

import math
from base64 import b64encode
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import numpy as np
import orjson

_EPOCH = datetime(1970, 1, 1)
_MAX_DECIMAL_BYTES = 128
_MAX_SCALE = 400


def instant(microseconds: int, zone: str = "Z") -> str | int:
    """ISO 8601. Outside the years 1 to 9999, where "never" is often put, the number stays."""
    try:
        return (_EPOCH + timedelta(0, 0, microseconds)).isoformat() + zone
    except OverflowError:
        return microseconds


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
    shortest: list[float | None] = orjson.loads(text)
    return shortest


def single(number: float) -> float | None:
    if not math.isfinite(number):
        return None
    return float(orjson.dumps(np.float32(number), option=orjson.OPT_SERIALIZE_NUMPY))


def base64(data: bytes) -> str:
    return b64encode(data).decode()
