"""What the fleet's trackers know of a vehicle. It has one for each trip id that it has lately sent."""

from boundfor.engine.plans.vehicles import Vehicle
from boundfor.tracks.fix import Fix
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.tracker import Tracker


def freshest(fleet: Fleet, run: str | None, vehicle_id: str) -> Tracker | None:
    tracked = fleet.vehicle(run, vehicle_id)
    return tracked.freshest() if tracked else None


def latest_trip(fleet: Fleet, vehicle: Vehicle) -> OpenTrip | None:
    """Of its open trips, the one that began last."""
    key = next(reversed(vehicle.drives), None)
    tracker = None if key is None else fleet.trackers.get((vehicle.run, vehicle.vehicle_id, key or None))
    return tracker.cutter.trip if tracker else None


def fix_before(fleet: Fleet, vehicle: Vehicle, ts_ms: int) -> Fix | None:
    """Its last fix before a time."""
    known = [tracker.track.at(ts_ms - 1) for tracker in _trackers(fleet, vehicle)]
    if vehicle.last_seen:
        known.append(vehicle.last_seen)
    return max((fix for fix in known if fix.ts_ms < ts_ms), default=None)


def fix_after(fleet: Fleet, vehicle: Vehicle, ts_ms: int) -> Fix | None:
    """Its first fix after a time."""
    tracks = [tracker.track for tracker in _trackers(fleet, vehicle)]
    return min((track[track.index(ts_ms + 1)] for track in tracks if track[-1].ts_ms > ts_ms), default=None)


def _trackers(fleet: Fleet, vehicle: Vehicle) -> list[Tracker]:
    tracked = fleet.vehicle(vehicle.run, vehicle.vehicle_id)
    return [tracker for tracker in tracked.latest() if tracker.track.last] if tracked else []
