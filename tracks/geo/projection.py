"""A flat map of one place on the globe."""

import numpy as np
from numpy.typing import NDArray
from pyproj import Proj

from boundfor.tracks.geo.distances import EARTH_RADIUS_M

Floats = NDArray[np.float64]


class Projection:
    """Metres east and north of a centre (azimuthal equidistant), so the 180th meridian is nothing special."""

    def __init__(self, lat: float, lon: float) -> None:
        self._proj = Proj(proj="aeqd", lat_0=lat, lon_0=lon, R=EARTH_RADIUS_M)

    def to_metres(self, lat: Floats, lon: Floats) -> Floats:
        """[n, 2] of (east, north)."""
        metres = np.stack(self._proj(lon, lat), axis=1)
        metres[~np.isfinite(metres)] = 2 * EARTH_RADIUS_M  # the antipode lies in every direction
        return metres

    def to_degrees(self, metres: Floats) -> Floats:
        """[n, 2] of (lat, lon)."""
        east, north = metres.clip(-2 * EARTH_RADIUS_M, 2 * EARTH_RADIUS_M).T
        lon, lat = self._proj(east, north, inverse=True)
        return np.stack([lat, lon], axis=1)


def centre_of(lat: Floats, lon: Floats) -> tuple[float, float]:
    """The median of points taken as directions in space, which stray ones do not drag away."""
    phi = np.radians(lat)
    lam = np.radians(lon)
    x, y, z = np.median([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=1)
    centre_lat = np.degrees(np.arctan2(z, np.hypot(x, y)))
    centre_lon = np.degrees(np.arctan2(y, x))
    return float(centre_lat), float(centre_lon)
