"""What a page needs to bring its copy of the fleet up to date."""

from typing import Any, NamedTuple

from boundfor.stream.dashboard.answers import VehicleState
from boundfor.stream.dashboard.fleet import Fleet
from boundfor.stream.dashboard.tracked import Tracked


class Row(NamedTuple):
    """A vehicle. It is sent as an array, which page/fleet.js reads in this order."""

    vehicle_id: str
    state: VehicleState
    waited_s: int  # since its position came, by the wall clock
    run: str | None
    ts: float | None = None
    lat: float | None = None
    lon: float | None = None
    heading: float | None = None
    eta_s: int | None = None
    completion: float | None = None
    delay_s: int = 0
    quiet_s: int = 0
    is_late: bool = False


def frame_of(fleet: Fleet, since: int, now: float) -> dict[str, Any]:
    """The vehicles that changed after version `since`, and each replay's clock.

    Those forgotten are not listed: a page that holds more than `count` vehicles asks for the whole list again.
    """
    whole = not fleet.first_version <= since <= fleet.version
    rows = []
    for vehicle in fleet.vehicles.newest_first():
        if not whole and vehicle.version <= since:
            break
        rows.append(_row(vehicle, now))
    clocks = [(clock.run, clock.read(now), clock.is_over(now)) for clock in fleet.clocks.newest_first()]
    return {"version": fleet.version, "whole": whole, "count": len(fleet.vehicles), "rows": rows, "clocks": clocks}


def _row(vehicle: Tracked, now: float) -> Row:
    position = vehicle.position
    if position is None:
        return Row(vehicle.vehicle_id, "rejected", round(now - vehicle.at), run=None)
    prediction = vehicle.prediction
    return Row(
        vehicle.vehicle_id,
        vehicle.state(now),
        round(now - position.at),
        vehicle.run,
        position.ts,
        position.lat,
        position.lon,
        vehicle.trip.heading if vehicle.trip else None,
        vehicle.eta_s,
        prediction.completion if prediction else None,
        round(vehicle.delay_s),
        round(vehicle.quiet_s),
        vehicle.is_late(now),
    )
