"""XLSX, such as Traccar's route report: a sheet for each device, named in a title above the header."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]

from boundfor.replay.formats.table import CHUNK_ROWS, HEADER_ROWS, Chunk, Table, is_header
from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source, UnrecognisedError
from boundfor.tracks.errors import BoundforError

MAX_ROWS, MAX_COLUMNS = 1 << 20, 256
MAX_HELD = 256 << 20  # all but the sheets is held in memory


def workbook_tables(source: Source, reading: Reading) -> Iterator[Table]:
    found = False
    with source.seekable() as stream:
        with zipfile.ZipFile(stream) as archive:
            held = sum(part.file_size for part in archive.infolist() if "worksheets/" not in part.filename)
        if held > MAX_HELD:
            raise BoundforError(f"{source} holds over the limit of {MAX_HELD >> 20} MB of text: save it as CSV")
        with _parsing(source):
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            with _parsing(source):
                title = list(_rows(sheet, 1, HEADER_ROWS, MAX_COLUMNS))
            top = next((index for index, row in enumerate(title) if is_header(row, reading.wire.fields)), None)
            if top is not None:
                found = True
                header = title[top][: 1 + max(index for index, name in enumerate(title[top]) if name)]
                device = next((row[1] for row in title[:top] if row[0] == "Device:" and row[1]), None)
                chunks = partial(_chunks, source, sheet, top + 2, len(header))
                yield Table(f"{source}, sheet {sheet.title}", header, chunks, device or sheet.title, bool(device))
    if not found:
        raise UnrecognisedError(
            f"{source} has no sheet with a latitude and a longitude: name them with --field lat=NAME --field lon=NAME"
        )


@contextmanager
def _parsing(source: Source) -> Iterator[None]:
    """openpyxl has no error type of its own, and warns of every feature that it passes over."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Exception as error:
            raise BoundforError(f"{source} is not a readable XLSX file ({error}): save it again, or as CSV") from error


def _chunks(source: Source, sheet: Any, first: int, width: int, reading: Reading) -> Iterator[Chunk]:
    filled = ((line, row) for line, row in enumerate(_rows(sheet, first, MAX_ROWS, width), first) if any(row))
    while True:
        with _parsing(source):
            batch = dict(islice(filled, CHUNK_ROWS))
        if not batch:
            return
        yield Chunk(list(batch), list(zip(*batch.values(), strict=True)))


def _rows(sheet: Any, first: int, last: int, width: int) -> Iterator[list[str]]:
    for row in sheet.iter_rows(first, last, 1, width, values_only=True):
        yield [_cell(value) for value in row]


def _cell(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.5E}"  # a spreadsheet keeps 15 digits, so this was rounded
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()
