"""What a `going_to` does to a plan. Pure functions."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from msgspec import structs

from boundfor.engine.plans.places import Place, place_at, place_of, site_at
from boundfor.engine.plans.plan import Order, Plan, Stop
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.geo.sites import RADIUS_M, Sites
from boundfor.tracks.going_to import GivenStop, GoingTo, PlanError

LATELY_MS = 2 * 3_600_000  # a vehicle that got to a stop longer ago than this is setting off from there
_SHIFT_MS = 6 * 3_600_000  # a stop that was closed longer ago than this may be given again as a new one
_RENAMED_M = 10  # a site this near to where one has gone is that one


class Whereabouts(NamedTuple):
    """Where a vehicle is when it is told."""

    fix: Fix
    is_under_way: bool
    has_come: bool  # here, lately, from somewhere else
    is_serving: bool  # its halt here has served a stop


def stops_of(going_to: GoingTo, sites: Sites | None, old: Plan) -> tuple[Stop, ...]:
    """Looks up the places. A site that has gone from the file is still known to a plan that has it."""
    if going_to.fault:
        raise PlanError(going_to.fault.reason, going_to.fault.detail)
    known = {stop.given.site: stop.place for stop in old.stops if stop.given.lat is None}
    stops = []
    for number, given in enumerate(going_to.stops, 1):
        place = _look_up(given, sites) or known.get(given.site)
        if place is None:
            raise PlanError("unknown_site", f"stop {number} of {len(going_to.stops)}: no site is named {given.site}")
        stops.append(Stop(0, given, place))
    return tuple(stops)


def follow_sites(stop: Stop, sites: Sites | None) -> Stop:
    """The stop as these sites have it. If its site has gone it stays where it was, under any new name."""
    place = _look_up(stop.given, sites)
    if place is None and sites:
        name = stop.place.site if stop.place.site in sites.numbers else site_at(sites, stop.place.point)
        found = place_of(sites[name]) if name else None
        if found and (name == stop.place.site or metres(found.point, stop.place.point) <= _RENAMED_M):
            place = found
    return structs.replace(stop, place=place or stop.place.as_circle())


def replaced(old: Plan, order: Order, where: Whereabouts | None, first_number: int, *, is_repeat: bool) -> Plan:
    """The plan after an order. Stops that are in both keep their states.

    `is_repeat` says that `going_to` has been coming without a break, so that a stop that is done is not meant anew.
    """
    if _is_next_run(old, order, is_repeat=is_repeat):
        kept: list[Stop | None] = [None] * len(order.stops)
    else:
        kept = _matches(old, order, where, is_repeat=is_repeat)
    kept_numbers = {match.number for match in kept if match}
    gone = [stop for stop in old.expected if stop.number not in kept_numbers]
    removed = _still_to_count(gone, where) if where else []
    goes_on = bool(kept_numbers)
    plan = Plan(
        stops=(*removed, *_numbered(order.stops, kept, first_number)),
        told_ms=order.told_ms,
        trip_id=order.trip_id,
        is_for_one_trip=order.is_for_one_trip,
        origin=old.origin if goes_on else None,
        spent=old.spent if goes_on else None,
        last_number=old.last_number,
    )
    return begun(plan, where, first_number) if where else plan


def begun(plan: Plan, where: Whereabouts, first_number: int = 0) -> Plan:
    """Squares the new stops, from that number on, with where the vehicle is.

    It may be at the first already. Any other that it is at, as the end of a round trip, must first be left.
    """
    is_there = bool(plan.ahead) and _is_already_at(plan.ahead[0], where, len(plan.listed))

    def squared(stop: Stop) -> Stop:
        is_new = stop.number >= first_number and stop.is_open
        is_visited = is_there and stop is plan.ahead[0]
        if is_new and not is_visited and stop.place.holds(where.fix):
            return structs.replace(stop, state="must_leave")
        return stop

    spent = plan.spent
    if is_there or any(stop.is_removed for stop in plan.open):
        spent = None
    elif not where.is_under_way:
        spent = where.fix
    return replace(plan, stops=tuple(map(squared, plan.stops)), origin=plan.origin or where.fix, spent=spent)


def _numbered(stops: tuple[Stop, ...], kept: list[Stop | None], first_number: int) -> Iterator[Stop]:
    """Each stop with the number and state of the old one that it is, or else with a new number."""
    numbers = count(first_number)
    for stop, match in zip(stops, kept, strict=True):
        if match:
            yield structs.replace(match, given=stop.given, place=stop.place, is_removed=False)
        else:
            yield structs.replace(stop, number=next(numbers))


def _still_to_count(gone: list[Stop], where: Whereabouts) -> list[Stop]:
    """Those of the stops that have gone from the plan at which the vehicle is just pulling up."""
    return [structs.replace(stop, is_removed=True) for stop in gone if _is_pulling_up(stop, where)]


def _look_up(given: GivenStop, sites: Sites | None) -> Place | None:
    """None if it has only the name of an unknown site. A position beside a name says where in the site to go."""
    name = unicodedata.normalize("NFC", given.site.strip()) if given.site else None
    site = sites[name] if sites and name in sites.numbers else None
    if given.lat is None or given.lon is None:
        return place_of(site) if site else None
    if site:
        return place_at(given.lat, given.lon, site.name)
    return place_at(given.lat, given.lon, sites.at(given.lat, given.lon) if sites else None)


def _is_next_run(old: Plan, order: Order, *, is_repeat: bool) -> bool:
    """Whether an order is a line of stops to pass, and begins afresh though its stops may have the same ids."""
    if len(order.stops) <= 1 or not all(stop.given.passing for stop in order.stops):
        return False
    if old.trip_id and order.trip_id:
        return old.trip_id != order.trip_id
    return not (old.ahead or is_repeat)


def _matches(old: Plan, order: Order, where: Whereabouts | None, *, is_repeat: bool) -> list[Stop | None]:
    """For each stop of the order, the old stop that it is, if any.

    An id and a place tell which. A closed stop with no id is known only while the two lists begin alike.
    """

    def stays_closed(stop: Stop) -> bool:
        return _stays_closed(stop, old, order, where, is_repeat=is_repeat)

    by_name = defaultdict(list)
    for stop in old.stops:
        if stop.is_open or (stop.given.id and stays_closed(stop)):
            by_name[stop.given.id, stop.place.site].append(stop)
    done = _done_at_the_start(old, order, stays_closed)
    return [
        done.get(index) or _take_match(by_name[stop.given.id, stop.place.site], stop)
        for index, stop in enumerate(order.stops)
    ]


def _done_at_the_start(old: Plan, order: Order, stays_closed: Callable[[Stop], bool]) -> dict[int, Stop]:
    """By index, the closed stops with no id that both lists have, for as far as they begin alike."""
    done: dict[int, Stop] = {}
    if len(order.stops) == 1 and old.ahead:  # it is being sent back
        return done
    for index, (twin, stop) in enumerate(zip(old.listed, order.stops, strict=False)):
        if not _is_same(twin, stop):
            break
        if not (twin.is_open or twin.given.id):
            if not stays_closed(twin):
                break
            done[index] = twin
    return done


def _take_match(candidates: list[Stop], stop: Stop) -> Stop | None:
    match = next((each for each in candidates if _is_same(each, stop)), None)
    if match:
        candidates.remove(match)
    return match


def _is_same(old: Stop, new: Stop) -> bool:
    """Whether two are one stop, though its address may have been geocoded again."""
    if (old.given.id, old.place.site) != (new.given.id, new.place.site):
        return False
    return old.place.point == new.place.point or metres(old.place.point, new.place.point) <= RADIUS_M


def _stays_closed(stop: Stop, old: Plan, order: Order, where: Whereabouts | None, *, is_repeat: bool) -> bool:
    """Whether a closed stop that is given again is the same job, rather than another at the same place."""
    if is_repeat or (stop.given.due_ms and any(each.given == stop.given for each in order.stops)):
        return True
    closed_for_ms = order.told_ms - stop.closed_ms
    if stop.given.id or old.ahead:
        return closed_for_ms < _SHIFT_MS or bool(stop.given.id and old.ahead)
    is_still_there = where is not None and where.is_serving and stop.place.is_near(where.fix)
    return is_still_there and closed_for_ms < LATELY_MS


def _is_pulling_up(stop: Stop, where: Whereabouts) -> bool:
    if stop.state == "must_leave":
        return False
    return stop.state == "called" or (where.is_under_way and stop.place.is_near(where.fix))


def _is_already_at(first: Stop, where: Whereabouts, stops: int) -> bool:
    """Whether the first of so many stops is where the vehicle is now, rather than where it is to come back to."""
    if first.place.holds(where.fix):
        return where.has_come or stops > 1
    return where.has_come and not where.is_serving and first.place.is_near(where.fix)
