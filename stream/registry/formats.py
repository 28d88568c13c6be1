"""Makes a reader of records from a schema. Each gives the message that the same record would be in JSON."""

import base64
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from io import BytesIO
from typing import Any

import fastavro
import msgspec
import orjson
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from boundfor.tracks.wire import message_of

Reader = Callable[[bytes], Any]
Texts = Mapping[str, str]  # schemas by name. Each comes after those that it refers to, and the last is the record's

# Times are left as the numbers that they are stored as: their size shows their unit.
_PLAIN_TYPES = re.compile(r'"logicalType"(?=\s*:\s*"(?!decimal|local-))')
# fastavro reads these types as Python objects that JSON does not have.
_OBJECT_TYPES = re.compile(r'"(decimal|local-timestamp-\w+|bytes|fixed)"')


def avro_reader(texts: Texts) -> Reader:
    named: dict[str, Any] = {}
    for text in texts.values():
        schema = fastavro.parse_schema(orjson.loads(_PLAIN_TYPES.sub('"storedAs"', text)), named)
    has_objects = any(_OBJECT_TYPES.search(text) for text in texts.values())

    def read(data: bytes) -> Any:
        record = fastavro.schemaless_reader(BytesIO(data), schema)
        if type(record) is dict:  # Avro cannot leave a field out, and in JSON a null `going_to` would clear it
            record = {name: value for name, value in record.items() if value is not None}
        return msgspec.to_builtins(record) if has_objects else record

    return read


def protobuf_reader(texts: Texts) -> Reader:
    pool = DescriptorPool()
    for name, text in texts.items():
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
        file.name = name
        _add(pool, file)

    def read(data: bytes) -> Any:
        stream = BytesIO(data)
        types = file.message_type
        names = [file.package]
        for index in _type_path(stream):
            names.append(types[index].name)
            types = types[index].nested_type
        kind = GetMessageClass(pool.FindMessageTypeByName(".".join(names).lstrip(".")))
        message = kind.FromString(stream.read())
        return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)

    return read


def _type_path(stream: BytesIO) -> list[int]:
    """Reads the start of a Protobuf record: the indexes that lead to its type among the nested types of its file."""
    length = _varint(stream)
    path = [_varint(stream) for _ in range(length)]
    return path or [0]  # an empty path is short for the first type


def _add(pool: DescriptorPool, file: FileDescriptorProto) -> None:
    """Adds a file to the pool, after any built-in files that it imports."""
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            _add(pool, _built_in(name))
    pool.Add(file)


def _built_in(name: str) -> FileDescriptorProto:
    """One of Google's files or Confluent's, which a registry does not hold.

    Confluent's have nothing that a ping needs, so an empty type stands in for each.
    """
    folder, _, stem = name.removesuffix(".proto").rpartition("/")
    package = folder.replace("/", ".")
    if package in ("google.protobuf", "google.type") and stem.isidentifier():
        return FileDescriptorProto.FromString(import_module(f"{package}.{stem}_pb2").DESCRIPTOR.serialized_pb)
    return FileDescriptorProto(name=name, package=package, message_type=[{"name": stem.capitalize()}])


def _varint(stream: BytesIO) -> int:
    """Reads a number in zigzag form, which is that of an Avro int."""
    number: Any = fastavro.schemaless_reader(stream, "int")
    return int(number)


READERS: dict[str, Callable[[Texts], Reader]] = {
    "AVRO": avro_reader,
    "PROTOBUF": protobuf_reader,
    "JSON": lambda _: message_of,
}
