"""Where a stop is, and how far from it a vehicle is."""

import math
from typing import Any, NamedTuple

import shapely
from msgspec import Struct

from boundfor.tracks.fix import METRES_PER_UNIT, RADIANS_PER_UNIT, UNITS, Fix, metres
from boundfor.tracks.geo.distances import HALF_TURN, haversine_m
from boundfor.tracks.geo.sites import RADIUS_M, Site, Sites

NEAR_M = 150  # from a place's edge: as far as a driver may park from it
LARGE_M = 2 * RADIUS_M  # a place with a greater radius is reached at its edge
_LEAST_RADIUS_M = 40  # however small the site, a fix can be this far off
_SAME_PLACE_M = 30
_OUTLINE_STEPS = 16  # the points of a step that are tried against an outline


class Approach(NamedTuple):
    """Where a step from one fix to the next comes nearest to a place."""

    share: float  # of the step
    outside_m: float


class Place(Struct, frozen=True):
    point: Fix  # its time is 0
    radius_m: float  # of a circle round the point that holds all of it
    site: str | None = None
    outline: Any = None  # the site's, if it has one. It is not stored, but looked up again

    def metres_outside(self, fix: Fix) -> float:
        """How far a fix is from its edge, or 0 inside. Far from an outline, it is the least that this can be."""
        outside_m = metres(self.point, fix) - max(self.radius_m, _LEAST_RADIUS_M)
        if self.outline is not None and outside_m <= NEAR_M:
            return self.metres_to_outline(fix)
        return max(0.0, outside_m)

    def metres_to_outline(self, fix: Fix) -> float:
        line = shapely.shortest_line(self.outline, shapely.Point(fix.lon / UNITS, fix.lat / UNITS))
        lon, lat = line.coords[0]
        return metres(fix, point_at(lat, lon))

    def holds(self, fix: Fix) -> bool:
        return self.metres_outside(fix) == 0

    def is_near(self, fix: Fix) -> bool:
        return self.metres_outside(fix) <= NEAR_M

    def is_same(self, other: "Place") -> bool:
        """Whether one halt serves both."""
        is_whole_site = self.site is not None and self.site == other.site and self.radius_m != other.radius_m
        return metres(self.point, other.point) <= _SAME_PLACE_M or (is_whole_site and self.holds(other.point))

    def approach(self, before: Fix, fix: Fix) -> Approach:
        """How near the straight line between two fixes comes."""
        step = _offset_m(before, fix)
        share = min(max((_offset_m(before, self.point) / step).real, 0.0), 1.0) if step else 0.0
        nearest = between(before, fix, share)
        if self.outline is None or metres(self.point, nearest) > self.radius_m + NEAR_M:
            return Approach(share, self.metres_outside(nearest))
        shares = (number / _OUTLINE_STEPS for number in range(_OUTLINE_STEPS + 1))
        tried = (Approach(each, self.metres_outside(between(before, fix, each))) for each in shares)
        return min(tried, key=lambda approach: approach.outside_m)

    def entry(self, before: Fix, inside: Fix) -> Fix:
        """Where the straight line to a fix that it holds first crosses its edge."""
        steps = (between(before, inside, number / _OUTLINE_STEPS) for number in range(_OUTLINE_STEPS))
        return next(filter(self.holds, steps), inside)

    def as_circle(self) -> "Place":
        return Place(self.point, self.radius_m, self.site)


def point_at(lat: float, lon: float) -> Fix:
    return Fix(0, round(lat * UNITS), round(lon * UNITS))


def place_at(lat: float, lon: float, site: str | None) -> Place:
    return Place(point_at(lat, lon), RADIUS_M, site)


def place_of(site: Site) -> Place:
    radius_m = site.radius_m
    if site.outline is not None:
        lon, lat = shapely.get_coordinates(site.outline).T
        radius_m = float(haversine_m(site.lat, site.lon, lat, lon).max())
    return Place(point_at(site.lat, site.lon), radius_m, site.name, site.outline)


def site_at(sites: Sites | None, fix: Fix) -> str | None:
    return sites.at(fix.lat / UNITS, fix.lon / UNITS) if sites else None


def between(before: Fix, fix: Fix, share: float) -> Fix:
    """The time and place that share of the way from one fix to the next."""
    return Fix(
        before.ts_ms + round(share * (fix.ts_ms - before.ts_ms)),
        before.lat + round(share * (fix.lat - before.lat)),
        _wrapped(before.lon + round(share * _wrapped(fix.lon - before.lon))),
    )


def dated(fix: Fix, ts_ms: int) -> Fix:
    """The same place at another time."""
    return Fix(ts_ms, fix.lat, fix.lon)


def _offset_m(origin: Fix, fix: Fix) -> complex:
    """Metres east as the real part, and north as the imaginary."""
    east = _wrapped(fix.lon - origin.lon) * math.cos(origin.lat * RADIANS_PER_UNIT)
    return complex(east, fix.lat - origin.lat) * METRES_PER_UNIT


def _wrapped(lon: int) -> int:
    return (lon + HALF_TURN) % (2 * HALF_TURN) - HALF_TURN
