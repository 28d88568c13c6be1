"""A ping's `going_to`, as it was given: one stop, or a list of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS, parse_flag, parse_id, parse_number, parse_time_ms

PARTS = ("site", "lat", "lon", "due_ts", "id", "dwell_s", "pass")
MAX_STOPS = 200
_MAX_DWELL_S = 7 * 86_400

T = TypeVar("T")


class PlanError(UnusableError):
    """A `going_to` cannot be used. `detail` says why, for people to read."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason)
        self.detail = detail


class GivenStop(NamedTuple):
    """It has a site, a position or both."""

    site: str | None = None
    lat: float | None = None
    lon: float | None = None
    due_ms: int | None = None
    id: str | None = None
    dwell_s: float | None = None
    passing: bool = False

    def as_json(self) -> dict[str, object]:
        due_ts = None if self.due_ms is None else self.due_ms / 1000
        values = (self.site, self.lat, self.lon, due_ts, self.id, self.dwell_s, self.passing or None)
        return {name: value for name, value in zip(PARTS, values, strict=True) if value is not None}


class Fault(NamedTuple):
    reason: str
    detail: str
    text: str  # the value that cannot be read, as JSON


class GoingTo(NamedTuple):
    """Where a vehicle was told to go. With no stops and no fault, it clears the plan."""

    stops: tuple[GivenStop, ...] = ()
    is_list: bool = False
    fault: Fault | None = None

    def as_json(self) -> object:
        if self.fault:
            return orjson.Fragment(self.fault.text)
        stops = [stop.as_json() for stop in self.stops]
        if self.is_list:
            return stops
        return stops[0] if stops else None


def read_going_to(value: object) -> GoingTo:
    """Reads a ping's `going_to`. One that cannot be read is kept as a fault, so that the rest of the ping is used."""
    if value is None:
        return GoingTo()
    try:
        stops = _parse_stops(value if isinstance(value, list) else [value])
    except PlanError as error:
        return GoingTo(fault=Fault(error.reason, error.detail, _as_text(value)))
    return GoingTo(stops, is_list=isinstance(value, list))


def _parse_stops(values: list[object]) -> tuple[GivenStop, ...]:
    if len(values) > MAX_STOPS:
        raise PlanError("going_to_too_long", f"stop {MAX_STOPS + 1} of {len(values)}: a plan has at most {MAX_STOPS}")
    stops = []
    for number, value in enumerate(values, 1):
        try:
            stops.append(_parse_stop(value))
        except PlanError as error:
            raise PlanError(error.reason, f"stop {number} of {len(values)}: {error.detail}") from None
    return tuple(stops)


def _parse_stop(stop: object) -> GivenStop:
    if not isinstance(stop, dict):
        raise PlanError("bad_going_to", "it is not an object")
    site = _part(stop, "site", _parse_name)
    lat = _part(stop, "lat", _parse_lat)
    lon = _part(stop, "lon", _parse_lon)
    is_site_alone = site is not None and lat is None and lon is None
    if not is_site_alone and (lat is None or lon is None):
        raise PlanError("bad_going_to", "it needs a site, or both lat and lon")
    if lat == 0 and lon == 0:
        raise PlanError("bad_going_to", "its position is 0,0")
    return GivenStop(
        site=site,
        lat=lat,
        lon=lon,
        due_ms=_part(stop, "due_ts", _parse_due_ms),
        id=_part(stop, "id", _parse_name),
        dwell_s=_part(stop, "dwell_s", _parse_dwell_s),
        passing=_part(stop, "pass", parse_flag) or False,
    )


def _part(stop: dict[str, Any], name: str, parse: Callable[[object], T]) -> T | None:
    """One part of a stop, or None if that is missing or empty."""
    value = stop.get(name)
    if value is None or value == "":
        return None
    try:
        return parse(value)
    except UnusableError:
        raise PlanError("bad_going_to", f"its {name} cannot be read, or is out of range") from None


def _parse_between(least: float, most: float, value: object) -> float:
    number = parse_number(value, "going_to")
    if not least <= number <= most:
        raise UnusableError("bad_going_to")
    return number


_parse_lat = partial(_parse_between, -90, 90)
_parse_lon = partial(_parse_between, -180, 180)
_parse_dwell_s = partial(_parse_between, 0, _MAX_DWELL_S)


def _parse_name(value: object) -> str:
    return parse_id(value, "going_to")


def _parse_due_ms(due_ts: object) -> int:
    due_ms = parse_time_ms(due_ts)
    if not EARLIEST_MS < due_ms < LATEST_MS:
        raise UnusableError("bad_going_to")
    return due_ms


def _as_text(value: object) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # nested too deeply
        return "{}"
