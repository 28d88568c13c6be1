"""Compiles a Protobuf schema and its references with protoc, in a process of its own."""

import base64
import re
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

import grpc_tools
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.type import latlng_pb2

from boundfor.stream.registry.client import Texts

_TIMEOUT_S = 20
_TEXTS = "texts"
_GIVEN = "given.pb"
_COMPILED = "compiled.pb"
_IMPORT_PATHS = (  # in order of search
    Path(grpc_tools.__file__).with_name("_proto"),  # google/protobuf, which must be protoc's own
    _TEXTS,
    f"google={Path(latlng_pb2.__file__).parents[1]}",  # google/type and google/api
    Path(__file__).with_name("imports"),  # Confluent's
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
# Confluent's registry can spell a map out as the type of its entries, with this option, which protoc refuses.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")


def compile_schema(texts: Texts) -> FileDescriptor:
    """The last of the files. Raises ValueError with protoc's words if they do not compile."""
    *_, own_name = texts
    with tempfile.TemporaryDirectory() as folder:
        _save(texts, Path(folder))
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *(f"--proto_path={path}" for path in _IMPORT_PATHS)]
        command += [f"--descriptor_set_in={_GIVEN}", f"--descriptor_set_out={_COMPILED}", "--include_imports", own_name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S)
        if done.returncode:
            raise ValueError(" ".join(line for line in done.stderr.splitlines() if "warning:" not in line))
        compiled = FileDescriptorSet.FromString(Path(folder, _COMPILED).read_bytes())
    pool = DescriptorPool()
    for file in compiled.file:
        pool.Add(file)
    return pool.FindFileByName(own_name)


def _save(texts: Texts, folder: Path) -> None:
    """Writes the files for protoc. Some serializers register a descriptor in base64, and Apicurio gives that back."""
    descriptors = FileDescriptorSet()
    (folder / _TEXTS).mkdir()
    for name, text in texts.items():
        if _BASE64.fullmatch(text):
            descriptor = FileDescriptorProto.FromString(base64.b64decode(text))
            descriptor.name = name
            descriptors.file.append(descriptor)
        else:
            path = folder / _TEXTS / _relative_path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_MAP_ENTRY.sub("", text), "utf-8")
    (folder / _GIVEN).write_bytes(descriptors.SerializeToString())


def _relative_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{name!r} cannot be the name of an import")
    return path
