"""The CSV that `boundfor predict` and `boundfor evaluate` print."""

import csv
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from boundfor.messages import Message
from boundfor.messages.base import rows_of


def write_csv(kind: type[Message], values: Iterable[bytes], more: Mapping[str, str] = {}) -> None:
    """Cells come straight from the JSON, so a number is written as it is in the message."""
    columns = {**kind.COLUMNS, **more}
    paths = [[int(step) if step.isdigit() else step for step in path.split(".")] for path in columns.values()]
    messages = (row for value in values for row in rows_of(kind, orjson.loads(value)))
    rows = [[_cell(message, path) for path in paths] for message in messages]
    csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *rows])


def write_table(table: Any) -> None:
    """Prints an Arrow table."""
    rows = ([_cell(row, [name]) for name in row] for row in table.to_pylist())
    csv.writer(sys.stdout, lineterminator="\n").writerows([table.column_names, *rows])


def _cell(value: Any, path: list[str | int]) -> object:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    formula = isinstance(value, str) and (value.lstrip()[:1] in ("=", "+", "-", "@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if formula else value  # a spreadsheet would run it
