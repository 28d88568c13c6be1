"""Makes a reader of Protobuf records, which gives the message that the same record would be in JSON.

Protobuf's own MessageToDict is slower, cannot tell an unset number from 0, and fails on a field that it cannot print.
"""

import base64
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache, partial
from io import BytesIO
from operator import attrgetter
from typing import Any, NamedTuple

import fastavro
import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from boundfor.stream.registry.client import Texts
from boundfor.stream.registry.protoc import compile_schema
from boundfor.tracks.unset import UNSET, WithUnset

Converter = Callable[[Any], Any]

_FIRST_TYPE = b"\0"  # the usual start of a record: an empty path is short for the first type of its file
_WRAPPERS = "google/protobuf/wrappers.proto"


class _Field(NamedTuple):
    name: str
    convert: Converter | None  # None if its value is already JSON's


def protobuf_reader(texts: Texts) -> Callable[[bytes], Any]:
    file = compile_schema(texts)

    @lru_cache
    def parser_of(path: tuple[int, ...]) -> tuple[Converter, Converter]:
        outermost, *inner = path
        kind = list(file.message_types_by_name.values())[outermost]
        for index in inner:
            kind = kind.nested_types[index]
        return GetMessageClass(kind).FromString, _converter_of_type(kind)

    def read(data: bytes) -> Any:
        path, body = _split(data)
        parse, convert = parser_of(path)
        message = convert(parse(body))
        return WithUnset(message) if type(message) is dict else message

    return read


def _split(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """The indexes that lead to a record's type among the nested types of its file, and the rest of the record."""
    if data.startswith(_FIRST_TYPE):
        return (0,), data[len(_FIRST_TYPE) :]
    stream = BytesIO(data)
    length = _read_index(stream)
    path = tuple(_read_index(stream) for _ in range(length))
    return path, stream.read()


def _read_index(stream: BytesIO) -> int:
    """Reads a number in zigzag form, which is that of an Avro int."""
    number: Any = fastavro.schemaless_reader(stream, "int")
    if number < 0:
        raise ValueError("a negative index")
    return int(number)


def _as_dict(message: Any) -> dict[str, Any]:
    values = _unset_values(message.DESCRIPTOR).copy()
    for descriptor, value in message.ListFields():
        name, convert = _field_of(descriptor)
        values[name] = convert(value) if convert else value
    return values


@cache
def _unset_values(kind: Descriptor) -> dict[str, Any]:
    """The values of the fields that a writer leaves out when they are zero. Empty text, lists and maps stay out."""
    values: dict[str, Any] = {}
    for field in kind.fields:
        if field.has_presence or field.is_repeated or field.cpp_type == field.CPPTYPE_STRING:
            continue
        if field.enum_type:
            values[field.name] = field.enum_type.values[0].name
        elif field.type == field.TYPE_BOOL:
            values[field.name] = False
        else:
            values[field.name] = UNSET
    return values


@cache
def _field_of(field: FieldDescriptor) -> _Field:
    name = f"[{field.full_name}]" if field.is_extension else field.name
    if not field.is_repeated:
        return _Field(name, _converter_of_value(field))
    entry = field.message_type
    if entry and entry.GetOptions().map_entry:
        return _Field(name, partial(_from_map, _converter_of_value(entry.fields_by_name["value"])))
    if entry and _is_entry(entry):
        return _Field(name, _from_entries)
    convert = _converter_of_value(field)
    return _Field(name, partial(_from_list, convert) if convert else list)


def _is_entry(kind: Descriptor) -> bool:
    """Whether a type is that of a map's entries, which Confluent's registry and Karapace can spell out."""
    return kind.name.endswith("Entry") and [field.name for field in kind.fields] == ["key", "value"]


def _converter_of_value(field: FieldDescriptor) -> Converter | None:
    if field.message_type:
        return _converter_of_type(field.message_type)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    return _OF_SCALARS.get(field.type)


def _converter_of_type(kind: Descriptor) -> Converter:
    if kind.file.name == _WRAPPERS:
        convert = _converter_of_value(kind.fields_by_name["value"])
        return (lambda wrapper: convert(wrapper.value)) if convert else attrgetter("value")
    return _OF_KNOWN_TYPES.get(kind.full_name, _as_dict)


def _from_list(convert: Converter, values: Any) -> list[Any]:
    return [convert(value) for value in values]


def _from_map(convert: Converter | None, values: Any) -> dict[str, Any]:
    return {str(key): convert(values[key]) if convert else values[key] for key in values}


def _from_entries(entries: Any) -> dict[str, Any]:
    return {str(entry.key): _as_dict(entry).get("value") for entry in entries}


def _from_any(packed: Any) -> dict[str, Any]:
    """The fields of the message in an `Any`, if the schema has its type and it is sound, and the name of that type."""
    head = {"@type": packed.type_url}
    try:
        kind = packed.DESCRIPTOR.file.pool.FindMessageTypeByName(packed.type_url.rpartition("/")[-1])
        value = _converter_of_type(kind)(GetMessageClass(kind).FromString(packed.value))
    except (KeyError, DecodeError):
        return head
    return head | (value if type(value) is dict else {"value": value})


def _from_json_value(value: Any) -> Any:
    """A `Struct`, `Value` or `ListValue` as the JSON that it stands for, or None if it holds a NaN or an infinity."""
    try:
        return MessageToDict(value)
    except ValueError:
        return None


def _seconds(time: Any) -> float:
    return float(time.seconds + time.nanos / 1e9)


def _from_decimal(number: Any) -> str:
    digits = Decimal(int.from_bytes(number.value, signed=True))
    return f"{digits}e{-number.scale}"


_OF_SCALARS: dict[int, Converter] = {
    FieldDescriptor.TYPE_BYTES: lambda data: base64.b64encode(data).decode(),
    FieldDescriptor.TYPE_FLOAT: lambda number: float(str(np.float32(number))),  # 41.15, and not 41.150001525
}
_OF_KNOWN_TYPES: dict[str, Converter] = {
    "google.protobuf.Any": _from_any,
    "google.protobuf.Duration": _seconds,
    "google.protobuf.ListValue": _from_json_value,
    "google.protobuf.Struct": _from_json_value,
    "google.protobuf.Timestamp": _seconds,
    "google.protobuf.Value": _from_json_value,
    "confluent.type.Decimal": _from_decimal,
}
