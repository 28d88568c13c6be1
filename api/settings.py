"""The API's keywords. Each is the command-line option of the same name, and goes to the dataclass that defines it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, TypedDict, TypeVar

from boundfor.replay.reading import DateOrder, PointOrder

T = TypeVar("T")


@dataclass(frozen=True)
class FileSettings:
    timezone: str | None = None
    """The fleet's time zone, such as Europe/Lisbon. Times written without a zone are read in it."""
    date_order: DateOrder | None = None
    """How to read a date such as 01/02/2024, where the file itself does not show it."""
    encoding: str = "utf-8"
    """Of text files, such as cp1252 or utf-16."""
    vehicle: str | None = None
    """The vehicle's id, for files that are all of one vehicle and have no column for it."""
    columns: tuple[str, ...] = ()
    """Names for the columns of a table with no header, such as lat,lon,occupied,ts."""
    point_order: PointOrder | None = None
    """Which comes first in a column that holds a whole position. By default, WKT and WKB are longitude first."""


class TripKeywords(TypedDict, total=False):
    fields: Mapping[str, str]
    trip_when: str | None
    lateness_s: int
    timeout_s: int
    gap_s: int
    stop_s: int
    stop_radius_m: float
    max_speed_kmh: float
    max_fixes: int
    max_open_trips: int
    max_state_mb: int


class DataKeywords(TripKeywords, total=False):
    timezone: str | None
    date_order: DateOrder | None
    encoding: str
    columns: str | list[str]
    vehicle: str | None
    point_order: PointOrder | None


class PredictKeywords(DataKeywords, total=False):
    history_days: int
    no_shared_memory: bool
    max_memory_mb: int
    max_riders: int
    sites: Any  # a path or a table
    notice_s: int
    notice_probability: float


class TrainKeywords(DataKeywords, total=False):
    arch: str
    epochs: float | None
    minutes: float | None
    seed: int
    name: str | None
    credit: str | None
    cadence_s: int  # this and the next three are for destination
    candidates: int
    q1: int
    q2: int
    stations: str | PathLike[str] | None  # for exit-station


def take(kind: type[T], keywords: dict[str, Any]) -> T:
    """Builds a dataclass from the keywords that are its fields, and removes them."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: keywords.pop(name) for name in names if name in keywords})


def refuse_rest(keywords: Mapping[str, Any], caller: str) -> None:
    if keywords:
        raise TypeError(f"{caller} got an unexpected keyword argument {next(iter(keywords))!r}")
