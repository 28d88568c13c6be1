"""Reads the vehicle positions of a GTFS-Realtime feed, as messages for the ping decoder.

Protobuf gives a string that is not UTF-8 as bytes, so every string that is used goes through `escape_bad_bytes`.
"""

from collections import deque
from typing import Any

import numpy as np

from boundfor.messages.errors import UnusableError
from boundfor.tracks.escaping import escape_bad_bytes
from boundfor.tracks.extras import needing
from boundfor.tracks.wire import Message

MAX_FEED_BYTES = 64 << 20
_REMEMBERED_FEEDS = 10  # the servers behind one address can be a few feeds apart


class Positions:
    """Gives each position once, though every feed repeats the last position of every vehicle."""

    def __init__(self) -> None:
        with needing("gtfs-rt", "GTFS-Realtime"):
            from google.protobuf.message import DecodeError
            from google.transit.gtfs_realtime_pb2 import FeedMessage
        self._parse = FeedMessage.FromString
        self._error = DecodeError
        self._seen: deque[set[tuple[object, ...]]] = deque(maxlen=_REMEMBERED_FEEDS)
        self.repeats = 0  # in the last feed

    def new_in(self, data: bytes) -> list[Message]:
        """The positions in this feed that none of the last few had."""
        feed = self._feed_of(data)
        found = {}
        for entity in feed.entity:
            report = entity.vehicle
            if report.HasField("position") and not entity.is_deleted:
                name = _vehicle_name(entity)
                position = report.position
                identity = (name, report.timestamp, position.latitude, position.longitude, report.trip.trip_id)
                found[identity] = (name, report)

        new = []
        for identity, (name, report) in found.items():
            if not any(identity in earlier for earlier in self._seen):
                new.append(_message(name, report, feed.header.timestamp))
        self.repeats = len(found) - len(new)
        if found:
            self._seen.appendleft(set(found))
        return new

    def _feed_of(self, data: bytes) -> Any:
        try:
            feed = self._parse(data)
        except (self._error, UnicodeDecodeError):  # the latter only from Protobuf in pure Python
            raise UnusableError("not_a_feed") from None
        if not feed.header.HasField("gtfs_realtime_version"):
            raise UnusableError("not_a_feed")
        return feed


def _vehicle_name(entity: Any) -> str:
    vehicle = entity.vehicle.vehicle
    return escape_bad_bytes(vehicle.id or vehicle.label or vehicle.license_plate or entity.id)


def _message(name: str, report: Any, feed_ts: int) -> Message:
    return {
        "vehicle_id": name,
        "ts": report.timestamp or feed_ts or None,
        "lat": _as_written(report.position.latitude),
        "lon": _as_written(report.position.longitude),
        "trip_id": _trip_id(report.trip),
        "meta": _meta(report.trip),
    }


def _trip_id(trip: Any) -> str:
    trip_id = escape_bad_bytes(trip.trip_id)
    if trip_id and trip.start_time and trip.schedule_relationship == trip.UNSCHEDULED:
        return f"{trip_id} {escape_bad_bytes(trip.start_time)}"  # every run of a service by headway has the same id
    return trip_id


def _meta(trip: Any) -> dict[str, str | int]:
    meta: dict[str, str | int] = {}
    if trip.HasField("route_id"):
        meta["route_id"] = escape_bad_bytes(trip.route_id)
    if trip.HasField("direction_id"):
        meta["direction_id"] = trip.direction_id
    return meta


def _as_written(degrees: float) -> float:
    """The shortest decimal for a feed's 32-bit float: 30.26495, and not 30.264949798583984."""
    return float(str(np.float32(degrees)))
