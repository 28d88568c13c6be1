"""What the second network sees, when a trip's destination is given and only its arrival time is in question.

Here a remembered trip votes for the time that it took between the points of its path nearest to the vehicle and nearest
to the destination, the goal, in either direction, wherever it ended. `features.py` says what the features mean.
"""

from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log, near, norm, take_logs
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.describe_votes import ahead, clock_time, describe_clock, speed_at, time_at_present_speed
from boundfor.models.memory.features import (
    FINE,
    GOAL,
    GOAL_LOGS,
    GOAL_NAMES,
    ROAD_FACTOR,
    SMALL,
    TINY,
    TOLD_TRIP_NAMES,
    TOLD_VOTE,
    TOLD_VOTE_LOGS,
    TOLD_VOTE_NAMES,
)
from boundfor.models.memory.paths import nearest
from boundfor.models.memory.question import BY_SCORE, EVENLY, NOW, OF_LATE, SINCE_ORIGIN, X, Y
from boundfor.models.memory.record import (
    ANGLES_PER_DEGREE,
    BEGAN,
    DURATION,
    LENGTH,
    METRES_PER_ANGLE,
    POINTS,
    time_share,
)
from boundfor.models.memory.sketch import EIGHTH, HALF, ORIGIN
from boundfor.models.memory.votes import DAY_S, SAME_PLACE, SOON, weekend

TOLD_VOTES = 12
_GOAL_FEATURES = len(GOAL_NAMES)
_DIRECT_TIME_SCORE = 0.01  # in the mean time: it counts only where no trip passed by
_BACKWARDS = 0.3  # what a trip counts for if it passed the goal first
_OTHERS_PACE = 0.3  # and what another vehicle's pace counts for

TOLD_QUESTION = np.dtype(
    [
        ("place", "f8", 2),  # lat, lon
        ("goal", "f4", 2),  # x, y
        ("direct_time", "f4"),  # the logarithm of the time there at a typical trip's pace
        ("trip", "f4", len(TOLD_TRIP_NAMES)),
        ("votes", "f4", (TOLD_VOTES, len(TOLD_VOTE_NAMES))),
        ("pools", "f4", (2, TOLD_VOTES)),  # as in a question
        ("times", "f4", TOLD_VOTES),  # logarithms of the times voted for
    ],
    align=True,
)


@compiled
def describe_told(tolds: Any, told_row: int, questions: Any, row: int, scratch: Any, lat: float, lon: float) -> None:
    """Fills in `tolds[told_row]`, straight after `describe` has filled in `questions[row]` and `scratch`."""
    told = tolds[told_row]
    question = questions[row]
    work = scratch[0]
    count = question.own + question.others
    per_m = 1 / question.unit_m
    x = np.int32(round(lon * ANGLES_PER_DEGREE) - work.sketch.lon) * work.sketch.east_m * per_m
    y = (lat * ANGLES_PER_DEGREE - work.sketch.lat) * METRES_PER_ANGLE * per_m
    told.place[0] = lat
    told.place[1] = lon
    told.goal[X] = x
    told.goal[Y] = y
    told.direct_time = log(f32(ROAD_FACTOR * norm(x, y) + SOON))

    # From here on, `work.picked` says where each path passed the vehicle, and `work.paths` where it passed the goal.
    for trip in range(count):
        work.picked.off[trip] = work.paths.off[trip]
        work.picked.along[trip] = work.paths.along[trip]
        work.picked.cos[trip] = work.paths.cos[trip]
    nearest(work.paths, count, f32(x), f32(y), f32(0), f32(0), f32(0))

    goal_row = told.trip[:_GOAL_FEATURES].view(GOAL)[0]
    mean_time = _score_trips(goal_row, told, question, work, x, y)
    _pick_votes(told, question, work, x, y, mean_time)
    _describe_goal(goal_row, question, work.sketch, x, y)
    take_logs(told.trip, GOAL_LOGS)
    for number in range(len(question.trip)):
        told.trip[_GOAL_FEATURES + number] = question.trip[number]


@inner
def _score_trips(goal_row: Any, told: Any, question: Any, work: Any, x: float, y: float) -> float:
    """Gives each trip a score and a time to the goal, in the ballot, and writes their sums. Returns the mean time."""
    at_vehicle = work.picked
    at_goal = work.paths
    ballot = work.ballot
    words = work.paths.words
    per_s = 1 / question.unit_s
    away = norm(x, y)
    scores = _DIRECT_TIME_SCORE
    times = _DIRECT_TIME_SCORE * told.direct_time
    alike = 0.1
    paces = 0.0
    ends = 0.0
    for trip in range(question.own + question.others):
        is_own = trip < question.own
        duration = words[DURATION, trip] * per_s
        from_end = norm(ballot.x[trip] - x, ballot.y[trip] - y)
        ends_there = float(near(f32(from_end * from_end), SAME_PLACE))
        if from_end < at_goal.off[trip] + SAME_PLACE / 2:
            at_goal.along[trip] = POINTS - 1  # so a wait at its end counts, and a loop's end is not its start
        between = time_share(words, trip, at_goal.along[trip]) - time_share(words, trip, at_vehicle.along[trip])
        off = at_vehicle.off[trip] + at_goal.off[trip]
        time = log(f32(abs(between) * duration + ROAD_FACTOR * off + SOON))
        direction_weight = 1 if between >= 0 else _BACKWARDS
        score: Any = near(off * off, f32(SAME_PLACE + 0.1 * away)) * (0.4 + ends_there) * direction_weight
        same_hour = near(ballot.hours[trip] ** 2, f32(1))
        same_origin = near(ballot.origins_squared[trip], f32(0.1))
        score *= (1 + same_hour) * (1 + same_origin + is_own) * (1 + work.labelling.likeness[trip])
        ballot.time_left[trip] = time
        ballot.score[trip] = score + 1e-9
        scores += score
        times += score * time
        ends += ends_there

        # The pace, as the crow flies, of trips that went about as far as is left.
        span = norm(ballot.x[trip] - work.paths.x[trip], ballot.y[trip] - work.paths.y[trip])
        direct_time = log(f32(ROAD_FACTOR * span + SOON))
        weight: Any = near((direct_time - told.direct_time) ** 2, f32(0.4)) * (1 if is_own else _OTHERS_PACE)
        alike += weight
        paces += weight * (log(f32(duration + SOON)) - direct_time)

    goal_row.goal_scores = scores + TINY
    goal_row.goal_ends = ends + 0.3 + TINY
    goal_row.goal_alike_trips = alike + TINY
    goal_row.goal_mean_time = times / scores
    goal_row.goal_alike_pace = paces / alike
    goal_row.goal_direct_time = told.direct_time
    return float(times / scores)


@inner
def _pick_votes(told: Any, question: Any, work: Any, x: float, y: float, mean_time: float) -> None:
    """Fills in `votes`, `pools` and `times` from the trips with the best scores."""
    ballot = work.ballot
    count = question.own + question.others
    votes = min(count, TOLD_VOTES)
    scores = 1e-9
    for vote in range(votes):
        best = 0
        for trip in range(count):
            if ballot.score[trip] > ballot.score[best]:
                best = trip
        _describe_vote(told.votes[vote].view(TOLD_VOTE)[0], question, work, best, x, y, mean_time)
        take_logs(told.votes[vote], TOLD_VOTE_LOGS)
        told.times[vote] = ballot.time_left[best]
        told.pools[EVENLY, vote] = 1 / TOLD_VOTES
        told.pools[BY_SCORE, vote] = ballot.score[best]
        scores += ballot.score[best]
        ballot.score[best] = 0
    for vote in range(votes):
        told.pools[BY_SCORE, vote] /= scores
    told.votes[votes:] = 0
    told.pools[:, votes:] = 0
    told.times[votes:] = 0


@inner
def _describe_vote(row: Any, question: Any, work: Any, trip: int, x: float, y: float, mean_time: float) -> None:
    at_vehicle = work.picked
    at_goal = work.paths
    sketch = work.sketch
    ballot = work.ballot
    words = work.paths.words
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    length = words[LENGTH, trip] * per_m
    duration = words[DURATION, trip] * per_s
    along = at_vehicle.along[trip]
    stretch = length / (POINTS - 1)
    path_to_goal = abs(at_goal.along[trip] - along) * stretch
    is_forwards = at_goal.along[trip] >= along
    passed = time_share(words, trip, along)
    time_to_goal = abs(time_share(words, trip, at_goal.along[trip]) - passed) * duration
    late = describe_clock(row, sketch, words, trip, passed, per_s)

    row.off_path = at_vehicle.off[trip] + TINY
    row.goal_off_path = at_goal.off[trip] + TINY
    row.score = ballot.score[trip] + TINY
    row.origins_apart = np.sqrt(ballot.origins_squared[trip]) + TINY
    row.goal_from_end = norm(ballot.x[trip] - x, ballot.y[trip] - y) + TINY
    row.goal_from_start = norm(work.paths.x[trip] - x, work.paths.y[trip] - y) + TINY
    row.path_to_goal = path_to_goal + 0.03
    row.path_done = along * stretch + 0.03
    row.time_done = passed * duration + 0.03
    row.time_to_goal_finely = time_to_goal + TINY
    row.clock_time_to_goal = clock_time(time_to_goal, late)
    row.label_likeness = work.labelling.likeness[trip]
    row.length = length + 0.03
    row.duration_beyond_elapsed = max(duration - sketch.elapsed * per_s, 0.0) + 0.03
    row.speed_here = speed_at(words, trip, along, stretch, duration) + 0.03
    row.hours_apart = ballot.hours[trip] + 0.03
    row.duration = duration + 0.03
    row.age_days = abs(sketch.began - words[BEGAN, trip]) / DAY_S + 0.1
    row.winding_mismatch = abs(path_to_goal / (norm(x, y) + SMALL) - ROAD_FACTOR) + 0.1
    row.is_forwards = is_forwards
    row.is_own = trip < question.own
    row.same_kind_of_day = weekend(sketch.began, sketch.lon) == weekend(words[BEGAN, trip], sketch.lon)
    row.ends_at_goal = at_goal.along[trip] == POINTS - 1
    row.time_to_goal = ballot.time_left[trip]
    row.path_alignment = at_vehicle.cos[trip] if is_forwards else -at_vehicle.cos[trip]
    row.time_disagreement = abs(ballot.time_left[trip] - mean_time)


@inner
def _describe_goal(row: Any, question: Any, sketch: Any, x: float, y: float) -> None:
    """Writes how the goal lies to the way that the vehicle has come."""
    per_m = 1 / question.unit_m
    away = norm(x, y)
    row.goal_from_vehicle = away + TINY
    row.goal_from_vehicle_finely = away + FINE
    row.goal_time_at_present_speed = time_at_present_speed(question, sketch, away)
    row.goal_nearer_since_lately = _times_nearer(sketch, EIGHTH, x, y, per_m)
    row.goal_nearer_since_halfway = _times_nearer(sketch, HALF, x, y, per_m)
    row.goal_nearer_since_origin = _times_nearer(sketch, ORIGIN, x, y, per_m)
    row.goal_ahead_since_origin = ahead(question, SINCE_ORIGIN, x, y, away)
    row.goal_ahead_of_late = ahead(question, OF_LATE, x, y, away)
    row.goal_ahead_now = ahead(question, NOW, x, y, away)


@inner
def _times_nearer(sketch: Any, point: int, x: float, y: float, per_m: float) -> float:
    """How many times nearer to the goal the vehicle is than it was at a point of the sketch."""
    return (norm(x - sketch.x[point] * per_m, y - sketch.y[point] * per_m) + SMALL) / (norm(x, y) + SMALL)
