"""Which column of a table of journeys, taps or stations is which, and the names in its cells."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from boundfor.replay.reading.cells import text
from boundfor.replay.tables.table import Layout
from boundfor.tracks.transit.tap import station_name
from boundfor.tracks.values import MAX_ID_LENGTH

JOURNEY = ("rider_id", "entry_station", "entry_time", "exit_station", "exit_time")
TAP = ("rider_id", "station", "ts", "direction")

_STATION = "stationid station stopid stop stationname stopname"
_TIME = "time ts timestamp datetime"
_ENTRY = "entry origin start from tapin in boarding"
_EXIT = "exit destination end to tapout out alighting"
# A whole number as pandas writes it in a column with gaps, in a spreadsheet's scientific format, or in wide digits.
_WHOLE = re.compile(r"\d+\.0|\d(\.\d+)?E\+0[0-5]|[\uff10-\uff19]+")


def _joined(firsts: str, seconds: str) -> str:
    """Each word of the first with each of the second after it."""
    return " ".join(first + second for first in firsts.split() for second in seconds.split())


_NAMES = {  # best first
    "rider_id": "riderid rider cardid cardnumber cardno card passengerid passenger customerid userid user",
    "entry_station": f"{_joined(_ENTRY, _STATION)} originid origin from source",
    "exit_station": f"{_joined(_EXIT, _STATION)} destinationid destination to target",
    "entry_time": f"{_joined(_ENTRY, _TIME)} startedat {_joined(_ENTRY, 'date')}",
    "exit_time": f"{_joined(_EXIT, _TIME)} endedat {_joined(_EXIT, 'date')}",
    "entry_date": _joined(_ENTRY, "date"),
    "exit_date": _joined(_EXIT, "date"),
    "station": _STATION,
    "ts": "ts taptime timestamp datetime time",
    "direction": "direction inout taptype",
    "date": "date",
    "lat": "lat latitude stoplat",
    "lon": "lon longitude lng long stoplon",
}


def tap_layout(fields: Mapping[str, str]) -> Layout:
    wanted = f"the columns of journeys ({', '.join(JOURNEY)}) or those of taps ({', '.join(TAP)})"
    advice = "name yours with --field, such as --field rider_id=NAME, or if it has no header with --columns"
    kind = "journeys or taps: CSV, Parquet, XLSX or JSON Lines"
    return Layout(usual=_NAMES, needs=[JOURNEY, TAP], kind=kind, wanted=wanted, advice=advice, fields=fields)


def name_in(cell: str) -> str | None:
    """The id in a cell, with a whole number written plainly. None if it is empty or too long."""
    name = text(cell) if len(cell) <= MAX_ID_LENGTH else None
    if not name or not _WHOLE.fullmatch(name):
        return name
    return f"{float(name):g}" if "E" in name else unicodedata.normalize("NFKC", name).removesuffix(".0")


@lru_cache(maxsize=1 << 14)
def station_in(cell: str) -> str | None:
    name = name_in(cell)
    return station_name(name) if name else None
