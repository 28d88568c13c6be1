"""A network of stations from a GTFS feed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.sources import sources
from boundfor.replay.tables.reader import tables
from boundfor.replay.tables.table import Layout, Table
from boundfor.replay.transit.columns import station_in
from boundfor.replay.transit.stations import naming_column, station_places
from boundfor.tracks.transit.network import StationNetwork

_STOPS = "stops.txt"
_STOP_TIMES = "stop_times.txt"


class _Stop(NamedTuple):
    """A row of stops.txt."""

    stop_id: str
    stop_lat: str
    stop_lon: str
    parent_station: str
    stop_code: str
    stop_name: str


def is_feed(path: Path) -> bool:
    return {_STOPS, _STOP_TIMES} <= {source.path.name for source in sources(path)}


def read_feed(path: Path, used: Set[str]) -> StationNetwork:
    """The network of the stops that journeys use: a feed may also hold a whole region's buses."""
    rows = _rows(path, _STOPS, _Stop._fields, needed=("stop_id", "stop_lat", "stop_lon"))
    stops = [_Stop(*row) for row in rows]
    names = _names(stops, used)
    station_of = {}
    for stop, name in zip(stops, names, strict=True):
        station = station_in(name)
        if station and station in used:
            station_of[stop.stop_id] = station
    places = station_places(names, [stop.stop_lat for stop in stops], [stop.stop_lon for stop in stops])
    return StationNetwork(_links(path, station_of), {name: place for name, place in places.items() if name in used})


def _names(stops: list[_Stop], used: Set[str]) -> list[str]:
    """What the journeys call each stop: the id, code or name of its station, or else of the stop itself."""
    if not stops:
        return []
    by_id = {stop.stop_id: stop for stop in stops}
    choices = []
    for stop in stops:
        parent = by_id.get(stop.parent_station, stop)
        choices.append(
            [parent.stop_id, parent.stop_code, parent.stop_name, stop.stop_id, stop.stop_code, stop.stop_name]
        )
    chosen = naming_column(choices, used)
    return [names[chosen] for names in choices]


def _links(path: Path, station_of: Mapping[str, str]) -> set[tuple[str, str]]:
    """The pairs of stations that some trip calls at one after the other."""
    columns = ("trip_id", "stop_id", "stop_sequence")
    calls_by_trip: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for trip_id, stop_id, sequence in _rows(path, _STOP_TIMES, columns, needed=columns):
        if stop_id in station_of and sequence.isdecimal():
            calls_by_trip[trip_id].append((int(sequence), station_of[stop_id]))
    links: set[tuple[str, str]] = set()
    for calls in calls_by_trip.values():
        links.update(pairwise(station for _, station in sorted(calls)))
    return links


def _rows(path: Path, file: str, columns: Sequence[str], needed: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """These columns of one file of a feed. GTFS is always UTF-8, whatever --encoding the journeys need."""
    layout = Layout(
        usual={name: name.replace("_", "") for name in columns},
        needs=[needed[:1]],  # enough to find the header, so that a message can name what it lacks
        kind="GTFS",
        wanted=", ".join(needed),
        advice="GTFS requires them",
    )
    for source in sources(path):
        if source.path.name != file:
            continue
        with source.explained("GTFS requires UTF-8: save it so"):
            for table in tables(source, Reading(), layout):
                missing = [name for name in needed if name not in table.roles]
                if missing:
                    raise BoundforError(f"{source} has no column {missing[0]}, which GTFS requires")
                yield from _cells(table, columns)


def _cells(table: Table, columns: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each row's cells in these columns, empty where the table has no such column."""
    for chunk in table.chunks(Counter()):
        blank = [""] * len(chunk.lines)
        present = {name: table.column(chunk, name).map(str.strip) for name in table.roles}
        yield from zip(*(present.get(name, blank) for name in columns), strict=True)
