"""XLSX, such as Traccar's route report: a sheet for each device, named in a title above the header."""

import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.sources import Source, blaming
from boundfor.replay.tables.table import HEADER_ROWS, Chunk, Sheet, chunks_of, trimmed

MAX_ROWS = 1 << 20
MAX_COLUMNS = 256
MAX_HELD = 256 << 20  # all but the sheets is held in memory
_ROUNDED_FROM = 1e15  # a spreadsheet keeps 15 digits
_UNREADABLE = "{} is not a readable XLSX file, so save it again, or as CSV"


def worksheets(source: Source) -> Iterator[Sheet]:
    with source.seekable() as stream:
        with zipfile.ZipFile(stream) as archive:
            held = sum(part.file_size for part in archive.infolist() if "worksheets/" not in part.filename)
        if held > MAX_HELD:
            raise BoundforError(f"{source} holds over the limit of {MAX_HELD >> 20} MB of text: save it as CSV")
        warnings.filterwarnings("ignore", module="openpyxl")  # it warns of every feature that it passes over
        with blaming(_UNREADABLE.format(source), Exception):  # it has no error type of its own
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            top = list(_rows(source, sheet, 1, HEADER_ROWS, MAX_COLUMNS))
            yield Sheet(f"{source}, sheet {sheet.title}", trimmed(top), partial(_chunks, source, sheet), sheet.title)


def _chunks(source: Source, sheet: Any, skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
    first = skip + 1
    return chunks_of(enumerate(_rows(source, sheet, first, MAX_ROWS, len(header)), first))


def _rows(source: Source, sheet: Any, first: int, last: int, width: int) -> Iterator[list[str]]:
    with blaming(_UNREADABLE.format(source), Exception):
        for row in sheet.iter_rows(min_row=first, max_row=last, min_col=1, max_col=width, values_only=True):
            yield [_cell(value) for value in row]


def _cell(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= _ROUNDED_FROM:
        return f"{value:.5E}"  # as a spreadsheet shows it, so that it is refused as an id or a time
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()
