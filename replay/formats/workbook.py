"""Spreadsheets, such as Traccar's route report: a sheet for each device, named in a title above the header."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from functools import partial
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook

from boundfor.replay.formats.table import CHUNK_ROWS, HEADER_ROWS, Chunk, Table, is_header
from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source, UnrecognisedError
from boundfor.tracks.errors import BoundforError

MAX_UNPACKED = 128 << 20  # a sheet is held in memory whole


def workbook_tables(source: Source, reading: Reading) -> Iterator[Table]:
    found = False
    for name, rows in _sheets(source):
        title = [_cells(row) for row in rows[:HEADER_ROWS]]
        top = next((index for index, row in enumerate(title) if is_header(row, reading.wire.fields)), None)
        if top is not None:
            found = True
            device = next((row[1] for row in title[:top] if row[0] == "Device:" and row[1]), None)
            chunks = partial(_chunks, rows, top + 1)
            yield Table(f"{source}, sheet {name}", title[top], chunks, device or name, titled=bool(device))
    if not found:
        raise UnrecognisedError(
            f"{source} has no sheet with a latitude and a longitude: name them with --field lat=NAME --field lon=NAME"
        )


def _sheets(source: Source) -> Iterator[tuple[str, Sequence[Sequence[object]]]]:
    with source.seekable() as stream:
        if _unpacked_size(stream) > MAX_UNPACKED:
            raise BoundforError(f"{source} unpacks to over the limit of {MAX_UNPACKED >> 20} MB: save it as CSV")
        stream.seek(0)
        try:
            workbook = CalamineWorkbook.from_filelike(stream, load_merged_cells=False)  # type: ignore[call-arg]
            for name in workbook.sheet_names:
                yield name, workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise BoundforError(f"{source} is damaged or cut short: {error}") from error


def _unpacked_size(stream: IO[bytes]) -> int:
    with zipfile.ZipFile(stream) as archive:
        return sum(member.file_size for member in archive.infolist())


def _chunks(rows: Sequence[Sequence[object]], top: int, reading: Reading) -> Iterator[Chunk]:
    for start in range(top, len(rows), CHUNK_ROWS):
        numbered = enumerate(map(_cells, rows[start : start + CHUNK_ROWS]), start + 1)
        if filled := {line: row for line, row in numbered if any(row)}:
            yield Chunk(list(filled), list(zip(*filled.values(), strict=True)))


def _cells(row: Sequence[object]) -> list[str]:
    return [_cell(value) for value in row]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.5E}" if abs(value) >= 2**53 else repr(value).removesuffix(".0")  # too long to be exact
    if isinstance(value, date) and not isinstance(value, datetime):
        return str(datetime.combine(value, time()))  # calamine gives midnight as a bare date
    return str(value).strip()
