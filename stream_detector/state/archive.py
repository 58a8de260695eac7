"""An engine's state as one NumPy .npz archive: arrays of numbers, a JSON header, no pickle."""

import zipfile
import zlib
from typing import IO, Any

import numpy as np
import orjson

from stream_detector.errors import UserError
from stream_detector.state.table import State

FORMAT_VERSION = 2
_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, OSError, RuntimeError)


class DamagedArchiveError(UserError):
    """The bytes are not a whole archive."""


def write_archive(file: IO[bytes], header: dict[str, Any], state: State) -> None:
    text = orjson.dumps({"format": FORMAT_VERSION} | header, option=orjson.OPT_NON_STR_KEYS)
    np.savez(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **state)


def read_archive(file: IO[bytes], name: str) -> tuple[dict[str, Any], State]:
    """The header and the state, once they are known to be whole."""
    try:
        _check(file)
        with np.lib.npyio.NpzFile(file) as archive:
            state = dict(archive)
        header = orjson.loads(state.pop("header").tobytes())
        version = header["format"]
    except _DAMAGE as error:
        raise DamagedArchiveError(f"{name} is damaged, or is not a saved model: {error}") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade stream-detector."
        )
    return header, state


def _check(file: IO[bytes]) -> None:
    """NumPy reads only as far as an array's shape says, and so may never reach its CRC-32."""
    with zipfile.ZipFile(file) as archive:
        # We write no comments. One that is there has swallowed the index's later entries.
        if any(member.comment for member in archive.infolist()):
            raise zipfile.BadZipFile("its index is wrong")
        if member := archive.testzip():
            raise zipfile.BadZipFile(f"{member} fails its check")
