"""An engine's state as one NumPy .npz archive: arrays of numbers, a JSON header, no pickle.

Arrays are written from their own memory and read into it, a block at a time, because there may be
no room for a second copy of them.
"""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from stream_detector.errors import ServiceError, UserError
from stream_detector.state.growing import zeros
from stream_detector.state.table import State

FORMAT_VERSION = 2

_BLOCK_BYTES = 1 << 20
# In a zip that was written without seeking, what comes before each member, and what follows it.
_MEMBER_START = struct.Struct("<4s22xHH")  # a signature, and the lengths of a name and an extra
_MEMBER_SIGNATURE, _MEMBER_END_BYTES = b"PK\3\4", 24
# NumPy parses an array's header with `ast`, which in Python 3.11 may fail in two threads at once.
_PARSING = Lock()
_DAMAGE = (
    zipfile.BadZipFile,
    struct.error,
    TokenError,
    SyntaxError,
    TypeError,
    ValueError,
    zlib.error,
    KeyError,
    EOFError,
    OSError,
    RuntimeError,
)


class DamagedArchiveError(UserError):
    """The bytes are not a whole archive."""


def write_archive(file: IO[bytes], header: dict[str, Any], state: State) -> None:
    text = orjson.dumps({"format": FORMAT_VERSION} | header, option=orjson.OPT_NON_STR_KEYS)
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {"header": np.frombuffer(text, np.uint8), **state}.items():
            _write_array(archive, name, array)


def read_archive(file: IO[bytes], name: str) -> tuple[dict[str, Any], State]:
    """The header and the state, once they are known to be whole."""
    arrays: State = {}
    with _refusing_damage(name), zipfile.ZipFile(file) as archive:
        _check(archive)
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(member, entry.file_size)
    return split_header(arrays, name)


def read_in_order(stream: IO[bytes], most_bytes: int) -> State:
    """The arrays of an archive that was written without seeking. The caller checks the bytes.

    `zipfile` starts from an archive's end, so it would need the whole stream in memory.
    """
    arrays: State = {}
    with _refusing_damage("The stream"):
        while True:
            signature, name_size, extra_size = _MEMBER_START.unpack(stream.read(_MEMBER_START.size))
            if signature != _MEMBER_SIGNATURE:
                return arrays
            name = stream.read(name_size + extra_size)[:name_size].decode()
            arrays[name.removesuffix(".npy")] = _read_array(stream, most_bytes)
            stream.read(_MEMBER_END_BYTES)


def split_header(arrays: State, name: str) -> tuple[dict[str, Any], State]:
    """An archive's header and its state, unless a later release wrote it."""
    with _refusing_damage(name):
        header = orjson.loads(arrays.pop("header").tobytes())
        version = header["format"]
    if version > FORMAT_VERSION:
        raise UserError(
            f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade stream-detector."
        )
    return header, arrays


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (ServiceError, UserError):
        raise  # from the stream's source, so they say nothing of its bytes
    except _DAMAGE as error:
        raise DamagedArchiveError(f"{name} is damaged, or is not a saved model: {error}") from None


def _check(archive: zipfile.ZipFile) -> None:
    """An array is read only as far as its shape says, and so may never reach its CRC-32."""
    # We write no comments. One that is there has swallowed the index's later entries.
    if any(member.comment for member in archive.infolist()):
        raise zipfile.BadZipFile("its index is wrong")
    if member := archive.testzip():
        raise zipfile.BadZipFile(f"{member} fails its check")


def _write_array(archive: zipfile.ZipFile, name: str, array: NDArray[Any]) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
        for block in _blocks(array):
            member.write(block)


def _read_array(file: Any, most_bytes: int) -> NDArray[Any]:
    npy.read_magic(file)
    size = file.read(2)
    text = io.BytesIO(size + file.read(int.from_bytes(size, "little")))
    with _PARSING:
        shape, by_column, dtype = npy.read_array_header_1_0(text)
    if by_column or dtype.hasobject or math.prod(shape) * dtype.itemsize > most_bytes:
        raise ValueError("an array is not as its header describes it")
    array = zeros(shape, dtype)
    for block in _blocks(array):
        if file.readinto(block) != len(block):
            raise EOFError("an array is cut short")
    return array


def _blocks(array: NDArray[Any]) -> Iterator[memoryview]:
    data = array.reshape(-1).view(np.uint8).data
    return (data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES))
