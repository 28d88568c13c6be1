"""Places that the user has named: depots, customers, stops."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from boundfor.tracks.geo.distances import METRES_PER_DEGREE, distance_m

MAX_SITES = 100_000
RADIUS_M = 100.0
MAX_RADIUS_M = 50_000.0


class Site(NamedTuple):
    """A circle, or else an outline, with a point inside it and the radius of a circle of the same area."""

    name: str
    lat: float
    lon: float
    radius_m: float = RADIUS_M
    outline: Any = None  # shapely's, in longitude and latitude; cut in two if it crosses the 180th meridian


def outlined(name: str, outline: Any) -> Site:
    inside = outline.centroid if outline.contains(outline.centroid) else outline.representative_point()
    area = outline.area * METRES_PER_DEGREE**2 * np.cos(np.radians(inside.y))
    return Site(name, inside.y, inside.x, float(np.sqrt(area / np.pi)), outline)


class Sites:
    """Never changed once made. Their names differ."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self.names = [site.name for site in sites]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.lat, self.lon, self.radius_m = np.array([site[1:4] for site in sites], np.float64).reshape(-1, 3).T.copy()
        self.outlines = {number: site.outline for number, site in enumerate(sites) if site.outline is not None}
        north = self.radius_m / METRES_PER_DEGREE
        east = np.minimum(north / np.cos(np.radians(np.minimum(abs(self.lat) + north, 90))), 180)
        boxes = shapely.box(self.lon - east, self.lat - north, self.lon + east, self.lat + north)
        for number, outline in self.outlines.items():
            boxes[number] = outline
        over = np.flatnonzero(abs(self.lon) + east > 180)  # these have a second box, beyond the 180th meridian
        beyond = self.lon[over] - 360 * np.sign(self.lon[over])
        more = shapely.box(beyond - east[over], (self.lat - north)[over], beyond + east[over], (self.lat + north)[over])
        self._tree = shapely.STRtree([*boxes, *more])
        self._owners = [*range(len(sites)), *over.tolist()]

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
        boxed = self._tree.query(shapely.points((lon, lat))).tolist()
        sites = (self[self.names[self._owners[box]]] for box in boxed)
        ranks = [(s.radius_m, distance_m(lat, lon, s.lat, s.lon), s.name) for s in sites if holds(s, lat, lon)]
        return min(ranks)[2] if ranks else None


def holds(site: Site, lat: float, lon: float) -> bool:
    if site.outline is None:
        return distance_m(lat, lon, site.lat, site.lon) <= site.radius_m
    return bool(shapely.intersects_xy(site.outline, lon, lat))
