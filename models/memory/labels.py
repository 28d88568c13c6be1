"""Finds the remembered trips that share a label with this one, and judges how much each label says.

A label is a field of a trip's `meta` with its value, or its trip id. It is worth as much as the latest trips that had
it agree on where they ended. So a route counts, and a battery level does not, with no setting and no state.
Unless the best label is convincing, the trip is answered as if it had none.
"""

from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, near
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory import index
from boundfor.models.memory.paths import LABELLED, MAX_PATHS, copy_shared, is_vehicles, take_latest
from boundfor.models.memory.record import END_LAT, END_LON, LABELS, LAT, LON, MAX_LABELS, METRES_PER_ANGLE, Words
from boundfor.models.serving import Ints

_LEADING = 2  # labels, whose trips are fetched
_OTHERS_SAMPLE = LABELLED // _LEADING  # the latest trips with a label, by which it is judged
_OWN_SAMPLE = 6
_AGREEING = f32(0.1)  # two ends so far apart half agree
_UNTRIED_AGREEMENT = f32(0.25)  # what is assumed of a label that only one trip has had
_UNTRIED_PAIRS = f32(2)
_LEAST_AGREEMENT = f32(0.2)  # of a label whose trips are fetched
# A label is convincing if its agreement, plus a part of the share of its trips that began here, comes to so much.
_CONVINCING = f32(0.42)
_SAME_ORIGIN_PART = f32(0.3)
_UNSEEN_TRIPS = f32(0.5)  # in the whole of that share
_LEAST_WEIGHT = f32(0.15)  # a direction says nothing alone, and still tells a route's trips apart
BEST, SECOND = range(_LEADING)
NO_LABEL = MAX_LABELS  # the number of one that no trip has

_LABEL = np.dtype(
    [
        ("digest", "i4"),
        ("trips", "i4"),  # in its sample
        ("agreement", "f4"),  # the share of their pairs that ended together
        ("same_origins", "f4"),  # how many of them began where this trip did
        ("others", "i4"),  # those of them that are other vehicles', and their slots in the shared memory
        ("slots", "i4", _OTHERS_SAMPLE),
    ]
)
# Sums over the trips that could vote: see `describe_labels`.
_TOTALS = np.dtype([(name, "f4") for name in ("best", "second", "labelled", "labelled_match")])
LABELLING = np.dtype(
    [
        ("labels", _LABEL, MAX_LABELS + 1),
        ("leading", "i4", _LEADING),  # the numbers of the labels with the most agreement
        ("x", "f4", _OWN_SAMPLE + _OTHERS_SAMPLE),  # the ends of one label's sample
        ("y", "f4", _OWN_SAMPLE + _OTHERS_SAMPLE),
        ("has", "f4", MAX_PATHS),  # 1 for each trip that has one label
        ("has_leading", "f4", (_LEADING, MAX_PATHS)),  # and that has each leading one
        ("likeness", "f4", MAX_PATHS),  # the share of this trip's labels that it has, by their weights, squared
        ("totals", _TOTALS),
    ],
    align=True,
)


@inner
def judge_labels(
    work: Any,
    digests: Words,
    own: int,
    unit_m: float,
    vehicle: int,
    since: int,
    trips: Words,
    keys: Ints,
    slots: Words,
    counts: Ints,
    place_of: Words,
    places: Any,
) -> int:
    """Fills in each label's sample and agreement, and which labels lead. `work.picked` serves for the searches.

    Returns how many labels count: all of them, or none.
    """
    labelling = work.labelling
    before = work.sketch.before
    fetched = work.picked
    for number in range(len(digests)):
        fetched.search.keys[number] = index.label_posting(digests[number], before)
    index.seek(keys, counts, fetched.search, len(digests))

    labelling.leading[:] = NO_LABEL
    for number in range(len(digests)):
        label = labelling.labels[number]
        label.digest = digests[number]
        cursors = index.open_cursors(keys, counts, fetched.search, number, number + 1)
        found = take_latest(fetched, 0, _OTHERS_SAMPLE, cursors, since, before, trips, keys, slots, place_of, places)
        label.others = 0
        for trip in range(found):
            label.slots[label.others] = fetched.slots[trip]
            label.others += not is_vehicles(trips, fetched.slots[trip], vehicle)
        _take_sample(work, label, own, unit_m, trips)
        label.agreement = _agreement(labelling, label.trips)
        _rank(labelling, number)

    best = leading_label(labelling, BEST)
    if best.agreement + _SAME_ORIGIN_PART * best.same_origins / (best.trips + _UNSEEN_TRIPS) >= _CONVINCING:
        return len(digests)
    labelling.leading[:] = NO_LABEL
    return 0


@inner
def _take_sample(work: Any, label: Any, own: int, unit_m: float, trips: Words) -> None:
    """Lists where the latest trips with a label ended, other vehicles' and the vehicle's own, and counts them."""
    labelling = work.labelling
    words = work.paths.words
    label.trips = 0
    label.same_origins = 0
    for trip in range(label.others):
        its = trips[label.slots[trip]]
        _add_to_sample(work, label, its[LAT], its[LON], its[END_LAT], its[END_LON], unit_m)
    _mark(labelling.has, work.paths, own, label.digest)
    for trip in range(own - 1, -1, -1):
        if labelling.has[trip] and label.trips < label.others + _OWN_SAMPLE:
            its = words[:, trip]
            _add_to_sample(work, label, its[LAT], its[LON], its[END_LAT], its[END_LON], unit_m)


@inner
def _add_to_sample(work: Any, label: Any, lat: int, lon: int, end_lat: int, end_lon: int, unit_m: float) -> None:
    sketch = work.sketch
    east = sketch.east_m / unit_m
    north = METRES_PER_ANGLE / unit_m
    work.labelling.x[label.trips] = np.int32(end_lon - sketch.lon) * east
    work.labelling.y[label.trips] = np.int32(end_lat - sketch.lat) * north
    origin_x = np.int32(lon - sketch.origin_lon) * east
    origin_y = np.int32(lat - sketch.origin_lat) * north
    label.same_origins += near(f32(origin_x * origin_x + origin_y * origin_y), _AGREEING)
    label.trips += 1


@inner
def _mark(has: Any, paths: Any, count: int, digest: int) -> None:
    """Sets 1 for each of the first `count` trips that has a label, and 0 for the others."""
    for trip in range(count):
        has[trip] = 0
    for word in range(LABELS, paths.label_stop):
        for trip in range(count):
            has[trip] = max(has[trip], f32(paths.words[np.uint64(word), trip] == digest))


@inner
def _agreement(labelling: Any, count: int) -> f32:
    """The share of pairs, among so many listed ends, that lie together. It is 0 if there is no end."""
    if not count:
        return f32(0)
    together = -f32(count)  # each end is also paired with itself
    for one in range(count):
        for other in range(count):
            squared = (labelling.x[one] - labelling.x[other]) ** 2 + (labelling.y[one] - labelling.y[other]) ** 2
            together += near(squared, _AGREEING)
    return f32((together + _UNTRIED_AGREEMENT * _UNTRIED_PAIRS) / (f32(count * (count - 1)) + _UNTRIED_PAIRS))


@inner
def _rank(labelling: Any, number: int) -> None:
    """Puts a label among the leading ones, if it has more agreement than they."""
    leading = labelling.leading
    agreement = labelling.labels[number].agreement
    if agreement > labelling.labels[leading[BEST]].agreement:
        leading[SECOND] = leading[BEST]
        leading[BEST] = number
    elif agreement > labelling.labels[leading[SECOND]].agreement:
        leading[SECOND] = number


@inner
def take_labelled(work: Any, own: int, count: int, trips: Words) -> int:
    """Copies in, after the `count` that could vote, other vehicles' trips with a leading label. Returns how many."""
    paths = work.paths
    first = count - own  # of `paths.slots`
    stop = first
    for rank in range(_LEADING):
        label = work.labelling.labels[work.labelling.leading[rank]]
        if label.agreement < _LEAST_AGREEMENT:
            break
        for trip in range(label.others):
            is_repeat = False
            for other in range(stop):
                is_repeat |= paths.slots[other] == label.slots[trip]
            paths.slots[stop] = label.slots[trip]
            stop += not is_repeat
    copy_shared(paths, own, first, stop, trips)
    return stop - first


@inner
def compare_labels(labelling: Any, paths: Any, label_count: int, count: int) -> None:
    """Sets `has_leading` and `likeness` for each of the `count` trips that could vote."""
    for trip in range(count):
        labelling.has_leading[BEST, trip] = 0
        labelling.has_leading[SECOND, trip] = 0
        labelling.likeness[trip] = 0
    weights = f32(1e-6)
    for number in range(label_count):
        label = labelling.labels[number]
        if not label.trips:
            continue
        weight = label.agreement + _LEAST_WEIGHT
        weights += weight
        _mark(labelling.has, paths, count, label.digest)
        for trip in range(count):
            labelling.likeness[trip] += weight * labelling.has[trip]
        for rank in range(_LEADING):
            if labelling.leading[rank] == number:
                for trip in range(count):
                    labelling.has_leading[rank, trip] = labelling.has[trip]
    for trip in range(count):
        labelling.likeness[trip] = (labelling.likeness[trip] / weights) ** 2


@inner
def leading_label(labelling: Any, rank: int) -> Any:
    """The BEST label, or the SECOND. Where there is none, one that no trip has."""
    return labelling.labels[labelling.leading[rank]]
