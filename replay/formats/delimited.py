"""CSV as it gets saved: any of four separators, a title above the header, empty and ragged rows."""

import csv
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from boundfor.replay.formats.table import CHUNK_ROWS, HEADER_ROWS, Chunk, Table, find_columns, is_header
from boundfor.replay.reading import Reading
from boundfor.replay.sources import MAX_LINE, Source, UnrecognisedError
from boundfor.tracks.errors import BoundforError

SEPARATORS = ",;\t|"
MAX_HEADER = 100_000  # characters
TRACCAR_HEADER = ["id", "deviceId", "protocol", "serverTime", "deviceTime", "fixTime", "valid"]


def csv_table(source: Source, reading: Reading) -> Table:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    nearest: list[str] = []
    with closing(source.lines(reading.encoding)) as lines:
        for number, line in enumerate(islice(lines, HEADER_ROWS), 1):
            splits = {separator: _cells(line[:MAX_HEADER], separator) for separator in SEPARATORS}
            separator = max(splits, key=lambda each: len(find_columns(splits[each], reading.wire.fields)))
            if is_header(header := splits[separator], reading.wire.fields):
                return Table(str(source), header, partial(_chunks, source, header, separator, number), source.stem)
            widest = max(splits.values(), key=lambda cells: sum(map(bool, cells)))
            nearest = nearest if sum(map(bool, nearest)) >= 3 else widest
    if sum(map(bool, nearest)) < 3 or not "".join(nearest).isprintable():
        raise source.unrecognised()
    raise UnrecognisedError(
        f"{source} has no header with a latitude and a longitude, or a POLYLINE; "
        f"it starts with {', '.join(nearest)[:120]!r}: add one, "
        "or name the columns with --field lat=NAME --field lon=NAME"
    )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _chunks(source: Source, header: list[str], separator: str, line: int, reading: Reading) -> Iterator[Chunk]:
    rows = _rows(source, header, separator, line, reading)
    while batch := list(islice(rows, CHUNK_ROWS)):
        *columns, lines = zip(*batch, strict=True)
        yield Chunk(lines, columns)


def _rows(source: Source, header: list[str], separator: str, top: int, reading: Reading) -> Iterator[list[object]]:
    """Each row at the header's width, with its line number added."""
    width, line = len(header), top
    # Traccar quotes nothing, so each comma in an address makes one more cell.
    address = header.index("address") if header[:7] == TRACCAR_HEADER and "address" in header else None
    rows = csv.reader(
        islice(source.lines(reading.encoding), top, None),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if address is None else csv.QUOTE_NONE,
    )
    open_quote = "a quote is never closed, and takes in the rows below: close or remove it"
    try:
        for row in rows:
            first, line = line + 1, top + rows.line_num
            if line > first and _swallows_rows(row, separator, width):
                raise BoundforError(f"{source}, line {first}: {open_quote}")
            if len(row) < width:
                row += [""] * (width - len(row))
            elif len(row) > width:
                if address is not None:
                    del row[address : address + len(row) - width]
                elif any(map(str.strip, row[width:])):
                    reading.skip("too_many_cells")
                    continue
                del row[width:]
            if (row[0].strip() or any(map(str.strip, row))) and row[1:] != header[1:]:
                yield [*row, first]
    except csv.Error as error:
        raise BoundforError(f"{source}, line {line + 1}: {open_quote}") from error


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether a record of several lines is more than a note or an address with line breaks in it."""
    later_lines = (line for cell in row for line in cell.split("\n")[1:])
    return any(row[width:]) or any(line.count(separator) >= width - 1 for line in later_lines)
