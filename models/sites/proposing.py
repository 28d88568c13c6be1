"""Finds the places at which many trips end."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from boundfor.models.serving import Floats, Ints
from boundfor.models.sites.tree import points_of
from boundfor.tracks.trip import Trip

_STEPS = 3  # towards the middle of the ends around a point
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))  # a cube and its 26 neighbours


class Proposal(NamedTuple):
    lat: float
    lon: float
    trips: int
    vehicles: int


class _Cubes:
    """Numbers filed under points in 3D, in cubes of one size. Unlike a tree, it can be added to."""

    def __init__(self, side_m: float) -> None:
        self._side_m = side_m
        self._numbers: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def add(self, point: Floats, number: int) -> None:
        self._numbers[tuple(self._cube_of(point).tolist())].append(number)

    def around(self, point: Floats) -> Ints:
        """The numbers of all points within a side of this one, and of some that are further."""
        numbers: list[int] = []
        for cube in (self._cube_of(point) + _AROUND).tolist():
            numbers += self._numbers.get(tuple(cube), ())
        return np.array(numbers, np.int64)

    def fullest_first(self) -> list[list[int]]:
        return sorted(self._numbers.values(), key=len, reverse=True)

    def _cube_of(self, point: Floats) -> Ints:
        return (point // self._side_m).astype(np.int64)


class _Ends:
    """The ends of trips, each of which may count for one proposal."""

    def __init__(self, points: Floats, radius_m: float) -> None:
        self._points = points
        self._radius_m = radius_m
        self.is_free = np.ones(len(points), np.bool_)
        self.cubes = _Cubes(radius_m)
        for number, point in enumerate(points):
            self.cubes.add(point, number)

    def gather(self, numbers: Ints) -> tuple[Floats, Ints]:
        """Moves from some ends to the middle of the free ones around. Returns it, and those within the radius."""
        for _ in range(_STEPS):
            middle = self._points[numbers].mean(axis=0)
            around = self.cubes.around(middle)
            is_near = np.linalg.norm(self._points[around] - middle, axis=1) <= self._radius_m
            numbers = around[self.is_free[around] & is_near]
            if not len(numbers):
                break
        return middle, numbers


def propose(trips: Iterable[Trip], radius_m: float, least_trips: int) -> list[Proposal]:
    """Places at which many trips end, busiest first. None has its middle inside another, and a trip counts for one."""
    arrivals = [(trip.vehicle_id, trip.lat[-1], trip.lon[-1]) for trip in trips if trip.arrived]
    if not arrivals:
        return []
    vehicles, end_lat, end_lon = zip(*arrivals, strict=True)
    ends = _Ends(points_of(np.array(end_lat), np.array(end_lon)), radius_m)
    proposals = []
    middles: list[Floats] = []
    middle_cubes = _Cubes(radius_m)
    for members in ends.cubes.fullest_first():
        free = np.array(members)[ends.is_free[members]]
        if not len(free):
            continue
        middle, inside = ends.gather(free)
        if len(inside) < least_trips:
            continue
        if any(np.linalg.norm(middles[other] - middle) <= radius_m for other in middle_cubes.around(middle)):
            continue
        ends.is_free[inside] = False
        middle_cubes.add(middle, len(middles))
        middles.append(middle)
        lat, lon = _degrees_of(middle)
        proposals.append(Proposal(lat, lon, trips=len(inside), vehicles=len({vehicles[end] for end in inside})))
    return sorted(proposals, key=lambda proposal: -proposal.trips)


def _degrees_of(point: Floats) -> tuple[float, float]:
    """The lat and lon of a point in 3D, to about a tenth of a metre."""
    x, y, z = point
    lat, lon = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).round(6).tolist()
    return lat, lon
