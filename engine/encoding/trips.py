"""Writes the records of gps.trips."""

import msgspec
import numpy as np
import orjson

from boundfor.engine.names import trip_digest
from boundfor.engine.results import FinishedTrip
from boundfor.messages.base import SCHEMA
from boundfor.tracks.ping import seconds

MAX_TRACK_POINTS = 12_000  # keeps a record under Kafka's 1 MB


def encode_trip(finished: FinishedTrip) -> bytes:
    trip = finished.trip
    track = np.column_stack([trip.ts_ms / 1000, trip.lat, trip.lon])
    if len(track) > MAX_TRACK_POINTS:
        track = track[np.linspace(0, len(track) - 1, MAX_TRACK_POINTS).round().astype(int)]
    start_ms = int(trip.ts_ms[0])
    record = {
        "schema": SCHEMA,
        "id": f"{trip_digest(trip.vehicle_id, trip.trip_id)}-trip-{start_ms}",
        "vehicle_id": trip.vehicle_id,
        "trip_id": trip.trip_id,
        "reason": trip.reason,
        "start_ts": seconds(start_ms),
        "end_ts": seconds(int(trip.ts_ms[-1])),
        "fixes": len(trip.ts_ms),
        "jumps": trip.jumps,
        "meta": trip.meta,
        "track": track,
        "errors": msgspec.to_builtins(finished.misses),
    }
    if trip.run is not None:
        record["run"] = trip.run
    if finished.sites:
        record |= finished.sites._asdict()
    return orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)
