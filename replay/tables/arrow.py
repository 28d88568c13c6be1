"""Columns that pyarrow holds: those of Parquet, and of all but small CSV files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import orjson
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.csv  # type: ignore[import-untyped]
from numpy.typing import DTypeLike, NDArray

from boundfor.replay.reading.cells import NO_TIME, Coded, Column, Moments
from boundfor.replay.reading.sources import Source, blaming
from boundfor.replay.tables.table import CHUNK_ROWS, Chunk, Sheet

_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"
_ERRORS = pa.ArrowException, OSError, ValueError, TypeError, OverflowError
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_LENGTH = len("2024-07-13T10:00:00")
_FURTHEST_S = 6e10  # from 1970, for a time to be one
_TRIAL_CELLS = 8
_UUID_BYTES = 16


class ArrowColumn(Column):
    """An Arrow array. Numbers and times are taken as they are; as text, a cell reads as it would in a CSV file."""

    def __init__(self, array: Any, file: str = "") -> None:
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if pa.types.is_string_view(array.type):
            array = array.cast(pa.string())
        self._cells: Any = array
        self._file = file

    def texts(self, rows: NDArray[np.intp] | None = None) -> Sequence[str]:
        with blaming(f"{self._file} cannot be read", *_ERRORS):
            if rows is None:
                return _texts(self._cells)
            indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])  # see `_numpy`
            return _texts(self._cells.take(indices))

    @cached_property
    def coded(self) -> Coded:
        if pa.types.is_nested(self._cells.type):
            return Column(self.texts()).coded
        with blaming(f"{self._file} cannot be read", *_ERRORS):
            encoded = self._cells.dictionary_encode(null_encoding="encode")
            return Coded(_texts(encoded.dictionary), _numpy(encoded.indices.cast(pa.int64()), np.int64, null=0))

    @property
    def _first(self) -> str:
        return self.texts(np.zeros(1, np.intp))[0]

    def floats(self) -> NDArray[np.float64] | None:
        cells = self._cells
        with suppress(pa.ArrowException):
            if pa.types.is_float32(cells.type) or pa.types.is_decimal(cells.type):
                cells = cells.cast(pa.string())  # so that 41.15 does not become 41.150001525878906
            if "," in self._first:
                cells = pc.replace_substring(cells, ",", ".")
            cells[:_TRIAL_CELLS].cast(pa.float64(), safe=False)  # failing is slow, so it is tried on a few
            return _numpy(cells.cast(pa.float64(), safe=False), np.float64, null=np.nan)
        return None

    def moments(self) -> Moments | None:
        cells = self._cells
        with suppress(pa.ArrowException):
            if not pa.types.is_timestamp(cells.type):
                if not re.match(_ISO, self._first) or not pc.all(pc.match_substring_regex(cells, _ISO)).as_py():
                    return None
                zone = "UTC" if re.search("[Z+-]", self._first[_ISO_LENGTH:]) else None
                cells = cells.cast(pa.timestamp("ns", zone))
            ticks = _numpy(cells.cast(pa.int64()), np.int64, null=NO_TIME)
            per_second = _PER_SECOND[cells.type.unit]
            ts_ms = ticks * 1000 if per_second == 1 else ticks // (per_second // 1000)
            is_time = (ticks != NO_TIME) & (abs(ticks // per_second) < _FURTHEST_S)
            return Moments(np.where(is_time, ts_ms, NO_TIME), has_zone=bool(cells.type.tz))
        return None


def _numpy(cells: Any, dtype: DTypeLike, null: float) -> NDArray[Any]:
    """An array of numbers for numpy, with `null` in its gaps.

    `to_numpy` would import pandas if it is installed, as would `pa.array` and `fill_null`: 0.4 s and 40 MB.
    """
    _validity, content = cells.buffers()
    values = np.frombuffer(content, dtype, cells.offset + len(cells))[cells.offset :]
    return np.where(np.from_dlpack(cells.is_null().cast(pa.int8())), null, values)


def _texts(cells: Any) -> list[str]:
    if pa.types.is_nested(cells.type):
        return [orjson.dumps(cell, default=str).decode() if cell else "" for cell in cells.to_pylist()]
    if pa.types.is_float64(cells.type):  # pandas stores whole numbers with gaps as floats
        return ["" if cell is None else repr(cell).removesuffix(".0") for cell in cells.to_pylist()]
    if "binary" in str(cells.type):
        return [_spelled(cell or b"") for cell in cells.to_pylist()]
    return [cell or "" for cell in cells.cast(pa.string()).to_pylist()]


def _spelled(cell: bytes) -> str:
    """Text as itself, a UUID with its dashes, and other bytes, such as WKB, in hexadecimal."""
    word = cell.decode(errors="surrogateescape")
    if word.isprintable():
        return word
    return str(UUID(bytes=cell)) if len(cell) == _UUID_BYTES else cell.hex()


def csv_columns(text: str, width: int, separator: str, quote: str | None) -> list[Column]:
    """The columns of some lines of CSV, or none unless every row has `width` cells."""
    types = {str(index): pa.string() for index in range(width)}
    content = text.encode(errors="replace")
    with suppress(pa.ArrowInvalid):
        table = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(content) + 1),
            pa.csv.ParseOptions(delimiter=separator, quote_char=quote or False),
            pa.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
        return [ArrowColumn(column.combine_chunks()) for column in table.columns]
    return []


def parquet_sheet(source: Source) -> Iterator[Sheet]:
    """A Parquet file's one sheet, open until the next is asked for. A struct gives columns such as position.lat."""
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    def chunks(skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
        row = 1
        with blaming(f"{source} cannot be read", *_ERRORS):
            for batch in filter(len, file.iter_batches(2 * CHUNK_ROWS, use_threads=False)):
                arrays = [column.chunk(0) for column in _flat(pa.Table.from_batches([batch])).columns]
                for index in in_utc:
                    arrays[index] = arrays[index].cast(pa.timestamp("ms", "UTC"))
                yield Chunk(range(row, row + len(batch)), [ArrowColumn(array, str(source)) for array in arrays])
                row += len(batch)

    with source.seekable() as stream:
        with blaming(f"{source} is damaged or cut short, and cannot be read", *_ERRORS):
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="ms")
            names = _flat(pa.Table.from_batches([], file.schema_arrow)).column_names
            int96 = {leaf.path for leaf in file.schema if leaf.physical_type == "INT96"}  # Spark's times, in UTC
            in_utc = [index for index, name in enumerate(names) if name in int96]
            names = _with_geometry_named(names, file.metadata.metadata or {})
        yield Sheet(str(source), [names], chunks, source.stem, named=True)


def _with_geometry_named(names: list[str], metadata: dict[bytes, bytes]) -> list[str]:
    """The columns' names, with GeoParquet's primary column called `geometry`."""
    geo = dict(orjson.loads(metadata.get(b"geo", b"{}")))
    primary = geo.get("primary_column")
    if not primary:
        return names
    return [re.sub(rf"^{re.escape(primary)}(?=\.|$)", "geometry", name) for name in names]


def _flat(table: Any) -> Any:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
