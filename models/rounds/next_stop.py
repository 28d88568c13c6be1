"""Times the way from a fix to the next stop: the wait before it drives on, the leg, and its pace of late."""

import math
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.sketch import FIX
from boundfor.models.rounds.legs import PAD_S, Leg, LegTime, time_leg, time_recalled
from boundfor.models.rounds.places import LARGE_M, Point, apart_m, edge_of, point_of
from boundfor.models.rounds.recall import Memories
from boundfor.models.rounds.scheduling import NOT_GIVEN
from boundfor.models.rounds.stays import StayTime, rest_of
from boundfor.models.rounds.types import EXPECTED

_SET_OFF_M = 100.0  # nearer than this to where a stretch began, it has yet to get going
_BLIND = 0.5  # a blinder leg needs the vehicle's pace

# A vehicle that stands away from its stops is expected to go soon: after a share of the time that it has stood.
_PARKED_SHARE = 0.25
_LONGEST_PARKED_WAIT_S = 120.0
_PARKED_SPREAD = 1.5
_SETTING_OFF_S = 60.0  # once it has a new round, if it has stayed as long as was expected

# The stretch that shows its pace.
_RECENT_SHARE = 0.3  # of the time that it has been under way
_LONGEST_RECENT_S = 1800.0
_PACE_NOISE = 2.0  # multiplies the stretch's own variance
_LEAST_PACE_LIMIT = 0.6  # in logarithms: one long wait says no more than about this of the pace
_PACE_LIMIT_DEVIATIONS = 4.0  # and the more the pace was in doubt, the more it may say


class Situation(NamedTuple):
    """A vehicle at one fix. Times are Unix seconds, or NOT_GIVEN."""

    lat: float
    lon: float
    ts: float
    stop_lat: float
    stop_lon: float
    stop_radius_m: float
    stop_is_passed: bool
    stop_is_drop: bool
    row: int  # the next stop's, in the schedule
    slowness: float
    standing_since: float
    serving_since: float  # when it reached the stop at which it still is
    has_dwell: bool  # that stop
    replanned: float  # when it was given a new round, if that was during this stay
    left_stay: float  # when it left its latest stop, unless that was only passed
    will_be_told: bool


class Pace(NamedTuple):
    """What the vehicle's latest stretch shows of its pace."""

    slow_by: float  # standard deviations
    explained: float  # the share of the pace's variance that is no longer in doubt


@compiled
def time_next_stop(scratch: Any, memory: Any, facts: Any, legs: bytes, packed: bytearray, start: int, stop: int) -> Any:
    """Returns whether the told network is to be trusted, and the fields of a wait, a `LegTime` and a `Pace`.

    `memory` has the fields of `Memories`, and `facts` those of a `Situation`: plain tuples are quicker to pass.
    The open trip's fixes are those from `start` up to `stop`, and there may be none.
    """
    now = Situation(*facts)
    expected = np.frombuffer(legs, EXPECTED)
    fixes = np.frombuffer(packed, FIX)[start:stop]
    began_ts = fixes[0].ts_ms / 1000 if len(fixes) else NOT_GIVEN

    rest = _rest_of_visit(now, expected[now.row - 1], began_ts)
    is_serving = rest.seconds > 0
    wait = rest if is_serving else _parked_wait(now, began_ts)
    trusts_told = not (is_serving or now.stop_is_passed or now.stop_radius_m > LARGE_M)
    needs_pace = now.row + 1 < len(expected) and expected[now.row + 1].blindness > _BLIND
    leg_time = LegTime(0.0, 0.0, 0.0, 0.0)
    pace = Pace(0.0, 0.0)
    if needs_pace or not (trusts_told and now.will_be_told):
        drive = fixes[:0] if is_serving else fixes
        leg_time, pace = _time_drive(scratch[0], Memories(*memory), now, drive, wait.seconds)
    return trusts_told, wait[:], leg_time[:], pace[:]


@inner
def _time_drive(work: Any, memories: Memories, now: Situation, fixes: Any, wait_s: float) -> tuple[LegTime, Pace]:
    """The leg to the next stop, and the pace of late. With no `fixes`, the leg will begin a trip."""
    here = Point(now.lat, now.lon, now.ts)
    leaving = Point(now.lat, now.lon, now.ts + wait_s)
    origin = point_of(fixes[0]) if len(fixes) else leaving
    end = edge_of(Point(now.stop_lat, now.stop_lon, now.ts), now.stop_radius_m, here)
    from_stay = apart_m(origin, here) < _SET_OFF_M
    leg = Leg(origin, leaving, end, from_stay, not now.stop_is_passed, max(now.ts - origin.ts, 0.0), now.stop_is_drop)
    leg_time = time_leg(work, memories, leg, now.slowness)
    return leg_time, _pace(work, now, fixes, here) if len(fixes) else Pace(0.0, 0.0)


@inner
def _parked_wait(now: Situation, began_ts: float) -> StayTime:
    if now.standing_since == NOT_GIVEN:
        return StayTime(0.0, 0.0)
    stood_s = max(now.ts - max(now.standing_since, began_ts), 0.0)
    return StayTime(min(_PARKED_SHARE * stood_s, _LONGEST_PARKED_WAIT_S), _PARKED_SPREAD)


@inner
def _rest_of_visit(now: Situation, expected: Any, began_ts: float) -> StayTime:
    """What is left of the stay at the stop that it is serving. `began_ts` is when its open trip began.

    A learned stay ends when the next trip begins, as it did in memory: any wait after that is part of the leg.
    """
    if now.serving_since == NOT_GIVEN or (began_ts > now.serving_since and not now.has_dwell):
        return StayTime(0.0, 0.0)
    stay = StayTime(np.float64(expected.stay_s), np.float64(expected.stay_spread))
    if now.replanned == NOT_GIVEN:
        return rest_of(stay, max(now.ts - now.serving_since, 0.0))
    return rest_of(_left_after_wait(stay, now.replanned - now.serving_since), max(now.ts - now.replanned, 0.0))


@inner
def _left_after_wait(stay: StayTime, waited_s: float) -> StayTime:
    """What is left of a stay when a new round is given. A long wait for that is no sign of a longer one to come."""
    left_s = max(stay.seconds - waited_s, min(stay.seconds, _SETTING_OFF_S))
    spread = min(stay.spread * stay.seconds / max(left_s, 1.0), _PARKED_SPREAD)
    return StayTime(left_s, max(spread, stay.spread))


@inner
def _pace(work: Any, now: Situation, fixes: Any, here: Point) -> Pace:
    """The pace of its latest stretch, by the trips that have just been recalled round `here`."""
    origin = point_of(fixes[0])
    then = _recent_point(fixes, max(origin.ts, now.left_stay), now.ts)
    if then.ts >= now.ts or apart_m(then, here) < _SET_OFF_M:
        return Pace(0.0, 0.0)
    stretch = Leg(origin, then, here, from_stay=False, to_stay=False, waited_s=0.0, to_drop=now.stop_is_drop)
    expected = time_recalled(work, stretch, here, now.slowness)
    deviation = math.sqrt(expected.pace_variance)
    slow_by = math.log((now.ts - then.ts + PAD_S) / (expected.seconds + PAD_S))
    slow_by /= math.hypot(1, slow_by / (_LEAST_PACE_LIMIT + _PACE_LIMIT_DEVIATIONS * deviation))
    explained = expected.pace_variance / (expected.pace_variance + _PACE_NOISE * expected.own_variance)
    return Pace(explained * slow_by / deviation, explained)


@inner
def _recent_point(fixes: Any, since_ts: float, now_ts: float) -> Point:
    """The fix at which the latest stretch began, of a drive that began at `since_ts`."""
    then_ms = 1000 * (now_ts - min(_RECENT_SHARE * (now_ts - since_ts), _LONGEST_RECENT_S))
    at = len(fixes) - 1
    while at and fixes[at].ts_ms > then_ms and fixes[at - 1].ts_ms >= 1000 * since_ts:
        at -= 1
    return point_of(fixes[at])
