"""Finds the latest trips that passed through a place, heading the same way or coming from the same origin.

A trip is posted under each cell that it crosses, in a grid whose cells suit its length, and under its origin and time
of day, which finds the same run of a timetable on other days. It is also posted under each of its labels. A posting
is a hash of the cell (and of the heading, or the origin), or of the label, above the time at which the trip was known.
In sorted postings, therefore, the trips that ended before any given moment lie just before the place where that moment
would go.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.record import (
    BEGAN,
    EPOCH_S,
    KNOWN,
    LABELS,
    LAT,
    LENGTH,
    LON,
    MAX_LABELS,
    METRES_PER_ANGLE,
    PATH,
    POINTS,
    STEP,
    WORDS,
    Words,
    east_scale,
    halves,
)
from boundfor.models.serving import Ints

LEVELS = 6
_FINEST_M = 250  # each level's cells are four times as wide as the last one's
_MOST_CELLS = 36  # along a trip, which sets its level
_SAMPLES = 4  # between two points of a trip
MOST_POSTINGS = 2 * _SAMPLES * POINTS + MAX_LABELS
KINDS = 3  # of search: by origin and time of day, by cell and origin, and by cell and heading

# A posting's detail is a quadrant, a period of the day, an origin or the mark of a label, each in a range of its own.
_QUADRANTS = 4
NO_QUADRANT = -1  # which no trip is posted under
_LABEL_DETAIL = -2
_PERIOD_S = 1200
_FIRST_ORIGIN = 1 << 60
_COLUMN_BITS = 24  # of a cell
_TIME_BITS = 32  # of a posting, below its hash
_TIME_MASK = (1 << _TIME_BITS) - 1
_MIXER = 0x2545F4914F6CDD1D  # odd multipliers, which spread bits upwards
_OTHER_MIXER = 0x5851F42D4C957F2D

# Postings are in two sorted runs. New ones wait in a short run at the front, to be merged into the long one after it.
NEW_ROOM = 8192
# The places in `counts`: the lengths of the two runs, then the trips at each level.
NEW = 0
OLD = 1
AT_LEVEL = 2

_MOST_SOUGHT = max(KINDS * LEVELS, MAX_LABELS)
SEARCH = np.dtype(
    [
        ("keys", "i8", _MOST_SOUGHT),  # the postings sought: one of each kind, level by level, or one for each label
        ("found", "i8", (2, _MOST_SOUGHT)),  # in each run, the place of the last posting before each
        ("cursors", "i8", 2 * LEVELS),
    ]
)


@inner
def cell_width_m(level: int) -> int:
    return _FINEST_M << (2 * level)


@inner
def cell_of(lat: float, lon: float, width_m: float) -> int:
    """The number of the cell that holds a point, which is given in a record's angles."""
    side = width_m / METRES_PER_ANGLE
    row = math.floor(lat / side)
    wrapped_lon = float(np.int32(np.int64(lon)))
    column = math.floor(wrapped_lon * east_scale((row + 0.5) * side) / side)
    return (row << _COLUMN_BITS) + column


@compiled
def cell_number(lat: float, lon: float, width_m: float) -> int:
    """`cell_of`, for callers that are not compiled."""
    return cell_of(lat, lon, width_m)


@inner
def quadrant(east: float, north: float) -> int:
    """A number below 4 for the nearest of north, east, south and west."""
    return int(east > north) + 2 * int(east > -north)


@inner
def posting(level: int, cell: int, detail: int, known: int) -> int:
    """A hash of the level, cell and detail in the high half, and the time `known` in the low."""
    mixed = ((cell * LEVELS + level) * _MIXER + detail) * _OTHER_MIXER
    mixed = (mixed ^ (mixed >> 29)) * _MIXER
    return (_hash_of(mixed) << _TIME_BITS) + known + EPOCH_S


@inner
def label_posting(digest: int, known: int) -> int:
    return posting(0, np.int64(digest), _LABEL_DETAIL, known)  # type: ignore[arg-type]


@inner
def _hash_of(key: int) -> int:
    return key >> _TIME_BITS


@inner
def known_of(key: int) -> int:
    """When a posting's trip was known, as in its record."""
    return (key & _TIME_MASK) - EPOCH_S


@inner
def origin_detail(lat: float, lon: float, level: int) -> int:
    """The detail for an origin: its cell, in a grid twice as coarse as the level's."""
    return _QUADRANTS * cell_of(lat, lon, 2.0 * cell_width_m(level)) + _FIRST_ORIGIN


@inner
def time_detail(began: int) -> int:
    """The detail for the period of the day in which a trip began."""
    return _QUADRANTS + (began + EPOCH_S) % 86_400 // _PERIOD_S


@inner
def _insert(keys: Ints, count: int, key: int) -> int:
    """Inserts a key into a short sorted list, unless it is there. Returns the list's length."""
    at = count
    while at and keys[at - 1] > key:
        at -= 1
    if at and keys[at - 1] == key:
        return count
    for later in range(count, at, -1):
        keys[later] = keys[later - 1]
    keys[at] = key
    return count + 1


@inner
def level_of(length_m: int) -> int:
    """The finest level at which a trip of this length crosses few enough cells."""
    level = 0
    while level < LEVELS - 1 and length_m > _MOST_CELLS * cell_width_m(level):
        level += 1
    return level


@inner
def _merge(keys: Ints, slots: Words, first: int, count: int, more: Ints, more_slots: Words, added: int) -> None:
    """Merges the first `added` of `more` into the sorted run of `count` at `first`, in place, from the back."""
    at = first + count - 1
    for new in range(added - 1, -1, -1):
        key = more[new]
        while at >= first and keys[np.uint64(at)] > key:
            to = np.uint64(at + new + 1)
            keys[to] = keys[np.uint64(at)]
            slots[to] = slots[np.uint64(at)]
            at -= 1
        keys[at + new + 1] = key
        slots[at + new + 1] = more_slots[new]


@compiled
def post(keys: Ints, slots: Words, counts: Ints, trip: Words, slot: int) -> None:
    """Adds the postings of the trip in `slot`. There must be room for `MOST_POSTINGS` more."""
    level = level_of(trip[LENGTH])
    postings = np.empty(MOST_POSTINGS, np.int64)
    count = _list_postings(postings, trip, level)
    if counts[NEW] + count > NEW_ROOM:
        _merge(keys, slots, NEW_ROOM, counts[OLD], keys, slots, counts[NEW])
        counts[OLD] += counts[NEW]
        counts[NEW] = 0
    _merge(keys, slots, 0, counts[NEW], postings, np.full(count, slot, np.int32), count)
    counts[NEW] += count
    counts[AT_LEVEL + level] += 1


@inner
def _list_postings(postings: Ints, trip: Words, level: int) -> int:
    """Writes a trip's postings, sorted and each once. Returns how many."""
    origin = origin_detail(float(trip[LAT]), float(trip[LON]), level)
    known = trip[KNOWN]
    count = 0
    for shift in (-_PERIOD_S // 2, _PERIOD_S // 2):  # the two nearest periods of the day
        count = _insert(postings, count, posting(level, origin, time_detail(trip[BEGAN] + shift), known))
    for word in range(LABELS, WORDS):
        if trip[word]:
            count = _insert(postings, count, label_posting(trip[word], known))

    scale = east_scale(float(trip[LAT]))
    last_cell = 0
    last_heading = NO_QUADRANT
    for point in range(POINTS - 1):
        x, y = halves(trip[PATH + point])
        next_x, next_y = halves(trip[PATH + point + 1])
        heading = quadrant(float(next_x - x) * scale, float(next_y - y))
        samples = _SAMPLES + 1 if point == POINTS - 2 else _SAMPLES  # the last stretch includes its end
        for sample in range(samples):
            lat = trip[LAT] + (y + (next_y - y) * sample / _SAMPLES) * trip[STEP]
            lon = trip[LON] + (x + (next_x - x) * sample / _SAMPLES) * trip[STEP]
            cell = cell_of(lat, lon, float(cell_width_m(level)))
            if cell != last_cell or heading != last_heading:
                count = _insert(postings, count, posting(level, cell, heading, known))
                count = _insert(postings, count, posting(level, cell, origin, known))
            last_cell = cell
            last_heading = heading
    return count


@compiled
def purge(keys: Ints, slots: Words, counts: Ints, trips: Words) -> None:
    """Takes out the postings of the trips that have been wiped."""
    held = np.empty(len(trips), np.bool_)
    counts[AT_LEVEL:] = 0
    for slot in range(len(trips)):
        held[slot] = trips[slot, LENGTH] > 0
        counts[AT_LEVEL + level_of(trips[slot, LENGTH])] += held[slot]
    for run in (NEW, OLD):
        first = run * NEW_ROOM
        kept = first
        for at in range(first, first + counts[run]):
            keys[kept] = keys[at]
            slots[kept] = slots[at]
            kept += held[slots[at]]
        counts[run] = kept - first


@inner
def seek(keys: Ints, counts: Ints, search: Any, count: int) -> None:
    """Finds, in each run, the last posting before each key. The searches go in step, to wait for memory together."""
    for run in (NEW, OLD):
        span = counts[run]
        search.found[run, :count] = run * NEW_ROOM
        while span > 1:
            half = span >> 1
            for key in range(count):
                is_before = keys[np.uint64(search.found[run, key] + half)] < search.keys[key]
                search.found[run, key] += half * is_before  # with no branch to mispredict
            span -= half


@inner
def open_cursors(keys: Ints, counts: Ints, search: Any, kind: int, count: int) -> int:
    """Opens, for each key of one kind, a cursor in each run with earlier postings of its hash. Returns how many."""
    cursors = 0
    for key in range(kind, count, KINDS):
        for run in (NEW, OLD):
            at = search.found[run, key]
            if counts[run] and keys[at] < search.keys[key] and _hash_of(keys[at]) == _hash_of(search.keys[key]):
                search.cursors[cursors] = at
                cursors += 1
    return cursors


@inner
def latest(keys: Ints, cursors: Any, count: int) -> tuple[int, int]:
    """Takes the latest posting that any cursor is at. Returns its place, and how many cursors are left."""
    best = 0
    for cursor in range(1, count):
        if known_of(keys[cursors[cursor]]) > known_of(keys[cursors[best]]):
            best = cursor
    at = cursors[best]
    starts_run = at == 0 or at == NEW_ROOM
    if not starts_run and _hash_of(keys[at - 1]) == _hash_of(keys[at]):
        cursors[best] = at - 1
        return at, count
    cursors[best] = cursors[count - 1]
    return at, count - 1
