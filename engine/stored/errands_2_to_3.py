"""Migrates errands, which format 2 kept with each trip, to the vehicles and plans of format 3.

An errand's trip had had its `departed`. Errands for trips that had not begun were kept under an empty trip id.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from boundfor.engine.stored import trips_2, vehicles_3
from boundfor.engine.stored.trip_entries import FIX, StoredTrip
from boundfor.engine.stored.trips_3 import Fix
from boundfor.engine.stored.vehicles_3 import Announced, Concluded, Drive, GivenStop, Late, Notice, Place, Plan, Stop

# Two of an errand's stages:
_GIVEN = 0
_REACHED = 2
_SERIALS_FROM = 2**62  # a vehicle's serial is this and that of one of its trips, so that no later one is the same
_POINT_RADIUS_M = 100.0  # of a goal that was given as a position
_UNITS = 1e7  # to a degree
_NUMBER = 1  # of the one stop

Old = tuple[StoredTrip, trips_2.Facts]


class _Open(NamedTuple):
    """A trip's latest errand."""

    errand: trips_2.Errand
    key: str
    trip_id: str
    first: Fix
    last: Fix


def vehicles_of(trips: Iterable[Old]) -> Iterator[StoredTrip]:
    """An entry for each vehicle that has errands."""
    by_vehicle = defaultdict(list)
    for trip, facts in trips:
        if facts.errands:
            by_vehicle[facts.key.run, facts.key.vehicle_id].append((trip, facts))
    return map(_entry_of, by_vehicle.values())


def _entry_of(trips: list[Old]) -> StoredTrip:
    begun = [_open_of(trip, facts) for trip, facts in trips if facts.key.trip_id != "" and trip.fixes]
    begun.sort(key=lambda each: each.first.ts_ms)
    current = begun[-1] if begun else None
    waiting = [errand for _, facts in trips if facts.key.trip_id == "" for errand in facts.errands]
    plans = _plans_of(current, waiting)
    is_there = current is not None and current.errand.goal is not None and current.errand.stage == _REACHED
    some_trip, some_facts = trips[0]
    facts = vehicles_3.VehicleFacts(
        run=some_facts.key.run,
        vehicle_id=some_facts.key.vehicle_id,
        drives={each.key: _drive_of(each, is_current=each is current) for each in begun},
        concluded=tuple(concluded for _, old in trips for concluded in _concluded_of(old)),
        trip_id=current.trip_id if current else "",
        is_under_way=current is not None and not is_there,
        moved_ms=current.first.ts_ms if current else 0,
        stood=_stood_of(current) if current and is_there else None,
        said_ms=plans.plan.told_ms,
        numbered=_NUMBER,
    )
    seen_ms = max(trip.seen_ms for trip, _ in trips)
    serial = _SERIALS_FROM + some_trip.serial
    return StoredTrip(serial, seen_ms, vehicles_3.encode_plans(plans), b"", vehicles_3.encode_facts(facts))


def _open_of(trip: StoredTrip, facts: trips_2.Facts) -> _Open:
    errand = facts.errands[-1]
    fixes = [Fix(*fields) for fields in FIX.iter_unpack(trip.fixes)]
    start = next((fix for fix in fixes if fix.ts_ms >= errand.origin_ms), fixes[-1])
    origin_s = errand.origin_ms / 1000 if errand.origin_ms % 1000 else errand.origin_ms // 1000
    trip_id = facts.key.trip_id or f"{facts.key.vehicle_id}-{origin_s}"
    return _Open(errand, facts.key.trip_id or "", trip_id, Fix(errand.origin_ms, start.lat, start.lon), fixes[-1])


def _drive_of(trip: _Open, *, is_current: bool) -> Drive:
    notices = tuple(
        Notice(old.site, 0, None, old.standing, old.doubted_ms)
        for old in trip.errand.notices
        if not (is_current and _is_for_goal(old, trip.errand))
    )
    role: Literal["current", "apart"] = "current" if is_current else "apart"
    return Drive(trip.trip_id, trip.first, trip.first.ts_ms, trip.errand.start_site, role, notices)


def _concluded_of(facts: trips_2.Facts) -> Iterator[Concluded]:
    """The trips before the latest, which were waiting for late pings and had yet to get their `arrived`."""
    cuts = [turn.cut for turn in facts.turns if turn.cut]
    for errand in facts.errands[:-1]:
        cut = next((cut for cut in cuts if cut.end_ms >= errand.origin_ms), None)
        if cut:
            owes_arrival = errand.stage != _REACHED
            yield Concluded(facts.key.trip_id or "", cut.end_ms, errand.start_site, None, owes_arrival)


def _stood_of(trip: _Open) -> vehicles_3.Stood:
    stops = _stops_of(trip.errand)
    return vehicles_3.Stood(trip.last, trip.last, stops[0].place, is_stop=True, is_left=False)


def _plans_of(current: _Open | None, waiting: list[trips_2.Errand]) -> vehicles_3.Plans:
    orders = tuple(
        vehicles_3.Order(_stops_of(errand), errand.told_ms, errand.trip_id, is_for_one_trip=True)
        for errand in waiting
        if errand.trip_id
    )
    if current and current.errand.goal:
        errand = current.errand
        is_reached = errand.stage >= _REACHED
        plan = Plan(
            stops=_stops_of(errand, current.last.ts_ms if is_reached else 0),
            told_ms=errand.told_ms,
            trip_id=errand.trip_id,
            is_for_one_trip=errand.trip_id is not None,
            origin=current.first,
            last_number=_NUMBER if is_reached else 0,
        )
        return vehicles_3.Plans(plan, orders, Announced() if is_reached else _announced_of(errand))
    for errand in waiting:
        if not errand.trip_id:
            return vehicles_3.Plans(Plan(_stops_of(errand), errand.told_ms), orders)
    return vehicles_3.Plans(waiting=orders)


def _stops_of(errand: trips_2.Errand, closed_ms: int = 0) -> tuple[Stop, ...]:
    """Format 2 did not keep how a goal was given. One that has a radius of its own was a site's name."""
    goal = errand.goal
    if goal is None:
        return ()
    point = Fix(0, goal.place.lat, goal.place.lon)
    given = GivenStop(goal.site, None, None, goal.due_ms, id=None, dwell_s=None, passing=False)
    if goal.radius_m == _POINT_RADIUS_M:
        given = given._replace(lat=point.lat / _UNITS, lon=point.lon / _UNITS)
    place = Place(point, goal.radius_m, goal.site)
    if errand.stage >= _REACHED:
        return (Stop(_NUMBER, given, place, "reached", closed_ms=closed_ms),)
    must_leave = errand.stage == _GIVEN and errand.origin_ms != 0
    return (Stop(_NUMBER, given, place, "must_leave" if must_leave else "ahead"),)


def _announced_of(errand: trips_2.Errand) -> Announced:
    notices = tuple(
        Notice(old.site, _NUMBER, None, old.standing, old.doubted_ms)
        for old in errand.notices
        if _is_for_goal(old, errand)
    )
    late = errand.late
    lates = (Late(_NUMBER, late.goal.due_ms, late.delay_s),) if late and late.goal.due_ms else ()
    return Announced(notices[-1:], lates)


def _is_for_goal(notice: trips_2.Notice, errand: trips_2.Errand) -> bool:
    return errand.goal is not None and notice.site == errand.goal.site
