"""The points between which legs are timed: fixes of the open trip, and the edges of stops."""

import math
from typing import Any, NamedTuple

from boundfor.models.compiling.arithmetic import wrap_degrees
from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.record import ANGLES_PER_DEGREE, east_scale
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import EARTH_RADIUS_M, METRES_PER_DEGREE

LARGE_M = 250.0  # a vehicle is timed to the middle of a smaller stop, as that is about where it will stand


class Point(NamedTuple):
    """A place in degrees, at a time in Unix seconds."""

    lat: float
    lon: float
    ts: float


@inner
def point_of(fix: Any) -> Point:
    """The point of a packed fix."""
    return Point(fix.lat / UNITS, fix.lon / UNITS, fix.ts_ms / 1000)


@inner
def offset_m(here: Point, there: Point) -> tuple[float, float]:
    """Metres east and north, on a flat earth round `here`, as remembered paths are laid out."""
    east = wrap_degrees(there.lon - here.lon) * east_scale(here.lat * ANGLES_PER_DEGREE)
    return east * METRES_PER_DEGREE, (there.lat - here.lat) * METRES_PER_DEGREE


@inner
def apart_m(one: Point, other: Point) -> float:
    """`distance_m`, which compiled code cannot call."""
    north = math.sin(math.radians(other.lat - one.lat) / 2)
    east = math.sin(math.radians(other.lon - one.lon) / 2)
    haversine = north**2 + math.cos(math.radians(one.lat)) * math.cos(math.radians(other.lat)) * east**2
    return 2 * EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1.0)))


@inner
def edge_of(middle: Point, radius_m: float, seen_from: Point) -> Point:
    """The point of a stop that a vehicle reaches first: `seen_from` itself, if that is inside a large one."""
    if radius_m <= LARGE_M:
        return middle
    share = radius_m / max(apart_m(middle, seen_from), radius_m)
    lat = middle.lat + share * (seen_from.lat - middle.lat)
    lon = wrap_degrees(middle.lon + share * wrap_degrees(seen_from.lon - middle.lon))
    return Point(lat, lon, middle.ts)
