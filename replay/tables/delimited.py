"""CSV as it gets saved: any of five separators, a title above the header, empty and ragged rows."""

import csv
import io
from _csv import Reader
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import MAX_LINE, Source, is_binary
from boundfor.replay.tables import traccar
from boundfor.replay.tables.table import HEADER_ROWS, Chunk, Sheet, chunks_of

SEPARATORS = "\t;|, "  # a tie goes to the first, as commas and spaces also occur inside cells
MAX_HEADER = 200_000  # characters
CHUNK_CHARACTERS = 1 << 17
ARROW_CHUNKS = 3  # how many times as much pyarrow is given at once
# pyarrow takes 70 ms to load and saves about 1 ms in 1,000 lines, so small files do without.
ARROW_AFTER_LINES = 60_000


def text_sheet(source: Source, reading: Reading, is_header: Callable[[Sequence[str]], bool]) -> Sheet:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    if is_binary(source.start(reading.encoding)):
        raise source.not_text()
    with closing(source.lines(reading.encoding)) as lines:
        top = [line[:MAX_HEADER] for line in islice(lines, HEADER_ROWS)]
    separator = _header_separator(top[:1] if reading.columns else top, is_header)
    if separator is None:
        separator = max(SEPARATORS, key=partial(_agreement, top))
    chunks = partial(_chunks, source, reading, separator)
    return Sheet(str(source), map(partial(_cells, separator), top), chunks, source.stem)


def _header_separator(lines: list[str], is_header: Callable[[Sequence[str]], bool]) -> str | None:
    """The separator that makes a header of one of the lines. Never a space: a title may say "lat" and "lon"."""
    for line in lines:
        for separator in SEPARATORS.replace(" ", ""):
            if separator in line and is_header(_cells(separator, line)):
                return separator
    return None


def _cells(separator: str, line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _agreement(lines: list[str], separator: str) -> float:
    """How many of the lines it cuts into the same number of cells. For a space, each counts half."""
    widths = Counter(len(_cells(separator, line)) for line in lines if separator in line)
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing / 2 if separator == " " else agreeing


def _chunks(
    source: Source, reading: Reading, separator: str, skip: int, header: list[str], skipped: Counter[str]
) -> Iterator[Chunk]:
    with source.text(reading.encoding) as stream:
        lines = iter(partial(stream.readline, MAX_LINE), "")
        top = "".join(islice(lines, skip))
        is_traccar = traccar.is_header(header)
        quote = None if is_traccar and '"' not in top else '"'  # Traccar quotes nothing, not even a quote
        body = _Body(source, header, separator, quote, is_traccar, skipped, line=skip)
        while True:
            use_arrow = reading.csv_lines > ARROW_AFTER_LINES
            text = stream.read(CHUNK_CHARACTERS * ARROW_CHUNKS if use_arrow else CHUNK_CHARACTERS)
            if not text:
                return
            rest_of_line = next(lines, "")
            text += rest_of_line
            count = text.count("\n") if text.endswith("\n") else text.count("\n") + 1
            if len(rest_of_line) == MAX_LINE:
                raise source.too_long(body.line + count)
            reading.csv_lines += count
            yield from body.read(text, count, lines, use_arrow=use_arrow)


@dataclass
class _Body:
    """Parses the lines below a header, many at a time."""

    source: Source
    header: list[str]
    separator: str
    quote: str | None
    is_traccar: bool
    skipped: Counter[str]
    line: int  # the number of the last that was read

    def read(self, text: str, count: int, following: Iterator[str], *, use_arrow: bool) -> Iterator[Chunk]:
        """The rows in `count` lines of text. If the last has several lines, the rest are taken from `following`."""
        columns = self._columns(text, use_arrow=use_arrow)
        if self._are_tidy(columns, count):  # checking row by row would nearly double the time that a file takes
            yield Chunk(range(self.line + 1, self.line + 1 + count), columns)
            self.line += count
        else:
            rows = list(self._checked_rows(chain(io.StringIO(text), following), count))
            yield from chunks_of(rows)

    def _records(self, lines: Iterator[str]) -> Reader:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, quotechar=self.quote)

    def _columns(self, text: str, *, use_arrow: bool) -> list[Column]:
        """The text's columns, or none if its rows differ in width or the last may be unfinished."""
        last_line = text.removesuffix("\n").rpartition("\n")[2]
        if len(self.header) < 2 or (self.quote and last_line.count(self.quote) % 2):
            return []
        if use_arrow and ' "' not in text:  # pyarrow takes no space before a quote
            from boundfor.replay.tables.arrow import csv_columns

            return csv_columns(text, len(self.header), self.separator, self.quote)
        if self.separator != " " and '"' not in text:
            return self._split(text)
        with suppress(csv.Error, ValueError):
            return [Column(cells) for cells in zip(*self._records(io.StringIO(text)), strict=True)]
        return []

    def _split(self, text: str) -> list[Column]:
        """`_columns` for text with no quotes. With the csv module instead, small files take a fifth longer to read."""
        width = len(self.header)
        lines = text.removesuffix("\n").split("\n")
        if any(line.count(self.separator) != width - 1 for line in lines):
            return []
        cells = self.separator.join(lines).split(self.separator)
        return [Column(cells[index::width]) for index in range(width)]

    def _are_tidy(self, columns: list[Column], lines: int) -> bool:
        """Whether each line made one full row, and is neither blank nor the header again."""
        if not columns or len(columns) != len(self.header) or len(columns[0]) != lines:
            return False
        first_cells = {cell.strip() for cell in columns[0].coded.distinct}
        return first_cells.isdisjoint(["", self.header[0], f"\ufeff{self.header[0]}"])

    def _checked_rows(self, lines: Iterator[str], count: int) -> Iterator[tuple[int, list[str]]]:
        """The rows that begin in the next `count` lines, each with its line's number and at the header's width."""
        width = len(self.header)
        before = self.line
        records = self._records(lines)
        while self.line < before + count:
            first = self.line + 1
            try:
                row = next(records)
            except csv.Error:
                raise self._unclosed_quote(first) from None
            self.line = before + records.line_num
            if self.line > first and self._swallows_rows(row):
                raise self._unclosed_quote(first)
            if self.is_traccar and len(row) > width:
                row = traccar.unshifted(row, self.header)
            if any(map(str.strip, row[width:])):
                self.skipped["too_many_cells"] += 1
            elif row[1:width] != self.header[1:]:  # the header again may begin with a byte order mark
                yield first, row[:width] + [""] * (width - len(row))

    def _swallows_rows(self, row: list[str]) -> bool:
        """Whether a record of several lines is more than a note or an address with line breaks in it."""
        width = len(self.header)
        later_lines = (line for cell in row for line in cell.split("\n")[1:])
        return any(row[width:]) or any(line.count(self.separator) >= width - 1 for line in later_lines)

    def _unclosed_quote(self, line: int) -> BoundforError:
        problem = "a quote is never closed, and takes in the rows below: close or remove it"
        return BoundforError(f"{self.source}, line {line}: {problem}")
