"""The tables in a CSV, Parquet or XLSX file, under a header that the caller recognises."""

import csv
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice

from boundfor.replay.formats import delimited
from boundfor.replay.formats.table import HEADER_ROWS, Table
from boundfor.replay.reading import Reading
from boundfor.replay.sources import MAX_LINE, ZIP, Source
from boundfor.tracks.errors import BoundforError

_SEPARATORS = "\t;|, "  # a tie goes to the first, as commas and spaces also occur inside cells

IsHeader = Callable[[list[str]], object]


def tables(source: Source, reading: Reading, is_header: IsHeader) -> Iterator[Table]:
    magic = source.head(4)
    return (_parquet if magic == b"PAR1" else _workbook if magic == ZIP else _csv)(source, reading, is_header)


def grid(source: Source, reading: Reading) -> Iterator[list[str]]:
    """Every row that is not empty, all of one width, as a matrix or an edge list may have no header."""
    with source.explained():
        if not is_text(source):
            for table in islice(tables(source, reading, lambda cells: sum(map(bool, cells)) > 1), 1):
                yield table.header
                yield from (list(row) for chunk in table.chunks(reading) for row in zip(*chunk.columns, strict=True))
            return
        lines = (line for line in source.lines(reading.encoding) if line.strip(f'{_SEPARATORS}"\n'))
        if "\0" in "".join(sample := list(islice(lines, HEADER_ROWS))):
            raise source.not_text()
        try:
            separator, width = _shape(sample)
            for row in csv.reader(chain(sample, lines), delimiter=separator, skipinitialspace=True):
                yield [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        except csv.Error as error:
            raise BoundforError(f"{source} is not readable CSV: {error}") from error


def _shape(lines: list[str]) -> tuple[str, int]:
    """The separator that cuts the most lines into as many cells, and the most cells that it makes of one."""

    def widths(separator: str) -> list[int]:
        return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) > 1]

    def agreement(separator: str) -> float:
        return max(Counter(widths(separator)).values(), default=0) / (2 if separator == " " else 1)

    separator = max(_SEPARATORS, key=agreement)
    return separator, max(widths(separator), default=1)


def is_text(source: Source) -> bool:
    return source.head(4) not in (b"PAR1", ZIP)


def _csv(source: Source, reading: Reading, is_header: IsHeader) -> Iterator[Table]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    with closing(source.lines(reading.encoding)) as lines:
        for number, line in enumerate(islice(lines, HEADER_ROWS), 1):
            if "\0" in line:
                raise source.not_text()
            for separator in delimited.SEPARATORS:
                if is_header(header := delimited._cells(line[: delimited.MAX_HEADER], separator)):
                    yield Table(str(source), header, partial(delimited._chunks, source, header, separator, number), "")
                    return


def _parquet(source: Source, reading: Reading, is_header: IsHeader) -> Iterator[Table]:
    import pyarrow.parquet as pq  # type: ignore[import-untyped]  # it is slow to load

    from boundfor.replay.formats import parquet

    with source.seekable() as stream:
        try:
            header = parquet._flat(pq.ParquetFile(stream).schema_arrow.empty_table()).column_names
        except (OSError, ValueError) as error:
            raise BoundforError(f"{source} is damaged or cut short: {error}") from error
        if is_header(header):
            yield Table(str(source), header, partial(parquet._chunks, source, stream, set(range(len(header)))), "")


def _workbook(source: Source, reading: Reading, is_header: IsHeader) -> Iterator[Table]:
    from boundfor.replay.formats import workbook

    with source.seekable() as stream:
        with zipfile.ZipFile(stream) as archive:
            held = sum(part.file_size for part in archive.infolist() if "worksheets/" not in part.filename)
        if held > workbook.MAX_HELD:
            raise BoundforError(f"{source} holds over {workbook.MAX_HELD >> 20} MB of text: save it as CSV")
        with workbook._parsing(source):
            sheets = workbook.load_workbook(stream, read_only=True, data_only=True).worksheets  # type: ignore[attr-defined]
            titles = [list(workbook._rows(sheet, 1, HEADER_ROWS, workbook.MAX_COLUMNS)) for sheet in sheets]
        for sheet, title in zip(sheets, titles, strict=True):
            if (top := next((index for index, row in enumerate(title) if is_header(row)), None)) is not None:
                header = title[top][: 1 + max(index for index, name in enumerate(title[top]) if name)]
                chunks = partial(workbook._chunks, source, sheet, top + 2, len(header))
                yield Table(f"{source}, sheet {sheet.title}", header, chunks, "")
