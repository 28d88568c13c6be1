"""What the network sees of a trip so far and of its votes. Training and serving both come through `describe`.

Nothing in it tells a place, a direction or an hour. Lengths and times are in those of a typical remembered trip.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.paths import PATHS, F, lay_out, nearest, take_others, take_own
from boundfor.models.memory.record import (
    BEGAN,
    DURATION,
    LENGTH,
    PATH,
    POINTS,
    TIMES,
    WORDS,
    Words,
    halves,
    time_share,
)
from boundfor.models.memory.sketch import (
    EIGHTH,
    FIX,
    HALF,
    LAST,
    ORIGIN,
    QUARTER,
    SIXTEENTH,
    SKETCH,
    draw,
    heading,
    norm,
)
from boundfor.models.memory.votes import (
    BALLOT,
    DAY_S,
    SAME_PLACE,
    SOON,
    VOTES,
    enrol,
    log,
    near,
    pick,
    same_place,
    weekend,
)
from boundfor.models.serving import Ints

VOTE_LOGS = 42
VOTE_FEATURES = 57  # the first so many are logarithms
TRIP_LOGS = 42
TRIP_FEATURES = 53
TYPICAL_M = 5000.0
TYPICAL_S = 900.0  # the units when nothing is remembered
_PRIOR_TRIPS = 0.1
OTHERS_WEIGHT = F(0.15)  # what those, and another vehicle's trip, count for in the units
_RECENT = 6  # trips by which to judge how much the vehicle keeps to its habits
TINY = 0.004  # added to a length or a time before its logarithm is taken
_EARLIER = (EIGHTH, HALF, ORIGIN)

QUESTION = np.dtype(
    [
        *((name, "f8") for name in ("lat", "lon", "east_m", "unit_m", "unit_s", "elapsed")),  # as in a sketch
        ("done", "f4"),  # the time so far, in its unit
        ("own", "i4"),  # trips that could vote
        ("others", "i4"),
        ("trip", "f4", TRIP_FEATURES),
        ("votes", "f4", (VOTES, VOTE_FEATURES)),
        ("pools", "f4", (2, VOTES)),  # two weightings of the votes: even, and by score. 0 where there is no vote
        ("ends", "f4", (2, VOTES)),  # x, y
        ("times", "f4", (3, VOTES)),  # logarithms of the time left: as the crow flies, as this trip took, as all did
        ("headings", "f4", (5, 2)),  # from the origin; of late; just now; to where its own trips, and others', ended
    ],
    align=True,
)
SCRATCH = np.dtype(
    [
        *(("sketch", SKETCH), ("all", PATHS), ("picked", PATHS), ("ballot", BALLOT)),
        *(("off", "f4", (3, VOTES)), ("along", "f4", (3, VOTES))),  # of the `_EARLIER` points, from each picked path
        ("means", "f8", (2, 2)),  # of the places that own trips, and others', could vote for
    ],
    align=True,
)


@compiled
def describe(
    questions: Any,
    row: int,
    scratch: Any,
    fixes: bytearray,
    start: int,
    stop: int,
    history_s: int,
    vehicle: int,
    own_words: Words,
    trips: Words,
    keys: Ints,
    slots: Words,
    counts: Ints,
) -> None:
    """Fills in `questions[row]`. The last four arguments are the arrays of the shared memory."""
    question = questions[row]
    work = scratch[0]
    sketch = work.sketch
    paths = work.all
    ballot = work.ballot
    draw(sketch, np.frombuffer(fixes, FIX), start, stop)
    since = sketch.now - history_s
    own = take_own(paths, sketch, own_words, since)
    count = own + take_others(paths, own, sketch, vehicle, since, trips, keys, slots, counts)
    question.lat = sketch.lat
    question.lon = sketch.lon
    question.east_m = sketch.east_m
    question.elapsed = sketch.elapsed
    question.own = own
    question.others = count - own
    _choose_units(question, paths, own, count)
    _set_headings(question, sketch)

    lay_out(paths, count, sketch, question.unit_m)
    nearest(paths, count, F(0), F(0), question.headings[2, 0], question.headings[2, 1], SAME_PLACE**2 / F(2))
    listed = enrol(ballot, paths, own, count, sketch, question.unit_m, question.unit_s)
    votes = min(VOTES, count + own)
    pick(ballot, listed, votes)
    _match_earlier_points(work, question, count, votes)
    _describe_trip(question, work, own, count, listed)
    _describe_votes(question, work, own, count, votes)


@inner
def _choose_units(question: Any, paths: Any, own: int, count: int) -> None:
    weights = F(_PRIOR_TRIPS)
    lengths = F(0)
    durations = F(0)
    for trip in range(count):
        weight = F(1) if trip < own else OTHERS_WEIGHT
        weights += weight
        lengths += weight * log(F(paths.words[LENGTH, trip]) * F(1 / TYPICAL_M))
        durations += weight * log(F(paths.words[DURATION, trip]) * F(1 / TYPICAL_S))
    question.unit_m = TYPICAL_M * math.exp(lengths / weights)
    question.unit_s = TYPICAL_S * math.exp(durations / weights)


@inner
def _set_headings(question: Any, sketch: Any) -> None:
    least_m = TINY * question.unit_m
    for row, point in enumerate((ORIGIN, QUARTER)):
        away = sketch.away[point] + least_m
        question.headings[row, 0] = -sketch.x[point] / away
        question.headings[row, 1] = -sketch.y[point] / away
    question.headings[2, 0], question.headings[2, 1] = heading(sketch, 2 * least_m)


@inner
def _match_earlier_points(work: Any, question: Any, count: int, votes: int) -> None:
    picked = work.picked
    sketch = work.sketch
    unit_m = question.unit_m
    for vote in range(votes):
        trip = np.uint64(work.ballot.picks[vote] % count)
        for word in range(PATH, TIMES):
            picked.words[word, vote] = work.all.words[word, trip]
        picked.x[vote] = work.all.x[trip]
        picked.y[vote] = work.all.y[trip]
        picked.step_x[vote] = work.all.step_x[trip]
        picked.step_y[vote] = work.all.step_y[trip]
    for row, point in enumerate(_EARLIER):
        nearest(picked, votes, F(sketch.x[point] / unit_m), F(sketch.y[point] / unit_m), F(0), F(0), F(0))
        for vote in range(votes):
            work.off[row, vote] = picked.off[vote]
            work.along[row, vote] = picked.along[vote]


@inner
def _describe_votes(question: Any, work: Any, own: int, count: int, votes: int) -> None:
    sketch = work.sketch
    paths = work.all
    ballot = work.ballot
    words = work.all.words
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    come = sketch.length * per_m
    priors = 1e-9
    for vote in range(votes):
        priors += ballot.prior[ballot.picks[vote]]
    for vote in range(votes):
        at = ballot.picks[vote]
        back = at >= count
        trip = at - count * back
        x = ballot.x[at]
        y = ballot.y[at]
        forward = 1 - 2 * back
        along = paths.along[trip]
        length = words[LENGTH, trip] * per_m
        duration = words[DURATION, trip] * per_s
        stretch = length / (POINTS - 1)
        passed = time_share(words, trip, along)
        path_left, left = (along * stretch, passed) if back else (length - along * stretch, 1 - passed)
        lately = forward * (passed - time_share(words, trip, work.along[0, vote])) * duration
        since_half = forward * (passed - time_share(words, trip, work.along[1, vote])) * duration
        point = min(int(along), POINTS - 2)
        stretch_s = (time_share(words, trip, point + 1.0) - time_share(words, trip, point + 0.0)) * duration
        away = norm(x, y)
        age_s = sketch.began - words[BEGAN, trip]
        from_half = norm(x - sketch.x[HALF] * per_m, y - sketch.y[HALF] * per_m)
        from_origin = norm(x - sketch.x[ORIGIN] * per_m, y - sketch.y[ORIGIN] * per_m)
        from_lately = norm(x - sketch.x[EIGHTH] * per_m, y - sketch.y[EIGHTH] * per_m)
        # How far apart the origins were of the trip before that one, and of the trip before this.
        follows = 0 < trip < own and not back
        before = norm(paths.x[trip - 1] - paths.x[own - 1], paths.y[trip - 1] - paths.y[own - 1]) if follows else 9.0
        tallies = ballot.tallies[vote]
        matches = tallies[2] + tallies[3] + tallies[4]
        usual = (tallies[9] + 0.01 * log(F(left * duration + SOON))) / (matches + 0.01)
        row = question.votes[vote]
        ahead = question.headings
        # How far the vehicle is, and was, from that trip's path; and where the place lies.
        n = put(row, 0, TINY, (paths.off[trip], work.off[0, vote], work.off[1, vote], work.off[2, vote]))
        n = put(row, n, 2 * TINY, (math.sqrt(ballot.apart[at] + 0.0), away, from_origin, length, duration))
        # How that trip went on from here, and how it had come.
        n = put(row, n, 0.03, (path_left, length - path_left, left * duration, (1 - left) * duration))
        n = put(row, n, 0.01, (max(lately, 0.0), max(since_half, 0.0), (stretch + 1e-4) / (stretch_s + 1e-4)))
        # The support for the place, and how alike the two trips' times are.
        n = put(row, n, 0.3, (tallies[0], tallies[1]))
        n = put(
            row,
            n,
            0.03,
            (tallies[2], tallies[3], tallies[4], tallies[5], tallies[6], tallies[7], tallies[8], ballot.kept[vote]),
        )
        n = put(row, n, 1e-3, (ballot.prior[at],))
        n = put(
            row, n, 0.1, (ballot.hours[at] + 0.0, abs(age_s) / DAY_S, own - trip + 0.0 if trip < own else 20.0, before)
        )
        # How far the place is from where the last two trips began, and from where the one before last ended.
        for place in (count + own - 1, count + own - 2, own - 2):
            known = own > 1 or (own == 1 and place == count)
            n = put(row, n, 0.03, (norm(x - ballot.x[place], y - ballot.y[place]) if known else 1.0,))
        for whose in range(2):
            n = put(row, n, 0.05, (norm(x - work.means[whose, 0], y - work.means[whose, 1]),))
        n = put(row, n, 0.01, (ballot.hours[at],))
        # The detours that going there would mean.
        n = put(row, n, -0.98, ((sketch.away[ORIGIN] * per_m + away + 0.02) / (from_origin + 0.02),))
        n = put(row, n, -0.98, ((sketch.away[HALF] * per_m + away + 0.02) / (from_half + 0.02),))
        n = put(row, n, -0.98, ((sketch.away[EIGHTH] * per_m + away + 0.02) / (from_lately + 0.02),))
        n = put(row, n, 0.05, (path_left / (away + 0.02), abs(length - path_left - come) / (come + 0.05)))
        # The rest are not logarithms.
        same_kind_of_day = weekend(sketch.began, sketch.lon) == weekend(words[BEGAN, trip], sketch.lon)
        same_weekday = (age_s + DAY_S // 2) // DAY_S % 7 == 0
        n = put(row, n, 0.0, (back, trip >= own, back and trip == own - 1, same_kind_of_day, same_weekday))
        for way in range(3):
            n = put(row, n, 0.0, ((x * ahead[way, 0] + y * ahead[way, 1]) / (away + TINY),))
        n = put(row, n, 0.0, (paths.cos[trip] * F(forward), ballot.match[at], near(F(away * away), SAME_PLACE)))
        n = put(row, n, 0.0, (left, usual, (from_lately - away) / (sketch.away[EIGHTH] * per_m + TINY)))
        put(row, n, 0.0, (since_half < 0,))
        question.ends[0, vote] = x
        question.ends[1, vote] = y
        question.pools[0, vote] = 1 / VOTES
        question.pools[1, vote] = ballot.prior[at] / priors
        question.times[0, vote] = log(F(1.3 * away + SOON))
        question.times[1, vote] = log(F(left * duration + SOON))
        question.times[2, vote] = usual
    for vote in range(votes):
        take_logs(question.votes[vote], VOTE_LOGS)
    question.votes[votes:] = question.ends[:, votes:] = question.pools[:, votes:] = question.times[:, votes:] = 0


@inner
def put(features: Any, first: int, added: float, values: tuple[Any, ...]) -> int:
    """Writes values of one type, each with so much added. Returns the place after them."""
    for number, value in enumerate(values):
        features[np.uint64(first + number)] = value + added
    return first + len(values)


@inner
def take_logs(features: Any, count: int) -> None:
    for number in range(count):
        features[number] = log(features[number])


@inner
def _describe_trip(question: Any, work: Any, own: int, count: int, listed: int) -> None:
    sketch = work.sketch
    paths = work.all
    ballot = work.ballot
    per_m = 1 / question.unit_m
    per_s = 1 / question.unit_s
    elapsed = sketch.elapsed * per_s
    length = sketch.length * per_m
    pace = per_m / per_s
    speed = (length + TINY) / (elapsed + TINY)

    # What became of the remembered trips that lasted as long as this one has, at about its speed.
    alike = F(0.1)
    longer = F(0)
    spans = F(0)
    durations = F(0)
    spread = F(0.3)
    loops = F(0)
    starts = finishes = F(0)  # the shares of their time that trips spend on their first and last two stretches
    for trip in range(count):
        weight = F(1) if trip < own else OTHERS_WEIGHT
        starts += weight * halves(paths.words[TIMES + 1, trip])[0] * F(2.0**-15)
        finishes += weight * (F(1) - halves(paths.words[WORDS - 2, trip])[1] * F(2.0**-15))
        its_length = F(paths.words[LENGTH, trip]) * F(per_m)
        duration = F(paths.words[DURATION, trip]) * F(per_s)
        span = np.sqrt((ballot.x[trip] - paths.x[trip]) ** 2 + (ballot.y[trip] - paths.y[trip]) ** 2)
        spread += weight * log(its_length) ** 2
        loops += weight * span / its_length
        weight *= F(duration > F(elapsed))
        longer += weight
        weight *= near(log(its_length / (duration * F(speed))) ** 2, F(0.4))
        alike = alike + weight
        spans = spans + weight * log(span + F(0.05))
        durations += weight * log(abs(duration - F(elapsed)) + SOON)
    trips = own + OTHERS_WEIGHT * (count - own) + 0.3

    own_match = back_match = other_match = habit = timetable = ended_here = began_here = F(0)
    for at in range(listed):
        own_match = own_match + ballot.own_match[at]
        back_match = back_match + ballot.back_match[at]
        other_match = other_match + ballot.other_match[at]
        habit = habit + ballot.habit[at]
        timetable += ballot.timetable[at]
        ended_here += same_place(ballot.x[at], ballot.y[at]) * (ballot.ends[at] + ballot.starts[at])
        began_here += same_place(np.sqrt(ballot.apart[at]), F(0)) * (ballot.ends[at] + ballot.starts[at])

    # How many of its latest trips went to a place where it had been, and along a route that it had taken.
    returns = repeats = 0.0
    for latest in range(max(own - _RECENT, 1), own):
        places = routes = F(0)
        for trip in range(latest):
            same = same_place(ballot.x[trip] - ballot.x[latest], ballot.y[trip] - ballot.y[latest])
            places += same + same_place(paths.x[trip] - ballot.x[latest], paths.y[trip] - ballot.y[latest])
            routes += same * same_place(paths.x[trip] - paths.x[latest], paths.y[trip] - paths.y[latest])
        returns += float(places / (places + 0.5))
        repeats += float(routes / (routes + 0.5))
    judged = min(max(own - 1, 0), _RECENT) + 1

    question.done = elapsed
    row = question.trip
    ahead = question.headings
    away = sketch.away[ORIGIN] * per_m
    reach = sketch.reach * per_m
    n = put(row, 0, TINY, (elapsed, length, away, reach))
    for point in (LAST, LAST + 1, SIXTEENTH, EIGHTH, QUARTER, HALF):
        n = put(row, n, 0.05, (_speed(sketch, 0, point) * pace,))
    for later, earlier in ((SIXTEENTH, EIGHTH), (EIGHTH, QUARTER), (QUARTER, HALF), (ORIGIN - 1, ORIGIN)):
        n = put(row, n, 0.05, (_speed(sketch, later, earlier) * pace,))
    n = put(row, n, 0.02, (speed, _fastest(sketch) * pace, sketch.gap * per_s))
    n = put(row, n, -0.97, ((length + 0.02) / (away + 0.02), (reach + 0.02) / (away + 0.02)))
    n = put(row, n, 0.5, (own, count - own))
    n = put(row, n, 0.0, (alike / trips, (longer + 0.1) / trips, spread / trips))
    n = put(row, n, 0.03, (own_match, back_match, other_match, habit))
    n = put(row, n, 0.3, (ended_here, began_here))
    n = put(row, n, 0.03, (timetable,))
    n = put(row, n, 0.0, ((starts + 0.03) / trips, (finishes + 0.03) / trips))
    n = put(row, n, 0.05, _sum_up(question, work, 0, listed))
    n = put(row, n, 0.05, _sum_up(question, work, 1, listed))
    # The trip before: how long ago and how far from this origin it ended, and its length.
    if own:
        rested_s = max(sketch.began - paths.words[BEGAN, own - 1] - paths.words[DURATION, own - 1], 0)
        before = (
            rested_s * per_s + 0.1,
            math.sqrt(ballot.apart[count + own - 1] + 0.0),
            paths.words[LENGTH, own - 1] * per_m,
        )
    n = put(row, n, 0.02, before if own else (1.0, 1.0, 1.0))
    # The rest are not logarithms.
    n = put(row, n, 0.0, (spans / alike, durations / alike))
    n = put(row, n, 0.0, ((loops + 0.2) / trips, (returns + 0.5) / judged, (repeats + 0.3) / judged))
    for one, other in ((0, 1), (0, 2), (1, 2)):
        n = put(row, n, 0.0, (ahead[one, 0] * ahead[other, 0] + ahead[one, 1] * ahead[other, 1],))
    put(row, n, 0.0, (own > 0, count > 0, sketch.elapsed == 0))
    take_logs(question.trip, TRIP_LOGS)


@inner
def _sum_up(question: Any, work: Any, whose: int, listed: int) -> tuple[Any, Any, Any]:
    """Finds the mean, by score, of all the places of own trips (0) or of others' (1), picked or not.

    Returns how far off it is, the places' mean distance, and how much that exceeds it, which measures their scatter.
    """
    ballot = work.ballot
    others = F(whose)
    total = F(0.01)
    x = F(0)
    y = F(0)
    away = F(0)
    for at in range(listed):
        weight = ballot.prior[at] * abs(ballot.ends[at] + ballot.starts[at] - others)
        total = total + weight
        x = x + weight * ballot.x[at]
        y = y + weight * ballot.y[at]
        away += weight * np.sqrt(ballot.x[at] ** 2 + ballot.y[at] ** 2)
    work.means[whose, 0] = x / total
    work.means[whose, 1] = y / total
    question.headings[3 + whose, 0] = x / (away + 1e-4)
    question.headings[3 + whose, 1] = y / (away + 1e-4)
    return norm(x, y) / total, np.float64(away / total), max(np.float64(away) - norm(x, y), 0.0) / total


@inner
def _speed(sketch: Any, later: int, earlier: int) -> float:
    moved = norm(sketch.x[later] - sketch.x[earlier], sketch.y[later] - sketch.y[earlier])
    return float(moved / max(sketch.ago[earlier] - sketch.ago[later], 1))


@inner
def _fastest(sketch: Any) -> float:
    fastest = _speed(sketch, 0, EIGHTH)
    for point in range(EIGHTH, ORIGIN):
        fastest = max(fastest, _speed(sketch, point, point + 1))
    return fastest
