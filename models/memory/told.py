"""What the second network sees, when a trip's destination is given and only its arrival time is in question.

Here a remembered trip votes for the time that it took between the points of its path nearest to the vehicle and nearest
to the destination, in either direction, wherever it ended.
"""

from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled
from boundfor.models.memory.features import TINY, TRIP_FEATURES, put, take_logs
from boundfor.models.memory.paths import F, nearest
from boundfor.models.memory.record import (
    ANGLES_PER_DEGREE,
    BEGAN,
    DURATION,
    LENGTH,
    METRES_PER_ANGLE,
    POINTS,
    time_share,
)
from boundfor.models.memory.sketch import EIGHTH, HALF, ORIGIN, norm
from boundfor.models.memory.votes import DAY_S, SAME_PLACE, SOON, log, near, weekend

TOLD_VOTES = 12
TOLD_VOTE_LOGS = 16
TOLD_VOTE_FEATURES = 23
_GOAL_LOGS = 7
TOLD_TRIP_FEATURES = 13 + TRIP_FEATURES
_CROW = 1.3  # the length of a way by road, beside the straight line

TOLD_QUESTION = np.dtype(
    [
        ("place", "f8", 2),  # lat, lon
        ("goal", "f4", 2),  # x, y
        ("flown", "f4"),  # the logarithm of the time there at a typical trip's pace
        ("trip", "f4", TOLD_TRIP_FEATURES),
        ("votes", "f4", (TOLD_VOTES, TOLD_VOTE_FEATURES)),
        ("pools", "f4", (2, TOLD_VOTES)),
        ("times", "f4", TOLD_VOTES),
    ],
    align=True,
)


@compiled
def describe_told(tolds: Any, told_row: int, questions: Any, row: int, scratch: Any, lat: float, lon: float) -> None:
    """Fills in `tolds[told_row]`, straight after `describe` has filled in `questions[row]` and `scratch`."""
    told = tolds[told_row]
    question = questions[row]
    work = scratch[0]
    sketch = work.sketch
    paths = work.all
    ballot = work.ballot
    words = work.all.words
    here = work.picked
    own = question.own
    count = question.own + question.others
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    x = np.int32(round(lon * ANGLES_PER_DEGREE) - sketch.lon) * sketch.east_m * per_m
    y = (lat * ANGLES_PER_DEGREE - sketch.lat) * METRES_PER_ANGLE * per_m
    away = norm(x, y)
    elapsed = sketch.elapsed * per_s
    told.place[0] = lat
    told.place[1] = lon
    told.goal[0] = x
    told.goal[1] = y
    told.flown = log(F(_CROW * away + SOON))
    for trip in range(count):
        here.off[trip] = paths.off[trip]
        here.along[trip] = paths.along[trip]
        here.cos[trip] = paths.cos[trip]
    nearest(paths, count, F(x), F(y), F(0), F(0), F(0))

    scores = 0.01
    times = 0.01 * told.flown
    alike = 0.1
    paces = 0.0
    ended = 0.0
    for trip in range(count):
        apart = norm(ballot.x[trip] - x, ballot.y[trip] - y)
        duration = words[DURATION, trip] * per_s
        ends_there = float(near(F(apart * apart), SAME_PLACE))
        if apart < paths.off[trip] + SAME_PLACE / 2:  # so a wait at its end counts, and a loop's end is not its start
            paths.along[trip] = POINTS - 1
        between = time_share(words, trip, paths.along[trip]) - time_share(words, trip, here.along[trip])
        off = here.off[trip] + paths.off[trip]
        time = ballot.left[trip] = log(F(abs(between) * duration + _CROW * off + SOON))
        score: Any = near(off * off, F(SAME_PLACE + 0.1 * away)) * (0.4 + ends_there) * (1 if between >= 0 else 0.3)
        score *= (1 + near(ballot.hours[trip] ** 2, F(1))) * (1 + near(ballot.apart[trip], F(0.1)) + (trip < own))
        ballot.score[trip] = score + 1e-9
        scores = scores + score
        times = times + score * time
        ended = ended + ends_there
        # The pace, as the crow flies, of trips that went about as far as is left.
        span = log(F(_CROW * norm(ballot.x[trip] - paths.x[trip], ballot.y[trip] - paths.y[trip]) + SOON))
        weight: Any = near((span - told.flown) ** 2, F(0.4)) * (1 if trip < own else 0.3)
        alike = alike + weight
        paces = paces + weight * (log(F(duration + SOON)) - span)

    votes = min(count, TOLD_VOTES)
    picked = 1e-9
    for vote in range(votes):
        trip = 0
        for other in range(count):
            trip = other if ballot.score[other] > ballot.score[trip] else trip
        score = ballot.score[trip]
        ballot.score[trip] = 0
        length = words[LENGTH, trip] * per_m
        duration = words[DURATION, trip] * per_s
        along = here.along[trip]
        stretch = length / (POINTS - 1)
        passed = time_share(words, trip, along)
        way = abs(paths.along[trip] - along) * stretch
        point = min(int(along), POINTS - 2)
        stretch_s = (time_share(words, trip, point + 1.0) - time_share(words, trip, point + 0.0)) * duration
        forward = paths.along[trip] >= along
        features = told.votes[vote]
        n = put(features, 0, TINY, (here.off[trip], paths.off[trip], score, np.sqrt(ballot.apart[trip])))
        n = put(
            features,
            n,
            TINY,
            (norm(ballot.x[trip] - x, ballot.y[trip] - y), norm(paths.x[trip] - x, paths.y[trip] - y)),
        )
        n = put(features, n, 0.03, (way, along * stretch, passed * duration, length, max(duration - elapsed, 0.0)))
        n = put(features, n, 0.03, ((stretch + 1e-4) / (stretch_s + 1e-4), ballot.hours[trip] + 0.0, duration))
        n = put(features, n, 0.1, (abs(sketch.began - words[BEGAN, trip]) / DAY_S, abs(way / (away + 0.02) - _CROW)))
        same_kind_of_day = weekend(sketch.began, sketch.lon) == weekend(words[BEGAN, trip], sketch.lon)
        n = put(features, n, 0.0, (forward, trip < own, same_kind_of_day, paths.along[trip] == POINTS - 1))
        put(
            features,
            n,
            0.0,
            (ballot.left[trip], here.cos[trip] * F(2 * forward - 1), F(abs(ballot.left[trip] - times / scores))),
        )
        take_logs(features, TOLD_VOTE_LOGS)
        told.times[vote] = ballot.left[trip]
        told.pools[0, vote] = 1 / TOLD_VOTES
        told.pools[1, vote] = score
        picked += score
    for vote in range(votes):
        told.pools[1, vote] /= picked
    told.votes[votes:] = told.pools[:, votes:] = told.times[votes:] = 0

    n = put(told.trip, 0, TINY, (away, scores, ended + 0.3, alike))
    ahead = question.headings
    for point in (EIGHTH, HALF, ORIGIN):  # how much nearer it has come since then
        n = put(
            told.trip,
            n,
            0.0,
            ((norm(x - sketch.x[point] * per_m, y - sketch.y[point] * per_m) + 0.02) / (away + 0.02),),
        )
    take_logs(told.trip, _GOAL_LOGS)
    for one in range(3):
        n = put(told.trip, n, 0.0, ((x * ahead[one, 0] + y * ahead[one, 1]) / (away + TINY),))
    n = put(told.trip, n, 0.0, (times / scores, paces / alike, told.flown + 0.0))
    for number in range(TRIP_FEATURES):
        told.trip[n + number] = question.trip[number]
