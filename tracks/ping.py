"""A ping, and how boundfor itself writes one."""

import math
from typing import NamedTuple

import orjson

from boundfor.tracks.going_to import GoingTo


class Ping(NamedTuple):
    """One position report. Only its types are vouched for: `Fleet` judges the time and the place."""

    vehicle_id: str
    ts_ms: int
    lat: float  # NaN, like `lon`, on a ping that only says `end`, `engaged` or `going_to`
    lon: float
    trip_id: str | None = None
    end: bool = False
    meta: dict[str, str] | None = None
    run: str | None = None
    engaged: bool | None = None  # the field that --trip-when names: a meter, or ignition
    accuracy: float | None = None  # metres, as the tracker states it
    device_ts_ms: int | None = None  # when the tracker made the report, which may repeat an older position
    going_to: GoingTo | None = None  # None if the ping says nothing of that

    def only_tells(self) -> bool:
        """Whether it is a dispatch system's message, with a `going_to` and nothing of the vehicle's own."""
        if self.going_to is None:
            return False
        return math.isnan(self.lat) and not self.end and self.engaged is None


def seconds(ts_ms: int) -> int | float:
    """A time as messages carry it: Unix seconds, whole where possible."""
    return ts_ms / 1000 if ts_ms % 1000 else ts_ms // 1000


def encode_ping(ping: Ping, trip_when: str | None = None) -> bytes:
    """The ping as a value for gps.pings, with `engaged` under the field name `trip_when`."""
    return orjson.dumps(message_of_ping(ping, trip_when))


def message_of_ping(ping: Ping, trip_when: str | None = None) -> dict[str, object]:
    vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, accuracy, device_ts_ms, going_to = ping
    message: dict[str, object] = {"vehicle_id": vehicle_id, "ts": seconds(ts_ms), "lat": lat, "lon": lon}
    if trip_id is not None:
        message["trip_id"] = trip_id
    if end:
        message["end"] = True
    if meta:
        message["meta"] = meta
    if run is not None:
        message["run"] = run
    if trip_when and engaged is not None:
        message[trip_when] = engaged
    if accuracy is not None:
        message["accuracy"] = accuracy
    if device_ts_ms is not None:
        message["device_ts"] = seconds(device_ts_ms)
    if going_to is not None:
        message["going_to"] = going_to.as_json()
    return message
