"""Makes a reader of Avro records, which gives the message that the same record would be in JSON."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from boundfor.stream.registry.client import Texts
from boundfor.tracks.wire import MAX_RECORD_BYTES

# fastavro reads these types as Python objects that JSON does not have.
_OBJECT_TYPES = re.compile(r'"(decimal|local-timestamp-\w+|bytes|fixed)"')
_KEPT_LOGICAL_TYPES = ("decimal", "local-")  # other times stay the numbers that they are stored as
_WRAPPED = "value"
_COUNTED = "boundfor-counted"  # our logical type for a value that takes no bytes


@dataclass
class _Empties:
    """Counts a record's values that take no bytes. A damaged record can claim an array of 2^62 nulls."""

    count: int = 0


def avro_reader(texts: Texts) -> Callable[[bytes], Any]:
    empties = _Empties()
    *references, own = [json.loads(text, object_hook=partial(_prepare, empties)) for text in texts.values()]
    named: dict[str, Any] = {}
    for reference in references:
        fastavro.parse_schema(reference, named)
    # fastavro keeps the named types only with a record. One whose only field is a value has the same bytes as that.
    is_wrapped = not (isinstance(own, dict) and own["type"] == "record")
    if is_wrapped:
        own = {"type": "record", "name": "_Wrapper", "fields": [{"name": _WRAPPED, "type": own}]}
    schema = fastavro.parse_schema(own, named)
    has_objects = any(_OBJECT_TYPES.search(text) for text in texts.values())

    def read(data: bytes) -> Any:
        empties.count = 0
        record: Any = fastavro.schemaless_reader(BytesIO(data), schema)
        if is_wrapped:
            record = record[_WRAPPED]
        if type(record) is dict:  # Avro cannot leave a field out, and in JSON a null `going_to` would clear it
            record = {name: value for name, value in record.items() if value is not None}
        return msgspec.to_builtins(record) if has_objects else record

    return read


def _prepare(empties: _Empties, part: dict[str, Any]) -> dict[str, Any]:
    """Makes one JSON object of a schema fit for fastavro."""
    # 1. Only a reader with another schema needs these. fastavro checks them, and many writers do not.
    part.pop("default", None)
    part.pop("aliases", None)
    if not str(part.get("logicalType")).startswith(_KEPT_LOGICAL_TYPES):
        part.pop("logicalType", None)
    # 2. Count whatever takes no bytes. A null in a union has the byte that chooses it.
    counted = {"logicalType": _COUNTED, "empties": empties}
    is_null = part.get("type") == "null"
    if part.get("items") == "null":
        part["items"] = {"type": "null"} | counted
    elif is_null and "name" in part:  # a field
        part["type"] = {"type": "null"} | counted
    elif is_null or (part.get("type") == "record" and not part.get("fields")):
        part |= counted
    return part


def _count(value: object, schema: Any, _reader_schema: object) -> object:
    empties = schema["empties"]
    empties.count += 1
    if empties.count > MAX_RECORD_BYTES:
        raise ValueError("more values than a record can have bytes")
    return value


LOGICAL_READERS[f"null-{_COUNTED}"] = _count
LOGICAL_READERS[f"record-{_COUNTED}"] = _count
