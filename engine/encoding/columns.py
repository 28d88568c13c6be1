"""JSON made column by column. A whole array goes through orjson at once, and the text is then cut up and joined."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

Column = bytes | Sequence[bytes]  # one piece for every message, or one for each


def texts_of(numbers: NDArray[Any]) -> list[bytes]:
    """The JSON of each number."""
    return _dumped(numbers)[1:-1].split(b",")


def columns_of(table: NDArray[Any]) -> list[list[bytes]]:
    """For each column of a table, the JSON of each of its numbers."""
    rows = len(table)
    texts = texts_of(table.reshape(rows, -1).T.ravel())
    return [texts[first : first + rows] for first in range(0, len(texts), rows)]


def rows_of(table: NDArray[Any]) -> list[bytes]:
    """The JSON of each row of a table, without its brackets."""
    return _dumped(table)[2:-2].split(b"],[")


def join(columns: Sequence[Column]) -> list[bytes]:
    """A message for each row."""
    pieces = [repeat(column) if isinstance(column, bytes) else column for column in columns]
    return list(map(b"".join, zip(*pieces, strict=False)))


def _dumped(numbers: NDArray[Any]) -> bytes:
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
