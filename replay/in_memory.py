"""A table in memory, offered to the readers as a Parquet file, so that it reads exactly as that file would."""

import io
from pathlib import Path, PosixPath, WindowsPath
from typing import Any, cast

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from boundfor.messages.errors import BoundforError

_Path: Any = PosixPath if isinstance(Path(), PosixPath) else WindowsPath


class _TableFile(_Path):  # type: ignore[misc]
    content: bytes

    def exists(self) -> bool:
        return True

    def is_file(self) -> bool:
        return True

    def is_dir(self) -> bool:
        return False

    def open(self, mode: str = "rb") -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.content))


def as_file(table: Any, name: str) -> Path:
    """For a pandas, polars or Arrow table. `name` stands for it in messages. Nothing is written to disk."""
    try:
        pq.write_table(_arrow(table), sink := io.BytesIO(), compression="none", store_schema=False)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise BoundforError(
            f"give a path, or a pandas, polars or Arrow table: {type(table).__name__}: {error}"
        ) from None
    file = _TableFile(name)
    file.content = sink.getvalue()
    return cast(Path, file)


def _arrow(table: Any) -> Any:
    """A pandas frame keeps a named index as columns. A column that Arrow has no one type for is read as text."""
    if not hasattr(table, "iloc"):
        return pa.table(table)
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    frame = table.reset_index(levels) if levels else table
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError):
            columns.append(pa.array(column.astype("string"), from_pandas=True))
    return pa.table(columns, names=list(map(str, frame.columns)))
