"""A ping's `going_to`, as it was given."""

from typing import Any, NamedTuple

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.values import parse_id, parse_number, parse_time_ms

PARTS = ("site", "lat", "lon", "due_ts")
_EARLIEST_MS = 631_152_000_000
_LATEST_MS = 4_102_444_800_000  # 1990 and 2100


class GoingTo(NamedTuple):
    """With no site and no position, it clears the destination."""

    site: str | None = None
    lat: float | None = None
    lon: float | None = None
    due_ms: int | None = None
    fault: str | None = None  # the value, as JSON, if it cannot be read

    def as_json(self) -> object:
        if self.fault:
            return orjson.Fragment(self.fault)
        values = self.site, self.lat, self.lon, self.due_ms and self.due_ms / 1000
        return {name: value for name, value in zip(PARTS, values, strict=True) if value is not None} or None


def read_going_to(value: Any) -> GoingTo:
    """Never raises: the rest of its ping is still used."""
    if value is None:
        return GoingTo()
    try:
        site, lat, lon, due = (None if (part := value.get(name)) == "" else part for name in PARTS)
        if site is None or lat is not None or lon is not None:
            lat = parse_number(lat, "lat")
            lon = parse_number(lon, "lon")
            if not (abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon)):
                raise UnusableError("bad_going_to")
        if due is not None and not _EARLIEST_MS < (due := parse_time_ms(due)) < _LATEST_MS:
            raise UnusableError("bad_going_to")
        return GoingTo(None if site is None else parse_id(site, "site"), lat, lon, due)
    except (UnusableError, AttributeError):
        try:
            return GoingTo(fault=orjson.dumps(value).decode())
        except orjson.JSONEncodeError:  # nested too deeply
            return GoingTo(fault="{}")
