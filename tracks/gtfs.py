"""Reads the vehicle positions of a GTFS-Realtime feed, as messages for the ping decoder."""

from collections import deque
from typing import Any

import numpy as np

from boundfor.messages.errors import UnusableError
from boundfor.tracks.extras import needing
from boundfor.tracks.wire import Message

MAX_FEED_BYTES = 64 << 20
_REMEMBERED_FEEDS = 10  # the servers behind one address can be a few feeds apart


class Positions:
    """Each feed repeats the last position of every vehicle. This gives each position once."""

    def __init__(self) -> None:
        with needing("gtfs-rt", "GTFS-Realtime"):
            from google.protobuf.message import DecodeError
            from google.transit.gtfs_realtime_pb2 import FeedMessage
        self._parse = FeedMessage.FromString
        self._error = DecodeError
        self._seen: deque[set[tuple[object, ...]]] = deque(maxlen=_REMEMBERED_FEEDS)
        self.repeats = 0  # in the last feed

    def new_in(self, data: bytes) -> list[Message]:
        try:
            feed = self._parse(data)
        except self._error:
            raise UnusableError("not_a_feed") from None
        if not feed.header.HasField("gtfs_realtime_version"):
            raise UnusableError("not_a_feed")
        found = {}
        for entity in feed.entity:
            if (report := entity.vehicle).HasField("position") and not entity.is_deleted:
                vehicle = report.vehicle
                at = report.position
                name = vehicle.id or vehicle.label or vehicle.license_plate or entity.id
                found[name, report.timestamp, at.latitude, at.longitude, report.trip.trip_id] = name, report
        new = [each for key, each in found.items() if not any(key in keys for keys in self._seen)]
        self.repeats = len(found) - len(new)
        if found:
            self._seen.appendleft(set(found))
        return [_message(name, report, feed.header.timestamp) for name, report in new]


def _message(name: str, report: Any, feed_ts: int) -> Message:
    trip = report.trip
    trip_id = report.trip.trip_id
    if trip_id and trip.start_time and trip.schedule_relationship == trip.UNSCHEDULED:
        trip_id = f"{trip_id} {trip.start_time}"  # every run of a service by headway has the same trip_id
    return {
        "vehicle_id": name,
        "ts": report.timestamp or feed_ts or None,
        "lat": _as_written(report.position.latitude),
        "lon": _as_written(report.position.longitude),
        "trip_id": trip_id,
        "meta": {field: getattr(trip, field) for field in ("route_id", "direction_id") if trip.HasField(field)},
    }


def _as_written(degrees: float) -> float:
    """A feed holds 32-bit floats: 30.26495, and not 30.264949798583984."""
    return float(str(np.float32(degrees)))
