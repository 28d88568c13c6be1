"""Writes the messages of gps.stops, and decides when."""

import math

import numpy as np

from boundfor.engine.dispatch.events import Scene
from boundfor.engine.names import trip_digest
from boundfor.engine.plans.plan import Plan
from boundfor.engine.plans.vehicles import Written
from boundfor.messages.base import SCHEMA
from boundfor.messages.stops import Stops, StopTime
from boundfor.models.serving import Floats
from boundfor.tracks.fix import UNITS
from boundfor.tracks.ping import seconds

EVERY_MS = 60_000
# A time has moved enough to matter if that is by this much, and by this share of the time to go.
_MOVED_S = 10
_MOVED_SHARE = 0.05


def write_stops_if_due(scene: Scene, plan: Plan, times: Floats, step_ms: int) -> None:
    """Writes if the next ping would be over a minute after the last message, or the first or last time has moved."""
    written = scene.vehicle.written
    now_ms = scene.fix.ts_ms
    if (
        abs(now_ms - written.ts_ms) + step_ms > EVERY_MS
        or _has_moved(written.next_ts[0] - now_ms / 1000, times.item(0, 0))
        or _has_moved(written.last_ts - now_ms / 1000, times.item(-1, 0))
    ):
        write_stops(scene, plan, times)


def write_stops(scene: Scene, plan: Plan, times: Floats) -> None:
    """`times` has a row for each stop: the seconds to its arrival, and to the ends of its interval."""
    now_ts = math.ceil(scene.fix.ts_ms / 1000)  # so that no time is in the past
    arrives_ts, early_ts, late_ts = (times.T + (now_ts + 0.5)).astype(np.int64).tolist()
    intervals = zip(early_ts, late_ts, strict=True)
    _write(scene, list(map(StopTime, *plan.columns, arrives_ts, intervals)))


def write_no_stops(scene: Scene) -> None:
    """Writes an empty message, unless the last one was empty."""
    if scene.vehicle.written.next_ts:
        _write(scene, [])


def _write(scene: Scene, stops: list[StopTime]) -> None:
    state, vehicle, _, fix, seen_ms = scene
    count = vehicle.written.count + 1
    if stops:
        first = stops[0]
        vehicle.written = Written(count, fix.ts_ms, (first.arrives_ts, *first.arrives_80_ts), stops[-1].arrives_ts)
    else:
        vehicle.written = Written(count, fix.ts_ms)
    message = Stops(
        schema=SCHEMA,
        id=f"{trip_digest(vehicle.vehicle_id, '')}-stops-{fix.ts_ms}-{count}",
        vehicle_id=vehicle.vehicle_id,
        run=vehicle.run,
        ts=seconds(fix.ts_ms),
        lat=fix.lat / UNITS,
        lon=fix.lon / UNITS,
        seen_ts=seconds(seen_ms or fix.ts_ms),
        stops=stops,
    )
    state.results.stops.append(message)
    state.counts["stops"] += 1


def _has_moved(was_s: float, eta_s: float) -> bool:
    return abs(eta_s - was_s) > max(_MOVED_S, _MOVED_SHARE * eta_s)
