"""Notices from a vehicle's course that it is leaving out its next stop, before it reaches another."""

from boundfor.engine.plans.motion import STANDING_MS
from boundfor.engine.plans.plan import Plan, Stop
from boundfor.engine.plans.vehicles import Vehicle
from boundfor.tracks.fix import Fix, metres

_MOST_LEFT_OUT = 3  # in a row
_STRAY_M = 400  # the road to a stop may lead this far away from it
_OVERSHOOT = 0.25  # and past it by this share of the leg more


def plan_as_driven(vehicle: Vehicle) -> Plan:
    """Its plan or, if it has turned from the next stop towards a later one, one that has that first.

    It serves only for times. Visits are judged by the vehicle's own plan, which is not changed.
    """
    plan = vehicle.plan
    start = _start_of_leg(vehicle)
    if start is None or vehicle.motion is None:
        return plan
    fix = vehicle.motion.last
    for left_out, following in zip(plan.ahead[:_MOST_LEFT_OUT], plan.ahead[1:], strict=False):
        if not _has_turned_from(left_out, start, fix):
            break
        if _is_nearing(following, (start, left_out.place.point), fix):
            return plan if plan.is_shuttle else plan.going_first_to(following)  # asked last, as it is costly
    return plan


def _start_of_leg(vehicle: Vehicle) -> Fix | None:
    """Where it set off for its next stop. None if it has not, or if the plan has changed on the way."""
    plan = vehicle.plan
    start = plan.origin
    stood = vehicle.stood
    if stood and (start is None or stood.last.ts_ms > start.ts_ms):
        start = stood.last
    is_known = vehicle.is_under_way and start is not None and plan.told_ms <= start.ts_ms + STANDING_MS
    return start if is_known else None


def _has_turned_from(stop: Stop, start: Fix, fix: Fix) -> bool:
    """Whether a fix is well beyond a stop, or well further from it than the start was. Not so on a round trip."""
    place = stop.place
    if stop.given.passing:
        return False
    leg_m = metres(start, place.point)
    is_beyond = metres(start, fix) > (1 + _OVERSHOOT) * leg_m + _STRAY_M
    is_further = metres(fix, place.point) > leg_m + _STRAY_M
    return (is_beyond or is_further) and not (place.is_near(start) or place.is_near(fix))


def _is_nearing(stop: Stop, places: tuple[Fix, ...], fix: Fix) -> bool:
    """Whether a fix is well nearer to a stop than any of these places is."""
    point = stop.place.point
    return not stop.given.passing and metres(fix, point) < min(metres(place, point) for place in places) - _STRAY_M
