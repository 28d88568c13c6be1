"""Dates as people write them, under each order of day, month and year that fits."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import get_args

from boundfor.replay.reading import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_LAST_CENTURY_FROM = 69  # of years with two digits, as in POSIX


def _spellings(name: str) -> set[str]:
    return {name[:3], name[:4], name}


_MONTHS = {word: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for word in _spellings(name)}
_WEEKDAYS = {word for name in _WEEKDAY_NAMES.split() for word in _spellings(name)}
_FILLERS = {"t", "at", "of", "st", "nd", "rd", "th", "年", "月", "日", *_WEEKDAYS}


@lru_cache(maxsize=4096)
def possible_dates(words: str, order: DateOrder | None) -> dict[DateOrder, date]:
    """The date under this order, or under each that makes one. A date that spells itself out is the same under all."""
    parts = [part for part in re.findall(r"\d+|[^\W\d_]+", words.lower()) if part not in _FILLERS]
    dates = {}
    for each in (order,) if order else ORDERS:
        with suppress(ValueError, OverflowError):
            year, month, day = _year_month_day(parts, each)
            dates[each] = date(_full_year(year), int(month), int(day))
    return dates


def _year_month_day(parts: list[str], order: DateOrder) -> tuple[str, str, str]:
    """A date's numbers. The order counts only if the parts themselves leave it open."""
    numbers = [part for part in parts if part.isdecimal()]
    names = [part for part in parts if not part.isdecimal()]
    match numbers, names:
        case [digits], [] if len(digits) == len("20240713"):
            return digits[:4], digits[4:6], digits[6:]
        case [first, second], [name] if name in _MONTHS:
            month = str(_MONTHS[name])
            return (first, month, second) if len(first) == 4 else (second, month, first)
        case [year, month, day], [] if len(year) == 4:
            return year, month, day
        case [_, _, _], []:
            by_letter = dict(zip(order, numbers, strict=True))
            return by_letter["y"], by_letter["m"], by_letter["d"]
    raise ValueError(parts)


def _full_year(digits: str) -> int:
    year = int(digits)
    if len(digits) == 4:
        return year
    if len(digits) == 2:
        return 2000 + year if year < _LAST_CENTURY_FROM else 1900 + year
    raise ValueError(digits)
