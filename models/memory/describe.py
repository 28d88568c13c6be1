"""From a trip's fixes and the two memories to a question. Training and serving both come through `describe`."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, log
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.describe_trip import describe_trip
from boundfor.models.memory.describe_votes import describe_votes
from boundfor.models.memory.features import OTHERS_WEIGHT, TINY
from boundfor.models.memory.labels import compare_labels, judge_labels, take_labelled
from boundfor.models.memory.paths import lay_out, nearest, take_others, take_own
from boundfor.models.memory.question import NOW, OF_LATE, SINCE_ORIGIN, X, Y
from boundfor.models.memory.record import DURATION, LENGTH, PATH, TIMES, Words
from boundfor.models.memory.sketch import EIGHTH, FIX, HALF, ORIGIN, QUARTER, draw, heading
from boundfor.models.memory.votes import SAME_PLACE, VOTES, enrol, favour_labelled, pick
from boundfor.models.serving import Ints

# The units when nothing is remembered, and how many trips they count for when something is.
TYPICAL_M = 5000.0
TYPICAL_S = 900.0
_PRIOR_TRIPS = 0.1
_WRONG_WAY_COST = SAME_PLACE**2 / f32(2)  # a squared distance


@compiled
def describe(
    questions: Any,
    row: int,
    scratch: Any,
    fixes: bytearray,
    start: int,
    stop: int,
    labels: Words,
    with_votes: bool,
    history_s: int,
    vehicle: int,
    own_words: Words,
    trips: Words,
    keys: Ints,
    slots: Words,
    counts: Ints,
    place_of: Words,
    places: Any,
) -> None:
    """Fills in `questions[row]`. The last six arguments are the arrays of the shared memory.

    Without votes it is only of use to `told.describe_told`, which picks its own.
    Here and in all that it calls, `count` trips could vote, of which the first `own` are the vehicle's.
    """
    question = questions[row]
    work = scratch[0]
    sketch = work.sketch
    paths = work.paths

    # 1. Sketch the trip so far, and fetch the remembered trips to compare it with.
    draw(sketch, np.frombuffer(fixes, FIX), start, stop)
    since = sketch.now - history_s
    own = take_own(paths, sketch, own_words, since)
    count = own + take_others(paths, own, sketch, vehicle, since, trips, keys, slots, counts, place_of, places)
    question.lat = sketch.lat
    question.lon = sketch.lon
    question.east_m = sketch.east_m
    question.elapsed = sketch.elapsed
    _choose_units(question, paths, own, count)
    _set_headings(question, sketch)

    # 2. Add those that share a label with it, if that label says where trips end.
    label_count = judge_labels(
        work, labels, own, question.unit_m, vehicle, since, trips, keys, slots, counts, place_of, places
    )
    count += take_labelled(work, own, count, trips)
    compare_labels(work.labelling, paths, label_count, count)
    question.own = own
    question.others = count - own

    # 3. Find where each passed the vehicle, and write the features of them all.
    lay_out(paths, count, sketch, question.unit_m)
    nearest(paths, count, f32(0), f32(0), question.headings[NOW, X], question.headings[NOW, Y], _WRONG_WAY_COST)
    listed = enrol(work.ballot, paths, own, count, sketch, question.unit_m, question.unit_s)
    describe_trip(question, work, own, count, listed)

    # 4. Pick those that vote, and write their features.
    if with_votes:
        favour_labelled(work.ballot, work.labelling, count, listed)
        votes = min(VOTES, count + own)
        pick(work.ballot, listed, votes)
        _match_earlier_points(work, question.unit_m, count, votes)
        describe_votes(question, work, own, count, votes)


@inner
def _choose_units(question: Any, paths: Any, own: int, count: int) -> None:
    """Sets the units to the geometric means of the remembered trips' lengths and durations."""
    weights = f32(_PRIOR_TRIPS)
    lengths = f32(0)
    durations = f32(0)
    for trip in range(count):
        weight = f32(1) if trip < own else OTHERS_WEIGHT
        weights += weight
        lengths += weight * log(f32(paths.words[LENGTH, trip]) * f32(1 / TYPICAL_M))
        durations += weight * log(f32(paths.words[DURATION, trip]) * f32(1 / TYPICAL_S))
    question.unit_m = TYPICAL_M * math.exp(lengths / weights)
    question.unit_s = TYPICAL_S * math.exp(durations / weights)


@inner
def _set_headings(question: Any, sketch: Any) -> None:
    """Sets the vehicle's three headings. Each is shorter than 1 if the vehicle has hardly moved."""
    least_m = TINY * question.unit_m
    for row, point in ((SINCE_ORIGIN, ORIGIN), (OF_LATE, QUARTER)):
        away = sketch.away[point] + least_m
        question.headings[row, X] = -sketch.x[point] / away
        question.headings[row, Y] = -sketch.y[point] / away
    question.headings[NOW, X], question.headings[NOW, Y] = heading(sketch, 2 * least_m)


@inner
def _match_earlier_points(work: Any, unit_m: float, count: int, votes: int) -> None:
    """Finds where each vote's path came nearest to three earlier positions of the vehicle."""
    paths = work.paths
    picked = work.picked
    sketch = work.sketch
    for vote in range(votes):
        trip = np.uint64(work.ballot.picks[vote] % count)
        for word in range(PATH, TIMES):
            picked.words[word, vote] = paths.words[word, trip]
        picked.x[vote] = paths.x[trip]
        picked.y[vote] = paths.y[trip]
        picked.step_x[vote] = paths.step_x[trip]
        picked.step_y[vote] = paths.step_y[trip]
    for passing, point in ((work.lately, EIGHTH), (work.halfway, HALF), (work.at_origin, ORIGIN)):
        nearest(picked, votes, f32(sketch.x[point] / unit_m), f32(sketch.y[point] / unit_m), f32(0), f32(0), f32(0))
        for vote in range(votes):
            passing.off[vote] = picked.off[vote]
            passing.along[vote] = picked.along[vote]
