"""Remembered trips laid out round the vehicle, and where each one's path comes nearest to a point.

Compiled code indexes with `np.uint64` in tight loops, which spares numba's check for a negative index.
"""

from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, norm
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory import index
from boundfor.models.memory.ends import is_shared
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.models.memory.record import (
    BEGAN,
    DURATION,
    KNOWN,
    LAT,
    LENGTH,
    LON,
    METRES_PER_ANGLE,
    PATH,
    POINTS,
    STEP,
    VEHICLE,
    WORDS,
    Words,
    halves,
)
from boundfor.models.memory.sketch import heading
from boundfor.models.serving import Ints

OTHERS = 48  # trips of other vehicles that are looked at
_QUOTAS = (10, 30, OTHERS)  # how many there may be after each kind of search
_MOST_OF_A_VEHICLE = 16  # so that no vehicle can crowd out the others' trips
_MOST_LOOKED_AT = 600  # in one kind of search, however many of those it has to pass over
LABELLED = 20  # more of them, that may be looked at for their labels
MAX_PATHS = MAX_TRIPS + OTHERS + LABELLED + 4  # a multiple of 8, for SIMD
_LEAST_HEADING = 0.1  # a shorter one says nothing of the direction
_ALONG_STEPS = 128  # from one point to the next
_ALONG_BITS = 4095  # the low bits of a cost make way for how far along the path it is

# Loops over these fields compile to SIMD, because their places are known at compile time.
PATHS = np.dtype(
    [
        ("search", index.SEARCH),
        ("words", "i4", (WORDS, MAX_PATHS)),  # a trip is a column
        ("label_stop", "i4"),  # no trip here has a label in this word or a later one
        ("posted", "i4", OTHERS),  # slots of the shared memory: those that a search has just found
        ("posted_vehicles", "i4", OTHERS),
        ("slots", "i4", OTHERS + LABELLED),  # and those that are taken
        ("vehicles", "i4", OTHERS),  # the first word of each one's vehicle
        ("best", "i4", MAX_PATHS),  # the least cost so far, in `nearest`
        ("x", "f4", MAX_PATHS),  # its origin
        ("y", "f4", MAX_PATHS),
        ("step_x", "f4", MAX_PATHS),  # the step in which its points are counted
        ("step_y", "f4", MAX_PATHS),
        ("off", "f4", MAX_PATHS),  # these three as `nearest` leaves them
        ("along", "f4", MAX_PATHS),
        ("cos", "f4", MAX_PATHS),
    ],
    align=True,
)


@inner
def take_own(paths: Any, sketch: Any, own: Words, since: int) -> int:
    """Copies in the vehicle's trips that were over when this one began, and returns their number."""
    first = 0
    while first < own.shape[1] and own[KNOWN, first] < since:
        first += 1
    stop = first
    while stop < own.shape[1] and own[KNOWN, stop] < sketch.before:
        if own[BEGAN, stop] + own[DURATION, stop] > sketch.began + 1:  # it may be this very trip, replayed
            break
        stop += 1
    for word in range(BEGAN, len(own)):
        for trip in range(stop - first):
            paths.words[word, trip] = own[word, np.uint64(first + trip)]
    paths.label_stop = len(own)
    return stop - first


@inner
def take_others(
    paths: Any,
    first: int,
    sketch: Any,
    vehicle: int,
    since: int,
    trips: Words,
    keys: Ints,
    slots: Words,
    counts: Ints,
    place_of: Words,
    places: Any,
) -> int:
    """Copies in, from column `first`, other vehicles' latest trips like this one, and returns their number."""
    sought = _set_search_keys(paths.search, sketch, counts)
    index.seek(keys, counts, paths.search, sought)
    found = 0
    for kind in range(index.KINDS):
        cursors = index.open_cursors(keys, counts, paths.search, kind, sought)
        found = take_latest(
            paths, found, _QUOTAS[kind], cursors, since, sketch.before, trips, keys, slots, place_of, places
        )

    kept = 0
    for trip in range(found):
        slot = paths.slots[trip]
        paths.slots[kept] = slot
        kept += not is_vehicles(trips, slot, vehicle)
    copy_shared(paths, first, 0, kept, trips)
    return kept


@inner
def is_vehicles(trips: Words, slot: int, vehicle: int) -> bool:
    """Whether a trip of the shared memory is this vehicle's."""
    return bool(trips[slot, VEHICLE + 1] << 32 | trips[slot, VEHICLE] & 0xFFFFFFFF == vehicle)


@inner
def copy_shared(paths: Any, own: int, first: int, stop: int, trips: Words) -> None:
    """Copies in the trips of `paths.slots` from `first` up to `stop`, to follow the `own` and those before `first`."""
    for trip in range(first, stop):
        while paths.label_stop < WORDS and trips[paths.slots[trip], paths.label_stop]:
            paths.words[paths.label_stop, : own + first] = 0
            paths.label_stop += 1
    for word in range(BEGAN, paths.label_stop):
        for trip in range(first, stop):
            paths.words[np.uint64(word), np.uint64(own + trip)] = trips[np.uint64(paths.slots[trip]), np.uint64(word)]


@inner
def _set_search_keys(search: Any, sketch: Any, counts: Ints) -> int:
    """Writes a key of each kind, for each level of the index that has trips. Returns how many."""
    sought = 0
    for level in range(index.LEVELS):
        if counts[index.AT_LEVEL + level]:
            width_m = float(index.cell_width_m(level))
            cell = index.cell_of(float(sketch.lat), float(sketch.lon), width_m)
            east, north = heading(sketch, width_m / 3)
            origin = index.origin_detail(float(sketch.origin_lat), float(sketch.origin_lon), level)
            quadrant = index.quadrant(east, north) if norm(east, north) > _LEAST_HEADING else index.NO_QUADRANT
            search.keys[sought] = index.posting(level, origin, index.time_detail(sketch.began), sketch.before)
            search.keys[sought + 1] = index.posting(level, cell, origin, sketch.before)
            search.keys[sought + 2] = index.posting(level, cell, quadrant, sketch.before)
            sought += index.KINDS
    return sought


@inner
def take_latest(
    paths: Any,
    found: int,
    quota: int,
    cursors: int,
    since: int,
    before: int,
    trips: Words,
    keys: Ints,
    slots: Words,
    place_of: Words,
    places: Any,
) -> int:
    """Adds the latest trips at the open cursors to the `found` in `paths.slots`, up to `quota`. Returns how many.

    It passes over those that ended at one vehicle's own place, and those of a vehicle that has its share already.
    """
    earlier = found
    looked_at = 0
    while cursors and found < quota and looked_at < _MOST_LOOKED_AT:
        posted = 0
        while cursors and found + posted < quota:
            at, cursors = index.latest(keys, paths.search.cursors, cursors)
            if index.known_of(keys[at]) < since:
                cursors = 0
            else:
                paths.posted[posted] = slots[at]
                posted += 1
        looked_at += posted
        usable = _keep_usable(paths, posted, since, before, trips, place_of, places)
        for trip in range(usable):
            slot = paths.posted[trip]
            vehicle = paths.posted_vehicles[trip]
            is_repeat = False
            for other in range(earlier):
                is_repeat |= paths.slots[other] == slot
            of_its_vehicle = 0
            for other in range(found):
                of_its_vehicle += paths.vehicles[other] == vehicle
            paths.slots[found] = slot
            paths.vehicles[found] = vehicle
            found += (of_its_vehicle < _MOST_OF_A_VEHICLE) & (not is_repeat)
    return found


@inner
def _keep_usable(paths: Any, posted: int, since: int, before: int, trips: Words, place_of: Words, places: Any) -> int:
    """Keeps those of `paths.posted` that are still held, and may inform other vehicles. Returns how many.

    Its loop has no branch, so that it waits for all the trips' cache lines at once.
    """
    usable = 0
    for trip in range(posted):
        slot = paths.posted[trip]
        paths.posted[usable] = slot
        paths.posted_vehicles[usable] = trips[slot, VEHICLE]
        usable += (trips[slot, LENGTH] > 0) & is_shared(places[place_of[slot]], since, before)
    return usable


@inner
def lay_out(paths: Any, count: int, sketch: Any, unit_m: float) -> None:
    """Sets each path's origin and step, in `unit_m` from the vehicle."""
    east = f32(sketch.east_m / unit_m)
    north = f32(METRES_PER_ANGLE / unit_m)
    lat = sketch.lat
    lon = sketch.lon
    for trip in range(count):
        paths.x[trip] = f32(np.int32(paths.words[LON, trip] - lon)) * east
        paths.y[trip] = f32(np.int32(paths.words[LAT, trip] - lat)) * north
        paths.step_x[trip] = f32(paths.words[STEP, trip]) * east
        paths.step_y[trip] = f32(paths.words[STEP, trip]) * north


@inner
def nearest(paths: Any, count: int, x: f32, y: f32, east: f32, north: f32, wrong_way_cost: f32) -> None:
    """Sets, for each path, how far `off` it a point is, and how far `along` its points.

    A stretch against the heading (`east`, `north`) costs `wrong_way_cost` more, in squared distance, which tells the
    way out from the way back. Only with such a cost is `cos` set: the nearest stretch's length along the heading.
    """
    for trip in range(count):
        paths.best[trip] = 2**31 - 1
    for point in range(POINTS - 1):
        for trip in range(count):
            from_x, from_y = halves(paths.words[PATH + point, trip])
            next_x, next_y = halves(paths.words[PATH + point + 1, trip])
            run_x = (next_x - from_x) * paths.step_x[trip]
            run_y = (next_y - from_y) * paths.step_y[trip]
            to_x = x - paths.x[trip] - from_x * paths.step_x[trip]
            to_y = y - paths.y[trip] - from_y * paths.step_y[trip]
            share = (to_x * run_x + to_y * run_y) / (run_x * run_x + run_y * run_y + f32(1e-12))
            share = min(max(share, f32(0)), f32(1 - 0.5 / _ALONG_STEPS))
            off_x = to_x - share * run_x
            off_y = to_y - share * run_y
            forward = run_x * east + run_y * north
            cost = off_x * off_x + off_y * off_y + (wrong_way_cost if forward < 0 else f32(0))
            # Positive floats sort as their bits do. With `along` in the lowest, the loop needs no conditional store.
            key = f32(cost).view(np.int32) & ~_ALONG_BITS | np.int32((f32(point) + share) * f32(_ALONG_STEPS))
            paths.best[trip] = min(paths.best[trip], np.int32(key))
    for trip in range(count):
        paths.along[trip] = f32(np.int32(paths.best[trip] & _ALONG_BITS)) * f32(1 / _ALONG_STEPS)
        paths.off[trip] = np.sqrt(np.int32(paths.best[trip] & ~_ALONG_BITS).view(f32))
    if wrong_way_cost:
        _compare_headings(paths, count, east, north, wrong_way_cost)


@inner
def _compare_headings(paths: Any, count: int, east: f32, north: f32, wrong_way_cost: f32) -> None:
    """Sets each path's `cos`, and takes the cost of going the wrong way out of its `off` again."""
    for trip in range(count):
        point = min(int(paths.along[trip]), POINTS - 2)
        from_x, from_y = halves(paths.words[np.uint64(PATH + point), trip])
        next_x, next_y = halves(paths.words[np.uint64(PATH + point + 1), trip])
        paths.cos[trip] = (next_x - from_x) * paths.step_x[trip] * east + (next_y - from_y) * paths.step_y[trip] * north
    for trip in range(count):
        added = wrong_way_cost if paths.cos[trip] < 0 else f32(0)
        paths.off[trip] = np.sqrt(max(paths.off[trip] ** 2 - added, f32(0)))
