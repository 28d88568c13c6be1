"""Distances on the globe."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARTH_RADIUS_M = 6_371_000
METRES_PER_DEGREE = math.radians(EARTH_RADIUS_M)
HALF_TURN = 1_800_000_000  # 180 degrees, in a fix's units


def haversine_m(lat1: ArrayLike, lon1: ArrayLike, lat2: ArrayLike, lon2: ArrayLike) -> NDArray[np.float64]:
    """Great-circle metres between points in degrees: the measure in which the papers state errors."""
    phi1, lambda1, phi2, lambda2 = (np.radians(np.asarray(x, np.float64)) for x in (lat1, lon1, lat2, lon2))
    haversine = np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin((lambda2 - lambda1) / 2) ** 2
    return np.asarray(2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(haversine, 1))))


def distance_m(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    """`haversine_m` for one pair of points, where numpy would take twenty times as long."""
    phi1 = math.radians(lat1)
    phi2 = math.radians(lat2)
    haversine = (
        math.sin((phi2 - phi1) / 2) ** 2
        + math.cos(phi1) * math.cos(phi2) * math.sin(math.radians(lon2 - lon1) / 2) ** 2
    )
    return 2 * EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1)))


def wrap_lon(lon: ArrayLike) -> NDArray[np.float64]:
    """Longitudes, or differences of them, brought into [-180, 180]. Those already there stay exact."""
    degrees = np.asarray(lon, np.float64)
    return np.asarray(degrees - 360 * np.round(degrees / 360))
