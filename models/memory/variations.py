"""Makes other kinds of fleet out of a real one, so that the network learns more than the few it is trained on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

DAY_S = 86_400
_LEAST_FIXES = 5


class Route(NamedTuple):
    seconds: Floats  # from its start
    place: NDArray[np.complex128]  # complex: metres east and north of the fleet's first fix


def vary(fleet: Sequence[Trip], most: int, rng: np.random.Generator) -> list[Trip]:
    """About `most` trips, in the order of their ends: moved, turned, and perhaps mirrored, scaled and thinned."""
    size = _between(rng, 0.15, 150) ** rng.uniform(0.3, 1) if rng.random() < 0.5 else 1.0
    slowness = (
        size**0.8 * _between(rng, 0.5, 3)
        if size > 1
        else _between(rng, 0.6, 1.6)
        if size == 1
        else _between(rng, 0.7, 3)
    )
    turn = size * np.exp(2j * math.pi * rng.random())
    mirrored = rng.random() < 0.5
    cadence_s = _between(rng, 15, 300) * min(slowness, 3) if rng.random() < 0.3 else 0
    noise_m = rng.uniform(0, 12)
    lat = rng.uniform(-25, 25)
    lon = rng.uniform(-180, 180)
    irregular = rng.random() < 0.65
    trips = []
    for own in _some_vehicles(fleet, most, rng):
        routes = [_route(trip, fleet[0]) for trip in own]
        habits = _Habits(routes, rng) if irregular else None
        free_s = 0.0
        for trip, route in zip(own, routes, strict=True):
            day, second = divmod(trip.ts_ms[0] / 1000, DAY_S)
            day += (day - fleet[0].ts_ms[0] // 1000 // DAY_S) * int(slowness // 16)  # long hauls need more days
            for seconds, place in habits.apply(route) if habits else [route]:
                seconds, place = _thinned(Route(seconds * slowness, place), cadence_s)
                place = (place.conj() if mirrored else place) * turn + rng.normal(0, noise_m, 2 * len(place)).view(
                    complex
                )
                began_s = max(day * DAY_S + second, free_s)
                free_s = began_s + seconds[-1] + _between(rng, 300, 3000)
                north = (lat + place.imag / METRES_PER_DEGREE).clip(-85, 85)
                east = wrap_lon(lon + place.real / METRES_PER_DEGREE / math.cos(math.radians(lat)))
                trips.append(Trip(trip.vehicle_id, "", ((began_s + seconds) * 1000).astype(np.int64), north, east))
    return sorted(trips, key=lambda trip: trip.ts_ms[-1])


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """Evenly in logarithms."""
    return float(low * (high / low) ** rng.random())


def _some_vehicles(fleet: Sequence[Trip], most: int, rng: np.random.Generator) -> Iterator[list[Trip]]:
    """A random stretch of time, and as many vehicles as make up `most` trips in it."""
    span = int(_between(rng, min(3 * most, len(fleet)), len(fleet)))
    first = int(rng.integers(len(fleet) - span + 1))
    by_vehicle = defaultdict(list)
    for trip in fleet[first : first + span]:
        by_vehicle[trip.vehicle_id].append(trip)
    vehicles = list(by_vehicle.values())
    for number in rng.permutation(len(vehicles)):
        if most > 0:
            most -= len(vehicles[number])
            yield vehicles[number]


def _route(trip: Trip, first: Trip) -> Route:
    east = wrap_lon(trip.lon - first.lon[0]) * math.cos(math.radians(first.lat[0]))
    return Route((trip.ts_ms - trip.ts_ms[0]) / 1000, (east + 1j * (trip.lat - first.lat[0])) * METRES_PER_DEGREE)


def _thinned(route: Route, cadence_s: float) -> Route:
    if not cadence_s:
        return route
    kept = np.diff(route.seconds // min(cadence_s, route.seconds[-1] / _LEAST_FIXES), prepend=-1) > 0
    kept[-1] = True
    return Route(route.seconds[kept], route.place[kept])


class _Habits:
    """One vehicle's ways of being less regular than a car or a bus, each with a chance of its own."""

    def __init__(self, routes: list[Route], rng: np.random.Generator) -> None:
        self._rng = rng
        self._routes = routes
        self._errand, self._stop, self._turn_back, self._halt, self._crawl = rng.random(5) * (0.7, 0.5, 0.15, 0.4, 0.9)
        ends = Counter(complex(np.round(route.place[-1] / 300) * 300) for route in routes)
        self._home = ends.most_common(1)[0][0]
        self._errand_size = _between(rng, 0.06, 0.4)

    def apply(self, route: Route) -> Iterator[Route]:
        rng = self._rng
        (seconds, place) = route
        if errand := rng.random() < self._errand:  # the same trip in small, round its base, as if on foot
            place = self._home + (place - self._home) * self._errand_size
        if rng.random() < self._turn_back:
            far = int(rng.integers(len(place) // 2, len(place)))
            back = np.arange(far - 1, int(far * rng.random() ** 3) - 1, -1)
            seconds = np.append(seconds[: far + 1], 2 * seconds[far] - seconds[back])
            place = np.append(place[: far + 1], place[back])
        cuts = [0, len(place) - 1]
        if len(place) > 2 * _LEAST_FIXES and rng.random() < self._stop:  # a stop on the way makes two trips
            cuts.insert(1, int(rng.integers(_LEAST_FIXES - 1, len(place) - _LEAST_FIXES)))
        for first, last in pairwise(cuts):
            leg = Route(seconds[first : last + 1] - seconds[first], place[first : last + 1])
            if rng.random() < self._halt:
                leg = self._halted(leg)
            if not errand and rng.random() < self._crawl:
                leg = _joined(leg, self._stroll(leg))
            if not errand and rng.random() < self._crawl:
                leg = _joined(self._stroll(leg), leg, keep_second=True)
            yield leg

    def _halted(self, route: Route) -> Route:
        at = int(self._rng.integers(len(route.place)))
        step_s = route.seconds[-1] / (len(route.place) - 1)
        fixes = 1 + int(len(route.place) * _between(self._rng, 0.03, 0.3))
        held = np.insert(np.arange(len(route.place)), at, np.full(fixes, at))
        return Route(route.seconds[held] + step_s * (np.arange(len(held)) - held), route.place[held])

    def _stroll(self, beside: Route) -> Route:
        """Another of its trips, shrunk to a slow approach: on foot, through a yard, or in search of parking."""
        seconds, place = self._routes[int(self._rng.integers(len(self._routes)))]
        duration_s = beside.seconds[-1] * _between(self._rng, 0.08, 0.8)
        speed = np.abs(np.diff(beside.place)).sum() / beside.seconds[-1] * _between(self._rng, 0.04, 0.25)
        shrunk = speed * duration_s / (np.abs(np.diff(place)).sum() + 1) * np.exp(2j * math.pi * self._rng.random())
        stroll = Route(seconds * (duration_s / seconds[-1]), place * shrunk)
        return _thinned(stroll, beside.seconds[-1] / len(beside.place))


def _joined(first: Route, second: Route, keep_second: bool = False) -> Route:
    """One after the other, with one of them moved so that they meet."""
    gap = second.place[0] - first.place[-1]
    place = np.append(first.place, second.place[1:] - gap) + gap * keep_second
    return Route(np.append(first.seconds, first.seconds[-1] + second.seconds[1:]), place)
