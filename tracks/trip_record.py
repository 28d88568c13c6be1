"""Reads a record of gps.trips back as a trip, for training."""

from typing import Any

import numpy as np

from boundfor.messages.base import SCHEMA
from boundfor.messages.errors import UnusableError
from boundfor.tracks.trip import Trip
from boundfor.tracks.values import parse_id
from boundfor.tracks.wire import read_meta


def is_trip_record(message: dict[str, Any]) -> bool:
    return "track" in message and "reason" in message and "schema" in message


def read_trip_record(message: dict[str, Any]) -> Trip:
    if message.get("schema") != SCHEMA:
        raise UnusableError("unknown_schema")
    try:
        ts, lat, lon = np.array(message["track"], np.float64).T
        jumps = int(message.get("jumps") or 0)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UnusableError("bad_track") from None
    if ts.ndim != 1 or not ((ts > 0) & (ts < 1e11) & (abs(lat) <= 90) & (abs(lon) <= 180)).all():
        raise UnusableError("bad_track")
    ts_ms = np.round(ts * 1000).astype(np.int64)
    if (np.diff(ts_ms) <= 0).any():
        raise UnusableError("bad_track")
    run = message.get("run")
    return Trip(
        parse_id(message.get("vehicle_id"), "vehicle_id"),
        str(message.get("trip_id")),
        ts_ms,
        lat,
        lon,
        read_meta(message.get("meta")) or {},
        None if run is None else parse_id(run, "run"),
        str(message.get("reason")),
        jumps,
    )
