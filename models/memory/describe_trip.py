"""Works out the features of a trip so far, and of memory as a whole. `features.py` says what they mean."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log, near, norm, take_logs
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.describe_labels import describe_labels
from boundfor.models.memory.features import OTHERS_WEIGHT, SMALL, TINY, TRIP, TRIP_LOGS
from boundfor.models.memory.question import NOW, OF_LATE, SINCE_ORIGIN, TO_OTHERS_PLACES, TO_OWN_PLACES, X, Y
from boundfor.models.memory.record import BEGAN, DURATION, LABELS, LENGTH, TIMES, halves
from boundfor.models.memory.sketch import (
    EIGHTH,
    HALF,
    NEWEST,
    ORIGIN,
    QUARTER,
    SIXTEENTH,
    SIXTY_FOURTH,
    THIRTY_SECOND,
)
from boundfor.models.memory.votes import SOON, same_place

_RECENT_TRIPS = 6  # by which to judge how much the vehicle keeps to its habits
_ALIKE_SPEED = f32(0.4)  # a trip whose speed differs by this, in logarithms, is half alike
_PER_TIME_SHARE = f32(2.0**-15)  # in a record's half words
_SPEED_OFFSET = 0.05
_RATIO_OFFSET = -0.97  # brings a ratio that is at least 1 near enough to 0 for a small excess to show
_NO_LAST_TRIP = 1.0  # stands in for each of its features


@inner
def describe_trip(question: Any, work: Any, own: int, count: int, listed: int) -> None:
    """Fills in the question's `trip`, `done` and last two `headings`, and the mean places of `work`."""
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    elapsed = work.sketch.elapsed * per_s
    speed = (work.sketch.length * per_m + TINY) / (elapsed + TINY)
    question.done = elapsed

    row = question.trip.view(TRIP)[0]
    _describe_motion(row, work.sketch, speed, per_m, per_s)
    _describe_turns(row, question.headings)
    _describe_remembered(row, work, own, count, elapsed, speed, per_m, per_s)
    _describe_matches(row, work.ballot, listed)
    _describe_places(row, question, work, listed)
    _describe_regularity(row, work, own)
    _describe_last_trip(row, work, own, count, per_m, per_s)
    describe_labels(row, work, count)
    take_logs(question.trip, TRIP_LOGS)


@inner
def _describe_motion(row: Any, sketch: Any, mean_speed: float, per_m: float, per_s: float) -> None:
    """Writes how far and how fast the vehicle has come."""
    length = sketch.length * per_m
    from_origin = sketch.away[ORIGIN] * per_m
    reach = sketch.reach * per_m
    per_speed = per_m / per_s

    row.elapsed = sketch.elapsed * per_s + TINY
    row.length = length + TINY
    row.from_origin = from_origin + TINY
    row.reach = reach + TINY
    row.speed_last_64th = _speed(sketch, NEWEST, SIXTY_FOURTH) * per_speed + _SPEED_OFFSET
    row.speed_last_32nd = _speed(sketch, NEWEST, THIRTY_SECOND) * per_speed + _SPEED_OFFSET
    row.speed_last_16th = _speed(sketch, NEWEST, SIXTEENTH) * per_speed + _SPEED_OFFSET
    row.speed_last_eighth = _speed(sketch, NEWEST, EIGHTH) * per_speed + _SPEED_OFFSET
    row.speed_last_quarter = _speed(sketch, NEWEST, QUARTER) * per_speed + _SPEED_OFFSET
    row.speed_last_half = _speed(sketch, NEWEST, HALF) * per_speed + _SPEED_OFFSET
    row.speed_previous_16th = _speed(sketch, SIXTEENTH, EIGHTH) * per_speed + _SPEED_OFFSET
    row.speed_previous_eighth = _speed(sketch, EIGHTH, QUARTER) * per_speed + _SPEED_OFFSET
    row.speed_previous_quarter = _speed(sketch, QUARTER, HALF) * per_speed + _SPEED_OFFSET
    row.speed_first_eighth = _speed(sketch, ORIGIN - 1, ORIGIN) * per_speed + _SPEED_OFFSET
    row.speed_last_step = sketch.speed * per_speed + _SPEED_OFFSET
    row.standing = sketch.standing * per_s + 0.01
    row.standing_minutes = sketch.standing / 60 + 1
    row.mean_speed = mean_speed + 0.02
    row.top_speed = _top_speed(sketch) * per_speed + 0.02
    row.ping_gap = sketch.gap * per_s + 0.02
    row.winding = (length + SMALL) / (from_origin + SMALL) + _RATIO_OFFSET
    row.doubling_back = (reach + SMALL) / (from_origin + SMALL) + _RATIO_OFFSET
    row.is_first_fix = sketch.elapsed == 0


@inner
def _speed(sketch: Any, later: int, earlier: int) -> float:
    """Metres a second, in a straight line between two points of the sketch."""
    moved = norm(sketch.x[later] - sketch.x[earlier], sketch.y[later] - sketch.y[earlier])
    return float(moved / max(sketch.ago[earlier] - sketch.ago[later], 1))


@inner
def _top_speed(sketch: Any) -> float:
    """The greatest speed over any eighth of the trip's time."""
    fastest = _speed(sketch, NEWEST, EIGHTH)
    for point in range(EIGHTH, ORIGIN):
        fastest = max(fastest, _speed(sketch, point, point + 1))
    return fastest


@inner
def _describe_turns(row: Any, headings: Any) -> None:
    row.origin_and_late_headings = _dot(headings, SINCE_ORIGIN, OF_LATE)
    row.origin_and_present_headings = _dot(headings, SINCE_ORIGIN, NOW)
    row.late_and_present_headings = _dot(headings, OF_LATE, NOW)


@inner
def _dot(headings: Any, one: int, other: int) -> f32:
    return f32(headings[one, X] * headings[other, X] + headings[one, Y] * headings[other, Y])


@inner
def _describe_remembered(
    row: Any, work: Any, own: int, count: int, elapsed: float, speed: float, per_m: float, per_s: float
) -> None:
    """Writes what the remembered trips were like, and what became of those that were like this one."""
    paths = work.paths
    ballot = work.ballot
    alike = f32(0.1)  # these sums start from what is assumed when nothing is remembered
    spread = f32(0.3)
    longer = f32(0)
    spans = f32(0)
    times_left = f32(0)
    directness = f32(0)
    starting = f32(0)
    finishing = f32(0)
    for trip in range(count):
        weight = f32(1) if trip < own else OTHERS_WEIGHT
        time_at_third_point, _ = halves(paths.words[TIMES + 1, trip])
        _, time_at_third_last_point = halves(paths.words[LABELS - 2, trip])
        starting += weight * time_at_third_point * _PER_TIME_SHARE
        finishing += weight * (f32(1) - time_at_third_last_point * _PER_TIME_SHARE)
        length = f32(paths.words[LENGTH, trip]) * f32(per_m)
        duration = f32(paths.words[DURATION, trip]) * f32(per_s)
        span = np.sqrt((ballot.x[trip] - paths.x[trip]) ** 2 + (ballot.y[trip] - paths.y[trip]) ** 2)
        spread += weight * log(length) ** 2
        directness += weight * span / length
        weight *= f32(duration > f32(elapsed))
        longer += weight
        weight *= near(log(length / (duration * f32(speed))) ** 2, _ALIKE_SPEED)
        alike += weight
        spans += weight * log(span + f32(0.05))
        times_left += weight * log(abs(duration - f32(elapsed)) + SOON)
    trips = own + OTHERS_WEIGHT * (count - own) + 0.3

    row.own_trips = own + 0.5
    row.others_trips = count - own + 0.5
    row.has_own_trips = own > 0
    row.has_any_trips = count > 0
    row.share_alike = alike / trips
    row.share_longer = (longer + 0.1) / trips
    row.length_spread = spread / trips
    row.starting_share = (starting + 0.03) / trips
    row.finishing_share = (finishing + 0.03) / trips
    row.directness = (directness + 0.2) / trips
    row.alike_span = spans / alike
    row.alike_time_left = times_left / alike


@inner
def _describe_matches(row: Any, ballot: Any, listed: int) -> None:
    """Writes how well the remembered trips fit this one, all together."""
    own_match = f32(0)
    back_match = f32(0)
    other_match = f32(0)
    habit = f32(0)
    timetable = f32(0)
    places_here = f32(0)
    from_origin = f32(0)
    for entry in range(listed):
        own_match += ballot.own_match[entry]
        back_match += ballot.back_match[entry]
        other_match += ballot.other_match[entry]
        habit += ballot.habit[entry]
        timetable += ballot.timetable[entry]
        is_own = ballot.ends[entry] + ballot.starts[entry]
        places_here += same_place(ballot.x[entry], ballot.y[entry]) * is_own
        from_origin += same_place(np.sqrt(ballot.origins_squared[entry]), f32(0)) * is_own

    row.own_match = own_match + 0.03
    row.back_match = back_match + 0.03
    row.other_match = other_match + 0.03
    row.habit = habit + 0.03
    row.timetable = timetable + 0.03
    row.own_places_here = places_here + 0.3
    row.own_trips_from_origin = from_origin + 0.3


@inner
def _describe_places(row: Any, question: Any, work: Any, listed: int) -> None:
    """Writes where the places lie that own trips, and others', could vote for, picked or not."""
    _find_mean_place(work.own_mean, question.headings[TO_OWN_PLACES], work.ballot, listed, of_others=False)
    row.own_mean_place_away = work.own_mean.away + 0.05
    row.own_places_mean_away = work.own_mean.mean_away + 0.05
    row.own_places_scatter = work.own_mean.scatter + 0.05

    _find_mean_place(work.others_mean, question.headings[TO_OTHERS_PLACES], work.ballot, listed, of_others=True)
    row.others_mean_place_away = work.others_mean.away + 0.05
    row.others_places_mean_away = work.others_mean.mean_away + 0.05
    row.others_places_scatter = work.others_mean.scatter + 0.05


@inner
def _find_mean_place(mean: Any, heading: Any, ballot: Any, listed: int, of_others: bool) -> None:
    """Fills in `mean`, and the `heading` to it, which is the shorter the more the places are scattered."""
    total = f32(0.01)
    x = f32(0)
    y = f32(0)
    away = f32(0)
    for entry in range(listed):
        is_own = ballot.ends[entry] + ballot.starts[entry]
        weight = ballot.prior[entry] * abs(is_own - f32(of_others))
        total += weight
        x += weight * ballot.x[entry]
        y += weight * ballot.y[entry]
        away += weight * np.sqrt(ballot.x[entry] ** 2 + ballot.y[entry] ** 2)
    mean.x = x / total
    mean.y = y / total
    heading[X] = x / (away + 1e-4)
    heading[Y] = y / (away + 1e-4)
    mean.away = norm(x, y) / total
    mean.mean_away = away / total
    mean.scatter = max(np.float64(away) - norm(x, y), 0.0) / total


@inner
def _describe_regularity(row: Any, work: Any, own: int) -> None:
    """Writes how many of its latest trips went to a place where it had been, and along a route that it had taken."""
    starts = work.paths
    ends = work.ballot
    returns = 0.0
    repeats = 0.0
    for latest in range(max(own - _RECENT_TRIPS, 1), own):
        places = f32(0)
        routes = f32(0)
        for trip in range(latest):
            same_end = same_place(ends.x[trip] - ends.x[latest], ends.y[trip] - ends.y[latest])
            places += same_end + same_place(starts.x[trip] - ends.x[latest], starts.y[trip] - ends.y[latest])
            routes += same_end * same_place(starts.x[trip] - starts.x[latest], starts.y[trip] - starts.y[latest])
        returns += float(places / (places + 0.5))
        repeats += float(routes / (routes + 0.5))
    judged = min(max(own - 1, 0), _RECENT_TRIPS) + 1
    row.returning_share = (returns + 0.5) / judged
    row.repeating_share = (repeats + 0.3) / judged


@inner
def _describe_last_trip(row: Any, work: Any, own: int, count: int, per_m: float, per_s: float) -> None:
    """Writes how long ago the vehicle's last trip ended, how far from this one's origin, and its length."""
    rest = _NO_LAST_TRIP
    from_last_end = _NO_LAST_TRIP
    length = _NO_LAST_TRIP
    if own:
        words = work.paths.words
        last = own - 1
        rest_s = max(work.sketch.began - words[BEGAN, last] - words[DURATION, last], 0)
        rest = rest_s * per_s + 0.1
        driven_backwards = count + last  # its entry in the ballot, whose origin is that trip's end
        from_last_end = math.sqrt(np.float64(work.ballot.origins_squared[driven_backwards]))
        length = words[LENGTH, last] * per_m
    row.rest_before = rest + 0.02
    row.origin_from_last_end = from_last_end + 0.02
    row.last_length = length + 0.02
