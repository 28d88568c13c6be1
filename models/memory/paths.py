"""Remembered trips laid out round the vehicle, and where each one's path comes nearest to a point."""

from typing import Any

import numpy as np

from boundfor.models.memory import index
from boundfor.models.memory.compiled import inner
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
from boundfor.models.memory.sketch import heading, norm
from boundfor.models.serving import Ints

F = np.float32
OTHERS = 48  # trips of other vehicles that are looked at
ROOM = MAX_TRIPS + OTHERS
_MOST_STEPS = 96  # through the postings of one kind, which may be mostly the vehicle's own

# Loops over these fields compile to SIMD, because their places are known at compile time.
PATHS = np.dtype(
    [
        ("cursors", "i8", 2 * index.LEVELS),
        ("words", "i4", (WORDS, ROOM)),
        ("slots", "i4", OTHERS),
        *((name, "f4", ROOM) for name in ("x", "y", "step_x", "step_y")),  # each trip's origin, and its unit of steps
        *((name, "f4", ROOM) for name in ("cost", "off", "along", "cos")),  # as `nearest` leaves them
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
    """Copies in, from column `first`, other vehicles' latest trips through here, and returns their number.

    Up to half came from the same origin, and the rest were heading the same way.
    """
    count = 0
    for by_origin in (True, False):
        cursors = np.int64(0)
        for level in range(index.LEVELS):
            if counts[index.AT_LEVEL + level]:
                width_m = float(index.FINEST_M << 2 * level)
                east, north = heading(sketch, width_m / 3)
                if by_origin:
                    detail = index.origin_detail(float(sketch.origin_lat), float(sketch.origin_lon), level)
                elif norm(east, north) > 0.1:
                    detail = index.quadrant(east, north)
                else:
                    continue
                cell = index.cell_of(float(sketch.lat), float(sketch.lon), width_m)
                key = index.posting(level, cell, detail, sketch.before)
                cursors = index.seek(keys, counts, key, paths.cursors, cursors)
        earlier, steps = count, 0
        while cursors and count < (OTHERS // 2 if by_origin else OTHERS) and steps < _MOST_STEPS:
            at, cursors = index.latest(keys, paths.cursors, cursors)
            slot, repeats = slots[at], 0
            if not trips[slot, LENGTH]:
                continue
            if trips[slot, KNOWN] < since:
                break
            for other in range(earlier):
                repeats += paths.slots[other] == slot
            if not repeats and (trips[slot, VEHICLE + 1] << 32 | trips[slot, VEHICLE] & 0xFFFFFFFF) != vehicle:
                paths.slots[count], count = slot, count + 1
            steps += 1
    for trip in range(count):
        slot = np.uint64(paths.slots[trip])
        for word in range(BEGAN, WORDS):
            paths.words[word, np.uint64(first + trip)] = trips[slot, word]
    return count


@inner
def lay_out(paths: Any, count: int, sketch: Any, unit_m: float) -> None:
    """From here on, lengths are in `unit_m` from the vehicle."""
    east, north = F(sketch.east_m / unit_m), F(METRES_PER_ANGLE / unit_m)
    lat, lon = sketch.lat, sketch.lon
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
        paths.cost[trip] = F(1e30)
    for point in range(POINTS - 1):
        for trip in range(count):
            a_x, a_y = halves(paths.words[PATH + point, trip])
            b_x, b_y = halves(paths.words[PATH + point + 1, trip])
            run_x, run_y = (b_x - a_x) * paths.step_x[trip], (b_y - a_y) * paths.step_y[trip]
            to_x, to_y = x - paths.x[trip] - a_x * paths.step_x[trip], y - paths.y[trip] - a_y * paths.step_y[trip]
            share = (to_x * run_x + to_y * run_y) / (run_x * run_x + run_y * run_y + F(1e-12))
            share = min(max(share, F(0)), F(1))
            off_x, off_y = to_x - share * run_x, to_y - share * run_y
            forward = run_x * east + run_y * north
            cost = off_x * off_x + off_y * off_y + (against if forward < 0 else F(0))
            better = cost < paths.cost[trip]
            paths.along[trip] = F(point) + share if better else paths.along[trip]
            paths.cos[trip] = forward if better else paths.cos[trip]
            paths.cost[trip] = min(cost, paths.cost[trip])
    for trip in range(count):
        paths.off[trip] = np.sqrt(max(paths.cost[trip] - (against if paths.cos[trip] < 0 else F(0)), F(0)))
