"""Fetches the remembered trips that bear on a leg. All searching of memory for a plan goes through here."""

import math
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.compiling.arithmetic import f32, norm
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.paths import MAX_PATHS, OTHERS, PATHS, lay_out, take_others, take_own
from boundfor.models.memory.record import (
    ANGLES_PER_DEGREE,
    EPOCH_S,
    METRES_PER_ANGLE,
    PATH,
    POINTS,
    VEHICLE,
    Words,
    east_scale,
    halves,
)
from boundfor.models.memory.sketch import SKETCH
from boundfor.models.rounds.places import Point
from boundfor.models.serving import Ints

LAST_POINT = POINTS - 1
_FAR_M = 1e6  # an imagined trip has come this far in a straight line

# Room for compiled code to work in. Nothing in it outlasts a call.
WORK = np.dtype(
    [
        ("paths", PATHS),
        ("sketch", SKETCH),
        ("own", "i8"),  # the first so many of the paths are the vehicle's own
        ("count", "i8"),
        ("start_off", "f4", MAX_PATHS),  # how far the start of a leg is from each path
        ("start_along", "f4", MAX_PATHS),
        ("is_round", "u1", MAX_PATHS),  # whether its drops are to be kept out of the leg
        ("stretch_s", "f8", LAST_POINT),  # from each point of one path to the next
        ("arrived_vehicle", "i8", OTHERS),  # other vehicles' trips that ended at a stop
        ("arrived_at", "i8", OTHERS),
        ("votes", "f4", MAX_PATHS + MAX_PATHS),  # logarithms of seconds
        ("weights", "f4", MAX_PATHS + MAX_PATHS),
    ],
    align=True,
)


class Memories(NamedTuple):
    """Both memories, and the span of Unix seconds in which a trip must have become known to count."""

    since_s: int
    before_s: int
    vehicle: int
    own: Words
    trips: Words
    keys: Ints
    slots: Words
    counts: Ints
    place_of: Words
    places: Any


@inner
def recall(work: Any, memories: Memories, origin: Point, here: Point, east: float, north: float) -> None:
    """Lays out, in metres from `here`, the vehicle's own trips and other vehicles' latest like an imagined one.

    That trip set off from `origin`, and is now heading `east` and `north`. Trips known after `here.ts` are left out.
    """
    sketch = work.sketch
    sketch.lat = round(here.lat * ANGLES_PER_DEGREE)
    sketch.lon = round(here.lon * ANGLES_PER_DEGREE)
    sketch.origin_lat = round(origin.lat * ANGLES_PER_DEGREE)
    sketch.origin_lon = round(origin.lon * ANGLES_PER_DEGREE)
    sketch.began = math.floor(origin.ts) - EPOCH_S
    sketch.before = min(memories.before_s, math.ceil(here.ts)) - EPOCH_S
    sketch.east_m = METRES_PER_ANGLE * east_scale(float(sketch.lat))
    length = max(norm(east, north), 1e-9)
    sketch.x[:] = -_FAR_M * east / length
    sketch.y[:] = -_FAR_M * north / length
    sketch.away[:] = _FAR_M

    since = memories.since_s - EPOCH_S
    work.own = take_own(work.paths, sketch, memories.own, since)
    work.count = work.own + take_others(
        work.paths, work.own, sketch, memories.vehicle, since,
        memories.trips, memories.keys, memories.slots, memories.counts, memories.place_of, memories.places,
    )  # fmt: skip
    lay_out(work.paths, work.count, sketch, 1.0)


@inner
def vehicle_of(work: Any, memories: Memories, trip: int) -> int:
    """A number that stands for the vehicle of a trip that is not this one's own."""
    slot = work.paths.slots[trip - work.own]
    return int((memories.trips[slot, VEHICLE + 1] << 32) + memories.trips[slot, VEHICLE])


@inner
def place_of(paths: Any, trip: int, along: float) -> tuple[float, float]:
    """Where a path is, so far `along` its points."""
    point = min(int(along), LAST_POINT - 1)
    from_x, from_y = halves(paths.words[PATH + point, trip])
    next_x, next_y = halves(paths.words[PATH + point + 1, trip])
    share = f32(along - point)
    x = paths.x[trip] + (from_x + share * (next_x - from_x)) * paths.step_x[trip]
    y = paths.y[trip] + (from_y + share * (next_y - from_y)) * paths.step_y[trip]
    return float(x), float(y)


@inner
def end_of(paths: Any, trip: int) -> tuple[float, float]:
    return place_of(paths, trip, float(LAST_POINT))
