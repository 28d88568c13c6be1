"""CSV as it gets saved: any of five separators, a title above the header, empty and ragged rows."""

import csv
import io
import re
from _csv import Reader
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import MAX_LINE, Source, is_binary
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.table import HEADER_ROWS, Chunk, Sheet, chunks_of

SEPARATORS = "\t;|, "  # a tie goes to the first, as commas and spaces also occur inside cells
MAX_HEADER = 200_000  # characters
CHUNK_CHARACTERS = 1 << 17
ARROW_AFTER_LINES = 60_000  # reading fewer takes less time than loading pyarrow does
TRACCAR_HEADER = ["id", "deviceId", "protocol", "serverTime", "deviceTime", "fixTime", "valid"]


def text_sheet(source: Source, reading: Reading, is_header: Callable[[Sequence[str]], bool]) -> Sheet:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    if is_binary(source.start(reading.encoding)):
        raise source.not_text()
    with closing(source.lines(reading.encoding)) as lines:
        top = [line[:MAX_HEADER] for line in islice(lines, HEADER_ROWS)]
    headers = (
        separator
        for line in top[: 1 if reading.columns else None]
        for separator in SEPARATORS.strip(" ")  # a title may well have the words "lat" and "lon"
        if separator in line and is_header(_cells(separator, line))
    )
    separator = next(headers, None) or max(SEPARATORS, key=partial(_agreement, top))
    chunks = partial(_chunks, source, reading, separator)
    return Sheet(str(source), map(partial(_cells, separator), top), chunks, source.stem)


def _cells(separator: str, line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _agreement(lines: list[str], separator: str) -> float:
    """How many of the lines it cuts into the same number of cells."""
    widths = Counter(len(_cells(separator, line)) for line in lines if separator in line)
    return max((count for width, count in widths.items() if width > 1), default=0) / (2 if separator == " " else 1)


def _chunks(
    source: Source, reading: Reading, separator: str, line: int, header: list[str], skipped: Counter[str]
) -> Iterator[Chunk]:
    traccar = header[:7] == TRACCAR_HEADER and "address" in header
    width = len(header)
    with source.text(reading.encoding) as stream:
        lines = iter(partial(stream.readline, MAX_LINE), "")
        quoted = '"' in "".join(islice(lines, line)) or not traccar  # Traccar quotes nothing, not even a quote
        while text := stream.read(CHUNK_CHARACTERS * (3 if (arrow := reading.lines > ARROW_AFTER_LINES) else 1)):
            text += (rest := next(lines, ""))
            count = text.count("\n") + (text[-1] != "\n")
            if len(rest) == MAX_LINE:
                raise source.too_long(line + count)
            reading.lines += count
            if columns := _tidy_columns(text, count, header, separator, quoted, arrow):
                yield Chunk(range(line + 1, line + 1 + count), columns)
                line += count
                continue
            rows = []
            top = line
            records = _records(chain(io.StringIO(text), lines), separator, quoted)
            while line < top + count:  # or a little past it, if the last record has several lines
                first = line + 1
                row = None
                with suppress(csv.Error):
                    row = next(records)
                line = top + records.line_num
                if row is None or (line > first and _swallows_rows(row, separator, width)):
                    problem = "a quote is never closed, and takes in the rows below: close or remove it"
                    raise BoundforError(f"{source}, line {first}: {problem}")
                if traccar and len(row) > width:
                    row = _unshifted(row, header)
                if any(map(str.strip, row[width:])):
                    skipped["too_many_cells"] += 1
                elif row[1:width] != header[1:]:
                    rows.append((first, row[:width] + [""] * (width - len(row))))
            yield from chunks_of(rows)


def _records(lines: Iterator[str], separator: str, quoted: bool) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar='"' if quoted else None)


def _tidy_columns(text: str, lines: int, header: list[str], separator: str, quoted: bool, arrow: bool) -> list[Column]:
    """The quick way. Empty unless each line is one full row, and is neither blank nor the header again."""
    if (width := len(header)) < 2 or (quoted and text.count('"', text.rfind("\n", 0, -1) + 1) % 2):
        return []
    if arrow and ' "' not in text:  # pyarrow takes no space before a quote
        from boundfor.replay.tables.arrow import csv_columns

        columns = csv_columns(text, len(header), separator, quoted)
    elif separator != " " and '"' not in text and {row.count(separator) for row in io.StringIO(text)} == {width - 1}:
        cells = text.removesuffix("\n").replace("\n", separator).split(separator)
        columns = [Column(cells[index::width]) for index in range(width)]
    else:
        columns = []
        with suppress(csv.Error, ValueError):
            columns = list(map(Column, zip(*_records(io.StringIO(text), separator, quoted), strict=True)))
    if len(columns) != width or len(columns[0]) != lines:
        return []
    first = list(map(str.strip, columns[0].coded[0]))
    return [] if "" in first or header[0] in first or f"\ufeff{header[0]}" in first else columns


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    """Whether a record of several lines is more than a note or an address with line breaks in it."""
    later_lines = (line for cell in row for line in cell.split("\n")[1:])
    return any(row[width:]) or any(line.count(separator) >= width - 1 for line in later_lines)


def _unshifted(row: list[str], header: list[str]) -> list[str]:
    """Each comma in Traccar's address, or between its alarms, makes one more cell. A number follows the address."""
    address = header.index("address")
    extra = len(row) - len(header)
    alarm = header.index("alarm") if "alarm" in header else len(row)
    for in_address in range(extra + 1):
        mended = row[:address] + row[address + in_address :]
        alarms = mended[alarm + 1 : alarm + 1 + extra - in_address]
        named = all(re.fullmatch(r"(?!true|false)[a-zA-Z]+", each) for each in [*mended[alarm : alarm + 1], *alarms])
        accuracy = "".join(mended[address + 1 : address + 2])
        if re.fullmatch(r"[\d.E-]*", accuracy) and (in_address == extra or (alarms and named)):
            return mended[: alarm + 1] + mended[alarm + 1 + len(alarms) :]
    return row[:address]  # another attribute has commas, so none of them can be placed
