"""Records of gps.trips: written when a trip ends, and read back for training."""

from bisect import bisect_left
from hashlib import blake2b
from typing import Any

import numpy as np
import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.fix import PACKED, UNITS
from boundfor.tracks.geo.distances import distance_m
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip import Trip
from boundfor.tracks.values import parse_id
from boundfor.tracks.wire import read_meta

SCHEMA = 1
MAX_TRACK_POINTS = 12_000  # keeps a record under Kafka's 1 MB


def trip_digest(vehicle_id: str, trip_id: str) -> str:
    """The part of a message's `id` that names its trip."""
    return blake2b(orjson.dumps([vehicle_id, trip_id]), digest_size=10).hexdigest()


def trip_record(trip: Trip, guesses: bytes | bytearray, cadence_s: int) -> dict[str, Any]:
    """`track` is [ts, lat, lon] for each fix, as an array for orjson to write."""
    kept: Any = slice(None)
    if len(trip.ts_ms) > MAX_TRACK_POINTS:
        kept = np.linspace(0, len(trip.ts_ms) - 1, MAX_TRACK_POINTS).round().astype(int)
    start_ms = int(trip.ts_ms[0])
    end_ms = int(trip.ts_ms[-1])
    record = {
        "schema": SCHEMA,
        "id": f"{trip_digest(trip.vehicle_id, trip.trip_id)}-trip-{start_ms}",
        "vehicle_id": trip.vehicle_id,
        "trip_id": trip.trip_id,
        "reason": trip.reason,
        "start_ts": seconds(start_ms),
        "end_ts": seconds(end_ms),
        "fixes": len(trip.ts_ms),
        "jumps": trip.jumps,
        "meta": trip.meta,
        "track": np.array([trip.ts_ms / 1000, trip.lat, trip.lon]).T[kept].copy(),
        "errors": _errors(trip, guesses, cadence_s * 1000) if guesses else [],
    }
    return record if trip.run is None else record | {"run": trip.run}


def _errors(trip: Trip, guesses: bytes | bytearray, cadence_ms: int) -> list[dict[str, float]]:
    """At each tenth of the trip, how far off the latest kept prediction was, and how far off the vehicle was."""
    times = trip.ts_ms.tolist()
    lat = trip.lat.tolist()
    lon = trip.lon.tolist()
    made = list(PACKED.iter_unpack(guesses))
    ticks = (times[-1] - times[0]) // cadence_ms + 1
    errors = []
    for tenth in range(1, 11):
        if count := bisect_left(made, (times[0] + (max(1, tenth * ticks // 10) - 1) * cadence_ms + 1,)):
            ts_ms, guess_lat, guess_lon = made[count - 1]
            here = bisect_left(times, ts_ms)
            errors.append(
                {
                    "completion": tenth / 10,
                    "ts": seconds(ts_ms),
                    "error_m": round(distance_m(guess_lat / UNITS, guess_lon / UNITS, lat[-1], lon[-1])),
                    "last_position_error_m": round(distance_m(lat[here], lon[here], lat[-1], lon[-1])),
                }
            )
    return errors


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
