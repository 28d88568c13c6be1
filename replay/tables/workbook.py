"""XLSX, such as Traccar's route report: a sheet for each device, named in a title above the header."""

import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]

from boundfor.replay.sources import Source
from boundfor.replay.tables.table import HEADER_ROWS, Chunk, Sheet, chunks_of
from boundfor.tracks.errors import BoundforError

MAX_ROWS, MAX_COLUMNS = 1 << 20, 256
MAX_HELD = 256 << 20  # all but the sheets is held in memory


def worksheets(source: Source) -> Iterator[Sheet]:
    with source.seekable() as stream:
        with zipfile.ZipFile(stream) as archive:
            held = sum(part.file_size for part in archive.infolist() if "worksheets/" not in part.filename)
        if held > MAX_HELD:
            raise BoundforError(f"{source} holds over the limit of {MAX_HELD >> 20} MB of text: save it as CSV")
        with _parsing(source):
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            with _parsing(source):
                top = list(_rows(sheet, 1, HEADER_ROWS, MAX_COLUMNS))
            width = max((index + 1 for row in top for index, cell in enumerate(row) if cell), default=0)
            name = f"{source}, sheet {sheet.title}"
            yield Sheet(name, [row[:width] for row in top], partial(_chunks, source, sheet), sheet.title)


@contextmanager
def _parsing(source: Source) -> Iterator[None]:
    """openpyxl has no error type of its own, and warns of every feature that it passes over."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Exception as error:
            raise BoundforError(f"{source} is not a readable XLSX file ({error}): save it again, or as CSV") from error


def _chunks(source: Source, sheet: Any, skip: int, header: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
    chunks = chunks_of(enumerate(_rows(sheet, skip + 1, MAX_ROWS, len(header)), skip + 1))
    while True:
        with _parsing(source):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _rows(sheet: Any, first: int, last: int, width: int) -> Iterator[list[str]]:
    for row in sheet.iter_rows(first, last, 1, width, values_only=True):
        yield [_cell(value) for value in row]


def _cell(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.5E}"  # a spreadsheet keeps 15 digits, so this was rounded
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()
