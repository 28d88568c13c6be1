"""Times in a table's cells. What could mean two moments is never guessed."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.reading.cells import NO_TIME, ROUNDED, Column, text
from boundfor.replay.reading.state import DateOrder, Reading
from boundfor.tracks.values import parse_time_ms

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
QUARTER_MS = 900_000  # clocks are changed on a quarter of an hour
MILLISECOND = timedelta(milliseconds=1)
SERIAL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet's day 0, in no zone
SERIAL_DAYS = (32_874, 73_051)  # 1990 to 2100

CLOCK = re.compile(
    r"(?<![\d+])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|(?:19|20)\d{6}T?\d{6}(?:$|[Z+.-])")
_GROUPED = re.compile(r"\d{1,3}([., '\u2019\xa0\u202f])\d{3}(?:\1\d{3}){2,}(?:[.,]\d+)?")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?")
_ZONE_NAME = re.compile(r"\b(?!SAT\b)[A-Z]{2,4}T\b")
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_FILLERS = {"t", "at", "of", "st", "nd", "rd", "th", "年", "月", "日"} | {
    name[:length] for name in _WEEKDAYS.split() for length in (3, 4, 9)
}


class Clock:
    """Reads one column of times. `column` goes through all of it afresh, should day and month need telling apart."""

    def __init__(self, reading: Reading, column: Callable[[], Iterable[str]], *, utc: bool = False) -> None:
        self.zone: tzinfo | None = UTC if utc else reading.zone
        self._order = reading.date_order
        self._column = column
        self.lacks_seconds = False

    def read(self, column: Column, where: Callable[[int], str]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Milliseconds since 1970 or NO_TIME for each cell, and whether that is by the local clock.

        `where` names a cell that needs an option, or that was damaged when the file was saved.
        """
        if moments := column.moments():
            ts_ms = moments[0]
            local = (moments[0] != NO_TIME) & (not moments[1])
        else:
            ts_ms = _unix_ms(column)
            local = np.zeros(len(column), bool)
            if cells := column.texts(rest := np.flatnonzero(ts_ms == NO_TIME)):
                try:
                    for cell in (known := dict.fromkeys(cells, (NO_TIME, False))):
                        known[cell] = self._written(cell)
                except BoundforError as error:
                    raise BoundforError(f"{where(rest[cells.index(cell)])}: {error}") from None
                ts_ms[rest], local[rest] = zip(*map(known.__getitem__, cells), strict=True)
        if self.zone is None and local.any():
            cell = column.texts(rest := np.flatnonzero(local)[:1])[0].strip()
            problem = f"{cell!r} has no time zone: give --timezone, such as UTC or Europe/Lisbon"
            raise BoundforError(f"{where(rest[0])}: {problem}")
        return ts_ms, local

    def seconds(self, cell: object) -> float | None:
        """One local time as Unix seconds, unless it is no time or the clock was being changed."""
        ts_ms, local = self._written(cell) if isinstance(cell, str) else (NO_TIME, False)
        first, second = utc_offsets(self.zone, ts_ms // QUARTER_MS) if local and self.zone else (0, 1)
        return (ts_ms - first) / 1000 if first == second else None

    def _written(self, cell: str) -> tuple[int, bool]:
        try:
            moment = self._moment((text(cell) or "").lstrip("'"))
        except (ValueError, OverflowError, UnusableError):
            return NO_TIME, False
        if isinstance(moment, int):
            return moment, False
        return (moment - (EPOCH if moment.tzinfo else LOCAL_EPOCH)) // MILLISECOND, not moment.tzinfo

    def _moment(self, cell: str) -> datetime | int:
        if len(cell) > 80:
            return NO_TIME
        if _ISO.match(cell):
            with suppress(ValueError):  # such as "... 10:00:00 UTC": the general rule takes it
                return datetime.fromisoformat(f"{cell[:8]}T{cell[8:]}" if cell.isdigit() else cell)
        if grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        if _NUMBER.fullmatch(cell):
            return _counted(cell)
        day, clock = _split(cell)
        if clock is None:
            return NO_TIME
        if (zone := _ZONE_NAME.search(day)) and _readings(day.replace(zone[0], ""), None):
            raise BoundforError(f"{zone[0]} names several time zones: remove it and give --timezone, or write +01:00")
        self.lacks_seconds |= not clock["second"]
        return _at(self._day(day), clock)

    def _day(self, words: str) -> date:
        readings = _readings(words, self._order)
        if len(set(readings.values())) > 1:
            self._order = self._only_order(words)
            readings = _readings(words, self._order)
        if not readings:
            raise ValueError(words)
        return next(iter(readings.values()))

    def _only_order(self, words: str) -> DateOrder:
        """The one order in which every date of the column is a date."""
        orders = set(_readings(words, None))
        for cell in self._column():
            day, clock = _split(cell[:80])
            if clock and (readings := _readings(day, None)) and len(readings) < len(get_args(DateOrder)):
                orders &= set(readings)
        if "dmy" in orders and "." in words:
            return "dmy"  # the countries that write dots put the day first
        if len(orders) != 1:
            options = " or ".join(f"--date-order {order}" for order in _readings(words, None))
            problem = f"the file does not show which is the day and which the month in {words!r}"
            raise BoundforError(f"{problem}: give {options}")
        return orders.pop()


@lru_cache(maxsize=1 << 14)
def utc_offsets(zone: tzinfo | None, quarter: int) -> tuple[int, int]:
    """In milliseconds, when the local clock first and last showed that quarter of an hour since 1970."""
    moment = LOCAL_EPOCH + timedelta(minutes=15 * min(max(quarter, 0), 10**8))
    first, second = (zone.utcoffset(each) if zone else None for each in (moment, moment.replace(fold=1)))
    return (first or timedelta()) // MILLISECOND, (second or timedelta()) // MILLISECOND


def _unix_ms(column: Column) -> NDArray[np.int64]:
    """The quick way, for Unix seconds and milliseconds. NO_TIME for other cells, and for any that may be rounded."""
    if (counts := column.floats()) is None:
        return np.full(len(column), NO_TIME)
    ts_ms = np.where((counts > 1e9) & (counts < 1e10), counts.clip(0, 1e10) * 1000, counts)
    ts_ms = np.where((ts_ms > 1e12) & (ts_ms < 1e13), ts_ms, 0).round().astype(np.int64)
    return np.where(ts_ms % 10**7, ts_ms, NO_TIME)


def _counted(cell: str) -> datetime | int:
    if ROUNDED.fullmatch(cell):
        raise BoundforError(f"a spreadsheet rounded the time to {cell}: export it again with the column as text")
    number = float(cell.replace(",", "."))
    if SERIAL_DAYS[0] < number < SERIAL_DAYS[1] and not cell.isdigit():
        return SERIAL_EPOCH + timedelta(seconds=round(number * 86_400))
    return parse_time_ms(int(cell) if cell.isdigit() else number)


def _split(cell: str) -> tuple[str, re.Match[str] | None]:
    """What stands around the time of day, and the time of day."""
    clock = CLOCK.search(cell)
    return (f"{cell[: clock.start()]} {cell[clock.end() :]}".strip(), clock) if clock else (cell, None)


@lru_cache(maxsize=4096)
def _readings(words: str, order: DateOrder | None) -> dict[DateOrder, date]:
    """The date under each order that makes one of it. A date that spells itself out reads the same under all."""
    parts = [part for part in re.findall(r"\d+|[^\W\d_]+", words.lower()) if part not in _FILLERS]
    numbers = [part for part in parts if part.isdecimal()]
    months = [_MONTHS.get(part, 0) for part in parts if not part.isdecimal()]
    if len(parts) == len(numbers) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    elif len(parts) != 3 or len(months) > 1:
        return {}
    elif months:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        parts = [year, str(months[0]), day]
    readings = {}
    for each in (order,) if order else get_args(DateOrder):
        year, month, day = parts if months or len(parts[0]) == 4 else (parts[each.index(part)] for part in "ymd")
        with suppress(KeyError, ValueError, OverflowError):
            century = {4: 0, 2: 2000 if int(year) < 69 else 1900}[len(year)]
            readings[each] = date(century + int(year), int(month), int(day))
    return readings


def _at(day: date, clock: re.Match[str]) -> datetime:
    hour = int(clock["hour"])
    zone = None
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"][0] in "pP")
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    elif clock["utc"]:
        zone = UTC
    micros = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return datetime(day.year, day.month, day.day, hour, int(clock["minute"]), int(clock["second"] or 0), micros, zone)
