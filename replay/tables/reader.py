"""The one way in to tables: CSV, Parquet, XLSX and GeoJSON points."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import PARQUET, ZIP, Source, UnrecognisedError
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.delimited import text_sheet
from boundfor.replay.tables.geojson import feature_sheet, is_geojson
from boundfor.replay.tables.table import Chunk, Layout, Sheet, Table, no_column

_PROBE_ROWS = 10  # of a file that is said to have no header


def tables(source: Source, reading: Reading, layout: Layout) -> Iterator[Table]:
    """Each table that has the layout's columns. The folders named `key=value` above the file are columns too."""
    folders = source.partitions
    given = list(reading.columns)
    found = False
    nearest = list[str]()

    def with_folders(cells: Sequence[str]) -> list[str]:
        return [*cells, *(key for key in folders if key not in cells)]

    def is_header(cells: Sequence[str]) -> bool:
        return layout.fits(with_folders(cells))

    for sheet in _sheets(source, reading, is_header):
        title = list[list[str]]()
        header = None
        for row in islice(sheet.top, _PROBE_ROWS if given else None):
            if is_header(row):
                header = row
                break
            title.append(row)
            nearest = nearest if _filled(nearest) >= 3 else max(nearest, row, key=_filled)
        skip = len(title) + 1
        if headless := header is None and not sheet.named and _has_width(title, len(given)):
            if not is_header(given):
                raise UnrecognisedError(f"{source}: --columns {','.join(given)} does not name {layout.wanted}")
            header = given
            skip = 0
        if header is not None:
            found, names = True, with_folders(header)
            chunks = partial(_chunks, sheet, skip, header, [folders[key] for key in names[len(header) :]])
            yield Table(sheet.name, names, layout.find(names), chunks, sheet.label, title, headless)
    if found:
        return
    if _filled(nearest) < 3 or not "".join(nearest).isprintable():
        raise UnrecognisedError(f"{source} is not a file of {layout.kind}")
    start = f"it starts with {', '.join(nearest)[:200]!r}"
    if given:
        raise UnrecognisedError(f"{source} does not have the {len(given)} columns that --columns names: {start}")
    roles = layout.find(nearest).keys()
    for need in layout.needs:  # if it has half of them; a time alone says little of the kind of table
        missing = [role for role in need if role not in roles]
        if 0 < len(missing) <= len(roles & set(need) - {"ts"}):
            raise no_column(str(source), nearest, missing[0], layout.fields)
    raise UnrecognisedError(f"{source} has no header with {layout.wanted}; {start}: {layout.advice}")


def grid(source: Source, reading: Reading) -> list[list[str]]:
    """Every row that is not empty, as text and at one width, for a matrix or a list that may have no header."""
    with source.explained():
        for sheet in _sheets(source, reading, lambda cells: False):
            if width := max(map(len, top := list(sheet.top)), default=0):
                chunks = sheet.chunks(0, ["\0"] * width, Counter())
                rows = (row for _, columns in chunks for row in zip(*(each.texts() for each in columns), strict=True))
                return (top if sheet.named else []) + [list(map(str.strip, row)) for row in rows]
    return []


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
    for lines, columns in sheet.chunks(skip, header, skipped):
        yield Chunk(lines, [*columns, *(Column.constant(cell, len(lines)) for cell in constants)])


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_width(rows: list[list[str]], width: int) -> bool:
    """Whether most rows have so many cells, but for empty ones at the end."""
    fitting = [len(row) >= width and not any(row[width:]) for row in rows if any(row)]
    return 2 * sum(fitting) >= len(fitting) > 0
