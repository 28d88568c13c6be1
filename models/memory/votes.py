"""Which remembered trips vote, and for where.

Each of the vehicle's own trips could vote for its end and, driven backwards, for its start; each of the others for its
end. A fixed rule scores them all, and the best are picked one by one. A pick stands for every trip that ended at that
place, and lowers their scores, so that the votes cover many places.
"""

from typing import Any

import numpy as np

from boundfor.models.memory.compiled import inner
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.models.memory.paths import ROOM, F
from boundfor.models.memory.record import (
    BEGAN,
    DURATION,
    END_LAT,
    END_LON,
    EPOCH_S,
    LENGTH,
    METRES_PER_ANGLE,
    POINTS,
    time_share,
)
from boundfor.models.memory.sketch import ORIGIN

VOTES = 24
SAME_PLACE = F(0.05)  # lengths are in the unit of the vehicle's typical trip, and times in that trip's duration
SOON = F(0.03)  # added to a time left before its logarithm is taken
DAY_S = 86_400
_LANES = 16  # the list is padded to a multiple of this, so that loops over it need no scalar tail
_MOST = ROOM + MAX_TRIPS + _LANES
_PLACE_BITS = 511  # the low bits of a score make way for its place in the list
_OWN = F(1)
_BACKWARDS = F(0.5)
_OTHERS = F(0.4)

# What each vote adds to the place that it is for. `match` is how well its path fits, and `left` its time to go.
TALLIES = (
    "ends",
    "starts",
    "own_match",
    "back_match",
    "other_match",
    "habit",
    "timetable",
    "routine",
    "recent",
    "left",
)
BALLOT = np.dtype(
    [
        *((name, "f4", _MOST) for name in ("x", "y", "score", "prior", "match", "hours", "apart", *TALLIES)),
        ("picks", "i4", VOTES),
        ("tallies", "f4", (VOTES, len(TALLIES))),
        ("kept", "f4", VOTES),  # the share of its score that earlier picks had left it
    ],
    align=True,
)


@inner
def log(x: F) -> F:
    """Within 0.006 of the natural logarithm, from the bits of the float, which compiles to SIMD."""
    bits = F(x).view(np.int32)
    rest = F(np.int32(bits & 0x7FFFFF)) * F(2.0**-23)
    return (F(np.int32(bits >> 23)) - F(127) + rest + F(0.3466) * rest * (F(1) - rest)) * F(0.693147)


@inner
def near(squared: F, width: F) -> F:
    """1 at no distance, and a half at `width`."""
    return width * width / (width * width + squared)


@inner
def same_place(x: F, y: F) -> F:
    """1 at no offset, and 0 from twice `SAME_PLACE`."""
    inside = max(F(1) - (x * x + y * y) * F(0.25 / SAME_PLACE**2), F(0))
    return inside * inside


@inner
def weekend(seconds: int, lon: int) -> bool:
    """By the sun, since the time zone is not known. 1970 began on a Thursday."""
    weeks = F(seconds) * F(1 / (7 * DAY_S)) + F(lon) * F(2.0**-32 / 7) + F((EPOCH_S / DAY_S + 3) / 7 % 1)
    return bool(weeks - np.floor(weeks) >= F(5 / 7))


@inner
def enrol(ballot: Any, paths: Any, own: int, count: int, sketch: Any, unit_m: float, unit_s: float) -> int:
    """Lists and scores the `count` ends, and then the `own` starts. Returns the length of the list."""
    east = F(sketch.east_m / unit_m)
    north = F(METRES_PER_ANGLE / unit_m)
    origin_x = F(sketch.x[ORIGIN] / unit_m)
    origin_y = F(sketch.y[ORIGIN] / unit_m)
    lat = sketch.lat
    lon = sketch.lon
    began = sketch.began
    for trip in range(count):
        ballot.x[trip] = F(np.int32(paths.words[END_LON, trip] - lon)) * east
        ballot.y[trip] = F(np.int32(paths.words[END_LAT, trip] - lat)) * north
        ballot.apart[trip] = (paths.x[trip] - origin_x) ** 2 + (paths.y[trip] - origin_y) ** 2
        paths.cos[trip] *= F(unit_m * (POINTS - 1)) / F(paths.words[LENGTH, trip])
        days = F(np.int32(began - paths.words[BEGAN, trip])) * F(1 / DAY_S)
        hours = ballot.hours[trip] = abs(days - np.rint(days)) * F(24)
        ballot.match[trip] = near(paths.off[trip] ** 2, SAME_PLACE) * (F(0.55) + F(0.45) * paths.cos[trip]) ** 2
        ballot.recent[trip] = F(trip < own) / (F(1) + F(2) * abs(days))
        recent = F(0.7) + F(10) / (F(14) + abs(days))
        timely = F(1) + near(hours * hours, F(1.5)) + near(hours * hours, F(0.15))
        same_kind_of_day = weekend(paths.words[BEGAN, trip], lon) == weekend(began, lon)
        ballot.routine[trip] = near(hours * hours, F(1.5)) * (F(0.3) + F(0.7) * F(same_kind_of_day))
        ballot.prior[trip] = timely * recent * (_OWN if trip < own else _OTHERS)
    for trip in range(own):
        back = np.uint64(count + trip)
        ballot.x[back], ballot.y[back], ballot.hours[back] = paths.x[trip], paths.y[trip], ballot.hours[trip]
        ballot.apart[back] = (ballot.x[trip] - origin_x) ** 2 + (ballot.y[trip] - origin_y) ** 2
        ballot.recent[back] = ballot.recent[trip]
        ballot.routine[back] = 0
        ballot.match[back] = near(paths.off[trip] ** 2, SAME_PLACE) * (F(0.55) - F(0.45) * paths.cos[trip]) ** 2
        ballot.prior[back] = _BACKWARDS * (F(0.7) + F(6) / F(own - trip))
    for trip in range(count):
        share = time_share(paths.words, trip, paths.along[trip])
        duration = paths.words[DURATION, trip] / unit_s
        ballot.left[trip] = duration * (1 - share)
        if trip < own:
            ballot.left[count + trip] = duration * share

    listed = count + own
    come = np.sqrt(origin_x**2 + origin_y**2)
    padded = (listed + _LANES - 1) // _LANES * _LANES
    for at in range(listed, padded):
        ballot.x[at] = ballot.y[at] = ballot.prior[at] = ballot.match[at] = 0
        ballot.left[at] = ballot.apart[at] = ballot.hours[at] = ballot.recent[at] = ballot.routine[at] = 0
    for at in range(padded):
        x = ballot.x[at]
        y = ballot.y[at]
        is_own = F(at < own)
        is_back = F((at >= count) & (at < listed))
        direct = np.sqrt((x - origin_x) ** 2 + (y - origin_y) ** 2) + SAME_PLACE
        direct = (direct / (come + np.sqrt(x * x + y * y) + SAME_PLACE)) ** 4 + near(x * x + y * y, F(0.15))
        origins = near(ballot.apart[at], F(2) * SAME_PLACE)
        match = ballot.match[at] = ballot.match[at] * (F(0.25) + origins)
        ballot.prior[at] *= match + F(0.05) * (direct + F(0.1)) * (F(1) + F(3) * origins)
        ballot.score[at] = ballot.prior[at]
        ballot.ends[at] = is_own
        ballot.starts[at] = is_back
        ballot.own_match[at] = match * is_own
        ballot.back_match[at] = match * is_back
        ballot.other_match[at] = match * (F(1) - is_own - is_back)
        ballot.habit[at] = is_own * near(ballot.hours[at] ** 2, F(1)) * (F(0.2) + origins)
        ballot.timetable[at] = (F(1) - is_back) * match * near(ballot.hours[at] ** 2, F(0.15))
        ballot.routine[at] *= is_own * match
        ballot.left[at] = match * log(ballot.left[at] + SOON)
    return padded


@inner
def pick(ballot: Any, listed: int, votes: int) -> None:
    for vote in range(votes):
        best = np.int32(0)
        for at in range(listed):  # positive floats sort as their bits do
            best = max(best, np.int32(F(ballot.score[at]).view(np.int32) & ~_PLACE_BITS | at))
        chosen = ballot.picks[vote] = best & _PLACE_BITS
        x = ballot.x[chosen]
        y = ballot.y[chosen]
        ballot.kept[vote] = ballot.score[chosen] / ballot.prior[chosen]
        ballot.score[chosen] = 0
        ends = starts = own_match = back_match = other_match = habit = timetable = routine = recent = left = F(0)
        for at in range(listed):
            same = same_place(ballot.x[at] - x, ballot.y[at] - y)
            ballot.score[at] *= F(1) - F(0.8) * same
            ends = ends + same * ballot.ends[at]
            starts = starts + same * ballot.starts[at]
            own_match = own_match + same * ballot.own_match[at]
            back_match = back_match + same * ballot.back_match[at]
            other_match = other_match + same * ballot.other_match[at]
            recent = recent + same * ballot.recent[at]
            timetable = timetable + same * ballot.timetable[at]
            routine = routine + same * ballot.routine[at]
            habit = habit + same * ballot.habit[at]
            left = left + same * ballot.left[at]
        for number, tally in enumerate(
            (ends, starts, own_match, back_match, other_match, habit, timetable, routine, recent, left)
        ):
            ballot.tallies[vote, number] = tally
