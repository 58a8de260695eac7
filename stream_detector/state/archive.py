"""An engine's state as one NumPy .npz archive: arrays of numbers, a JSON header, no pickle."""

import zipfile
from typing import IO, Any

import numpy as np
import orjson

from stream_detector.errors import UserError
from stream_detector.state.table import State

FORMAT_VERSION = 2


class DamagedArchiveError(UserError):
    """The bytes are not a whole archive."""


def write_archive(file: IO[bytes], header: dict[str, Any], state: State) -> None:
    text = orjson.dumps({"format": FORMAT_VERSION} | header, option=orjson.OPT_NON_STR_KEYS)
    np.savez(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **state)


def read_archive(file: IO[bytes], name: str) -> tuple[dict[str, Any], State]:
    """The header and the state. Zip's CRC-32 checks every array."""
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            state = dict(archive)
        header = orjson.loads(state.pop("header").tobytes())
        version = header["format"]
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError) as error:
        raise DamagedArchiveError(f"{name} is damaged, or is not a saved model: {error}") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade stream-detector."
        )
    return header, state
