"""Times in a table's cells. What could mean two moments is never guessed."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.reading import DateOrder, Reading
from boundfor.replay.reading.cells import NO_TIME, ROUNDED, Column, text
from boundfor.replay.tables.dates import ORDERS, possible_dates
from boundfor.tracks.values import parse_time_ms, without_zone_name

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
QUARTER_MS = 900_000  # clocks are changed on a quarter of an hour
MILLISECOND = timedelta(milliseconds=1)
SERIAL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet's day 0, in no zone
FIRST_SERIAL_DAY = 32_874  # 1990
LAST_SERIAL_DAY = 73_051  # 2100
MAX_CELL = 80  # characters
_ISO_LENGTH = len("2024-07-13 10:00:00")
LAST_QUARTER = 10**8  # far ahead, but still a datetime
ROUNDED_MS = 10**7  # a spreadsheet that shows six digits of a Unix time leaves a multiple of this

_TIME_OF_DAY = re.compile(
    r"(?<![\d+])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|(?:19|20)\d{6}T?\d{6}(?:$|[Z+.-])")
# A number with its thousands set apart, such as 1,720,864,800.
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[., '\u2019\xa0\u202f])\d{3}(?:(?P=mark)\d{3}){2,}(?:[.,]\d+)?")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?")
_ZONE_NAME = re.compile(r"\b(?!SAT\b)[A-Z]{2,4}T\b")


class Offsets(NamedTuple):
    """How far a clock was ahead of UTC when it first and last showed a time. They differ only at a clock change."""

    first_ms: int
    last_ms: int


class Clock:
    """Reads one column of times. `all_cells` goes through it afresh, should day and month need telling apart."""

    def __init__(self, reading: Reading, all_cells: Callable[[], Iterable[str]] = list, *, utc: bool = False) -> None:
        self.zone: tzinfo | None = UTC if utc else reading.zone
        self._order = reading.date_order
        self._all_cells = all_cells
        self.lacks_seconds = False  # whether any time so far was written without them

    def read(self, column: Column, where: Callable[[int], str]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Milliseconds since 1970 or NO_TIME for each cell, and whether that is by the local clock.

        `where` names the row of a cell that needs an option, or that was damaged when the file was saved.
        """
        moments = column.moments()
        if moments:
            ts_ms = moments.ts_ms
            local = (ts_ms != NO_TIME) & (not moments.has_zone)
        else:
            ts_ms, local = self._read_mixed(column, where)
        if self.zone is None and local.any():
            rows = np.flatnonzero(local)
            (cell,) = column.texts(rows[:1])
            raise BoundforError(f"{where(rows[0])}: {_lacks_zone(cell)}")
        return ts_ms, local

    def seconds(self, cell: object) -> float | None:
        """One time as Unix seconds, unless it is no time or the clock was being changed."""
        if not isinstance(cell, str):
            return None
        ts_ms, is_local = self._read_cell(cell)
        if not is_local:
            return None if ts_ms == NO_TIME else ts_ms / 1000
        if self.zone is None:
            raise BoundforError(_lacks_zone(cell))
        offsets = utc_offsets(self.zone, ts_ms // QUARTER_MS)
        return (ts_ms - offsets.first_ms) / 1000 if offsets.first_ms == offsets.last_ms else None

    def _read_mixed(self, column: Column, where: Callable[[int], str]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Reads Unix times all at once, and the other cells one by one, each distinct one once."""
        ts_ms = _unix_ms(column)
        local = np.zeros(len(column), bool)
        rest = np.flatnonzero(ts_ms == NO_TIME)
        cells = column.texts(rest)
        known = {}
        for cell in dict.fromkeys(cells):
            try:
                known[cell] = self._read_cell(cell)
            except BoundforError as error:
                raise BoundforError(f"{where(rest[cells.index(cell)])}: {error}") from None
        if cells:
            ts_ms[rest], local[rest] = zip(*(known[cell] for cell in cells), strict=True)
        return ts_ms, local

    def _read_cell(self, cell: str) -> tuple[int, bool]:
        """Milliseconds since 1970 or NO_TIME, and whether that is by the local clock."""
        try:
            moment = self._moment((text(cell) or "").lstrip("'"))
        except (ValueError, OverflowError, UnusableError):
            return NO_TIME, False
        if isinstance(moment, int):
            return moment, False
        if moment.tzinfo:
            return (moment - EPOCH) // MILLISECOND, False
        return (moment - LOCAL_EPOCH) // MILLISECOND, True

    def _moment(self, cell: str) -> datetime | int:
        """A datetime, with or without a zone, or else Unix milliseconds or NO_TIME."""
        if len(cell) > MAX_CELL:
            return NO_TIME
        if " " in cell[_ISO_LENGTH:]:
            cell = without_zone_name(cell)
        if _ISO.match(cell):
            with suppress(ValueError):  # such as "... 10:00:00 PM": the general rule takes it
                return datetime.fromisoformat(f"{cell[:8]}T{cell[8:]}" if cell.isdigit() else cell)
        grouped = _GROUPED.fullmatch(cell)
        if grouped:
            cell = cell.replace(grouped["mark"], "")
        if _NUMBER.fullmatch(cell):
            return _from_number(cell)
        day, clock = _split(cell)
        if clock is None:
            return NO_TIME
        zone = _ZONE_NAME.search(day)
        if zone and possible_dates(day.replace(zone[0], ""), None):
            raise BoundforError(f"{zone[0]} names several time zones: remove it and give --timezone, or write +01:00")
        if not clock["second"]:
            self.lacks_seconds = True
        return _at(self._day(day), clock)

    def _day(self, words: str) -> date:
        dates = possible_dates(words, self._order)
        if len(set(dates.values())) > 1:
            self._order = self._only_order(words)
            dates = possible_dates(words, self._order)
        if not dates:
            raise ValueError(words)
        return next(iter(dates.values()))

    def _only_order(self, words: str) -> DateOrder:
        """The one order in which every date of the column is a date."""
        orders = set(possible_dates(words, None))
        for cell in self._all_cells():
            day, clock = _split(cell[:MAX_CELL])
            dates = possible_dates(day, None) if clock else {}
            if 0 < len(dates) < len(ORDERS):
                orders &= set(dates)
        if "dmy" in orders and "." in words:
            return "dmy"  # the countries that write dots put the day first
        if len(orders) != 1:
            options = " or ".join(f"--date-order {order}" for order in possible_dates(words, None))
            problem = f"the file does not show which is the day and which the month in {words!r}"
            raise BoundforError(f"{problem}: give {options}")
        return orders.pop()


def _lacks_zone(cell: str) -> str:
    return f"{cell.strip()!r} has no time zone: give --timezone, such as UTC or Europe/Lisbon"


@lru_cache(maxsize=1 << 14)
def utc_offsets(zone: tzinfo | None, quarter: int) -> Offsets:
    """A zone's offsets when its clock showed that quarter of an hour since 1970."""
    moment = LOCAL_EPOCH + timedelta(minutes=15 * min(max(quarter, 0), LAST_QUARTER))
    return Offsets(_offset_ms(zone, moment), _offset_ms(zone, moment.replace(fold=1)))


def _offset_ms(zone: tzinfo | None, moment: datetime) -> int:
    offset = zone.utcoffset(moment) if zone else None
    return offset // MILLISECOND if offset else 0


def _unix_ms(column: Column) -> NDArray[np.int64]:
    """Unix seconds and milliseconds, read all at once. NO_TIME for other cells, and for any that may be rounded."""
    numbers = column.floats()
    if numbers is None:
        return np.full(len(column), NO_TIME)
    are_seconds = (numbers > 1e9) & (numbers < 1e10)  # 2001 to 2286
    scaled = np.where(are_seconds, numbers.clip(0, 1e10) * 1000, numbers)
    are_times = (scaled > 1e12) & (scaled < 1e13)
    ts_ms = np.where(are_times, scaled, 0).round().astype(np.int64)
    return np.where(are_times & (ts_ms % ROUNDED_MS != 0), ts_ms, NO_TIME)


def _from_number(cell: str) -> datetime | int:
    """A spreadsheet's count of days, or a Unix time in any unit."""
    if ROUNDED.fullmatch(cell):
        raise BoundforError(f"a spreadsheet rounded the time to {cell}: export it again with the column as text")
    if cell.isdigit():
        return parse_time_ms(int(cell))
    number = float(cell.replace(",", "."))
    if FIRST_SERIAL_DAY < number < LAST_SERIAL_DAY:
        return SERIAL_EPOCH + timedelta(seconds=round(number * 86_400))
    return parse_time_ms(number)


def _split(cell: str) -> tuple[str, re.Match[str] | None]:
    """What stands around the time of day, and the time of day."""
    clock = _TIME_OF_DAY.search(cell)
    if not clock:
        return cell, None
    return f"{cell[: clock.start()]} {cell[clock.end() :]}".strip(), clock


def _at(day: date, clock: re.Match[str]) -> datetime:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        is_pm = clock["half"].lower().startswith("p")
        hour = hour % 12 + 12 if is_pm else hour % 12
    zone = None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    elif clock["utc"]:
        zone = UTC
    micros = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return datetime(day.year, day.month, day.day, hour, int(clock["minute"]), int(clock["second"] or 0), micros, zone)
