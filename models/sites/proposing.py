"""Finds the places at which many trips end."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from boundfor.models.serving import Floats, Ints
from boundfor.models.sites.discs import points_of
from boundfor.tracks.trip import Trip

_STEPS = 3  # towards the middle of the ends around a point
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))


class Proposal(NamedTuple):
    lat: float
    lon: float
    trips: int
    vehicles: int


def propose(trips: Iterable[Trip], radius_m: float, least_trips: int) -> list[Proposal]:
    """The busiest first. None has its middle inside another, and each trip counts for one."""
    if not (ends := [(trip.vehicle_id, trip.lat[-1], trip.lon[-1]) for trip in trips if trip.arrived]):
        return []
    vehicles, lat, lon = zip(*ends, strict=True)
    points = points_of(np.array(lat), np.array(lon))
    free = np.ones(len(ends), np.bool_)
    found = []
    cells = defaultdict[tuple[int, ...], list[int]](list)
    middles = defaultdict[tuple[int, ...], list[Floats]](list)
    for number, cell in enumerate((points // radius_m).astype(np.int64).tolist()):
        cells[tuple(cell)].append(number)

    def around(point: Floats) -> list[tuple[int, ...]]:
        return list(map(tuple, ((point // radius_m).astype(np.int64) + _AROUND).tolist()))

    def near(point: Floats) -> Ints:
        numbers = np.array([number for cell in around(point) for number in cells.get(cell, ())], np.int64)
        return np.asarray(numbers[free[numbers] & (np.linalg.norm(points[numbers] - point, axis=1) <= radius_m)])

    for members in sorted(cells.values(), key=len, reverse=True):
        inside = np.array(members)[free[members]]
        for _ in range(_STEPS):
            if len(inside):
                inside = near(middle := points[inside].mean(0))
        if len(inside) >= least_trips:
            others = (other for cell in around(middle) for other in middles.get(cell, ()))
            if all(np.linalg.norm(other - middle) > radius_m for other in others):
                free[inside] = False
                (x, y, z) = middle
                middles[around(middle)[len(_AROUND) // 2]].append(middle)
                place = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).round(6).tolist()
                found.append(Proposal(place[0], place[1], len(inside), len({vehicles[number] for number in inside})))
    return sorted(found, key=lambda proposal: -proposal.trips)
