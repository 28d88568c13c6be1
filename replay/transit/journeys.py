"""Files of journeys, one a row, and of taps, as one log in time order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.formats.messages import PROBE_LINES, is_json_lines, value_lines
from boundfor.replay.reading.sources import Source, UnrecognisedError, check_exists, sources
from boundfor.replay.reading.state import Reading, Rows
from boundfor.replay.reading.walk import walk
from boundfor.replay.tables.clock import Clock
from boundfor.replay.tables.reader import tables
from boundfor.replay.tables.table import CHUNK_ROWS, Table
from boundfor.replay.tables.times import Ints, Times
from boundfor.replay.transit.columns import JOURNEY, TAP, name_in, station_in, tap_layout
from boundfor.tracks.transit.history import DAY_S, MAX_JOURNEY_S
from boundfor.tracks.transit.log import TAPS, TapLog
from boundfor.tracks.transit.tap import Tap, decode_tap, is_entering
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS

_PROBE_FILES = 10
_ROLES = {*JOURNEY, *TAP}
_IN = 1  # a tap's direction
_OUT = 0
_NO_DIRECTION = -1

Taps = NDArray[np.void]
Names = NDArray[np.object_]


class TapFiles:
    """Reads files of journeys or taps. `fields` maps our names for columns to the user's."""

    def __init__(self, reading: Reading, fields: Mapping[str, str]) -> None:
        self._reading = reading
        self._fields = fields
        self._layout = tap_layout(fields)
        self._riders: dict[str, int] = {}
        self._stations: dict[str, int] = {}

    def recognises(self, path: Path) -> bool:
        """Whether it holds journeys or taps. Whatever else is wrong with it is left for its reader to tell."""
        if self._fields.keys() & (_ROLES - {"ts"}):  # pings have a `ts` too
            return True
        for source in islice(sources(path), _PROBE_FILES):
            with suppress(BoundforError), source.explained():
                if self._holds_taps(source):
                    return True
        return False

    def values(self, path: Path) -> Iterator[bytes] | None:
        """The lines of a JSON Lines file in their order, bad ones included; None for any other kind of path."""
        for source in islice(sources(path), 1):
            with source.explained():
                if source.named and self._is_json(source):
                    return chain.from_iterable(map(self._lines, sources(path)))
        return None

    def read(self, paths: Sequence[Path]) -> TapLog:
        """All taps by time; within a second, tap-outs first. What cannot become a tap is counted in the reading."""
        unknown = sorted(self._fields.keys() - _ROLES)
        if unknown:
            raise BoundforError(f"--field: there is no {unknown[0]!r}; choose from {', '.join(sorted(_ROLES))}")
        for path in paths:
            check_exists(path)
        blocks = [np.empty(0, TAPS)]
        for number, found in walk(paths, self._reading, self._read, what="journey or tap", others="file_without_taps"):
            found["path"] = number
            blocks.append(found)
        taps = np.concatenate(blocks)
        blocks.clear()
        order = np.lexsort((taps["entering"], taps["ts_ms"] // 1000))
        return TapLog(list(self._riders), list(self._stations), taps[order])

    def _read(self, source: Source) -> Iterator[Taps]:
        if self._is_json(source):
            yield from self._read_json(source)
        elif source.start(self._reading.encoding).startswith(("[", "{")):
            raise UnrecognisedError(f"{source} is JSON, but not JSON Lines: write one tap a line, or save it as CSV")
        else:
            for table in tables(source, self._reading, self._layout):
                yield from self._read_table(table)

    def _read_table(self, table: Table) -> Iterator[Taps]:
        roles = {*table.roles, *self._layout.find(table.header, fields={})}  # even if a --field is misspelt
        if roles.issuperset(JOURNEY):
            table.require(JOURNEY, self._fields)
            return self._read_journeys(table)
        table.require(TAP, self._fields)
        return self._read_taps(table)

    def _holds_taps(self, source: Source) -> bool:
        if not self._is_json(source):
            return any(tables(source, self._reading, self._layout))
        keys = [f'"{name}"'.encode() for name in TAP]
        lines = islice(value_lines(source, self._reading), PROBE_LINES)
        return any(all(key in line for key in keys) for line in lines)

    def _is_json(self, source: Source) -> bool:
        start = source.start(self._reading.encoding)
        return "{" in start and is_json_lines(source, start, self._reading)

    def _lines(self, source: Source) -> Iterator[bytes]:
        """A file's lines as they are, but for a time that --timezone makes usable."""
        clock = Clock(self._reading)
        for line in value_lines(source, self._reading):
            if self._reading.zone and _read_tap(line) == "ts_without_zone":
                message = orjson.loads(line)
                ts = clock.seconds(message["ts"])
                if ts:
                    line = orjson.dumps(message | {"ts": ts})
            yield line

    def _read_json(self, source: Source) -> Iterator[Taps]:
        taps = map(_read_tap, self._lines(source))
        while some := list(islice(taps, CHUNK_ROWS)):
            self._reading.skipped.update(reason for reason in some if isinstance(reason, str))
            good = [tap for tap in some if isinstance(tap, Tap)]
            if good:
                riders, ts_ms, stations, entering, _ = np.array(good, object).T
                usable = np.ones(len(good), np.bool_)
                yield self._taps(riders, ts_ms.astype(np.int64), stations, entering=entering, usable=usable)

    def _read_journeys(self, table: Table) -> Iterator[Taps]:
        """The two taps of each journey. One that lacks an end is a tap with no partner."""
        entry_date = "entry_date" if "entry_date" in table.roles else "date"
        exit_date = "exit_date" if "exit_date" in table.roles else entry_date
        shares_date = exit_date == entry_date and entry_date in table.roles
        entry_times = Times(table, self._reading, time="entry_time", date=entry_date, who="rider_id")
        exit_times = Times(table, self._reading, time="exit_time", date=exit_date, who="rider_id")
        for chunk in table.chunks(self._reading.skipped):
            table.check_ids(chunk, "rider_id")
            entry_ms, entered = entry_times.read(chunk)
            exit_ms, left = exit_times.read(chunk)
            if shares_date:  # an exit after midnight bears the date of its entry
                overnight_s = (exit_ms + DAY_S * 1000 - entry_ms) // 1000
                exit_ms[entered & left & (overnight_s >= 0) & (overnight_s <= MAX_JOURNEY_S)] += DAY_S * 1000
            left = self._reading.keep("exit_before_entry", ~entered | (exit_ms >= entry_ms), among=left)
            riders = table.column(chunk, "rider_id").map(name_in)
            origins = table.column(chunk, "entry_station").map(station_in)
            destinations = table.column(chunk, "exit_station").map(station_in)
            entries = self._taps(riders, entry_ms, origins, entering=True, usable=entered)
            exits = self._taps(riders, exit_ms, destinations, entering=False, usable=left)
            entries_with_exit = left[entered]
            exits_with_entry = entered[left]
            entries["exit"][entries_with_exit] = exits["station"][exits_with_entry]
            entries["exit_ms"][entries_with_exit] = exits["ts_ms"][exits_with_entry]
            yield entries
            yield exits

    def _read_taps(self, table: Table) -> Iterator[Taps]:
        times = Times(table, self._reading, who="rider_id")
        for chunk in table.chunks(self._reading.skipped):
            table.check_ids(chunk, "rider_id")
            ts_ms, timed = times.read(chunk)
            directions = table.column(chunk, "direction").map(_direction, int)
            usable = self._reading.keep("bad_direction", directions != _NO_DIRECTION, among=timed)
            riders = table.column(chunk, "rider_id").map(name_in)
            stations = table.column(chunk, "station").map(station_in)
            yield self._taps(riders, ts_ms, stations, entering=directions == _IN, usable=usable)

    def _taps(self, riders: Names, ts_ms: Ints, stations: Names, *, entering: Rows | bool, usable: Rows) -> Taps:
        """The usable rows as taps. `usable` is narrowed in place to those that are returned."""
        taps = np.full(len(riders), -1, TAPS)
        taps["ts_ms"] = ts_ms
        taps["entering"] = entering
        usable &= self._reading.keep("bad_ts", (ts_ms >= EARLIEST_MS) & (ts_ms < LATEST_MS), among=usable)
        for role, names, numbers in (("rider", riders, self._riders), ("station", stations, self._stations)):
            usable &= self._reading.keep(f"missing_{role}", names.astype(bool), among=usable)
            taps[role][usable] = [numbers.setdefault(name, len(numbers)) for name in names[usable].tolist()]
        return taps[usable]


def _direction(cell: str) -> int:
    with suppress(UnusableError):
        return _IN if is_entering(cell) else _OUT
    return _NO_DIRECTION


def _read_tap(line: bytes) -> Tap | str:
    """The tap in a line, or the reason why it holds none."""
    try:
        return decode_tap(line)
    except UnusableError as error:
        return error.reason
