"""Files of journeys, one a row, and of taps, as one log in time order."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.replay.formats.clock import REPEATED_HOUR, Clock
from boundfor.replay.formats.messages import PROBE_LINES, is_json_lines, value_lines
from boundfor.replay.formats.ping_table import _check_ids
from boundfor.replay.formats.table import CHUNK_ROWS, Table, Times
from boundfor.replay.reading import Reading
from boundfor.replay.sources import Source, UnrecognisedError, check_exists, sources
from boundfor.replay.transit.columns import JOURNEY, TAP, columns_of, name_in, station_in
from boundfor.replay.transit.tables import is_text, tables
from boundfor.tracks.errors import BoundforError, UnusableError
from boundfor.tracks.transit.history import DAY_S, MAX_JOURNEY_S
from boundfor.tracks.transit.log import TAPS, TapLog
from boundfor.tracks.transit.tap import EARLIEST_MS, LATEST_MS, Tap, decode_tap, is_entering

_PROBE_FILES = 10

Taps = NDArray[np.void]


class TapFiles:
    """`fields` maps our names for columns to the user's."""

    def __init__(self, reading: Reading, fields: Mapping[str, str]) -> None:
        self._reading, self._fields = reading, fields
        self._riders: dict[str, int] = {}
        self._stations: dict[str, int] = {}

    def recognises(self, path: Path) -> bool:
        """Whether it holds journeys or taps. Whatever else is wrong with it is left for its reader to tell."""
        if self._fields.keys() & {*JOURNEY, *TAP} - {"ts"}:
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
        if unknown := sorted(self._fields.keys() - {*JOURNEY, *TAP}):
            raise BoundforError(
                f"--field: there is no {unknown[0]!r}; choose from {', '.join(sorted({*JOURNEY, *TAP}))}"
            )
        for path in paths:
            check_exists(path)
        blocks = [np.empty(0, TAPS)]
        for number, path in enumerate(paths):
            before = self._reading.skipped.copy()
            found = np.concatenate([blocks[0], *self._read_path(path)])
            if not len(found):
                skipped = self._reading.skipped - before
                hint = "; give --timezone, such as UTC" if "ts_without_zone" in skipped else ""
                counts = "".join(f"; {count:,} {reason}" for reason, count in skipped.most_common())
                raise BoundforError(f"{path} holds no usable journey or tap{counts}{hint}")
            found["path"] = number
            blocks.append(found)
        taps = np.concatenate(blocks)
        order = np.lexsort((taps["entering"], taps["ts_ms"] // 1000))
        return TapLog(list(self._riders), list(self._stations), taps[order])

    def _read_path(self, path: Path) -> Iterator[Taps]:
        for source in sources(path):
            try:
                with source.explained():
                    yield from self._read_json(source) if self._is_json(source) else self._read_tables(source)
            except UnrecognisedError:
                if source.named:
                    raise _unrecognised(source) from None
                self._reading.skip("file_without_taps")

    def _is_json(self, source: Source) -> bool:
        start = source.head(4096).decode(self._reading.encoding, "replace").lstrip()
        return is_text(source) and is_json_lines(source, start, self._reading)

    def _lines(self, source: Source) -> Iterator[bytes]:
        """As they are, but for a time that --timezone makes usable."""
        clock = Clock(self._reading, tuple)
        with source.explained():
            for line in value_lines(source, self._reading):
                if self._reading.zone and _tap_in(line) == "ts_without_zone":
                    message = orjson.loads(line)
                    if (ts_ms := clock.read([message["ts"]]).item()) > REPEATED_HOUR:
                        line = orjson.dumps(message | {"ts": ts_ms / 1000})
                yield line

    def _read_json(self, source: Source) -> Iterator[Taps]:
        taps = map(_tap_in, self._lines(source))
        while some := list(islice(taps, CHUNK_ROWS)):
            self._reading.skipped.update(reason for reason in some if isinstance(reason, str))
            if good := [tap for tap in some if isinstance(tap, Tap)]:
                riders, ts_ms, stations, entering, _ = zip(*good, strict=True)
                yield self._taps(riders, np.array(ts_ms), stations, np.array(entering), np.ones(len(good), np.bool_))

    def _layout(self, header: list[str]) -> tuple[str, ...] | None:
        found = columns_of(header, self._fields).keys()
        return next((roles for roles in (JOURNEY, TAP) if found >= set(roles)), None)

    def _read_tables(self, source: Source) -> Iterator[Taps]:
        found = False
        for table in tables(source, self._reading, self._layout):
            found, columns = True, columns_of(table.header, self._fields)
            for role in (layout := self._layout(table.header)) or ():
                if table.header.count(name := table.header[columns[role]]) > 1:
                    raise BoundforError(f"{table.name} has two columns called {name!r}: rename one of them")
            yield from (self._read_journeys if layout == JOURNEY else self._read_taps)(table, columns)
        if not found:
            raise _unrecognised(source)

    def _read_journeys(self, table: Table, columns: dict[str, int]) -> Iterator[Taps]:
        """A journey that lacks one end is a tap with no partner."""
        entry_times, exit_times = (Times(table, _time_of(end, columns), self._reading) for end in ("entry", "exit"))
        shares_date = "exit_date" not in columns and bool(columns.keys() & {"date", "entry_date"})
        for chunk in table.chunks(self._reading):
            cells = [chunk.columns[columns[role]] for role in ("rider_id", "entry_station", "exit_station")]
            _check_ids(table, chunk, cells[0])
            (entry_ms, entered), (exit_ms, left) = entry_times.read(chunk), exit_times.read(chunk)
            if shares_date:  # an exit after midnight bears the date of its entry
                next_day = (exit_ms + DAY_S * 1000 - entry_ms) // 1000
                exit_ms[entered & left & (next_day >= 0) & (next_day <= MAX_JOURNEY_S)] += DAY_S * 1000
            left &= self._kept("exit_before_entry", left, ~entered | (exit_ms >= entry_ms))
            riders = list(map(name_in, cells[0]))
            origins, destinations = (list(map(station_in, names)) for names in cells[1:])
            entries = self._taps(riders, entry_ms, origins, True, entered)
            exits = self._taps(riders, exit_ms, destinations, False, left)
            entries["exit"][left[entered]] = exits["station"][entered[left]]
            entries["exit_ms"][left[entered]] = exits["ts_ms"][entered[left]]
            yield from (entries, exits)

    def _read_taps(self, table: Table, columns: dict[str, int]) -> Iterator[Taps]:
        times = Times(table, columns, self._reading)
        for chunk in table.chunks(self._reading):
            riders, stations, _, directions = (chunk.columns[columns[role]] for role in TAP)
            _check_ids(table, chunk, riders)
            (ts_ms, usable), ways = times.read(chunk), np.array(list(map(_way, directions)))
            usable &= self._kept("bad_direction", usable, ways >= 0)
            yield self._taps(list(map(name_in, riders)), ts_ms, list(map(station_in, stations)), ways > 0, usable)

    def _taps(
        self,
        riders: Sequence[str | None],
        ts_ms: NDArray[np.int64],
        stations: Sequence[str | None],
        entering: NDArray[np.bool_] | bool,
        usable: NDArray[np.bool_],
    ) -> Taps:
        """The usable ones. `usable` is narrowed in place to those that are returned."""
        taps = np.full(len(riders), -1, TAPS)
        taps["ts_ms"], taps["entering"] = ts_ms, entering
        usable &= self._kept("bad_ts", usable, (ts_ms >= EARLIEST_MS) & (ts_ms < LATEST_MS))
        for column, names, numbers in (("rider", riders, self._riders), ("station", stations, self._stations)):
            taps[column] = [
                numbers.setdefault(name, len(numbers)) if name and good else -1
                for name, good in zip(names, usable.tolist(), strict=True)
            ]
            usable &= self._kept(f"missing_{column}", usable, taps[column] >= 0)
        return taps[usable]

    def _kept(self, reason: str, usable: NDArray[np.bool_], good: NDArray[np.bool_]) -> NDArray[np.bool_]:
        self._reading.skip(reason, int((usable & ~good).sum()))
        return good


def _time_of(end: str, columns: dict[str, int]) -> dict[str, int]:
    """The columns of the entry's or the exit's time, and of its date if that stands apart."""
    time = columns[f"{end}_time"]
    date = next((columns[role] for role in (f"{end}_date", "entry_date", "date") if role in columns), time)
    return {"ts": time} if date == time else {"ts": time, "date": date}


@lru_cache(maxsize=64)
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


def _unrecognised(source: Source) -> UnrecognisedError:
    if source.head(64).lstrip(BOM_UTF8 + b" \t\r\n").startswith((b"[", b"{")):
        return UnrecognisedError(f"{source} is JSON, but not JSON Lines: write one tap a line, or save it as CSV")
    return UnrecognisedError(
        f"{source} has neither the columns of journeys ({', '.join(JOURNEY)}) nor those of taps ({', '.join(TAP)}): "
        "name yours with --field, such as --field rider_id=NAME"
    )
