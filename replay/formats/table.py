"""A table of text cells, whichever file it came from, and which of its columns is which."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.formats.cells import column_key
from boundfor.replay.formats.clock import NO_TIME, REPEATED_HOUR, Clock, UnsettledError
from boundfor.replay.reading import Reading
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.wire import Wire

CHUNK_ROWS = 2048
HEADER_ROWS = 100  # how far down a header is looked for
PORTO_META = ("call_type", "origin_call", "origin_stand")

# Best first: Traccar's tables have a serverTime, a deviceTime and a fixTime.
_NAMES = {
    "vehicle_id": "vehicleid vehicle uniqueid taxiid deviceid device imei vehiclename devicename vehicleno "
    "vehiclenumber taxi carid car cabid busid truckid unitid unit trackerid tracker assetid asset mmsi vin plate "
    "licenseplate registration userid user uid driverid driver",
    "ts": "ts fixtime gpstime timestamp datetime timestamputc datetimeutc timeutc utctime timestampms tsms unixtime "
    "epoch tst recordedat trackedat basedatetime devicetime localtime time utc t date",
    "lat": "lat latitude gpslat gpslatitude latdeg latitudedeg y",
    "lon": "lon longitude lng long gpslon gpslng gpslongitude londeg longitudedeg x",
    "trip_id": "tripid trip journeyid rideid trajectoryid trajid",
    "end": "end",
    "run": "run",
    "valid": "valid",
    "date": "date gpsdate dateutc utcdate day",
    "polyline": "polyline",
}


class Chunk(NamedTuple):
    lines: Sequence[int]
    columns: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    chunks: Callable[[Reading], Iterator[Chunk]]  # from the top each time
    vehicle: str  # stands in where the table is of one vehicle and has no column for it
    titled: bool = False  # the title above the header named that vehicle

    def fail(self, line: int, problem: object) -> BoundforError:
        return BoundforError(f"{self.name}, line {line}: {problem}")


def find_columns(header: Sequence[str], fields: Mapping[str, str]) -> dict[str, int]:
    """The index of each column that we know, by our name for it. The user's names come before the usual ones."""
    keys = [column_key(name) for name in header]
    found = {role: index for role, name in fields.items() if (index := column_named(header, name)) is not None}
    taken = set(found.values())
    for role, names in _NAMES.items():
        usual = (keys.index(name) for name in names.split() if name in keys and keys.index(name) not in taken)
        if role not in fields and (index := next(usual, None)) is not None:
            found[role] = index
            taken.add(index)
    return found


def column_named(header: Sequence[str], name: str) -> int | None:
    """Also takes the last part of a path, as one setting serves a fleet's messages and its exports."""
    if name in header:
        return header.index(name)
    keys = [column_key(each) for each in header]
    wanted = (column_key(name), column_key(name.rpartition(".")[2]))
    return next((keys.index(key) for key in wanted if key and key in keys), None)


def used_columns(header: Sequence[str], wire: Wire) -> set[int]:
    """Those that a reader may look at, for formats in which the others can be left unread."""
    named = (column_named(header, name) for name in ("id", wire.trip_when or "", *PORTO_META))
    return {
        *find_columns(header, {}).values(),
        *find_columns(header, wire.fields).values(),
        *meta_columns(header).values(),
        *(index for index in named if index is not None),
    }


def meta_columns(header: Sequence[str]) -> dict[str, int]:
    return {name[5:]: index for index, name in enumerate(header) if name.lower().startswith("meta.")}


def is_header(cells: Sequence[str], fields: Mapping[str, str]) -> bool:
    found = find_columns(cells, fields).keys() | find_columns(cells, {}).keys()
    return {"lat", "lon"} <= found or {"polyline", "ts"} <= found


class Times:
    """A table's times, from one column or from a date beside a time of day."""

    def __init__(self, table: Table, columns: Mapping[str, int], reading: Reading) -> None:
        self._table, self._reading = table, reading
        self._time, self._date = columns["ts"], columns.get("date")
        title = table.header[self._time].casefold()
        utc = ("utc" in title or "gmt" in title) and not any(sign in title for sign in ("+", "utc-", "gmt-"))
        self.clock = Clock(reading, self._all_cells, utc=utc)

    def read(self, chunk: Chunk) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Each row's time, and whether it has one. The rest are counted."""
        try:
            ts_ms = self.clock.read(self._cells(chunk))
        except UnsettledError as error:
            raise self._table.fail(chunk.lines[error.index], error) from error
        self._reading.skip("bad_ts", int((ts_ms == NO_TIME).sum()), chunk.columns[self._time][int(ts_ms.argmin())])
        self._reading.skip("ts_in_clock_change", int((ts_ms == REPEATED_HOUR).sum()))
        return ts_ms, ts_ms > REPEATED_HOUR

    def _cells(self, chunk: Chunk) -> Sequence[str]:
        times = chunk.columns[self._time]
        if self._date is None:
            return times
        days = chunk.columns[self._date]
        return [
            f"{day.removesuffix(' 00:00:00')} {time}" if ":" in time.lstrip()[:3] else time
            for day, time in zip(days, times, strict=True)
        ]

    def _all_cells(self) -> Iterator[str]:
        uncounted = Reading(encoding=self._reading.encoding)
        for chunk in self._table.chunks(uncounted):
            yield from set(self._cells(chunk))
