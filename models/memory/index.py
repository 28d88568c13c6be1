"""Finds the latest trips that passed through a place, heading the same way or coming from the same origin.

A trip is posted under each cell that it crosses, in a grid whose cells suit its length, and under its origin and time
of day, which finds the same run of a timetable on other days. A posting is a hash of the cell
(and of the heading, or the origin) above the time at which the trip was known. In sorted postings, therefore, the
trips that ended before any given moment lie just before the place where that moment would go.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.record import (
    BEGAN,
    EPOCH_S,
    KNOWN,
    LAT,
    LENGTH,
    LON,
    METRES_PER_ANGLE,
    PATH,
    POINTS,
    STEP,
    Words,
    east_scale,
    halves,
)
from boundfor.models.serving import Ints

LEVELS = 6
FINEST_M = 250  # each level's cells are four times as wide as the last one's
_MOST_CELLS = 36  # along a trip, which sets its level
_SAMPLES = 4  # between two points of a trip
MOST_POSTINGS = 2 * _SAMPLES * POINTS
_SLOT_S = 1200  # of the day, in which a trip began
KINDS = 3  # of search: by origin and time of day, by cell and origin, and by cell and heading
NEWER = 8192  # postings that wait in a short sorted run of their own, at the front, to be merged into the long one
# The places in `counts`: the lengths of the two runs, then the trips at each level.
NEW = 0
OLD = 1
AT_LEVEL = 2
SEARCH = np.dtype([("keys", "i8", KINDS * LEVELS), ("found", "i8", (2, KINDS * LEVELS)), ("cursors", "i8", 2 * LEVELS)])


@inner
def cell_of(lat: float, lon: float, width_m: float) -> int:
    side = width_m / METRES_PER_ANGLE
    row = math.floor(lat / side)
    return (row << 24) + math.floor(float(np.int32(np.int64(lon))) * east_scale((row + 0.5) * side) / side)


@inner
def quadrant(east: float, north: float) -> int:
    return int(east > north) + 2 * int(east > -north)


@inner
def posting(level: int, cell: int, detail: int, known: int) -> int:
    mixed = ((cell * LEVELS + level) * 0x2545F4914F6CDD1D + detail) * 0x5851F42D4C957F2D
    return ((mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 32 << 32) + known + EPOCH_S


@inner
def origin_detail(lat: float, lon: float, level: int) -> int:
    return 4 * cell_of(lat, lon, 2.0 * (FINEST_M << 2 * level)) + (1 << 60)


@inner
def time_detail(began: int) -> int:
    return 4 + (began + EPOCH_S) % 86_400 // _SLOT_S


@inner
def _insert(keys: Ints, count: int, key: int) -> int:
    """Into a short sorted list, unless it is there. Returns the list's length."""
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
    level = 0
    while level < LEVELS - 1 and length_m > _MOST_CELLS * (FINEST_M << 2 * level):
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
    """There must be room for `MOST_POSTINGS` more."""
    level = level_of(trip[LENGTH])
    found = np.empty(MOST_POSTINGS, np.int64)
    count = 0
    origin = origin_detail(float(trip[LAT]), float(trip[LON]), level)
    scale = east_scale(float(trip[LAT]))
    known = trip[KNOWN] + 0
    last_cell = 0
    last_heading = -1
    for shift in (-_SLOT_S // 2, _SLOT_S // 2):  # the two nearest slots of the day
        count = _insert(found, count, posting(level, origin, time_detail(trip[BEGAN] + shift), known))
    for point in range(POINTS - 1):
        (x, y) = halves(trip[PATH + point])
        (next_x, next_y) = halves(trip[PATH + point + 1])
        heading = quadrant(float(next_x - x) * scale, float(next_y - y))
        for sample in range(_SAMPLES + (point == POINTS - 2)):
            lat = trip[LAT] + (y + (next_y - y) * sample / _SAMPLES) * trip[STEP]
            lon = trip[LON] + (x + (next_x - x) * sample / _SAMPLES) * trip[STEP]
            cell = cell_of(lat, lon, float(FINEST_M << 2 * level))
            if cell != last_cell or heading != last_heading:
                count = _insert(found, count, posting(level, cell, heading, known))
                count = _insert(found, count, posting(level, cell, origin, known))
            last_cell = cell
            last_heading = heading
    if counts[NEW] + count > NEWER:
        _merge(keys, slots, NEWER, counts[OLD], keys, slots, counts[NEW])
        counts[NEW], counts[OLD] = 0, counts[OLD] + counts[NEW]
    _merge(keys, slots, 0, counts[NEW], found, np.full(count, slot, np.int32), count)
    counts[NEW] += count
    counts[AT_LEVEL + level] += 1


@compiled
def purge(keys: Ints, slots: Words, counts: Ints, trips: Words) -> None:
    """Takes out the postings of the trips that have been wiped."""
    held = np.empty(len(trips), np.bool_)
    counts[AT_LEVEL:] = 0
    for slot in range(len(trips)):
        held[slot] = trips[slot, LENGTH] > 0
        counts[AT_LEVEL + level_of(trips[slot, LENGTH])] += held[slot]
    for run in (NEW, OLD):
        kept = first = run * NEWER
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
        search.found[run, :count] = run * NEWER
        while span > 1:
            half = span >> 1
            for key in range(count):
                search.found[run, key] += half * (keys[np.uint64(search.found[run, key] + half)] < search.keys[key])
            span -= half


@inner
def open_cursors(keys: Ints, counts: Ints, search: Any, kind: int, count: int) -> int:
    """For each key of one kind, a cursor in each run with earlier postings of its hash. Returns how many."""
    cursors = 0
    for key in range(kind, count, KINDS):
        for run in (NEW, OLD):
            at = search.found[run, key]
            if counts[run] and keys[at] < search.keys[key] and keys[at] >> 32 == search.keys[key] >> 32:
                search.cursors[cursors] = at
                cursors = cursors + 1
    return cursors


@inner
def latest(keys: Ints, cursors: Any, count: int) -> tuple[int, int]:
    """Takes the latest posting that any cursor is at. Returns its place, and how many cursors are left."""
    best = 0
    for cursor in range(1, count):
        if keys[cursors[cursor]] & 0xFFFFFFFF > keys[cursors[best]] & 0xFFFFFFFF:
            best = cursor
    at = cursors[best]
    if at != 0 and at != NEWER and keys[at - 1] >> 32 == keys[at] >> 32:
        cursors[best] = at - 1
        return at, count
    cursors[best] = cursors[count - 1]
    return at, count - 1
