"""How long a leg takes.

Each remembered trip votes for the time that it took between the points of its path nearest to the leg's two ends.
The votes are pulled towards a guess from the distance, which is all there is where no trip has been.

A trip may be a whole round. The plan has stays of its own, so only the round's driving may count towards a leg.
"""

import math
from typing import Any, NamedTuple

from boundfor.models.compiling.arithmetic import f32, log, norm
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.paths import nearest
from boundfor.models.memory.record import BEGAN, DURATION, LENGTH, time_share
from boundfor.models.rounds.drops import drop_near, drops_between_s, is_round, share_within
from boundfor.models.rounds.places import Point, apart_m, offset_m
from boundfor.models.rounds.recall import LAST_POINT, Memories, end_of, place_of, recall
from boundfor.models.rounds.voting import cast, nearness, tally, timeliness

PAD_S = 5.0  # added before a logarithm is taken

# The weights and spreads here, in stays.py and in voting.py were chosen on the earlier trips of cars, buses, trains
# and ships together: never on a vehicle's last fifth, which is kept for scoring.

# A path this far from the leg's ends counts a quarter: metres, and shares of the leg and of the path's spacing.
_TOLERANCE_M = 140.0
_TOLERANCE_OF_LEG = 0.03
_TOLERANCE_OF_SPACING = 0.02
_MOST_TOLERANCES = 4.0  # further off, it has no vote
_WRONG_WAY_OF_LEG = 0.2  # how much further off a stretch seems if it heads the other way
_AT_END_M = 100.0  # a trip that ended this much further from a stop than it passed it, ended there
_AT_END_OF_LEG = 0.02
_MOST_DETOUR = 2.0  # a round whose way was longer, beside the leg, went by other drops

# What multiplies a vote's weight.
_OWN = 1.5
_BACKWARDS = 0.4
_WHOLE_LEG = 2.5
_SAME_WAY_M = 40.0  # this near, it was on the same road
_SAME_WAY_GAIN = 2.0
_SAME_ORIGIN_GAIN = 1.5
_SAME_END_GAIN = 25.0
_SAME_DROP_GAIN = 3.0
_VOTE_WIDTH = 0.35  # see `tally`

# The guess. Paces are seconds a metre as the crow flies, and those of a whole trip include setting off and parking.
_GUESS_WEIGHT = 2.5
_BLIND_PASSING_PACE = 0.1  # when nothing is remembered, over _BLIND_M
_BLIND_WHOLE_PACE = 0.16
_BLIND_M = 3000.0
_BLIND_QUICKENING = 0.15  # longer legs are driven faster, by this power of their length
_BLIND_TRIPS = 0.05  # how many of its own trips that counts for
_OTHERS_PACE_WEIGHT = 0.1
_DETOUR = 1.35  # the length of a path, beside the straight line
_END_POINTS = 3  # left out of a trip's pace under way
_SAME_SPAN = 0.5  # in logarithms
_LEAST_SPAN_OF_LENGTH = 1 / 3  # so that a round trip has a pace
_LEAST_M = 50.0

# Standard deviations of the logarithm of the time.
_USUAL_SCATTER = 0.13
_USUAL_SCATTER_WEIGHT = 2.0
_GUESS_SCATTER = 0.15
_SHORT_LEG_S = 2.5  # one traffic light matters more to a short leg: this over its seconds is a variance
_KNOWN_PACE = 0.03
_GUESSED_PACE = 0.45
_BLIND_PACE = 0.55
_SCATTER_FROM_PACE = 0.1  # the share of the votes' variance that a slow or quick day explains


class Leg(NamedTuple):
    origin: Point  # of the trip that it is part of
    start: Point
    end: Point  # whose time is not read
    from_stay: bool
    to_stay: bool
    waited_s: float  # at its start, since the trip began
    to_drop: bool  # it is on the way to a drop, so those of remembered rounds are no part of it


class LegTime(NamedTuple):
    """A leg's median time, and the two parts of the variance of its logarithm."""

    seconds: float
    own_variance: float  # by chance on this leg alone
    pace_variance: float  # from not knowing the vehicle's pace, which all legs share
    blindness: float  # 1 if it rests on nothing that is remembered


class _Line(NamedTuple):
    """A leg in metres from where the paths are laid out."""

    start_x: float
    start_y: float
    end_x: float
    end_y: float
    origin_x: float
    origin_y: float
    length: float


@inner
def time_leg(work: Any, memories: Memories, leg: Leg, slowness: float) -> LegTime:
    """A leg's time by memory, multiplied by `slowness`."""
    east, north = offset_m(leg.start, leg.end)
    recall(work, memories, leg.origin, leg.start, east, north)
    return time_recalled(work, leg, leg.start, slowness)


@inner
def time_recalled(work: Any, leg: Leg, centre: Point, slowness: float) -> LegTime:
    """Times a leg by the trips that have been laid out round `centre`."""
    start_x, start_y = offset_m(centre, leg.start)
    end_x, end_y = offset_m(centre, leg.end)
    origin_x, origin_y = offset_m(centre, leg.origin)
    line = _Line(start_x, start_y, end_x, end_y, origin_x, origin_y, max(apart_m(leg.start, leg.end), 1.0))
    _project(work, line)
    for trip in range(work.count):
        work.is_round[trip] = leg.to_drop and is_round(work, trip)

    votes = 0
    for trip in range(work.count):
        spacing = work.paths.words[LENGTH, trip] / LAST_POINT
        tolerance = _TOLERANCE_M + _TOLERANCE_OF_LEG * line.length + _TOLERANCE_OF_SPACING * spacing
        if max(work.start_off[trip], work.paths.off[trip]) < _MOST_TOLERANCES * tolerance:
            seconds, weight = _vote(work, trip, leg, line, tolerance)
            votes = cast(work, votes, seconds + PAD_S, weight)

    guess_s, blindness = _guess(work, leg, line.length)
    middle, weight, scatter = tally(work, votes, math.log(guess_s + PAD_S), _GUESS_WEIGHT, _VOTE_WIDTH)
    padded_s = math.exp(middle)
    guessed = _GUESS_WEIGHT / (weight + _GUESS_WEIGHT)
    blindness *= guessed
    variance = ((scatter + _USUAL_SCATTER_WEIGHT * _USUAL_SCATTER) / (weight + _USUAL_SCATTER_WEIGHT)) ** 2
    own_variance = variance + guessed * _GUESS_SCATTER**2 + _SHORT_LEG_S / padded_s
    pace_variance = _KNOWN_PACE**2 + guessed * _GUESSED_PACE**2 + blindness * _BLIND_PACE**2
    pace_variance += _SCATTER_FROM_PACE * variance
    return LegTime(slowness * max(padded_s - PAD_S, 1.0), own_variance, pace_variance, blindness)


@inner
def _project(work: Any, line: _Line) -> None:
    """Finds where each path is nearest to the leg's start, in `work`, and to its end, in the paths."""
    paths = work.paths
    east = f32((line.end_x - line.start_x) / line.length)
    north = f32((line.end_y - line.start_y) / line.length)
    wrong_way_cost = f32((_WRONG_WAY_OF_LEG * line.length) ** 2)
    nearest(paths, work.count, f32(line.start_x), f32(line.start_y), east, north, wrong_way_cost)
    for trip in range(work.count):
        work.start_off[trip] = paths.off[trip]
        work.start_along[trip] = paths.along[trip]
    nearest(paths, work.count, f32(line.end_x), f32(line.end_y), east, north, wrong_way_cost)


@inner
def _vote(work: Any, trip: int, leg: Leg, line: _Line, tolerance: float) -> tuple[float, float]:
    """A trip's seconds for the leg, and their weight."""
    paths = work.paths
    words = paths.words
    start, end, is_whole = _part_like_leg(work, trip, leg, line)
    started_s = time_share(words, trip, start) * words[DURATION, trip]
    seconds = abs(time_share(words, trip, end) * words[DURATION, trip] - started_s)
    if work.is_round[trip] and not is_whole:
        if not _shows_leg(words, trip, abs(end - start), line):
            return seconds, 0.0
        stood_s = drops_between_s(work, trip, start, end)
    else:
        stood_s = _stood_s(words, trip, leg, start, end)
    seconds = max(seconds - stood_s, 0.0)

    start_x, start_y = place_of(paths, trip, start)
    end_x, end_y = place_of(paths, trip, end)
    covered = min(norm(end_x - start_x, end_y - start_y) / line.length, 1.0)
    off = norm(work.start_off[trip], paths.off[trip])
    weight = (nearness(off, tolerance) * covered) ** 2 * (1 + _SAME_WAY_GAIN * nearness(off, _SAME_WAY_M))
    weight *= timeliness(words[BEGAN, trip] + started_s, leg.start.ts, leg.start.lon)
    if is_whole:  # this very leg, however far round it went
        weight *= _WHOLE_LEG
    else:
        weight /= 1 + words[LENGTH, trip] / LAST_POINT / line.length  # points far apart blur a short leg
    origin_off = norm(paths.x[trip] - line.origin_x, paths.y[trip] - line.origin_y)
    weight *= 1 + _SAME_ORIGIN_GAIN * nearness(origin_off, tolerance)
    if leg.to_stay:
        ended_off = _ended_off(paths, trip, line)
        _, drop_s = drop_near(words, trip, end)
        dropped = drop_s > 0 and trip < work.own  # another vehicle may have had its own business there
        weight *= 1 + _SAME_END_GAIN * nearness(ended_off, tolerance) + (_SAME_DROP_GAIN if dropped else 0.0)
    if trip < work.own:
        weight *= _OWN
    if end < start:
        weight *= _BACKWARDS
    return seconds, weight


@inner
def _part_like_leg(work: Any, trip: int, leg: Leg, line: _Line) -> tuple[float, float, bool]:
    """How far along a trip the leg starts and ends, and whether the trip began and ended at the leg's two stays.

    A trip that began or ended at a stay counts to its very end, with its setting off or parking.
    """
    paths = work.paths
    margin = _AT_END_M + _AT_END_OF_LEG * line.length
    began_off = norm(paths.x[trip] - line.start_x, paths.y[trip] - line.start_y)
    began_there = leg.from_stay and began_off < work.start_off[trip] + margin
    ended_there = leg.to_stay and _ended_off(paths, trip, line) < paths.off[trip] + margin
    start = 0.0 if began_there else float(work.start_along[trip])
    end = float(LAST_POINT) if ended_there else float(paths.along[trip])
    return start, end, leg.from_stay and ended_there and start == 0


@inner
def _shows_leg(words: Any, trip: int, stretches: float, line: _Line) -> bool:
    """Whether so many stretches of a round are the direct way, and enough to tell its driving from its drops."""
    way_m = stretches * words[LENGTH, trip] / LAST_POINT
    return bool(stretches >= 1 and way_m <= _MOST_DETOUR * line.length)


@inner
def _ended_off(paths: Any, trip: int, line: _Line) -> float:
    """How far from the leg's end a trip ended."""
    last_x, last_y = end_of(paths, trip)
    return norm(last_x - line.end_x, last_y - line.end_y)


@inner
def _stood_s(words: Any, trip: int, leg: Leg, start: float, end: float) -> float:
    """How much of a trip's time between two places along it belongs to the stays at the leg's ends."""
    stood_s = 0.0
    first_stretch = -1
    if leg.from_stay:
        first_stretch, drop_s = drop_near(words, trip, start)
        if start == 0:  # a wait at the start of a trip is in no stay: only the part that is over comes off
            drop_s = min(drop_s, leg.waited_s)
        stood_s += drop_s * share_within(first_stretch, start, end)
    if leg.to_stay and end < LAST_POINT:
        stretch, drop_s = drop_near(words, trip, end)
        if stretch != first_stretch:
            stood_s += drop_s * share_within(stretch, start, end)
    return stood_s


@inner
def _guess(work: Any, leg: Leg, length_m: float) -> tuple[float, float]:
    """The leg's seconds at the pace of the remembered trips wherever they went, and how far that is a default."""
    weights = _BLIND_TRIPS
    blind_pace = _BLIND_WHOLE_PACE if leg.to_stay else _BLIND_PASSING_PACE
    log_paces = weights * (math.log(blind_pace) - _BLIND_QUICKENING * math.log(length_m / _BLIND_M))
    for trip in range(work.count):
        if work.is_round[trip]:  # it may hold more drops than can be seen
            continue
        weight = 1.0 if trip < work.own else _OTHERS_PACE_WEIGHT
        if leg.to_stay:
            pace, likeness = _whole_pace(work.paths, trip, length_m)
            weight *= likeness
        else:
            pace = _pace_under_way(work.paths.words, trip)
        weights += weight
        log_paces += weight * float(log(f32(pace)))
    return math.exp(log_paces / weights) * length_m, _BLIND_TRIPS / weights


@inner
def _whole_pace(paths: Any, trip: int, length_m: float) -> tuple[float, float]:
    """A trip's pace from its origin to its end, and how like `length_m` that span is."""
    end_x, end_y = end_of(paths, trip)
    span = norm(end_x - paths.x[trip], end_y - paths.y[trip]) + _LEAST_M
    pace = paths.words[DURATION, trip] / max(span, _LEAST_SPAN_OF_LENGTH * paths.words[LENGTH, trip])
    return pace, nearness(float(log(f32(span / (length_m + _LEAST_M)))), _SAME_SPAN)


@inner
def _pace_under_way(words: Any, trip: int) -> float:
    share = time_share(words, trip, float(LAST_POINT - _END_POINTS)) - time_share(words, trip, float(_END_POINTS))
    metres = words[LENGTH, trip] * (LAST_POINT - 2 * _END_POINTS) / LAST_POINT
    return float(_DETOUR * (share * words[DURATION, trip] + 1) / metres)
