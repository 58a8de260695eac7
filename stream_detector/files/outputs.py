"""Output files: never an input, and never left half-written."""

import errno
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

from stream_detector.errors import UserError

STANDARD_STREAM = Path("-")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Output(io.FileIO):
    """A file whose failures to write say which output it is."""

    def __init__(self, draft: Path, output: Path) -> None:
        super().__init__(draft, "w")
        self._output = output

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OSError(f"Cannot write {self._output}: {error.strerror}.") from None


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input or another output. `outputs` are by option name."""
    taken: dict[object, str] = {_identity(path, 0): "is also an input" for path in inputs}
    for option, path in outputs.items():
        if path is None or path == Path(os.devnull):
            continue
        identity = _identity(path, 1)
        if identity in taken:
            raise UserError(f"{option} {path} {taken[identity]}. Choose another name.")
        taken[identity] = f"is also where {option} goes"


def _identity(path: Path, standard_descriptor: int) -> object:
    """The same for every name of one file, links included."""
    if path == STANDARD_STREAM:
        path = Path(f"/dev/fd/{standard_descriptor}")
    with suppress(OSError):
        if path.is_file():
            return path.stat().st_dev, path.stat().st_ino
    return os.path.abspath(path) if path.is_char_device() else os.path.realpath(path)  # noqa: PTH100


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A file that takes its name only if the block succeeds. "-" is standard output."""
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    in_place = path.exists() and not path.is_file()  # a pipe or a device cannot be replaced
    target = path if in_place else path.resolve()
    draft = path if in_place else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        file = io.BufferedWriter(_Output(draft, path))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        with file:
            if not in_place and target.exists():
                shutil.copymode(target, draft)
            yield file
        if not in_place:
            draft.replace(target)
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


def copy_to_temporary(source: BinaryIO, copy: IO[bytes]) -> None:
    """For input that can be read only once. A full disk is named, with the way to use another."""
    try:
        shutil.copyfileobj(source, copy)
        copy.flush()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with suppress(OSError):  # or closing would try the same write, and hide this message
            copy.close()
        raise OSError(
            f"Cannot copy the input to {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None
