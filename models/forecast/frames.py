"""The frame of a mixture: a flat map round the vehicle, and the units of length and time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32, log, wrap_degrees
from boundfor.models.compiling.compiled import inner
from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

SOON = f32(0.03)  # a mixture's time is the logarithm of the time left plus this
_LEAST_EAST_SCALE = 1e-4  # at a pole

FRAME = np.dtype(
    [
        ("lat", "f8"),  # of the origin
        ("lon", "f8"),
        ("north", "f8"),  # units in a degree
        ("east", "f8"),
        ("unit_m", "f8"),
        ("unit_s", "f8"),
    ]
)


def frames_at(lat: Floats, lon: Floats, unit_m: float, unit_s: Floats) -> NDArray[np.void]:
    frames = np.empty(len(lat), FRAME)
    frames["lat"] = lat
    frames["lon"] = lon
    frames["north"] = METRES_PER_DEGREE / unit_m
    frames["east"] = METRES_PER_DEGREE / unit_m * np.maximum(np.cos(np.radians(lat)), _LEAST_EAST_SCALE)
    frames["unit_m"] = unit_m
    frames["unit_s"] = unit_s
    return frames


@inner
def degrees_of(frame: Any, x: float, y: float) -> tuple[float, float]:
    """The lat and lon of a point in the frame."""
    lat = frame.lat + y / frame.north
    return min(max(lat, -90.0), 90.0), wrap_degrees(frame.lon + x / frame.east)


@inner
def point_of(frame: Any, lat: float, lon: float) -> tuple[f32, f32]:
    """The x and y of a place in the frame."""
    return f32(wrap_degrees(lon - frame.lon) * frame.east), f32((lat - frame.lat) * frame.north)


@inner
def seconds_of(frame: Any, time: float) -> float:
    """The seconds that a mixture's time stands for."""
    return float(max(math.exp(time) - SOON, 0.0) * frame.unit_s)


@inner
def time_of(frame: Any, seconds: float) -> f32:
    """So many seconds, as a mixture's time."""
    return log(f32(seconds / frame.unit_s + SOON))
