"""A registry's Protobuf schemas into descriptors, whichever form it gives them in."""

import os
import re
import subprocess
import sys
from base64 import b64decode
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from stream_detector.events.registry.definitions import Definition, SchemaText
from stream_detector.events.registry.extras import install_advice

_BUILT_IN = re.compile(r"(?:google|confluent)(?:/\w+)+\.proto")
_CONFLUENT = "confluent_kafka.schema_registry"
# Java and newer Python clients have Decimal in the first file, and older Python ones in the second.
_DECIMAL, _OLD_DECIMAL = "confluent/type/decimal.proto", "confluent/types/decimal.proto"
_SHARED_MEMORY = "/dev/shm"  # all that a read-only container can write to
_COMPILER_SECONDS = 30
_COMPLAINT = re.compile(r"^(?!WARNING|W\d{4} ).+", re.MULTILINE)  # not its library's log lines


def file_descriptor(definition: Definition) -> Any:
    """The schema's own file, in a pool of its own with all that it imports."""
    files = _Files()
    for name, text in definition.imports.items():
        files.add(name, text)
    return files.add("(the record's schema)", definition.schema)


class _Files:
    """A descriptor pool. A file must follow those it imports, other than the built-in ones."""

    def __init__(self) -> None:
        self._pool = DescriptorPool()
        self._added: dict[str, FileDescriptorProto] = {}

    def add(self, name: str, text: SchemaText) -> Any:
        """A descriptor is used if there is a valid one, and otherwise the source is compiled.

        Apicurio gives a schema as it was registered, in either form. Karapace's descriptors are
        not valid where there is a map or an optional field.
        """
        if name in self._added:  # a built-in one, which an earlier file has brought in
            return self._pool.FindFileByName(name)
        if file := _descriptor(text.source):
            return self._add_descriptor(name, file)
        if file := _descriptor(text.serialized):
            with suppress(TypeError):  # the pool's word for a descriptor that is not valid
                return self._add_descriptor(name, file)
        for mentioned in _BUILT_IN.findall(text.source):
            with suppress(LookupError):  # it may be in a comment; if not, the compiler says so
                self._add_built_in(mentioned)
        return self._add_descriptor(name, _compile(text.source, list(self._added.values())))

    def _add_descriptor(self, name: str, file: FileDescriptorProto) -> Any:
        file.name = name
        for needed in file.dependency:
            self._add_built_in(needed)
        descriptor = self._pool.AddSerializedFile(file.SerializeToString())
        self._added[name] = file
        return descriptor

    def _add_built_in(self, name: str) -> None:
        if name not in self._added:
            self._add_descriptor(name, _built_in(name))


def _descriptor(text: str | None) -> FileDescriptorProto | None:
    try:
        return FileDescriptorProto.FromString(b64decode(text, validate=True)) if text else None
    except (ValueError, DecodeError):
        return None


def _built_in(name: str) -> FileDescriptorProto:
    """Registries leave out Google's and Confluent's own files, which come with our libraries."""
    if name == _OLD_DECIMAL:
        return FileDescriptorProto(dependency=[_DECIMAL], public_dependency=[0], syntax="proto3")
    if name == _DECIMAL:  # every client has it in this module
        file = import_module(f"{_CONFLUENT}.confluent.types.decimal_pb2").Decimal.DESCRIPTOR.file
        return FileDescriptorProto.FromString(file.serialized_pb)
    if _BUILT_IN.fullmatch(name):
        package = f"{_CONFLUENT}." if name.startswith("confluent/") else ""
        with suppress(ImportError):
            module = import_module(f"{package}{name.removesuffix('.proto').replace('/', '.')}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    raise LookupError(f'it imports "{name}", which is not built in or among its references.')


def _compile(source: str, imports: list[FileDescriptorProto]) -> FileDescriptorProto:
    """Runs protoc in another process, as it writes its complaints to standard error."""
    if find_spec("grpc_tools") is None:
        raise ValueError(install_advice("Its source has to be compiled, which", "protobuf"))
    parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
    with TemporaryDirectory(dir=parent) as folder:
        Path(folder, "(source).proto").write_bytes(source.encode())
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=.", "(source).proto"]
        command += ["--descriptor_set_in=imports", "--descriptor_set_out=compiled"]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILER_SECONDS)
        if done.returncode:
            complaint = " ".join(_COMPLAINT.findall(done.stderr.decode(errors="replace")))
            raise ValueError(f"it has no valid descriptor, and does not compile: {complaint}")
        return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
