"""Works out the features of each vote. `features.py` says what they mean."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log, near, norm, take_logs
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.describe_labels import describe_labelled_vote
from boundfor.models.memory.features import FINE, ROAD_FACTOR, SMALL, TINY, VOTE, VOTE_LOGS
from boundfor.models.memory.question import BY_SCORE, DIRECT, EVENLY, NOW, OF_LATE, SINCE_ORIGIN, TAKEN, USUAL, X, Y
from boundfor.models.memory.record import BEGAN, DURATION, LENGTH, POINTS, Words, time_share
from boundfor.models.memory.sketch import EIGHTH, HALF, ORIGIN
from boundfor.models.memory.votes import DAY_S, SAME_PLACE, SOON, VOTES, weekend

# What stands in for a feature that a vote does not have.
_OTHERS_TRIPS_AGO = 20.0
_NO_PREVIOUS_ORIGIN = 9.0
_NO_SUCH_PLACE = 1.0

_OWN_TIME_WEIGHT = 0.01  # in the usual time left: it counts only where no trip's path matches
_CREEPING = 0.05  # added to a speed by which a distance is divided
_HALF_LATE = 0.1  # so much behind a trip is a `lateness` of a half
_MOST_CLOCK_TIME = 4.0
_DETOUR_OFFSET = -0.98  # no detour is a ratio of 1, which this brings near enough to 0 for small ones to show


@inner
def describe_votes(question: Any, work: Any, own: int, count: int, votes: int) -> None:
    """Fills in the question's `votes`, `pools`, `ends` and `times`."""
    ballot = work.ballot
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    scores = 1e-9
    for vote in range(votes):
        scores += ballot.favoured[ballot.picks[vote]]

    for vote in range(votes):
        entry = ballot.picks[vote]
        is_backwards = entry >= count
        trip = entry - count if is_backwards else entry
        x = ballot.x[entry]
        y = ballot.y[entry]
        away = norm(x, y)

        row = question.votes[vote].view(VOTE)[0]
        time_left = _describe_path(row, work, vote, trip, is_backwards, away, per_m, per_s)
        usual_time_left = _describe_support(row, ballot, vote, time_left)
        describe_labelled_vote(row, work, entry, count, usual_time_left)
        _describe_occasion(row, work, entry, trip, is_backwards, own)
        _describe_place(row, question, work.sketch, x, y, away, per_m)
        _describe_neighbours(row, work, x, y, own, count)

        question.ends[X, vote] = x
        question.ends[Y, vote] = y
        question.pools[EVENLY, vote] = 1 / VOTES
        question.pools[BY_SCORE, vote] = ballot.favoured[entry] / scores
        question.times[DIRECT, vote] = log(f32(ROAD_FACTOR * away + SOON))
        question.times[TAKEN, vote] = log(f32(time_left + SOON))
        question.times[USUAL, vote] = usual_time_left

    for vote in range(votes):
        take_logs(question.votes[vote], VOTE_LOGS)
    question.votes[votes:] = 0
    question.ends[:, votes:] = 0
    question.pools[:, votes:] = 0
    question.times[:, votes:] = 0


@inner
def _describe_path(
    row: Any, work: Any, vote: int, trip: int, is_backwards: bool, away: float, per_m: float, per_s: float
) -> float:
    """Writes how that trip passed the vehicle and went on. Returns the time that it had left."""
    paths = work.paths
    words = paths.words
    direction = -1 if is_backwards else 1
    along = paths.along[trip]
    length = words[LENGTH, trip] * per_m
    duration = words[DURATION, trip] * per_s
    stretch = length / (POINTS - 1)
    passed = time_share(words, trip, along)
    if is_backwards:
        path_left = along * stretch
        share_left = passed
    else:
        path_left = length - along * stretch
        share_left = 1 - passed
    since_lately = direction * (passed - time_share(words, trip, work.lately.along[vote])) * duration
    since_halfway = direction * (passed - time_share(words, trip, work.halfway.along[vote])) * duration
    covered = work.sketch.length * per_m

    row.off_path = paths.off[trip] + TINY
    row.off_path_lately = work.lately.off[vote] + TINY
    row.off_path_halfway = work.halfway.off[vote] + TINY
    row.off_path_at_origin = work.at_origin.off[vote] + TINY
    row.length = length + 2 * TINY
    row.duration = duration + 2 * TINY
    row.path_left = path_left + 0.03
    row.path_done = length - path_left + 0.03
    row.time_left = share_left * duration + 0.03
    row.time_left_finely = share_left * duration + TINY
    row.time_done = (1 - share_left) * duration + 0.03
    row.time_since_lately = max(since_lately, 0.0) + 0.01
    row.time_since_halfway = max(since_halfway, 0.0) + 0.01
    row.speed_here = speed_at(words, trip, along, stretch, duration) + 0.01
    row.winding_left = path_left / (away + SMALL) + 0.05
    row.path_done_mismatch = abs(length - path_left - covered) / (covered + 0.05) + 0.05
    row.path_alignment = paths.cos[trip] * f32(direction)
    row.time_share_left = share_left
    row.came_against_path = since_halfway < 0
    late = describe_clock(row, work.sketch, words, trip, passed, per_s)
    row.clock_time_left = clock_time(share_left * duration, late)
    return float(share_left * duration)


@inner
def describe_clock(row: Any, sketch: Any, words: Words, trip: int, passed: float, per_s: float) -> float:
    """Writes how much later in the day the vehicle is here than that trip was, and returns that time."""
    days = (sketch.now - words[BEGAN, trip] - passed * words[DURATION, trip]) * (1 / DAY_S)
    late_days = days - np.rint(days)
    late = late_days * DAY_S * per_s
    row.hours_apart_here = abs(late_days) * 24 + 0.02
    row.lateness = late / (abs(late) + _HALF_LATE)
    return float(late)


@inner
def clock_time(time_left: float, late: float) -> float:
    """The time left for a vehicle that is `late` now, if it arrives at the same time of day as that trip did."""
    return min(max(time_left - late, 0.0), _MOST_CLOCK_TIME) + 0.03


@inner
def time_at_present_speed(question: Any, sketch: Any, away: float) -> float:
    return float(away / (sketch.speed * question.unit_s / question.unit_m + _CREEPING) + TINY)


@inner
def speed_at(words: Words, trip: int, along: float, stretch: float, duration: float) -> float:
    """A remembered trip's speed between the two points round `along`, which are `stretch` apart."""
    point = min(int(along), POINTS - 2)
    time = (time_share(words, trip, float(point + 1)) - time_share(words, trip, float(point))) * duration
    return (stretch + 1e-4) / (time + 1e-4)


@inner
def _describe_support(row: Any, ballot: Any, vote: int, time_left: float) -> float:
    """Writes what all trips to the place add up to. Returns the mean logarithm of the time that they had left."""
    entry = ballot.picks[vote]
    tally = ballot.tallies[vote]
    matches = tally.own_match + tally.back_match + tally.other_match
    usual_time_left = (tally.time_left + _OWN_TIME_WEIGHT * log(f32(time_left + SOON))) / (matches + _OWN_TIME_WEIGHT)

    row.origins_apart = math.sqrt(np.float64(ballot.origins_squared[entry])) + 2 * TINY
    row.ends = tally.ends + 0.3
    row.starts = tally.starts + 0.3
    row.own_match = tally.own_match + 0.03
    row.back_match = tally.back_match + 0.03
    row.other_match = tally.other_match + 0.03
    row.habit = tally.habit + 0.03
    row.timetable = tally.timetable + 0.03
    row.routine = tally.routine + 0.03
    row.recent = tally.recent + 0.03
    row.score_kept = ballot.kept[vote] + 0.03
    row.prior = ballot.prior[entry] + 1e-3
    row.match = ballot.match[entry]
    row.usual_time_left = usual_time_left
    return float(usual_time_left)


@inner
def _describe_occasion(row: Any, work: Any, entry: int, trip: int, is_backwards: bool, own: int) -> None:
    """Writes whose trip that was, when, and after which other."""
    sketch = work.sketch
    paths = work.paths
    began = paths.words[BEGAN, trip]
    age_s = sketch.began - began
    trips_ago = float(own - trip) if trip < own else _OTHERS_TRIPS_AGO
    previous_origins_apart = _NO_PREVIOUS_ORIGIN
    if 0 < trip < own and not is_backwards:
        previous_origins_apart = norm(paths.x[trip - 1] - paths.x[own - 1], paths.y[trip - 1] - paths.y[own - 1])

    row.hours_apart = work.ballot.hours[entry] + 0.1
    row.hours_apart_finely = work.ballot.hours[entry] + 0.01
    row.age_days = abs(age_s) / DAY_S + 0.1
    row.trips_ago = trips_ago + 0.1
    row.previous_origins_apart = previous_origins_apart + 0.1
    row.is_backwards = is_backwards
    row.is_others = trip >= own
    row.is_last_trip_backwards = is_backwards and trip == own - 1
    row.same_kind_of_day = weekend(sketch.began, sketch.lon) == weekend(began, sketch.lon)
    row.same_weekday = (age_s + DAY_S // 2) // DAY_S % 7 == 0


@inner
def _describe_place(row: Any, question: Any, sketch: Any, x: f32, y: f32, away: float, per_m: float) -> None:
    """Writes how the place lies to the way that the vehicle has come."""
    from_origin = norm(x - sketch.x[ORIGIN] * per_m, y - sketch.y[ORIGIN] * per_m)
    from_halfway = norm(x - sketch.x[HALF] * per_m, y - sketch.y[HALF] * per_m)
    from_lately = norm(x - sketch.x[EIGHTH] * per_m, y - sketch.y[EIGHTH] * per_m)

    row.place_from_vehicle = away + 2 * TINY
    row.place_from_vehicle_finely = away + FINE
    row.time_at_present_speed = time_at_present_speed(question, sketch, away)
    row.place_from_origin = from_origin + 2 * TINY
    row.detour_from_origin = _detour(covered=sketch.away[ORIGIN] * per_m, left=away, direct=from_origin)
    row.detour_from_halfway = _detour(covered=sketch.away[HALF] * per_m, left=away, direct=from_halfway)
    row.detour_from_lately = _detour(covered=sketch.away[EIGHTH] * per_m, left=away, direct=from_lately)
    row.ahead_since_origin = ahead(question, SINCE_ORIGIN, x, y, away)
    row.ahead_of_late = ahead(question, OF_LATE, x, y, away)
    row.ahead_now = ahead(question, NOW, x, y, away)
    row.at_place = near(f32(away * away), SAME_PLACE)
    row.approach = (from_lately - away) / (sketch.away[EIGHTH] * per_m + TINY)


@inner
def _detour(covered: float, left: float, direct: float) -> float:
    """How much longer the way through the vehicle's position is than the direct one, as a share."""
    return (covered + left + SMALL) / (direct + SMALL) + _DETOUR_OFFSET


@inner
def ahead(question: Any, heading: int, x: Any, y: Any, away: float) -> float:
    """The cosine between one of the vehicle's headings and the way to a place, which is `away` from it."""
    return float((x * question.headings[heading, X] + y * question.headings[heading, Y]) / (away + TINY))


@inner
def _describe_neighbours(row: Any, work: Any, x: f32, y: f32, own: int, count: int) -> None:
    """Writes how far the place is from those of the vehicle's last two trips, and from the mean places."""
    ballot = work.ballot
    last_end = own - 1  # entries of the ballot
    last_start = count + own - 1
    from_last_start = _NO_SUCH_PLACE
    from_second_last_start = _NO_SUCH_PLACE
    from_second_last_end = _NO_SUCH_PLACE
    if own >= 1:
        from_last_start = norm(x - ballot.x[last_start], y - ballot.y[last_start])
    if own >= 2:
        from_second_last_start = norm(x - ballot.x[last_start - 1], y - ballot.y[last_start - 1])
        from_second_last_end = norm(x - ballot.x[last_end - 1], y - ballot.y[last_end - 1])

    row.place_from_last_start = from_last_start + 0.03
    row.place_from_second_last_start = from_second_last_start + 0.03
    row.place_from_second_last_end = from_second_last_end + 0.03
    row.place_from_own_mean = norm(x - work.own_mean.x, y - work.own_mean.y) + 0.05
    row.place_from_others_mean = norm(x - work.others_mean.x, y - work.others_mean.y) + 0.05
