"""The few points of a trip so far that an answer rests on, in metres east and north of its newest fix."""

from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import norm
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.record import ANGLES_PER_DEGREE, EPOCH_S, METRES_PER_ANGLE, east_scale
from boundfor.tracks.fix import UNITS
from boundfor.tracks.trip import Trip

# How long ago each point was, as a share of the trip's time so far.
LAGS = np.array([0, 1 / 64, 1 / 32, 1 / 16, *(np.arange(1, 9) / 8)])
# The points that have names.
NEWEST = 0
SIXTY_FOURTH = 1
THIRTY_SECOND = 2
SIXTEENTH = 3
EIGHTH = 4
QUARTER = 5
HALF = 7
ORIGIN = 11

LEAST_LAG_S = 10.0  # over less, a step is mostly GPS error
_STANDING_M = 60.0  # a vehicle that has stayed so near to where it is now has been standing
FIX = np.dtype([("ts_ms", "<i8"), ("lat", "<i4"), ("lon", "<i4")])
_ANGLES_PER_UNIT = ANGLES_PER_DEGREE / UNITS

SKETCH = np.dtype(
    [
        ("lat", "i8"),  # of the newest fix. Angles and times are as in a record
        ("lon", "i8"),
        ("origin_lat", "i8"),
        ("origin_lon", "i8"),
        ("began", "i8"),
        ("now", "i8"),
        ("before", "i8"),  # trips that were known before this second may vote
        ("east_m", "f8"),  # in an angle of longitude
        ("elapsed", "f8"),  # seconds
        ("gap", "f8"),  # seconds between the last two fixes
        ("speed", "f8"),  # metres a second, over the last step of at least `LEAST_LAG_S`
        ("standing", "f8"),  # seconds for which it has been standing
        ("length", "f8"),  # metres along the points
        ("reach", "f8"),  # metres from the origin to the furthest point
        ("x", "f8", len(LAGS)),
        ("y", "f8", len(LAGS)),
        ("ago", "f8", len(LAGS)),  # seconds
        ("away", "f8", len(LAGS)),  # metres from the newest fix
    ],
    align=True,
)


def packed(trip: Trip) -> bytearray:
    """A trip's fixes, as the stream keeps them."""
    fixes = np.empty(len(trip.ts_ms), FIX)
    fixes["ts_ms"] = trip.ts_ms
    fixes["lat"] = (trip.lat * UNITS).round()
    fixes["lon"] = (trip.lon * UNITS).round()
    return bytearray(fixes.data)


@inner
def draw(sketch: Any, fixes: Any, start: int, stop: int) -> None:
    """Fills in `sketch` from the fixes from `start` up to `stop`, with a few binary searches."""
    first = fixes[start]
    last = fixes[stop - 1]
    sketch.lat = round(last.lat * _ANGLES_PER_UNIT)
    sketch.lon = round(last.lon * _ANGLES_PER_UNIT)
    sketch.origin_lat = round(first.lat * _ANGLES_PER_UNIT)
    sketch.origin_lon = round(first.lon * _ANGLES_PER_UNIT)
    sketch.began = first.ts_ms // 1000 - EPOCH_S
    sketch.now = last.ts_ms // 1000 - EPOCH_S
    sketch.before = (last.ts_ms + 999) // 1000 - EPOCH_S
    sketch.east_m = METRES_PER_ANGLE * east_scale(float(sketch.lat))
    sketch.elapsed = (last.ts_ms - first.ts_ms) / 1000
    sketch.gap = max((last.ts_ms - fixes[max(stop - 2, start)].ts_ms) / 1000, LEAST_LAG_S)
    sketch.speed = _last_speed(sketch, fixes, start, stop - 1)
    sketch.standing = (last.ts_ms - fixes[_first_standing(sketch, fixes, start, stop - 1)].ts_ms) / 1000
    sketch.length = 0
    sketch.reach = 0
    high = stop - 1
    for point in range(1, len(LAGS)):
        sketch.ago[point] = min(max(LAGS[point] * sketch.elapsed, LEAST_LAG_S), sketch.elapsed)
        then = last.ts_ms - 1000 * sketch.ago[point]
        low = start
        while high - low > 1:
            middle = (low + high) >> 1
            if fixes[middle].ts_ms <= then:
                low = middle
            else:
                high = middle
        before = fixes[low]
        after = fixes[high]
        share = (then - before.ts_ms) / max(after.ts_ms - before.ts_ms, 1)
        east = _turn(before.lon - last.lon) + share * _turn(after.lon - before.lon)
        north = before.lat - last.lat + share * (after.lat - before.lat)
        x = east * _ANGLES_PER_UNIT * sketch.east_m
        y = north * _ANGLES_PER_UNIT * METRES_PER_ANGLE
        sketch.x[point] = x
        sketch.y[point] = y
        sketch.away[point] = norm(x, y)
        sketch.length += norm(x - sketch.x[point - 1], y - sketch.y[point - 1])
    for point in range(ORIGIN):
        sketch.reach = max(sketch.reach, norm(sketch.x[point] - sketch.x[ORIGIN], sketch.y[point] - sketch.y[ORIGIN]))


@inner
def _metres_apart(sketch: Any, one: Any, other: Any) -> float:
    """The distance between two fixes near the vehicle."""
    east = _turn(one.lon - other.lon) * sketch.east_m
    north = (one.lat - other.lat) * METRES_PER_ANGLE
    return norm(east, north) * _ANGLES_PER_UNIT


@inner
def _last_speed(sketch: Any, fixes: Any, start: int, newest: int) -> float:
    back = 1
    while newest - back > start and fixes[newest].ts_ms - fixes[newest - back].ts_ms < 1000 * LEAST_LAG_S:
        back *= 2
    earlier = fixes[max(newest - back, start)]
    seconds = (fixes[newest].ts_ms - earlier.ts_ms) / 1000
    return float(_metres_apart(sketch, earlier, fixes[newest]) / max(seconds, 1))


@inner
def _first_standing(sketch: Any, fixes: Any, start: int, newest: int) -> int:
    """The first fix of the spell that it has spent here. Strides back double and then halve, so few fixes are read."""
    first = newest
    stride = 1
    is_widening = True
    while stride:
        is_here = first - stride >= start and _metres_apart(sketch, fixes[first - stride], fixes[newest]) < _STANDING_M
        if is_here:
            first -= stride
        is_widening &= is_here
        stride = stride * 2 if is_widening else stride // 2
    return first


@inner
def heading(sketch: Any, least_m: float) -> tuple[float, float]:
    """The direction in which it came the last `least_m`. Shorter than 1 if it has not come so far."""
    point = SIXTY_FOURTH
    while point < ORIGIN and sketch.away[point] < least_m:
        point += 1
    away = max(sketch.away[point], least_m)
    return -sketch.x[point] / away, -sketch.y[point] / away


@inner
def _turn(units: int) -> float:
    """A difference of longitudes, the short way round."""
    return units - 360 * UNITS * np.rint(units / (360 * UNITS))  # type: ignore[no-any-return]
