"""Any mix of files, folders and archives as one fleet in time order."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from boundfor.replay.block import Block
from boundfor.replay.formats.delimited import csv_table
from boundfor.replay.formats.geolife import is_plt, read_plt
from boundfor.replay.formats.gpx import read_gpx
from boundfor.replay.formats.messages import holds_trips, is_json_lines, read_json, read_json_lines, topic_values
from boundfor.replay.formats.ping_table import read_ping_table
from boundfor.replay.formats.porto import read_porto
from boundfor.replay.formats.table import Table, find_columns
from boundfor.replay.merge import merge
from boundfor.replay.reading import Reading
from boundfor.replay.sources import PORTO_CONTEST_FILES, ZIP, Source, UnrecognisedError, check_exists, sources
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.ping import Ping

HEAD = 4096
NOT_PINGS = {*PORTO_CONTEST_FILES, "labels.txt"}

REPEATS = {"repeated_trip", "repeated_file"}

Reader = Callable[[Source, Reading], Iterator[Block]]


def read_fleet(paths: Sequence[Path], reading: Reading) -> Iterator[Ping]:
    """Every ping in the paths, by time, and at equal times in the order read. All is read before the first comes."""
    return chain.from_iterable(block.pings() for block in read_blocks(paths, reading))


def read_blocks(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    for path in paths:
        check_exists(path)
    return merge(_unsorted(paths, reading))


def read_values(path: Path, reading: Reading) -> Iterator[bytes] | None:
    """The lines of a JSON Lines file of topic values, as they are; None for any other kind of path."""
    for source in sources(path):
        with source.explained():
            if not source.named or _reader(source, reading) is not read_json_lines or holds_trips(source, reading):
                return None
        return _values(path, reading)
    return None


def _values(path: Path, reading: Reading) -> Iterator[bytes]:
    for source in sources(path):
        with source.explained():
            yield from topic_values(source, reading)


def _unsorted(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    for path in dict.fromkeys(paths):
        skipped_before, pings_before, hint = reading.skipped.copy(), reading.pings, ""
        for source in sources(path):
            if not source.named and source.path.name in NOT_PINGS:
                continue
            try:
                with source.explained():
                    reader = _reader(source, reading)
                    if reading.full and reader is read_plt:
                        break  # no more of an admitted trip can follow
                    for block in reader(source, reading):
                        reading.pings += len(block)
                        yield block
            except UnrecognisedError as error:
                if source.named:
                    raise
                reading.skip("file_without_pings")
                hint = hint or f"; {error}"
        skipped = reading.skipped - skipped_before
        if reading.pings == pings_before and not (pings_before and (reading.full or skipped.keys() & REPEATS)):
            counts = "".join(
                f"; {count:,} {reason}{reading.examples.get(reason, '')}" for reason, count in skipped.most_common()
            )
            hint = "; give --timezone, such as UTC" if "ts_without_zone" in skipped else hint
            raise BoundforError(f"{path} holds no usable ping{counts}{hint}")


def _reader(source: Source, reading: Reading) -> Reader:
    """By content, as files get renamed."""
    head = source.head(HEAD)
    if head.startswith(b"PAR1"):
        from boundfor.replay.formats.parquet import parquet_tables  # pyarrow is slow to load

        return _tables(parquet_tables)
    if head.startswith(ZIP):
        from boundfor.replay.formats.workbook import workbook_tables  # and so is openpyxl

        return _tables(workbook_tables)
    start = head.decode(reading.encoding, "replace").lstrip()
    if re.search(rb"<(\w+:)?gpx[\s>]", head) or re.search(r"<(\w+:)?gpx[\s>]", start):
        return read_gpx
    if start.count("\0") > len(start) / 50 + 1:
        raise source.not_text()
    if not start and len(head) < HEAD:
        raise UnrecognisedError(f"{source} is empty")
    if is_plt(start):
        return read_plt
    if is_json_lines(source, start, reading):
        return read_json_lines
    if re.match(r"\{\s*\"|\[\s*[{\]]", start):
        return read_json
    return _tables(lambda source, reading: iter([csv_table(source, reading)]))


def _tables(tables: Callable[[Source, Reading], Iterator[Table]]) -> Reader:
    def read(source: Source, reading: Reading) -> Iterator[Block]:
        for table in tables(source, reading):
            columns = find_columns(table.header, reading.wire.fields)
            whole_trips = "polyline" in columns and not {"lat", "lon"} <= columns.keys()
            yield from (read_porto if whole_trips else read_ping_table)(table, reading)

    return read
