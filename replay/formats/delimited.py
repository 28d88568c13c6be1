"""CSV as it gets saved: any of four separators, a title above the header, empty and ragged rows."""

import csv
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice, repeat
from typing import Literal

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
    lines = islice(source.lines(reading.encoding), line, None)
    while batch := list(islice(lines, CHUNK_ROWS)):
        if columns := _plain_columns(batch, header, separator):
            yield Chunk(range(line + 1, line + 1 + len(batch)), columns)
            line += len(batch)
            continue
        numbers, rows, stop = [], [], line + len(batch)
        for first, last, record in _records(source, chain(batch, lines), header, separator, line):
            line = last
            if row := _fitted(record, header, reading):
                numbers.append(first)
                rows.append(row)
            if line >= stop:  # or a little past it, if the last record has several lines
                break
        if rows:
            yield Chunk(numbers, list(zip(*rows, strict=True)))


def _plain_columns(lines: list[str], header: list[str], separator: str) -> list[list[str]] | None:
    """The quick way, for lines with no quotes that are all full rows."""
    width = len(header)
    if '"' in lines[0] or set(map(str.count, lines, repeat(separator))) != {width - 1}:
        return None
    text = "".join(lines).removesuffix("\n")
    cells = text.replace("\n", separator).split(separator)
    columns = [cells[index::width] for index in range(width)]
    return columns if '"' not in text and all(map(str.strip, columns[0])) and header[1] not in columns[1] else None


def _records(
    source: Source, lines: Iterator[str], header: list[str], separator: str, top: int
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record after line `top`, with the numbers of its first and last line."""
    quoting: Literal[0, 3] = csv.QUOTE_NONE if _is_traccar(header) else csv.QUOTE_MINIMAL
    records, last = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting), top
    open_quote = "a quote is never closed, and takes in the rows below: close or remove it"
    try:
        for record in records:
            first, last = last + 1, top + records.line_num
            if last > first and _swallows_rows(record, separator, len(header)):
                raise BoundforError(f"{source}, line {first}: {open_quote}")
            yield first, last, record
    except csv.Error as error:
        raise BoundforError(f"{source}, line {last + 1}: {open_quote}") from error


def _fitted(row: list[str], header: list[str], reading: Reading) -> list[str] | None:
    """At the header's width; None for an empty row, the header again, or a row whose cells have shifted."""
    width = len(header)
    if len(row) > width and _is_traccar(header):
        del row[header.index("address") : header.index("address") + len(row) - width]
    elif len(row) > width and any(map(str.strip, row[width:])):
        reading.skip("too_many_cells")
        return None
    elif len(row) != width:
        row = row[:width] + [""] * (width - len(row))
    return row if any(map(str.strip, row)) and row[1:] != header[1:] else None


def _is_traccar(header: list[str]) -> bool:
    """Traccar quotes nothing, so each comma in an address makes one more cell."""
    return header[:7] == TRACCAR_HEADER and "address" in header


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether a record of several lines is more than a note or an address with line breaks in it."""
    later_lines = (line for cell in row for line in cell.split("\n")[1:])
    return any(row[width:]) or any(line.count(separator) >= width - 1 for line in later_lines)
