"""Ids, times, numbers and flags, in the spellings that trackers use."""

import re
from datetime import datetime

from boundfor.messages.errors import UnusableError

MAX_ID_LENGTH = 256
EARLIEST_MS = 631_152_000_000  # 1990: an earlier time is from a wrong clock
LATEST_MS = 4_102_444_800_000  # 2100: and so is a later one
LATEST_SECOND = 1e11  # a greater time is in smaller units
_LATEST_MILLISECOND = 1e14
_LATEST_MICROSECOND = 1e17
_LATEST_NANOSECOND = 1e19
_LARGEST_EXACT_FLOAT = 2**53
_LONGEST_TIME = 100  # characters
_TRUE = frozenset({"true", "t", "yes", "y", "on", "1", "1.0"})
_FALSE = frozenset({"false", "f", "no", "n", "off", "0", "0.0", ""})
# What Go and JavaScript print after a time's offset: "+0000 UTC", "+0200 CEST m=+0.5" or "GMT+0200 (Central ...)".
_NAMED_OFFSET = re.compile(
    r"(?P<end>:\d\d(?:[.,]\d+)?) ?(?:GMT|UTC)?(?P<offset>[+-]\d\d:?\d\d)"
    r" (?:[A-Za-z]{1,5}|[+-]\d{2,4}|\([^()]*\))(?: m=[+-][\d.]+)?$"
)
_NAMED_UTC = re.compile(r"(?P<end>\d\d:\d\d(?:[.,]\d+)?) ?(?:UTC|GMT)$")


def parse_id(value: object, name: str) -> str:
    """Text or a whole number, as text. `name` is the field's, for the reason of a reject."""
    if type(value) is str and value:
        if len(value) > MAX_ID_LENGTH:
            raise UnusableError(f"{name}_too_long")
        return value
    if type(value) is int:
        return str(value)
    if type(value) is float and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT:
        return str(int(value))
    raise _unusable(value, name)


def parse_number(value: object, name: str) -> float:
    if type(value) is float or type(value) is int or type(value) is str:
        try:
            return float(value)
        except ValueError:
            pass
    raise _unusable(value, name)


def parse_time_ms(value: object) -> int:
    """Unix milliseconds, from ISO 8601 with a zone, or from seconds to nanoseconds, which are told apart by size."""
    if (type(value) is int or type(value) is float) and -LATEST_SECOND < value < LATEST_SECOND:
        return round(value * 1000)
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return _parse_iso_ms(str(value).strip())
    if type(value) is not int and type(value) is not float:
        raise _unusable(value, "ts")
    if not -_LATEST_NANOSECOND < value < _LATEST_NANOSECOND:
        raise _unusable(value, "ts")
    if value < LATEST_SECOND:
        return round(max(value, -LATEST_SECOND) * 1000)
    if value < _LATEST_MILLISECOND:
        return round(value)
    if value < _LATEST_MICROSECOND:
        return round(value / 1_000)
    return round(value / 1_000_000)


def parse_flag(value: object, name: str = "flag") -> bool:
    if isinstance(value, int | float):
        return bool(value)
    word = value.strip().lower() if isinstance(value, str) else None
    if word not in _TRUE and word not in _FALSE:
        raise _unusable(value, name)
    return word in _TRUE


def without_zone_name(time: str) -> str:
    """A time without the name that follows its offset, and with an offset in place of the name UTC."""
    time = _NAMED_OFFSET.sub(r"\g<end>\g<offset>", time)
    return _NAMED_UTC.sub(r"\g<end>+00:00", time)


def _parse_iso_ms(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        plainer = without_zone_name(text) if len(text) <= _LONGEST_TIME else text
        if plainer == text:
            raise _unusable(text, "ts") from None
        return _parse_iso_ms(plainer)
    if moment.tzinfo is None:
        raise UnusableError("ts_without_zone")
    return round(moment.timestamp() * 1000)


def _unusable(value: object, name: str) -> UnusableError:
    return UnusableError(f"missing_{name}" if value is None or value == "" else f"bad_{name}")
