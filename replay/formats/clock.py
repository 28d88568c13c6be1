"""Times in a table's cells. What could mean two moments is never guessed."""

import calendar
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.formats.cells import ROUNDED, text
from boundfor.replay.reading import DateOrder, Reading
from boundfor.tracks.errors import BoundforError, UnusableError
from boundfor.tracks.values import parse_time_ms

NO_TIME, REPEATED_HOUR = -(2**63), -(2**63) + 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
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


class UnsettledError(BoundforError):
    """The cell at `index` needs an option, or was damaged when the file was saved."""

    index = 0


class Clock:
    """Reads one column of times. `column` goes through all of it afresh, should day and month need telling apart."""

    def __init__(self, reading: Reading, column: Callable[[], Iterable[str]], *, utc: bool = False) -> None:
        self._zone: tzinfo | None = UTC if utc else reading.zone
        self._order = reading.date_order
        self._column = column
        self.lacks_seconds = False

    def read(self, cells: Sequence[str]) -> NDArray[np.int64]:
        """Unix milliseconds, NO_TIME or REPEATED_HOUR for each cell."""
        joined = "".join(cells)
        if joined.isascii() and joined.isdigit() and set(map(len, cells)) in ({10}, {13}):
            return np.array(cells, np.int64) * (1000 if len(cells[0]) == 10 else 1)
        moments = dict.fromkeys(cells, NO_TIME)
        for cell in moments:
            try:
                moments[cell] = self._moment((text(cell) or "").lstrip("'"))
            except (ValueError, OverflowError, UnusableError):
                continue
            except UnsettledError as error:
                error.index = cells.index(cell)
                raise
        return np.array([moments[cell] for cell in cells], np.int64)

    def _moment(self, cell: str) -> int:
        if len(cell) > 80:
            return NO_TIME
        if _ISO.match(cell):
            try:
                return self._placed(datetime.fromisoformat(f"{cell[:8]}T{cell[8:]}" if cell.isdigit() else cell), cell)
            except ValueError:
                pass  # such as "... 10:00:00 UTC": the general rule takes it
        if grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        if _NUMBER.fullmatch(cell):
            return self._counted(cell)
        day, clock = _split(cell)
        if clock is None:
            return NO_TIME
        if (zone := _ZONE_NAME.search(day)) and _readings(day.replace(zone[0], ""), None):
            raise UnsettledError(f"{zone[0]} names several time zones: remove it and give --timezone, or write +01:00")
        return self._placed(_at(self._day(day), clock), cell, has_seconds=bool(clock["second"]))

    def _counted(self, cell: str) -> int:
        if ROUNDED.fullmatch(cell):
            raise UnsettledError(f"a spreadsheet rounded the time to {cell}: export it again with the column as text")
        number = float(cell.replace(",", "."))
        if SERIAL_DAYS[0] < number < SERIAL_DAYS[1] and not cell.isdigit():
            return self._placed(SERIAL_EPOCH + timedelta(seconds=round(number * 86_400)), cell)
        return parse_time_ms(int(cell) if cell.isdigit() else number)

    def _placed(self, moment: datetime, cell: str, has_seconds: bool = True) -> int:
        self.lacks_seconds |= not has_seconds
        if moment.tzinfo is None:
            if self._zone is None:
                raise UnsettledError(f"{cell!r} has no time zone: give --timezone, such as UTC or Europe/Lisbon")
            moment = datetime.combine(moment, moment.time(), self._zone)
            first, second = moment.utcoffset(), moment.replace(fold=1).utcoffset()
            if first != second:
                return REPEATED_HOUR
        return (moment - EPOCH) // MILLISECOND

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
            raise UnsettledError(
                f"the file does not show which is the day and which the month in {words!r}: give {options}"
            )
        return orders.pop()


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
    orders: tuple[DateOrder, ...] = (order,) if order else get_args(DateOrder)
    if len(parts) == len(numbers) == 1 and len(parts[0]) == 8:
        fields = dict.fromkeys(orders, (parts[0][:4], parts[0][4:6], parts[0][6:]))
    elif len(parts) != 3 or len(months) > 1:
        return {}
    elif months:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        fields = dict.fromkeys(orders, (year, str(months[0]), day))
    elif len(parts[0]) == 4:
        fields = dict.fromkeys(orders, (parts[0], parts[1], parts[2]))
    else:
        fields = {each: (parts[each.index("y")], parts[each.index("m")], parts[each.index("d")]) for each in orders}
    return {each: found for each, ymd in fields.items() if (found := _date(*ymd))}


def _date(year: str, month: str, day: str) -> date | None:
    number = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900)
    real = len(year) in (2, 4) and number > 0 and 1 <= int(month) <= 12
    real = real and 1 <= int(day) <= calendar.monthrange(number, int(month))[1]
    return date(number, int(month), int(day)) if real else None


def _at(day: date, clock: re.Match[str]) -> datetime:
    hour, zone = int(clock["hour"]), None
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"][0] in "pP")
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    elif clock["utc"]:
        zone = UTC
    micros = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return datetime(day.year, day.month, day.day, hour, int(clock["minute"]), int(clock["second"] or 0), micros, zone)
