"""Places that the user has named: depots, customers, stops."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.tracks.geo.distances import METRES_PER_DEGREE, distance_m, haversine_m

MAX_SITES = 100_000
RADIUS_M = 100.0
MAX_RADIUS_M = 50_000.0

Degrees = NDArray[np.float64]


class Site(NamedTuple):
    """A circle, or else an outline, with a point inside it and the radius of a circle of the same area."""

    name: str
    lat: float
    lon: float
    radius_m: float = RADIUS_M
    outline: Any = None  # shapely's, in longitude and latitude; cut in two if it crosses the 180th meridian


def outlined(name: str, outline: Any) -> Site:
    """The site with this outline."""
    inside = outline.centroid if outline.contains(outline.centroid) else outline.representative_point()
    area = outline.area * METRES_PER_DEGREE**2 * np.cos(np.radians(inside.y))
    return Site(name, inside.y, inside.x, float(np.sqrt(area / np.pi)), outline)


class Sites:
    """Sites of different names, to be found by name or by position. They never change once made."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self.names = [site.name for site in sites]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.lat = np.array([site.lat for site in sites], np.float64)
        self.lon = np.array([site.lon for site in sites], np.float64)
        self.radius_m = np.array([site.radius_m for site in sites], np.float64)
        self.outlines = {number: site.outline for number, site in enumerate(sites) if site.outline is not None}
        shapes, self._owners = self._covering_shapes()
        self._tree = shapely.STRtree(shapes)
        self._has_outline = np.array([site.outline is not None for site in sites], np.bool_)

    def _covering_shapes(self) -> tuple[list[Any], NDArray[np.int64]]:
        """Each site's outline, or else a box round its circle; and the number of each shape's site."""
        half_height = self.radius_m / METRES_PER_DEGREE
        furthest_lat = np.minimum(abs(self.lat) + half_height, 90)
        half_width = np.minimum(half_height / np.cos(np.radians(furthest_lat)), 180)
        shapes = _boxes(self.lat, self.lon, half_height, half_width)
        for number, outline in self.outlines.items():
            shapes[number] = outline

        # A site that crosses the 180th meridian has a second box, on the other side.
        crossing = np.flatnonzero(abs(self.lon) + half_width > 180)
        turned_lon = self.lon[crossing] - 360 * np.sign(self.lon[crossing])
        second_boxes = _boxes(self.lat[crossing], turned_lon, half_height[crossing], half_width[crossing])
        return [*shapes, *second_boxes], np.append(np.arange(len(shapes)), crossing)

    @cached_property
    def digest(self) -> int:
        """A number that is the same for the same sites, in whatever order they are listed."""
        total = 0
        for name in self.names:
            site = self[name]
            outline = b"" if site.outline is None else site.outline.wkb
            total += crc32(repr((name, site.lat, site.lon, site.radius_m)).encode() + outline)
        return total

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: str) -> Site:
        number = self.numbers[name]
        lat = self.lat.item(number)
        lon = self.lon.item(number)
        radius_m = self.radius_m.item(number)
        return Site(name, lat, lon, radius_m, self.outlines.get(number))

    def at(self, lat: float, lon: float) -> str | None:
        """The site that holds a point. Of several, the smallest, and of those the nearest."""
        numbers = self._owners[self._tree.query(shapely.points((lon, lat)))]
        if not len(numbers):
            return None
        away_m = haversine_m(lat, lon, self.lat[numbers], self.lon[numbers])
        radius_m = self.radius_m[numbers]
        is_held = away_m <= radius_m
        has_outline = self._has_outline[numbers]
        if has_outline.any():
            is_held[has_outline] = shapely.intersects_xy(self._tree.geometries[numbers[has_outline]], lon, lat)
        if not is_held.any():
            return None
        is_smallest = is_held & (radius_m == radius_m[is_held].min())
        is_nearest = is_smallest & (away_m == away_m[is_smallest].min())
        names: list[str] = [self.names[number] for number in numbers[is_nearest].tolist()]
        return min(names)


def _boxes(lat: Degrees, lon: Degrees, half_height: Degrees, half_width: Degrees) -> Any:
    return shapely.box(lon - half_width, lat - half_height, lon + half_width, lat + half_height)


def holds(site: Site, lat: float, lon: float) -> bool:
    if site.outline is None:
        return distance_m(lat, lon, site.lat, site.lon) <= site.radius_m
    return bool(shapely.intersects_xy(site.outline, lon, lat))
