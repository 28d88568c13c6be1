"""Which remembered trips vote, and for where.

Each of the vehicle's own trips could vote for its end and, driven backwards, for its start; each of the others for its
end. These are the entries of a ballot. A fixed rule scores them all, and the best are picked one by one. A pick stands
for every trip that ended at that place, and lowers their scores, so that the votes cover many places.

Lengths are in the unit of the vehicle's typical trip, and times in that trip's duration.
"""

from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log, near
from boundfor.models.compiling.compiled import inner
from boundfor.models.forecast.frames import SOON as SOON
from boundfor.models.memory.labels import BEST, leading_label
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.models.memory.paths import MAX_PATHS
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
SAME_PLACE = f32(0.05)
DAY_S = 86_400
_LANES = 16  # the ballot is padded to a multiple of this, so that loops over it need no scalar tail
_MAX_ENTRIES = MAX_PATHS + MAX_TRIPS + _LANES
_ENTRY_BITS = 511  # the low bits of a score make way for its entry's number

# The fixed rule's weights for each kind of entry.
_OWN = f32(1)
_BACKWARDS = f32(0.5)
_OTHERS = f32(0.4)
# Hours between two times of day, at which they are half alike.
_SAME_RUN_H = f32(0.15)
_SAME_HABIT_H = f32(1)
_SAME_ROUTINE_H = f32(1.5)
_ARRIVING = f32(0.15)  # a place so near is half likely, whatever the detour
# What an entry gains from labels that it shares, if they always agree: a score, and so many times its prior.
_LABEL_SCORE = f32(0.3)
_LABEL_GAIN = f32(2)
_CHANCE_AGREEMENT = f32(0.15)  # up to which it gains nothing
_PICK_PENALTY = f32(0.8)  # the share of its score that an entry loses when its place is picked

# What an entry adds to the place that it is for.
_TALLIED = (
    "ends",  # 1 for the end of an own trip
    "starts",  # 1 for the start of one
    "own_match",  # its `match`, under whichever of these three kinds it is
    "back_match",
    "other_match",
    "habit",  # an own trip from this origin at this time of day
    "timetable",  # anyone's trip along this path, to within minutes of this time of day
    "routine",  # an own trip along this path, at this time of this kind of day
    "recent",  # an own trip of the last day or so
    "time_left",  # the logarithm of its time to go, times its `match`
)
TALLY = np.dtype([(name, "f4") for name in _TALLIED])
BALLOT = np.dtype(
    [
        ("x", "f4", _MAX_ENTRIES),  # the place
        ("y", "f4", _MAX_ENTRIES),
        ("score", "f4", _MAX_ENTRIES),
        ("prior", "f4", _MAX_ENTRIES),  # the score before labels and picks
        ("favoured", "f4", _MAX_ENTRIES),  # and after labels
        ("match", "f4", _MAX_ENTRIES),  # how well its path, direction and origin fit this trip
        ("hours", "f4", _MAX_ENTRIES),  # between the times of day at which it and this trip began
        ("origins_squared", "f4", _MAX_ENTRIES),  # the squared distance between their origins
        *((name, "f4", _MAX_ENTRIES) for name in _TALLIED),
        ("picks", "i4", VOTES),  # each vote's entry
        ("tallies", TALLY, VOTES),  # sums over the entries at its place
        ("kept", "f4", VOTES),  # the share of its score that earlier picks had left it
    ],
    align=True,
)


@inner
def same_place(x: f32, y: f32) -> f32:
    """How far two places count as one: 1 at no offset, and 0 from twice `SAME_PLACE`."""
    inside = max(f32(1) - (x * x + y * y) * f32(0.25 / SAME_PLACE**2), f32(0))
    return inside * inside


@inner
def weekend(seconds: int, lon: int) -> bool:
    """Whether it is Saturday or Sunday by the sun, since the time zone is not known."""
    weeks_at_epoch = f32((EPOCH_S / DAY_S + 3) / 7 % 1)  # from a Monday: 1970 began on a Thursday
    weeks = f32(seconds) * f32(1 / (7 * DAY_S)) + f32(lon) * f32(2.0**-32 / 7) + weeks_at_epoch
    return bool(weeks - np.floor(weeks) >= f32(5 / 7))


@inner
def enrol(ballot: Any, paths: Any, own: int, count: int, sketch: Any, unit_m: float, unit_s: float) -> int:
    """Lists and scores the `count` ends, and then the `own` starts. Returns the ballot's length, padding included."""
    origin_x = f32(sketch.x[ORIGIN] / unit_m)
    origin_y = f32(sketch.y[ORIGIN] / unit_m)
    _list_ends(ballot, paths, own, count, sketch, origin_x, origin_y, unit_m)
    _list_starts(ballot, paths, own, count, origin_x, origin_y)
    _list_times_left(ballot, paths, own, count, unit_s)
    padded = _pad(ballot, count + own)
    _score(ballot, own, count, padded, origin_x, origin_y)
    return padded


@inner
def _list_ends(
    ballot: Any, paths: Any, own: int, count: int, sketch: Any, origin_x: f32, origin_y: f32, unit_m: float
) -> None:
    """Lists each trip's end, with a prior for when it was. It also scales `paths.cos` to a true cosine."""
    east = f32(sketch.east_m / unit_m)
    north = f32(METRES_PER_ANGLE / unit_m)
    lat = sketch.lat  # read once, or the loop would not compile to SIMD
    lon = sketch.lon
    began = sketch.began
    for trip in range(count):
        ballot.x[trip] = f32(np.int32(paths.words[END_LON, trip] - lon)) * east
        ballot.y[trip] = f32(np.int32(paths.words[END_LAT, trip] - lat)) * north
        ballot.origins_squared[trip] = (paths.x[trip] - origin_x) ** 2 + (paths.y[trip] - origin_y) ** 2
        paths.cos[trip] *= f32(unit_m * (POINTS - 1)) / f32(paths.words[LENGTH, trip])
        days = f32(np.int32(began - paths.words[BEGAN, trip])) * f32(1 / DAY_S)
        hours = abs(days - np.rint(days)) * f32(24)
        ballot.hours[trip] = hours
        ballot.match[trip] = _path_match(paths.off[trip], paths.cos[trip])
        ballot.recent[trip] = f32(trip < own) / (f32(1) + f32(2) * abs(days))
        recency = f32(0.7) + f32(10) / (f32(14) + abs(days))
        timeliness = f32(1) + near(hours * hours, _SAME_ROUTINE_H) + near(hours * hours, _SAME_RUN_H)
        same_kind_of_day = weekend(paths.words[BEGAN, trip], lon) == weekend(began, lon)
        ballot.routine[trip] = near(hours * hours, _SAME_ROUTINE_H) * (f32(0.3) + f32(0.7) * f32(same_kind_of_day))
        ballot.prior[trip] = timeliness * recency * (_OWN if trip < own else _OTHERS)


@inner
def _path_match(off: f32, cos: f32) -> f32:
    """1 for a path that runs through the vehicle along its heading, and next to 0 for one far off or against it."""
    return near(off**2, SAME_PLACE) * (f32(0.55) + f32(0.45) * cos) ** 2


@inner
def _list_starts(ballot: Any, paths: Any, own: int, count: int, origin_x: f32, origin_y: f32) -> None:
    """Lists each own trip again, driven backwards, with a prior for how few trips ago it was."""
    for trip in range(own):
        entry = np.uint64(count + trip)
        ballot.x[entry] = paths.x[trip]
        ballot.y[entry] = paths.y[trip]
        ballot.hours[entry] = ballot.hours[trip]
        ballot.origins_squared[entry] = (ballot.x[trip] - origin_x) ** 2 + (ballot.y[trip] - origin_y) ** 2
        ballot.recent[entry] = ballot.recent[trip]
        ballot.routine[entry] = 0
        ballot.match[entry] = _path_match(paths.off[trip], -paths.cos[trip])
        ballot.prior[entry] = _BACKWARDS * (f32(0.7) + f32(6) / f32(own - trip))


@inner
def _list_times_left(ballot: Any, paths: Any, own: int, count: int, unit_s: float) -> None:
    for trip in range(count):
        passed = time_share(paths.words, trip, paths.along[trip])
        duration = paths.words[DURATION, trip] / unit_s
        ballot.time_left[trip] = duration * (1 - passed)
        if trip < own:
            ballot.time_left[count + trip] = duration * passed


@inner
def _pad(ballot: Any, listed: int) -> int:
    """Adds entries that count for nothing, up to a multiple of `_LANES`. Returns the new length."""
    padded = (listed + _LANES - 1) // _LANES * _LANES
    for entry in range(listed, padded):
        ballot.x[entry] = 0
        ballot.y[entry] = 0
        ballot.prior[entry] = 0
        ballot.match[entry] = 0
        ballot.time_left[entry] = 0
        ballot.origins_squared[entry] = 0
        ballot.hours[entry] = 0
        ballot.recent[entry] = 0
        ballot.routine[entry] = 0
    return padded


@inner
def _score(ballot: Any, own: int, count: int, padded: int, origin_x: f32, origin_y: f32) -> None:
    """Scores each entry by its path, its origin and the detour that it would mean, and sets what it adds to tallies."""
    listed = count + own
    covered = np.sqrt(origin_x**2 + origin_y**2)
    for entry in range(padded):
        x = ballot.x[entry]
        y = ballot.y[entry]
        is_own = f32(entry < own)
        is_backwards = f32((entry >= count) & (entry < listed))
        direct = np.sqrt((x - origin_x) ** 2 + (y - origin_y) ** 2) + SAME_PLACE
        on_the_way = (direct / (covered + np.sqrt(x * x + y * y) + SAME_PLACE)) ** 4 + near(x * x + y * y, _ARRIVING)
        same_origin = near(ballot.origins_squared[entry], f32(2) * SAME_PLACE)
        match = ballot.match[entry] * (f32(0.25) + same_origin)
        ballot.match[entry] = match
        ballot.prior[entry] *= match + f32(0.05) * (on_the_way + f32(0.1)) * (f32(1) + f32(3) * same_origin)
        ballot.ends[entry] = is_own
        ballot.starts[entry] = is_backwards
        ballot.own_match[entry] = match * is_own
        ballot.back_match[entry] = match * is_backwards
        ballot.other_match[entry] = match * (f32(1) - is_own - is_backwards)
        ballot.habit[entry] = is_own * near(ballot.hours[entry] ** 2, _SAME_HABIT_H) * (f32(0.2) + same_origin)
        ballot.timetable[entry] = (f32(1) - is_backwards) * match * near(ballot.hours[entry] ** 2, _SAME_RUN_H)
        ballot.routine[entry] *= is_own * match
        ballot.time_left[entry] = match * log(ballot.time_left[entry] + SOON)


@inner
def favour_labelled(ballot: Any, labelling: Any, count: int, listed: int) -> None:
    """Sets each entry's score to its prior, and to more for the end of a trip with labels like this one's."""
    worth = max(leading_label(labelling, BEST).agreement - _CHANCE_AGREEMENT, f32(0))
    for entry in range(listed):
        ballot.favoured[entry] = ballot.prior[entry]
    for trip in range(count):
        ballot.favoured[trip] += worth * labelling.likeness[trip] * (_LABEL_SCORE + _LABEL_GAIN * ballot.prior[trip])
    for entry in range(listed):
        ballot.score[entry] = ballot.favoured[entry]


@inner
def pick(ballot: Any, listed: int, votes: int) -> None:
    """Picks so many entries, best first, and fills in their `picks`, `kept` and `tallies`."""
    for vote in range(votes):
        best = np.int32(0)
        for entry in range(listed):  # positive floats sort as their bits do
            score_bits = f32(ballot.score[entry]).view(np.int32)
            best = max(best, np.int32(score_bits & ~_ENTRY_BITS | entry))
        chosen = best & _ENTRY_BITS
        ballot.picks[vote] = chosen
        ballot.kept[vote] = ballot.score[chosen] / ballot.favoured[chosen]
        ballot.score[chosen] = 0
        _tally_place(ballot, listed, vote, ballot.x[chosen], ballot.y[chosen])


@inner
def _tally_place(ballot: Any, listed: int, vote: int, x: f32, y: f32) -> None:
    """Sums up the entries at a vote's place, and lowers their scores. The sums are locals, to stay in registers."""
    ends = starts = own_match = back_match = other_match = habit = timetable = routine = recent = time_left = f32(0)
    for entry in range(listed):
        same = same_place(ballot.x[entry] - x, ballot.y[entry] - y)
        ballot.score[entry] *= f32(1) - _PICK_PENALTY * same
        ends += same * ballot.ends[entry]
        starts += same * ballot.starts[entry]
        own_match += same * ballot.own_match[entry]
        back_match += same * ballot.back_match[entry]
        other_match += same * ballot.other_match[entry]
        recent += same * ballot.recent[entry]
        timetable += same * ballot.timetable[entry]
        routine += same * ballot.routine[entry]
        habit += same * ballot.habit[entry]
        time_left += same * ballot.time_left[entry]
    tally = ballot.tallies[vote]
    tally.ends = ends
    tally.starts = starts
    tally.own_match = own_match
    tally.back_match = back_match
    tally.other_match = other_match
    tally.habit = habit
    tally.timetable = timetable
    tally.routine = routine
    tally.recent = recent
    tally.time_left = time_left
