"""The one way in to tables: CSV, Parquet, XLSX and GeoJSON points."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import PARQUET, ZIP, Source, UnrecognisedError
from boundfor.replay.tables.delimited import text_sheet
from boundfor.replay.tables.geojson import feature_sheet, is_geojson
from boundfor.replay.tables.table import Chunk, Layout, Sheet, Table, listed, no_column

_PROBE_ROWS = 10  # of a file that is said to have no header
_HEADER_CELLS = 3  # a row with fewer is not worth quoting as what may be the header

Row = list[str]


def tables(source: Source, reading: Reading, layout: Layout) -> Iterator[Table]:
    """Each table that has the layout's columns. The folders named `key=value` above the file are columns too."""
    finder = _HeaderFinder(source, layout, list(reading.columns))
    found = False
    for sheet in _sheets(source, reading, finder.is_header):
        table = finder.table_in(sheet)
        if table is not None:
            found = True
            yield table
    if not found:
        raise finder.refusal()


class _HeaderFinder:
    """Looks for a layout's header in the sheets of one file, and can say why there is none."""

    def __init__(self, source: Source, layout: Layout, given: Row) -> None:
        self._source = source
        self._layout = layout
        self._given = given  # by --columns
        self._folders = source.partitions
        self._likeliest: Row = []  # of the rows that were no header

    def is_header(self, cells: Sequence[str]) -> bool:
        return self._layout.fits(self._with_folders(cells))

    def table_in(self, sheet: Sheet) -> Table | None:
        title: list[Row] = []
        for row in islice(sheet.top, _PROBE_ROWS if self._given else None):
            if self.is_header(row):
                return self._table(sheet, row, title, headless=False)
            title.append(row)
            if _filled(self._likeliest) < _HEADER_CELLS:
                self._likeliest = max(self._likeliest, row, key=_filled)
        if sheet.named or not _has_width(title, len(self._given)):
            return None
        if not self.is_header(self._given):
            given = ",".join(self._given)
            raise UnrecognisedError(f"{self._source}: --columns {given} does not name {self._layout.wanted}")
        return self._table(sheet, self._given, title, headless=True)

    def refusal(self) -> UnrecognisedError:
        """The error for a file in which no table was found."""
        source = self._source
        layout = self._layout
        row = self._likeliest
        if _filled(row) < _HEADER_CELLS or not "".join(row).isprintable():
            return UnrecognisedError(f"{source} is not a file of {layout.kind}")
        start = f"it starts with {listed(row)!r}"
        if self._given:
            count = len(self._given)
            return UnrecognisedError(f"{source} does not have the {count} columns that --columns names: {start}")
        roles = layout.find(row)
        for need in layout.needs:
            missing = [role for role in need if role not in roles]
            present = [role for role in need if role in roles and role != "ts"]  # a time says little of the kind
            if layout.takes_fields and 0 < len(missing) <= len(present):
                return no_column(str(source), row, missing[0], layout.fields)
        return UnrecognisedError(f"{source} has no header with {layout.wanted}; {start}: {layout.advice}")

    def _with_folders(self, cells: Sequence[str]) -> Row:
        return [*cells, *(key for key in self._folders if key not in cells)]

    def _table(self, sheet: Sheet, header: Row, title: list[Row], *, headless: bool) -> Table:
        names = self._with_folders(header)
        folder_cells = [self._folders[key] for key in names[len(header) :]]
        skip = 0 if headless else len(title) + 1
        chunks = partial(_chunks, sheet, skip, header, folder_cells)
        return Table(sheet.name, names, self._layout.find(names), chunks, sheet.label, title, headless)


def grid(source: Source, reading: Reading) -> list[Row]:
    """Every row that is not empty, as text and at one width, for a matrix or a list that may have no header."""
    with source.explained():
        for sheet in _sheets(source, reading, is_header=lambda cells: False):
            top = list(sheet.top)
            width = max(map(len, top), default=0)
            if width:
                no_header = ["\0"] * width  # which no row repeats
                rows = list(_rows(sheet.chunks(0, no_header, Counter())))
                return top + rows if sheet.named else rows
    return []


def _rows(chunks: Iterable[Chunk]) -> Iterator[Row]:
    for chunk in chunks:
        for row in zip(*(column.texts() for column in chunk.columns), strict=True):
            yield [cell.strip() for cell in row]


def _sheets(source: Source, reading: Reading, is_header: Callable[[Sequence[str]], bool]) -> Iterator[Sheet]:
    if source.head.startswith(PARQUET):
        from boundfor.replay.tables.arrow import parquet_sheet  # pyarrow is slow to load

        yield from parquet_sheet(source)
    elif source.head.startswith(ZIP):
        from boundfor.replay.tables.workbook import worksheets  # and so is openpyxl

        yield from worksheets(source)
    elif is_geojson(source.start(reading.encoding)):
        yield feature_sheet(source, reading)
    else:
        yield text_sheet(source, reading, is_header)


def _chunks(sheet: Sheet, skip: int, header: list[str], constants: list[str], skipped: Counter[str]) -> Iterator[Chunk]:
    """The sheet's chunks, with one more column for each constant."""
    for lines, columns in sheet.chunks(skip, header, skipped):
        yield Chunk(lines, [*columns, *(Column.constant(cell, len(lines)) for cell in constants)])


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_width(rows: list[list[str]], width: int) -> bool:
    """Whether most rows have so many cells, but for empty ones at the end."""
    fitting = [len(row) >= width and not any(row[width:]) for row in rows if any(row)]
    return bool(fitting) and sum(fitting) >= len(fitting) / 2
