"""Remembered trips laid out round the vehicle, and where each one's path comes nearest to a point."""

from typing import Any

import numpy as np

from boundfor.models.memory import index
from boundfor.models.memory.compiled import inner
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.models.memory.record import (
    BEGAN,
    DURATION,
    EPOCH_S,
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
from boundfor.models.memory.sketch import heading, norm
from boundfor.models.serving import Ints

F = np.float32
OTHERS = 48  # trips of other vehicles that are looked at
_QUOTAS = (10, 30, OTHERS)  # how many there may be after each kind of search
ROOM = MAX_TRIPS + OTHERS
_ALONG_STEPS = 128
_ALONG_BITS = 4095

# Loops over these fields compile to SIMD, because their places are known at compile time.
PATHS = np.dtype(
    [
        ("search", index.SEARCH),
        ("words", "i4", (WORDS, ROOM)),
        *((name, "i4", OTHERS) for name in ("posted", "slots")),
        ("best", "i4", ROOM),
        *((name, "f4", ROOM) for name in ("x", "y", "step_x", "step_y")),  # each trip's origin, and its unit of steps
        *((name, "f4", ROOM) for name in ("off", "along", "cos")),  # as `nearest` leaves them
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
    for word in range(BEGAN, WORDS):
        for trip in range(stop - first):
            paths.words[word, trip] = own[word, np.uint64(first + trip)]
    return stop - first


@inner
def take_others(
    paths: Any, first: int, sketch: Any, vehicle: int, since: int, trips: Words, keys: Ints, slots: Words, counts: Ints
) -> int:
    """Copies in, from column `first`, other vehicles' latest trips like this one, and returns their number."""
    search = paths.search
    sought = 0
    for level in range(index.LEVELS):
        if counts[index.AT_LEVEL + level]:
            width_m = float(index.FINEST_M << 2 * level)
            cell = index.cell_of(float(sketch.lat), float(sketch.lon), width_m)
            (east, north) = heading(sketch, width_m / 3)
            origin = index.origin_detail(float(sketch.origin_lat), float(sketch.origin_lon), level)
            way = index.quadrant(east, north) if norm(east, north) > 0.1 else -1  # which no trip is posted under
            search.keys[sought] = index.posting(level, origin, index.time_detail(sketch.began), sketch.before)
            search.keys[sought + 1] = index.posting(level, cell, origin, sketch.before)
            search.keys[sought + 2] = index.posting(level, cell, way, sketch.before)
            sought += index.KINDS
    index.seek(keys, counts, search, sought)

    count = 0
    for kind in range(index.KINDS):
        earlier = count
        cursors = index.open_cursors(keys, counts, search, kind, sought)
        while cursors and count < _QUOTAS[kind]:
            posted = 0
            while cursors and count + posted < _QUOTAS[kind]:
                at, cursors = index.latest(keys, search.cursors, cursors)
                if (keys[at] & 0xFFFFFFFF) - EPOCH_S < since:
                    cursors = 0
                else:
                    paths.posted[posted] = slots[at]
                    posted = posted + 1
            for trip in range(posted):  # a loop with no branch waits for all the trips' cache lines at once
                slot = paths.posted[trip]
                repeats = False
                for other in range(earlier):
                    repeats |= paths.slots[other] == slot
                paths.slots[count] = slot
                count += (trips[slot, LENGTH] > 0) & (not repeats)

    kept = 0
    for trip in range(count):
        slot = paths.slots[kept] = paths.slots[trip]
        kept += trips[slot, VEHICLE + 1] << 32 | trips[slot, VEHICLE] & 0xFFFFFFFF != vehicle
    for word in range(BEGAN, WORDS):
        for trip in range(kept):
            paths.words[word, np.uint64(first + trip)] = trips[np.uint64(paths.slots[trip]), word]
    return kept


@inner
def lay_out(paths: Any, count: int, sketch: Any, unit_m: float) -> None:
    """From here on, lengths are in `unit_m` from the vehicle."""
    east = F(sketch.east_m / unit_m)
    north = F(METRES_PER_ANGLE / unit_m)
    lat = sketch.lat
    lon = sketch.lon
    for trip in range(count):
        paths.x[trip] = F(np.int32(paths.words[LON, trip] - lon)) * east
        paths.y[trip] = F(np.int32(paths.words[LAT, trip] - lat)) * north
        paths.step_x[trip] = F(paths.words[STEP, trip]) * east
        paths.step_y[trip] = F(paths.words[STEP, trip]) * north


@inner
def nearest(paths: Any, count: int, x: F, y: F, east: F, north: F, against: F) -> None:
    """For each path: how far `off` the point is, how far `along` its points, and the `cos` of its angle to a heading.

    A stretch against the heading costs `against` more, in squared distance, which tells the way out from the way back.
    """
    for trip in range(count):
        paths.best[trip] = 2**31 - 1
    for point in range(POINTS - 1):
        for trip in range(count):
            a_x, a_y = halves(paths.words[PATH + point, trip])
            b_x, b_y = halves(paths.words[PATH + point + 1, trip])
            run_x = (b_x - a_x) * paths.step_x[trip]
            run_y = (b_y - a_y) * paths.step_y[trip]
            to_x = x - paths.x[trip] - a_x * paths.step_x[trip]
            to_y = y - paths.y[trip] - a_y * paths.step_y[trip]
            share = (to_x * run_x + to_y * run_y) / (run_x * run_x + run_y * run_y + F(1e-12))
            share = min(max(share, F(0)), F(1 - 0.5 / _ALONG_STEPS))
            off_x = to_x - share * run_x
            off_y = to_y - share * run_y
            forward = run_x * east + run_y * north
            cost = off_x * off_x + off_y * off_y + (against if forward < 0 else F(0))
            # Positive floats sort as their bits do. With `along` in the lowest, the loop needs no conditional store.
            key = F(cost).view(np.int32) & ~_ALONG_BITS | np.int32((F(point) + share) * F(_ALONG_STEPS))
            paths.best[trip] = min(paths.best[trip], np.int32(key))
    for trip in range(count):
        paths.along[trip] = F(np.int32(paths.best[trip] & _ALONG_BITS)) * F(1 / _ALONG_STEPS)
        paths.off[trip] = np.sqrt(np.int32(paths.best[trip] & ~_ALONG_BITS).view(F))
    for trip in range(count if against else 0):
        point = min(int(paths.along[trip]), POINTS - 2)
        a_x, a_y = halves(paths.words[np.uint64(PATH + point), trip])
        b_x, b_y = halves(paths.words[np.uint64(PATH + point + 1), trip])
        paths.cos[trip] = (b_x - a_x) * paths.step_x[trip] * east + (b_y - a_y) * paths.step_y[trip] * north
    for trip in range(count if against else 0):
        paths.off[trip] = np.sqrt(max(paths.off[trip] ** 2 - (against if paths.cos[trip] < 0 else F(0)), F(0)))
