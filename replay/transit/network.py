"""A network of stations from an edge list, an adjacency matrix, a table of coordinates or a GTFS feed."""

from collections.abc import Set
from itertools import dropwhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import Source, sources
from boundfor.replay.tables.reader import grid
from boundfor.replay.tables.table import HEADER_ROWS, trimmed
from boundfor.replay.transit import gtfs
from boundfor.replay.transit.columns import JOURNEY, TAP, station_in, tap_layout
from boundfor.replay.transit.stations import naming_column, station_places
from boundfor.tracks.transit.network import StationNetwork

_NO_NETWORK = (
    "is not a network of stations: give an edge list (from, to), a square matrix of 0 and 1, "
    "a table with lat and lon, or a GTFS feed"
)

Rows = list[list[str]]
Links = set[tuple[str, str]]


def read_network(path: Path, reading: Reading, used: Set[str]) -> StationNetwork:
    """The network in a path. Where it has several names for a station, those `used` by the journeys choose."""
    network = gtfs.read_feed(path, used) if gtfs.is_feed(path) else _read_tables(path, reading, used)
    if not used & network.stations():
        raise BoundforError(
            f"{path} has none of the journeys' stations, such as {min(used)!r}: they must have the same names"
        )
    return network


def _read_tables(path: Path, reading: Reading, used: Set[str]) -> StationNetwork:
    network = StationNetwork()
    for source in sources(path):
        part = _table(source, trimmed(grid(source, reading)), used)
        network.links |= part.links
        network.places |= part.places
    return network


def _table(source: Source, rows: Rows, used: Set[str]) -> StationNetwork:
    if not rows or len(rows[0]) < 2:
        raise BoundforError(f"{source} {_NO_NETWORK}")
    network = _under_known_header(source, rows, used)
    if network is not None:
        return network
    links = _matrix(list(dropwhile(_is_title, rows)), used) or _bare_edges(rows, used)
    if not links:
        raise BoundforError(f"{source} {_NO_NETWORK}")
    return StationNetwork(links)


def _under_known_header(source: Source, rows: Rows, used: Set[str]) -> StationNetwork | None:
    """The places or the links below the first row that names columns for either."""
    for number, header in enumerate(rows[:HEADER_ROWS], 1):
        columns = tap_layout({}).find(header)
        body = rows[number:]
        if columns.keys() >= set(JOURNEY) or columns.keys() >= set(TAP):
            raise BoundforError(f"{source} holds journeys or taps, not a network of stations")
        if body and {"lat", "lon"} <= columns.keys():
            names = _cells(body, naming_column(body, used))
            places = station_places(names, _cells(body, columns["lat"]), _cells(body, columns["lon"]))
            if not places:
                raise BoundforError(f"{source} has no latitude and longitude in degrees, such as 41.15 and -8.61")
            return StationNetwork(places=places)
        if {"entry_station", "exit_station"} <= columns.keys():
            return StationNetwork(_links(body, columns["entry_station"], columns["exit_station"]))
    return None


def _is_title(row: list[str]) -> bool:
    return not row[-1] and any(character.isalpha() for character in "".join(row))


def _matrix(rows: Rows, used: Set[str]) -> Links:
    """The links of an adjacency matrix. There are none unless it is square, and all 0 and 1."""
    if not rows or len(rows) - len(rows[0]) not in (0, 1):
        return set()
    top = _labels(rows[0])
    side = _labels(_cells(rows, 0))
    labelled = len(top) > 2 and _flags(rows[:1]) is None
    if labelled and len(side) == len(top) and set(top[1:]) == set(side[1:]):
        return _marked_links([row[1:] for row in rows[1:]], starts=side[1:], ends=top[1:])
    if labelled and len(side) > len(top):
        return _marked_links(rows[1:], starts=top, ends=top)
    numbers = _numbered_stations(len(top), used)
    return _marked_links(rows, starts=numbers, ends=numbers)


def _labels(cells: list[str]) -> list[str]:
    return [station_in(cell) or "" for cell in cells]


def _numbered_stations(count: int, used: Set[str]) -> list[str]:
    """The stations of a matrix with no labels. They count from 0, or from 1 if the journeys' do."""
    first = 1 if str(count) in used and "0" not in used else 0
    return [str(number) for number in range(first, first + count)]


def _marked_links(cells: Rows, starts: list[str], ends: list[str]) -> Links:
    linked = _flags(cells)
    if linked is None or linked.shape != (len(starts), len(ends)):
        return set()
    return {(starts[row], ends[column]) for row, column in np.argwhere(linked)}


def _flags(rows: Rows) -> NDArray[np.float64] | None:
    """The cells as numbers, or None unless each is 1, 0 or empty."""
    values = Column([cell or "0" for row in rows for cell in row]).numbers()
    return values.reshape(len(rows), -1) if np.isin(values, (0, 1)).all() else None


def _bare_edges(rows: Rows, used: Set[str]) -> Links:
    """Two stations a row, then perhaps a line or a weight, under a header that we do not know or under none."""
    edges = list(dropwhile(lambda row: used.isdisjoint(map(station_in, row[:2])), rows))
    width = len(rows[0])
    if width > 2 and len(edges) - width <= 1:  # a matrix that `_matrix` refused
        return set()
    known_starts = len(used & {station_in(cell) for cell in _cells(edges, 0)})
    known_ends = sum(station_in(cell) in used for cell in _cells(edges, 1))
    if known_ends < known_starts / 2:  # a list of stations, each with something else
        return set()
    return _links(edges, start_column=0, end_column=1)


def _links(rows: Rows, start_column: int, end_column: int) -> Links:
    pairs = ((station_in(row[start_column]), station_in(row[end_column])) for row in rows)
    return {(start, end) for start, end in pairs if start and end}


def _cells(rows: Rows, column: int) -> list[str]:
    return [row[column] for row in rows]
