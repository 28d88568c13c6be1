"""A table in memory, offered to the readers as a Parquet file, so that it reads exactly as that file would."""

import io
from pathlib import Path, PosixPath, WindowsPath
from typing import Any, cast

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from boundfor.messages.errors import BoundforError

_Path: Any = PosixPath if isinstance(Path(), PosixPath) else WindowsPath


class _TableFile(_Path):  # type: ignore[misc]
    """A path whose file is in memory."""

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
    """A path to a pandas, polars or Arrow table, which messages call `name`. Nothing is written to disk."""
    sink = io.BytesIO()
    try:
        pq.write_table(_arrow(table), sink, compression="none", store_schema=False)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise BoundforError(
            f"give a path, or a pandas, polars or Arrow table: {type(table).__name__}: {error}"
        ) from None
    file = _TableFile(name)
    file.content = sink.getvalue()
    return cast(Path, file)


def _arrow(table: Any) -> Any:
    """The table in Arrow. Of pandas, a named index becomes columns, and a column of mixed types becomes text."""
    is_pandas = hasattr(table, "iloc")
    if not is_pandas:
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
