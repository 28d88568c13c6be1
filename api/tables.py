"""Messages as an Arrow table, whose schema follows from their type."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import orjson
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from msgspec import inspect

from boundfor.messages import Message

_BATCH = 256  # few enough that the parsed messages stay in the cache
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_PYTHON = {inspect.BoolType: bool, inspect.IntType: int, inspect.FloatType: float, inspect.StrType: str}


def table_of(kind: type[Message], messages: Iterator[bytes]) -> Any:
    row = _arrow_type(inspect.type_info(kind))
    batches = []
    while some := list(islice(messages, _BATCH)):
        parsed = list(map(orjson.loads, some))
        if kind.ROWS:  # an empty message is a row of nulls
            parsed = [message | {kind.ROWS: message[kind.ROWS] or [None]} for message in parsed]
        batches.append(pa.RecordBatch.from_struct_array(pa.array(parsed, row)))
    table = pa.Table.from_batches(batches, pa.schema(row)).combine_chunks()
    return _with_a_row_for_each(table, kind.ROWS) if kind.ROWS else table


def _with_a_row_for_each(table: Any, name: str) -> Any:
    """Spreads a list of structs over rows and columns. In "stops", `id` becomes the column "stop".

    Any other name that a message shares with its items is left to the items.
    """
    items = pc.list_flatten(table[name])
    shared = [field.name for field in items.type if field.name in table.column_names and field.name != "id"]
    table = table.drop_columns([name, *shared]).take(pc.list_parent_indices(table[name]))
    for field, column in zip(items.type, items.flatten(), strict=True):
        table = table.append_column(name.removesuffix("s") if field.name == "id" else field.name, column)
    return table


def table_of_columns(columns: Mapping[str, Any]) -> Any:
    return pa.table(columns)


def _arrow_type(info: inspect.Type) -> Any:
    match info:
        case inspect.Metadata(type=inner):
            return _arrow_type(inner)
        case inspect.UnionType(types=types):  # any column can hold nulls
            return _arrow_type(next(each for each in types if not isinstance(each, inspect.NoneType)))
        case inspect.StructType(fields=fields):
            return pa.struct([(field.encode_name, _arrow_type(field.type)) for field in fields])
        case inspect.CollectionType(item_type=item) | inspect.TupleType(item_types=(item, *_)):
            return pa.list_(_arrow_type(item))
        case inspect.DictType(key_type=key, value_type=value):
            return pa.map_(_arrow_type(key), _arrow_type(value))
        case inspect.LiteralType(values=(value, *_)):
            return _SCALARS[type(value)]
    return _SCALARS[_PYTHON[type(info)]]
