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

Taps = NDArray[np.void]
Names = NDArray[np.object_]


class TapFiles:
    """`fields` maps our names for columns to the user's."""

    def __init__(self, reading: Reading, fields: Mapping[str, str]) -> None:
        self._reading = reading
        self._fields = fields
        self._layout = tap_layout(fields)
        self._riders: dict[str, int] = {}
        self._stations: dict[str, int] = {}

    def recognises(self, path: Path) -> bool:
        """Whether it holds journeys or taps. Whatever else is wrong with it is left for its reader to tell."""
        if self._fields.keys() & _ROLES - {"ts"}:
            return True
        for source in islice(sources(path), _PROBE_FILES):
            with suppress(BoundforError), source.explained():
                if self._is_json(source):
                    lines = islice(value_lines(source, self._reading), PROBE_LINES)
                    if any(all(f'"{name}"'.encode() in line for name in TAP) for line in lines):
                        return True
                elif any(tables(source, self._reading, self._layout)):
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
        """Of taps in one second, tap-outs come first. What cannot become a tap is counted in the reading."""
        if unknown := sorted(self._fields.keys() - _ROLES):
            raise BoundforError(f"--field: there is no {unknown[0]!r}; choose from {', '.join(sorted(_ROLES))}")
        for path in paths:
            check_exists(path)
        blocks = [np.empty(0, TAPS)]
        for number, found in walk(paths, self._reading, self._read, "journey or tap", "file_without_taps"):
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
                found = table.roles.keys() | self._layout.find(table.header, {}).keys()
                table.require(JOURNEY if found >= set(JOURNEY) else TAP, self._fields)
                yield from (self._read_journeys if found >= set(JOURNEY) else self._read_taps)(table)

    def _is_json(self, source: Source) -> bool:
        start = source.start(self._reading.encoding)
        return "{" in start and is_json_lines(source, start, self._reading)

    def _lines(self, source: Source) -> Iterator[bytes]:
        """As they are, but for a time that --timezone makes usable."""
        clock = Clock(self._reading, tuple)
        for line in value_lines(source, self._reading):
            if self._reading.zone and _tap_in(line) == "ts_without_zone":
                message = orjson.loads(line)
                if ts := clock.seconds(message["ts"]):
                    line = orjson.dumps(message | {"ts": ts})
            yield line

    def _read_json(self, source: Source) -> Iterator[Taps]:
        taps = map(_tap_in, self._lines(source))
        while some := list(islice(taps, CHUNK_ROWS)):
            self._reading.skipped.update(reason for reason in some if isinstance(reason, str))
            if good := [tap for tap in some if isinstance(tap, Tap)]:
                riders, ts_ms, stations, entering, _ = np.array(good, object).T
                yield self._taps(riders, ts_ms.astype(np.int64), stations, entering, np.ones(len(good), np.bool_))

    def _read_journeys(self, table: Table) -> Iterator[Taps]:
        """A journey that lacks one end is a tap with no partner."""
        dates = [role for role in ("exit_date", "entry_date", "date") if role in table.roles]
        entry_date = "entry_date" if "entry_date" in dates else "date"
        entry_times = Times(table, self._reading, "entry_time", entry_date, "rider_id")
        exit_times = Times(table, self._reading, "exit_time", [*dates, ""][0], "rider_id")
        for chunk in table.chunks(self._reading.skipped):
            riders, origins, _, destinations, _ = (chunk.columns[table.roles[role]] for role in JOURNEY)
            table.check_ids(chunk, "rider_id")
            (entry_ms, entered) = entry_times.read(chunk)
            (exit_ms, left) = exit_times.read(chunk)
            if dates and "exit_date" not in dates:  # an exit after midnight bears the date of its entry
                next_day = (exit_ms + DAY_S * 1000 - entry_ms) // 1000
                exit_ms[entered & left & (next_day >= 0) & (next_day <= MAX_JOURNEY_S)] += DAY_S * 1000
            left = self._reading.kept("exit_before_entry", ~entered | (exit_ms >= entry_ms), left)
            names = riders.map(name_in)
            entries = self._taps(names, entry_ms, origins.map(station_in), True, entered)
            exits = self._taps(names, exit_ms, destinations.map(station_in), False, left)
            entries["exit"][left[entered]] = exits["station"][entered[left]]
            entries["exit_ms"][left[entered]] = exits["ts_ms"][entered[left]]
            yield from (entries, exits)

    def _read_taps(self, table: Table) -> Iterator[Taps]:
        times = Times(table, self._reading, who="rider_id")
        for chunk in table.chunks(self._reading.skipped):
            riders, stations, _, directions = (chunk.columns[table.roles[role]] for role in TAP)
            table.check_ids(chunk, "rider_id")
            (ts_ms, usable) = times.read(chunk)
            ways = directions.map(_way, int)
            usable = self._reading.kept("bad_direction", ways >= 0, usable)
            yield self._taps(riders.map(name_in), ts_ms, stations.map(station_in), ways > 0, usable)

    def _taps(self, riders: Names, ts_ms: Ints, stations: Names, entering: Rows | bool, usable: Rows) -> Taps:
        """The usable ones. `usable` is narrowed in place to those that are returned."""
        taps = np.full(len(riders), -1, TAPS)
        taps["ts_ms"] = ts_ms
        taps["entering"] = entering
        usable &= self._reading.kept("bad_ts", (ts_ms >= EARLIEST_MS) & (ts_ms < LATEST_MS), usable)
        for role, names, numbers in (("rider", riders, self._riders), ("station", stations, self._stations)):
            usable &= self._reading.kept(f"missing_{role}", names.astype(bool), usable)
            taps[role][usable] = [numbers.setdefault(name, len(numbers)) for name in names[usable].tolist()]
        return taps[usable]


def _way(cell: str) -> int:
    with suppress(UnusableError):
        return int(is_entering(cell))
    return -1


def _tap_in(line: bytes) -> Tap | str:
    """Or the reason why it holds none."""
    try:
        return decode_tap(line)
    except UnusableError as error:
        return error.reason
