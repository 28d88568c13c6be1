"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import orjson
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from boundfor.replay.formats.table import CHUNK_ROWS, Chunk, Table, find_columns, is_header, used_columns
from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source, UnrecognisedError
from boundfor.tracks.errors import BoundforError


def parquet_tables(source: Source, reading: Reading) -> Iterator[Table]:
    """A struct's fields become columns such as position.lat."""
    with source.seekable() as stream:
        try:
            header = _flat(pq.ParquetFile(stream).schema_arrow.empty_table()).column_names
        except (pa.ArrowException, OSError, ValueError) as error:
            raise BoundforError(f"{source} is damaged or cut short: {error}") from error
        if not is_header(header, reading.wire.fields):
            missing = "lon" if "lat" in find_columns(header, reading.wire.fields) else "lat"
            listed = ", ".join(header)[:200]
            raise UnrecognisedError(
                f"{source} has no column for {missing}: choose with --field {missing}=NAME from {listed}"
            )
        used = used_columns(header, reading.wire)
        yield Table(str(source), header, partial(_chunks, source, stream, used), source.stem)


def _chunks(source: Source, stream: IO[bytes], used: set[int], reading: Reading) -> Iterator[Chunk]:
    row = 1
    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        for batch in file.iter_batches(4 * CHUNK_ROWS, use_threads=False):
            columns = _flat(pa.Table.from_batches([batch])).columns
            cells = [_cells(column) if index in used else () for index, column in enumerate(columns)]
            yield from [Chunk(range(row, row + len(batch)), cells)] if len(batch) else []
            row += len(batch)
    except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        raise BoundforError(f"{source} cannot be read from row {row}: {error}") from error


def _flat(table: Any) -> Any:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _cells(column: Any) -> list[str]:
    """As the same table would read in a CSV file, so that both go through one set of rules."""
    if pa.types.is_nested(column.type):
        return [orjson.dumps(cell).decode() if cell else "" for cell in column.to_pylist()]
    if pa.types.is_float64(column.type):  # pandas stores whole numbers with gaps as floats
        return ["" if cell is None else repr(cell).removesuffix(".0") for cell in column.to_pylist()]
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp("ms", "UTC"), safe=False).cast(pa.int64())
    cells: list[str] = column.cast(pa.string()).fill_null("").to_pylist()
    return cells
