"""Times every leg and stay of a plan, each for the time of day at which it is expected."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.rounds.legs import PAD_S, Leg, time_leg
from boundfor.models.rounds.places import Point, edge_of
from boundfor.models.rounds.recall import Memories
from boundfor.models.rounds.stays import Call, StayTime, time_stay
from boundfor.models.serving import Floats

# A stop as compiled code reads it. Only a visited one has the two times, in Unix seconds.
STOP = np.dtype(
    [
        ("lat", "f8"),
        ("lon", "f8"),
        ("radius_m", "f8"),
        ("passing", "?"),
        ("is_drop", "?"),
        ("dwell_s", "f8"),
        ("arrived_ts", "f8"),
        ("left_ts", "f8"),
    ],
    align=True,
)
NOT_GIVEN = -1.0  # for a dwell or a time. It is no NaN, as the code is compiled with fast math

_DWELL_SPREAD = 0.35  # of the logarithm of a stay that the user has given
_LONGEST_AHEAD_S = 365.0 * 86_400

# The legs between its latest visits correct all the others.
_MOST_SLOWNESS = 1.0  # of one leg, in logarithms
_CHANCE_SLOWNESS = 0.5  # what one leg may be off by chance, which says nothing of the others


@compiled
def fill_schedule(
    expected: Any, scratch: Any, memory: Any, stops: Any, visits: Any, origin_of_trip: Any, fix: Any
) -> float:
    """Fills in `expected`, and returns the schedule's slowness.

    `memory` has the fields of `Memories`, and the last two those of a `Point`: plain tuples are quicker to pass.
    """
    work = scratch[0]
    memories = Memories(*memory)
    origin = Point(*origin_of_trip)
    here = Point(*fix)
    slowness = _slowness(work, memories, visits)
    is_over = (visits.left_ts != NOT_GIVEN) & ~visits.passing
    todays_s = np.maximum(visits.left_ts - visits.arrived_ts, 0)[is_over]

    if len(visits) and visits[-1].left_ts == NOT_GIVEN:
        _set_stay(expected[0], _stay(work, memories, visits[-1], origin, visits[-1].arrived_ts, todays_s))

    ts = here.ts
    for number in range(len(stops)):
        stop = stops[number]
        if number:
            leg = _leg_between(stops[number - 1], stop, ts, origin)
        else:
            end = edge_of(_middle(stop, ts), stop.radius_m, here)
            leg = Leg(origin, here, end, origin.ts == here.ts, not stop.passing, 0.0, stop.is_drop)
        leg_time = time_leg(work, memories, leg, slowness)
        stay = _stay(work, memories, stop, leg.origin, ts + leg_time.seconds, todays_s)
        row = expected[number + 1]
        row.leg_s = leg_time.seconds
        row.own_variance = leg_time.own_variance
        row.pace_variance = leg_time.pace_variance
        row.blindness = leg_time.blindness
        _set_stay(row, stay)
        ts = min(ts + leg_time.seconds + stay.seconds, here.ts + _LONGEST_AHEAD_S)
        origin = leg.origin
    return slowness


@inner
def _set_stay(row: Any, stay: StayTime) -> None:
    row.stay_s = stay.seconds
    row.stay_spread = stay.spread


@inner
def _middle(stop: Any, ts: float) -> Point:
    return Point(stop.lat, stop.lon, ts)


@inner
def _leg_between(before: Any, stop: Any, ts: float, origin: Point) -> Leg:
    """The leg that leaves a stop at `ts`. It starts a trip, or after a stop that is passed, goes on from `origin`."""
    start = _middle(before, ts)
    if not before.passing:  # the way across a large site is part of the stay there
        start = edge_of(start, before.radius_m, _middle(stop, ts))
        origin = start
    else:  # it was passed where it was first reached
        start = edge_of(start, before.radius_m, origin)
    end = edge_of(_middle(stop, ts), stop.radius_m, start)
    return Leg(origin, start, end, not before.passing, not stop.passing, 0.0, stop.is_drop)


@inner
def _stay(work: Any, memories: Memories, stop: Any, before: Point, ts: float, todays_s: Floats) -> StayTime:
    if stop.dwell_s != NOT_GIVEN:
        return StayTime(min(stop.dwell_s, _LONGEST_AHEAD_S), _DWELL_SPREAD)
    if stop.passing:
        return StayTime(0.0, 0.0)
    return time_stay(work, memories, Call(before, _middle(stop, ts), stop.radius_m), todays_s)


@inner
def _slowness(work: Any, memories: Memories, visits: Any) -> float:
    """How long the legs between stays have taken today, beside what memory said before each was driven."""
    legs = 0
    total = 0.0
    for number in range(1, len(visits)):
        before = visits[number - 1]
        visit = visits[number]
        if before.left_ts == NOT_GIVEN or before.passing or visit.passing:
            continue
        leg = _leg_between(before, visit, before.left_ts, _middle(before, before.left_ts))
        expected = time_leg(work, memories, leg, 1.0)
        took_s = max(visit.arrived_ts - before.left_ts, 0.0)
        slow_by = math.log((took_s + PAD_S) / (expected.seconds + PAD_S))
        total += min(max(slow_by, -_MOST_SLOWNESS), _MOST_SLOWNESS)
        legs += 1
    beyond_chance = max(abs(total) - _CHANCE_SLOWNESS * math.sqrt(legs), 0.0)
    return math.exp(math.copysign(beyond_chance, total) / max(legs, 1))
