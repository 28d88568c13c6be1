"""A network of stations from an edge list, an adjacency matrix, a table of coordinates or a GTFS feed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from itertools import dropwhile, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import Source, sources
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.reader import grid, tables
from boundfor.replay.tables.table import HEADER_ROWS, Layout, trimmed
from boundfor.replay.transit.columns import JOURNEY, TAP, station_in, tap_layout
from boundfor.tracks.transit.network import StationNetwork

_GTFS = ("stops.txt", "stop_times.txt")
_NO_NETWORK = (
    "is not a network of stations: give an edge list (from, to), a square matrix of 0 and 1, "
    "a table with lat and lon, or a GTFS feed"
)

Rows = list[list[str]]


def read_network(path: Path, reading: Reading, used: Set[str]) -> StationNetwork:
    """`used` are the journeys' stations. Where the file has several names for a station, they show which is meant."""
    files = {source.path.name for source in sources(path)}
    network = _gtfs(path, used) if files >= set(_GTFS) else StationNetwork()
    for source in () if files >= set(_GTFS) else sources(path):
        part = _table(source, trimmed(grid(source, reading)), used)
        network.links |= part.links
        network.places |= part.places
    if not used & network.stations():
        raise BoundforError(
            f"{path} has none of the journeys' stations, such as {min(used)!r}: they must have the same names"
        )
    return network


def _table(source: Source, rows: Rows, used: Set[str]) -> StationNetwork:
    if not rows or len(rows[0]) < 2:
        raise BoundforError(f"{source} {_NO_NETWORK}")
    for top, header in enumerate(rows[:HEADER_ROWS], 1):
        columns = tap_layout({}).find(header)
        body = rows[top:]
        if columns.keys() >= set(JOURNEY) or columns.keys() >= set(TAP):
            raise BoundforError(f"{source} holds journeys or taps, not a network of stations")
        if body and {"lat", "lon"} <= columns.keys():
            if places := _places(body, _naming(body, used), columns["lat"], columns["lon"]):
                return StationNetwork(places=places)
            raise BoundforError(f"{source} has no latitude and longitude in degrees, such as 41.15 and -8.61")
        if {"entry_station", "exit_station"} <= columns.keys():
            return StationNetwork(_links(body, columns["entry_station"], columns["exit_station"]))
    if links := _matrix(list(dropwhile(_is_title, rows)), used) or _bare_edges(rows, used):
        return StationNetwork(links)
    raise BoundforError(f"{source} {_NO_NETWORK}")


def _is_title(row: list[str]) -> bool:
    return not row[-1] and any(character.isalpha() for cell in row for character in cell)


def _naming(rows: Rows, used: Set[str]) -> int:
    """The column that names most of the journeys' stations."""
    return max(range(len(rows[0])), key=lambda column: len(used & {station_in(row[column]) for row in rows}))


def _places(rows: Rows, naming: int, lat: int, lon: int) -> dict[str, tuple[float, float]]:
    places = zip(*(Column([row[column] for row in rows]).numbers().tolist() for column in (lat, lon)), strict=True)
    return {
        name: place
        for row, place in zip(rows, places, strict=True)
        if (name := station_in(row[naming])) and abs(place[0]) <= 90 and abs(place[1]) <= 180 and any(place)
    }


def _matrix(rows: Rows, used: Set[str]) -> set[tuple[str, str]]:
    """Empty unless it is square. With no labels, stations count from 0, or from 1 if the journeys' do."""
    if not rows or len(rows) - len(rows[0]) not in (0, 1):
        return set()
    top, side = ([station_in(cell) or "" for cell in cells] for cells in (rows[0], [row[0] for row in rows]))
    size = len(top)
    labelled = len(top) > 2 and _flags(rows[:1]) is None
    if labelled and len(rows) == size and set(top[1:]) == set(side[1:]):
        ends = (side[1:], top[1:])
        cells = [row[1:] for row in rows[1:]]
    elif labelled and len(rows) > size:
        ends = (top, top)
        cells = rows[1:]
    else:
        first = int(str(size) in used and "0" not in used)
        numbers = [str(first + number) for number in range(size)]
        ends = (numbers, numbers)
        cells = rows
    if (linked := _flags(cells)) is None or linked.shape != (len(ends[0]), len(ends[1])):
        return set()
    return {(ends[0][a], ends[1][b]) for a, b in np.argwhere(linked)}


def _flags(rows: Rows) -> NDArray[np.float64] | None:
    """None unless each cell is 1, 0 or empty."""
    values = Column([cell or "0" for row in rows for cell in row]).numbers()
    return values.reshape(len(rows), -1) if np.isin(values, (0, 1)).all() else None


def _bare_edges(rows: Rows, used: Set[str]) -> set[tuple[str, str]]:
    """Two stations a row, then perhaps a line or a weight, under a header that we do not know or under none."""
    edges = list(dropwhile(lambda row: not used & set(map(station_in, row[:2])), rows))
    is_square = len(rows[0]) > 2 and len(edges) - len(rows[0]) <= 1  # a matrix that `_matrix` refused
    known = sum(station_in(row[1]) in used for row in edges)
    return set() if is_square or 2 * known < len(used & {station_in(row[0]) for row in edges}) else _links(edges, 0, 1)


def _links(rows: Rows, first: int, second: int) -> set[tuple[str, str]]:
    return {(a, b) for row in rows if (a := station_in(row[first])) and (b := station_in(row[second]))}


def _gtfs(path: Path, used: Set[str]) -> StationNetwork:
    """Only the stops that journeys use: a feed may also hold a whole region's buses."""
    stops = list(_feed(path, "stops.txt", "stop_id stop_lat stop_lon", "parent_station stop_code stop_name"))
    by_id = {stop[0]: stop for stop in stops}
    names = [[*(parent := by_id.get(stop[3], stop))[:1], *parent[4:], stop[0], *stop[4:], *stop[1:3]] for stop in stops]
    naming = _naming([row[:-2] for row in names], used) if names else 0
    station_of = {
        stop[0]: name for stop, row in zip(stops, names, strict=True) if (name := station_in(row[naming])) in used
    }
    calls: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for trip, stop_id, sequence in _feed(path, "stop_times.txt", "trip_id stop_id stop_sequence"):
        if (station := station_of.get(stop_id)) and sequence.isdecimal():
            calls[trip].append((int(sequence), station))
    links = {(a, b) for trip in calls.values() for (_, a), (_, b) in pairwise(sorted(trip))}
    places = _places(names, naming, -2, -1)
    return StationNetwork(links, {name: place for name, place in places.items() if name in used})


def _feed(path: Path, file: str, needed: str, optional: str = "") -> Iterator[tuple[str, ...]]:
    """These columns of one file of a feed. GTFS is always UTF-8, whatever --encoding the journeys need."""
    names = {name: name.replace("_", "") for name in f"{needed} {optional}".split()}
    layout = Layout(names, [needed.split()[:1]], "GTFS", needed.replace(" ", ", "), "GTFS requires them")
    for source in (source for source in sources(path) if source.path.name == file):
        with source.explained("GTFS requires UTF-8: save it so"):
            for table in tables(source, Reading(), layout):
                if missing := [name for name in needed.split() if name not in table.roles]:
                    raise BoundforError(f"{source} has no column {missing[0]}, which GTFS requires")
                for lines, columns in table.chunks(Counter()):
                    found = {name: columns[index].map(str.strip) for name, index in table.roles.items()}
                    yield from zip(*(found.get(name, [""] * len(lines)) for name in names), strict=True)
