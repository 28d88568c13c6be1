"""A network of stations from an edge list, an adjacency matrix, a table of coordinates or a GTFS feed."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from boundfor.replay.formats.cells import degrees
from boundfor.replay.formats.delimited import SEPARATORS
from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source, sources
from boundfor.replay.transit.columns import columns_of, name_in
from boundfor.replay.transit.tables import is_text, tables
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.transit.network import StationNetwork

_GTFS = ("stops.txt", "stop_times.txt")

Rows = list[list[str]]


def read_network(path: Path, reading: Reading, used: Set[str]) -> StationNetwork:
    """`used` are the journeys' stations. Where the file has several names for a station, they show which is meant."""
    feed = {source.path.name for source in sources(path)} >= set(_GTFS)
    network = _gtfs(path, reading, used) if feed else StationNetwork()
    for source in () if feed else sources(path):
        if len(rows := list(_rows(source, reading))) < 2:
            raise _unrecognised(source)
        columns = columns_of(rows[0], {})
        if {"lat", "lon"} <= columns.keys():
            network.places |= _places(rows[1:], _naming(rows[1:], used), columns["lat"], columns["lon"])
        else:
            network.links |= _matrix(rows, used) or _edges(source, rows, columns, used)
    if not used & network.stations():
        raise BoundforError(
            f"{path} has none of the journeys' stations, such as {min(used)!r}: they must have the same names"
        )
    return network


def _rows(source: Source, reading: Reading) -> Iterator[list[str]]:
    """Header and all, as a matrix or an edge list may have none. Each is as wide as the first."""
    with source.explained():
        if not is_text(source):
            for table in tables(source, reading, lambda cells: sum(map(bool, cells)) > 1):
                yield table.header
                yield from (list(row) for chunk in table.chunks(reading) for row in zip(*chunk.columns, strict=True))
                return
            return
        lines = (line for line in source.lines(reading.encoding) if line.strip(f"{SEPARATORS} \n"))
        if "\0" in (first := next(lines, "")):
            raise source.not_text()
        separator, width = max(f" {SEPARATORS}", key=lambda each: each != " " and first.count(each)), 0
        try:
            for row in csv.reader(chain([first], lines), delimiter=separator, skipinitialspace=True):
                width = width or len(row)
                yield [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        except csv.Error as error:
            raise BoundforError(f"{source} is not readable CSV: {error}") from error


def _naming(rows: Rows, used: Set[str]) -> int:
    """The column that names most of the journeys' stations."""
    return max(range(len(rows[0])), key=lambda column: len(used & {name_in(row[column]) for row in rows}))


def _places(rows: Rows, naming: int, lat: int, lon: int) -> dict[str, tuple[float, float]]:
    places = zip(*(degrees([row[column] for row in rows]).tolist() for column in (lat, lon)), strict=True)
    return {
        name: place
        for row, place in zip(rows, places, strict=True)
        if (name := name_in(row[naming])) and abs(place[0]) <= 90 and abs(place[1]) <= 180 and any(place)
    }


def _matrix(rows: Rows, used: Set[str]) -> set[tuple[str, str]]:
    """Empty unless it is square. With no labels, stations count from 0, or from 1 if the journeys' do."""
    top, size = [name_in(cell) or "" for cell in rows[0]], len(rows[0])
    if len(rows) == size > 2 and set(top[1:]) == {name_in(row[0]) for row in rows[1:]} and set(top) - {"0", "1"}:
        ends, cells = ([name_in(row[0]) or "" for row in rows[1:]], top[1:]), [row[1:] for row in rows[1:]]
    elif len(rows) == size + 1 and size > 2:
        ends, cells = (top, top), rows[1:]
    else:
        first = int(str(size) in used and "0" not in used)
        numbers = [str(first + number) for number in range(size)]
        ends, cells = (numbers, numbers), rows
    values = degrees([cell or "0" for row in cells for cell in row])
    if len(values) != len(ends[0]) ** 2 or not np.isin(values, (0, 1)).all():
        return set()
    return {(ends[0][a], ends[1][b]) for a, b in np.argwhere(values.reshape(len(cells), -1))}


def _edges(source: Source, rows: Rows, columns: dict[str, int], used: Set[str]) -> set[tuple[str, str]]:
    if {"entry_station", "exit_station"} <= columns.keys():
        pairs = [(row[columns["entry_station"]], row[columns["exit_station"]]) for row in rows[1:]]
    elif len(rows[0]) == 2 and used & {name_in(row[1]) for row in rows}:
        has_header = not {*used, *chain(*rows[1:])} & set(rows[0])
        pairs = [(a, b) for a, b in rows[has_header:]]
    else:
        raise _unrecognised(source)
    return {(a, b) for a, b in (map(name_in, pair) for pair in pairs) if a and b}


def _gtfs(path: Path, reading: Reading, used: Set[str]) -> StationNetwork:
    """Only the stops that journeys use: a feed may also hold a whole region's buses."""
    stops = list(
        _feed(
            path, reading, "stops.txt", "stop_id", "stop_lat", "stop_lon", "parent_station?", "stop_code?", "stop_name?"
        )
    )
    by_id = {stop[0]: stop for stop in stops}
    names = [[*(parent := by_id.get(stop[3], stop))[:1], *parent[4:], stop[0], *stop[4:], *stop[1:3]] for stop in stops]
    naming = _naming([row[:-2] for row in names], used) if names else 0
    station_of = {
        stop[0]: name for stop, row in zip(stops, names, strict=True) if (name := name_in(row[naming])) in used
    }
    calls: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for trip, stop_id, sequence in _feed(path, reading, "stop_times.txt", "trip_id", "stop_id", "stop_sequence"):
        if (station := station_of.get(stop_id)) and sequence.isdecimal():
            calls[trip].append((int(sequence), station))
    links = {(a, b) for trip in calls.values() for (_, a), (_, b) in pairwise(sorted(trip))}
    return StationNetwork(
        links, {name: place for name, place in _places(names, naming, -2, -1).items() if name in used}
    )


def _feed(path: Path, reading: Reading, file: str, *wanted: str) -> Iterator[list[str]]:
    """These columns of one file of a feed. Those that end in ? may be absent."""
    for source in sources(path):
        if source.path.name == file:
            header = next(rows := _rows(source, reading), [])
            if missing := [name for name in wanted if name not in header and not name.endswith("?")]:
                raise BoundforError(f"{source} has no column {missing[0]}, which GTFS requires")
            at = [header.index(name) if name in header else None for name in (each.rstrip("?") for each in wanted)]
            yield from (["" if index is None else row[index] for index in at] for row in rows)


def _unrecognised(source: Source) -> BoundforError:
    return BoundforError(
        f"{source} is not a network of stations: give an edge list (from, to), a square matrix of 0 and 1, "
        "a table with lat and lon, or a GTFS feed"
    )
