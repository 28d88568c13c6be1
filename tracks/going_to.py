"""A ping's `going_to`, as it was given."""

from typing import Any, NamedTuple

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS, parse_id, parse_number, parse_time_ms

PARTS = ("site", "lat", "lon", "due_ts")


class GoingTo(NamedTuple):
    """Where a vehicle was told to go. With no site and no position, it clears the destination."""

    site: str | None = None
    lat: float | None = None
    lon: float | None = None
    due_ms: int | None = None
    fault: str | None = None  # the value, as JSON, if it cannot be read

    def as_json(self) -> object:
        if self.fault:
            return orjson.Fragment(self.fault)
        due_ts = None if self.due_ms is None else self.due_ms / 1000
        parts = {"site": self.site, "lat": self.lat, "lon": self.lon, "due_ts": due_ts}
        given = {name: value for name, value in parts.items() if value is not None}
        return given or None


def read_going_to(value: object) -> GoingTo:
    """Reads a ping's `going_to`. One that cannot be read is kept as a fault, so that the rest of the ping is used."""
    if value is None:
        return GoingTo()
    try:
        return _parse(value)
    except UnusableError:
        return GoingTo(fault=_as_text(value))


def _parse(value: object) -> GoingTo:
    if not isinstance(value, dict):
        raise UnusableError("bad_going_to")
    site = _part(value, "site")
    lat = _part(value, "lat")
    lon = _part(value, "lon")
    due_ts = _part(value, "due_ts")
    is_site_alone = site is not None and lat is None and lon is None
    if not is_site_alone:
        lat, lon = _parse_position(lat, lon)
    due_ms = None if due_ts is None else _parse_due_ms(due_ts)
    return GoingTo(None if site is None else parse_id(site, "site"), lat, lon, due_ms)


def _part(going_to: dict[str, Any], name: str) -> Any:
    """One part of it, or None if that is missing or empty."""
    value = going_to.get(name)
    return None if value == "" else value


def _parse_position(given_lat: object, given_lon: object) -> tuple[float, float]:
    lat = parse_number(given_lat, "lat")
    lon = parse_number(given_lon, "lon")
    is_on_globe = abs(lat) <= 90 and abs(lon) <= 180
    if not is_on_globe or (lat, lon) == (0, 0):
        raise UnusableError("bad_going_to")
    return lat, lon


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
