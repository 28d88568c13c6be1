"""How long a vehicle stays at a stop.

A remembered stay is the gap between a trip's end and the same vehicle's next start, or a drop inside a trip.
Those at the stop vote. They are pulled towards the vehicle's usual stay, wherever it was.
"""

import math
from typing import Any, NamedTuple

from boundfor.models.compiling.arithmetic import f32, norm
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.paths import nearest
from boundfor.models.memory.record import BEGAN, DURATION, LENGTH, time_share
from boundfor.models.rounds.drops import drop_near
from boundfor.models.rounds.places import Point, offset_m
from boundfor.models.rounds.recall import LAST_POINT, Memories, end_of, recall, vehicle_of
from boundfor.models.rounds.types import Z_80
from boundfor.models.rounds.voting import cast, nearness, tally, timeliness
from boundfor.models.serving import Floats

_PAD_S = 30.0  # added before a logarithm is taken
_SAME_PLACE_M = 200.0
_LONG_STAY_S = 5400.0  # this long a gap counts half, as it may be a break between rounds
_OFF_DUTY_S = 6 * 3600  # and a longer one than this is no stay
_DROP_BLUR = 0.5  # of a path's spacing: the corner that a stop makes may be cut by this much

# The usual stay: the weights of a default, and of all its remembered gaps together. Each stay of today has 1.
_DEFAULT_S = 300.0
_DEFAULT_WEIGHT = 0.05
_GAPS_WEIGHT = 1.0

# The stay at the stop: weights beside that of one of its own gaps there, at another time of day.
_USUAL_WEIGHT = 0.7
_OTHERS_WEIGHT = 0.7
_VOTE_WIDTH = 0.8
_USUAL_SCATTER = 0.6  # of the logarithm
_USUAL_SCATTER_WEIGHT = 5.0
_SPREAD_PER_SCATTER = 1.4  # a standard deviation, beside the votes' mean distance from their middle
_LEAST_SPREAD = 0.15

_LONGEST_OVERSTAY_S = 900.0  # that is expected, however long it has overstayed


class Call(NamedTuple):
    """A stop in its plan."""

    before: Point  # where the vehicle comes from, and when
    stop: Point  # and when it is expected
    radius_m: float


class StayTime(NamedTuple):
    """A stay's median time, and the standard deviation of its logarithm."""

    seconds: float
    spread: float


@inner
def time_stay(work: Any, memories: Memories, call: Call, todays_s: Floats) -> StayTime:
    """`todays_s` are the vehicle's stays at its latest visits."""
    reach_m = max(call.radius_m, _SAME_PLACE_M)
    back_x, back_y = offset_m(call.stop, call.before)
    recall(work, memories, call.before, call.stop, -back_x, -back_y)
    arrivals = _note_arrivals(work, memories, reach_m)
    recall(work, memories, call.stop, call.stop, 0.0, 0.0)

    usual = _usual_stay(work, todays_s)
    votes = _vote_own_gaps(work, call, reach_m)
    votes = _vote_own_drops(work, votes, call, reach_m)
    votes = _vote_others_gaps(work, votes, memories, call, arrivals)
    middle, weight, scatter = tally(work, votes, usual, _USUAL_WEIGHT, _VOTE_WIDTH)
    scatter = (scatter + _USUAL_SCATTER_WEIGHT * _USUAL_SCATTER) / (weight + _USUAL_SCATTER_WEIGHT)
    return StayTime(max(math.exp(middle) - _PAD_S, 1.0), max(_SPREAD_PER_SCATTER * scatter, _LEAST_SPREAD))


@inner
def rest_of(stay: StayTime, stayed_s: float) -> StayTime:
    """What is left of a stay that has lasted so long."""
    if stay.seconds < 1:
        return StayTime(0.0, 0.0)
    median_s = _length_s(stay, stayed_s, 0.5) - stayed_s
    spread = math.log((_length_s(stay, stayed_s, 0.1) - stayed_s) / median_s) / Z_80
    return StayTime(min(median_s, max(stay.seconds - stayed_s, 0.0) + _LONGEST_OVERSTAY_S), spread)


@inner
def _length_s(stay: StayTime, stayed_s: float, share: float) -> float:
    """The length exceeded by a share of the stays that outlast `stayed_s`. They are log-logistic, with a long tail."""
    shape = math.log(9) / (Z_80 * stay.spread)  # the odds at the end of an 80 % interval are 9 to 1
    odds_over = (stayed_s / stay.seconds) ** shape
    return float(stay.seconds * ((1 + odds_over) / share - 1) ** (1 / shape))


@inner
def _ended(words: Any, trip: int) -> int:
    return int(words[BEGAN, trip] + words[DURATION, trip])


@inner
def _gap_weight(gap_s: float) -> float:
    return nearness(gap_s, _LONG_STAY_S) if 0 <= gap_s <= _OFF_DUTY_S else 0.0


@inner
def _usual_stay(work: Any, todays_s: Floats) -> float:
    """The logarithm of the vehicle's usual stay."""
    words = work.paths.words
    votes = 0
    for trip in range(work.own - 1):
        gap_s = float(words[BEGAN, trip + 1] - _ended(words, trip))
        weight = _gap_weight(gap_s)
        if weight:
            votes = cast(work, votes, gap_s + _PAD_S, weight * _GAPS_WEIGHT / (work.own - 1))
    for visit in range(len(todays_s)):
        votes = cast(work, votes, todays_s[visit] + _PAD_S, _gap_weight(todays_s[visit]))
    middle, _, _ = tally(work, votes, math.log(_DEFAULT_S + _PAD_S), _DEFAULT_WEIGHT, _VOTE_WIDTH)
    return middle


@inner
def _vote_own_gaps(work: Any, call: Call, reach_m: float) -> int:
    paths = work.paths
    votes = 0
    for trip in range(work.own - 1):
        end_x, end_y = end_of(paths, trip)
        if norm(end_x, end_y) < reach_m:
            votes = _vote_gap(work, votes, call, _ended(paths.words, trip), paths.words[BEGAN, trip + 1], 1.0)
    return votes


@inner
def _vote_gap(work: Any, votes: int, call: Call, ended: int, began: int, weight: float) -> int:
    gap_s = float(began - ended)
    weight *= _gap_weight(gap_s) * timeliness(float(ended), call.stop.ts, call.stop.lon)
    return cast(work, votes, gap_s + _PAD_S, weight) if weight else votes


@inner
def _vote_own_drops(work: Any, first: int, call: Call, reach_m: float) -> int:
    """Drops count for little if it mostly drives past: they are then waits at traffic lights."""
    paths = work.paths
    words = paths.words
    nearest(paths, work.own, f32(0), f32(0), f32(0), f32(0), f32(0))
    votes = first
    passes = 0
    for trip in range(work.own):
        along = float(paths.along[trip])
        is_near = paths.off[trip] < reach_m + _DROP_BLUR * words[LENGTH, trip] / LAST_POINT
        if is_near and 0.5 < along < LAST_POINT - 0.5:
            passes += 1
            _, drop_s = drop_near(words, trip, along)
            if drop_s:
                passed = words[BEGAN, trip] + time_share(words, trip, along) * words[DURATION, trip]
                votes = cast(work, votes, drop_s + _PAD_S, timeliness(passed, call.stop.ts, call.stop.lon))
    for vote in range(first, votes):
        work.weights[vote] *= ((votes - first) / passes) ** 4
    return votes


@inner
def _note_arrivals(work: Any, memories: Memories, reach_m: float) -> int:
    """Notes which other vehicles ended a trip at the stop, and when. Returns how many."""
    arrivals = 0
    for trip in range(work.own, work.count):
        end_x, end_y = end_of(work.paths, trip)
        if norm(end_x, end_y) < reach_m:
            work.arrived_vehicle[arrivals] = vehicle_of(work, memories, trip)
            work.arrived_at[arrivals] = _ended(work.paths.words, trip)
            arrivals += 1
    return arrivals


@inner
def _vote_others_gaps(work: Any, votes: int, memories: Memories, call: Call, arrivals: int) -> int:
    """Pairs each arrival with the same vehicle's next start, among the trips that set off from round the stop."""
    words = work.paths.words
    for arrival in range(arrivals):
        ended = work.arrived_at[arrival]
        next_start = ended + _OFF_DUTY_S + 1
        for trip in range(work.own, work.count):
            began = words[BEGAN, trip]
            if ended <= began < next_start and vehicle_of(work, memories, trip) == work.arrived_vehicle[arrival]:
                next_start = began
        votes = _vote_gap(work, votes, call, ended, next_start, _OTHERS_WEIGHT)
    return votes
