"""Makes other kinds of fleet out of a real one, so that the network learns more than the few it is trained on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

DAY_S = 86_400
_LEAST_FIXES = 5
# The shares of variations that are:
_SCALED = 0.5
_MIRRORED = 0.5
_THINNED = 0.3
_IRREGULAR = 0.65
_TOURING = 0.15  # whose vehicles make several trips into one, as a plough or a delivery round does
_PATCHY = 0.25  # whose trackers fall silent on the way
_LONGEST_REST_S = 6 * 3600  # within a tour
_SLOWNESS_A_DAY = 16  # long hauls need more days: one is put between any two for each so many times slower
_HOME_CELL_M = 300  # a vehicle's home is the cell in which most of its trips end


class Route(NamedTuple):
    seconds: Floats  # from its start
    place: NDArray[np.complex128]  # metres east and north of the fleet's first fix


class _Variation(NamedTuple):
    """How a made-up fleet differs from the real one."""

    slowness: float  # a factor on durations
    turn: complex  # a factor on places, which turns and scales them
    is_mirrored: bool
    cadence_s: float  # 0 to keep every fix
    noise_m: float
    lat: float  # where the fleet's first fix is moved to
    lon: float
    is_irregular: bool
    tour_trips: int  # the most that are made into one
    gaps: float  # in a trip, on average


def vary(fleet: Sequence[Trip], most: int, rng: np.random.Generator) -> list[Trip]:
    """About `most` trips, in the order of their ends: moved, turned, and perhaps mirrored, scaled and thinned."""
    variation = _draw_variation(rng)
    trips: list[Trip] = []
    for own in _some_vehicles(fleet, most, rng):
        trips += _vary_vehicle(own, fleet[0], variation, rng)
    return sorted(trips, key=lambda trip: trip.ts_ms[-1])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A random number whose logarithm is evenly spread."""
    return float(low * (high / low) ** rng.random())


def _draw_variation(rng: np.random.Generator) -> _Variation:
    size = 1.0
    if rng.random() < _SCALED:
        size = log_uniform(rng, 0.15, 150) ** rng.uniform(0.3, 1)
    if size > 1:
        slowness = size**0.8 * log_uniform(rng, 0.5, 3)  # longer trips are faster
    elif size == 1:
        slowness = log_uniform(rng, 0.6, 1.6)
    else:
        slowness = log_uniform(rng, 0.7, 3)  # shorter ones take no less time: they are walks
    return _Variation(
        slowness=slowness,
        turn=size * np.exp(2j * math.pi * rng.random()),
        is_mirrored=rng.random() < _MIRRORED,
        cadence_s=log_uniform(rng, 15, 300) * min(slowness, 3) if rng.random() < _THINNED else 0,
        noise_m=rng.uniform(0, 12),
        lat=rng.uniform(-25, 25),
        lon=rng.uniform(-180, 180),
        is_irregular=rng.random() < _IRREGULAR,
        tour_trips=int(log_uniform(rng, 2, 9)) if rng.random() < _TOURING else 1,
        gaps=rng.uniform(0.3, 2) if rng.random() < _PATCHY else 0,
    )


def _vary_vehicle(own: list[Trip], first: Trip, variation: _Variation, rng: np.random.Generator) -> Iterator[Trip]:
    """One vehicle's trips, varied. Each begins at its old time of day, or after a rest from the one before."""
    tours = _tours(own, variation.tour_trips)
    routes = [reduce(_driven_on, (_route(trip, first) for trip in tour)) for tour in tours]
    habits = _Habits(routes, rng) if variation.is_irregular else None
    first_day = first.ts_ms[0] // 1000 // DAY_S
    free_s = 0.0
    for (trip, *_), route in zip(tours, routes, strict=True):
        day, second = divmod(trip.ts_ms[0] / 1000, DAY_S)
        day += (day - first_day) * int(variation.slowness // _SLOWNESS_A_DAY)
        for leg in habits.apply(route) if habits else [route]:
            seconds, place = _transformed(leg, variation, rng)
            began_s = max(day * DAY_S + second, free_s)
            free_s = began_s + seconds[-1] + log_uniform(rng, 300, 3000)
            lat = (variation.lat + place.imag / METRES_PER_DEGREE).clip(-85, 85)
            lon = wrap_lon(variation.lon + place.real / METRES_PER_DEGREE / math.cos(math.radians(variation.lat)))
            ts_ms = ((began_s + seconds) * 1000).astype(np.int64)
            yield Trip(trip.vehicle_id, trip.trip_id, ts_ms, lat, lon, trip.meta)


def _tours(own: list[Trip], most: int) -> list[list[Trip]]:
    """A vehicle's trips in runs of up to `most`, with no long rest inside any."""
    tours = [[own[0]]]
    for previous, trip in pairwise(own):
        if len(tours[-1]) < most and trip.ts_ms[0] - previous.ts_ms[-1] < 1000 * _LONGEST_REST_S:
            tours[-1].append(trip)
        else:
            tours.append([trip])
    return tours


def _driven_on(first: Route, second: Route) -> Route:
    """One route, a straight drive at its speed and cadence to where a second one begins, and then that one."""
    step_s = first.seconds[-1] / (len(first.place) - 1)
    step_m = np.abs(np.diff(first.place)).mean() + 1
    steps = min(int(abs(second.place[0] - first.place[-1]) / step_m) + 1, len(first.place))
    link = Route(step_s * np.arange(steps + 1), np.linspace(first.place[-1], second.place[0], steps + 1))
    return _joined(_joined(first, link), second)


def _transformed(route: Route, variation: _Variation, rng: np.random.Generator) -> Route:
    """A route slowed, thinned, mirrored, turned and scaled, with GPS error added."""
    route = _thinned(Route(route.seconds * variation.slowness, route.place), variation.cadence_s)
    for _ in range(rng.poisson(variation.gaps)):
        route = _with_gap(route, rng)
    seconds, place = route
    if variation.is_mirrored:
        place = place.conj()
    noise = rng.normal(0, variation.noise_m, 2 * len(place)).view(complex)
    return Route(seconds, place * variation.turn + noise)


def _some_vehicles(fleet: Sequence[Trip], most: int, rng: np.random.Generator) -> Iterator[list[Trip]]:
    """A random stretch of time, and as many vehicles as make up `most` trips in it."""
    span = int(log_uniform(rng, min(3 * most, len(fleet)), len(fleet)))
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
    """A route with about one fix in each `cadence_s`, but never too few."""
    if not cadence_s:
        return route
    kept = np.diff(route.seconds // min(cadence_s, route.seconds[-1] / _LEAST_FIXES), prepend=-1) > 0
    kept[-1] = True
    return Route(route.seconds[kept], route.place[kept])


def _with_gap(route: Route, rng: np.random.Generator) -> Route:
    """A route without the fixes of some part of its time."""
    duration_s = route.seconds[-1]
    kept = np.abs(route.seconds - duration_s * rng.random()) > duration_s * log_uniform(rng, 0.015, 0.15)
    kept[[0, -1]] = True
    return Route(route.seconds[kept], route.place[kept])


class _Habits:
    """One vehicle's ways of being less regular than a car or a bus, each with a chance of its own."""

    def __init__(self, routes: list[Route], rng: np.random.Generator) -> None:
        self._rng = rng
        self._routes = routes
        self._errand_chance = 0.7 * rng.random()
        self._stop_chance = 0.5 * rng.random()
        self._turn_back_chance = 0.15 * rng.random()
        self._halt_chance = 0.4 * rng.random()
        self._crawl_chance = 0.9 * rng.random()
        ends = Counter(complex(np.round(route.place[-1] / _HOME_CELL_M) * _HOME_CELL_M) for route in routes)
        self._home = max(ends, key=lambda end: ends[end])
        self._errand_size = log_uniform(rng, 0.06, 0.4)

    def apply(self, route: Route) -> Iterator[Route]:
        """Yields the one or two trips that a route becomes."""
        rng = self._rng
        is_errand = rng.random() < self._errand_chance
        if is_errand:  # the same trip in small, round its home, as if on foot
            route = Route(route.seconds, self._home + (route.place - self._home) * self._errand_size)
        if rng.random() < self._turn_back_chance:
            route = self._turned_back(route)
        for leg in self._legs(route):
            if rng.random() < self._halt_chance:
                leg = self._halted(leg)
            if not is_errand and rng.random() < self._crawl_chance:
                leg = _joined(leg, self._stroll(leg))
            if not is_errand and rng.random() < self._crawl_chance:
                leg = _joined(self._stroll(leg), leg, keep_second=True)
            yield leg

    def _turned_back(self, route: Route) -> Route:
        """A route that turns round in its second half, and goes most of the way back."""
        seconds, place = route
        far = int(self._rng.integers(len(place) // 2, len(place)))
        back = np.arange(far - 1, int(far * self._rng.random() ** 3) - 1, -1)
        return Route(
            np.append(seconds[: far + 1], 2 * seconds[far] - seconds[back]), np.append(place[: far + 1], place[back])
        )

    def _legs(self, route: Route) -> list[Route]:
        """The route, or the two that a stop on the way makes of it."""
        seconds, place = route
        cuts = [0, len(place) - 1]
        if len(place) > 2 * _LEAST_FIXES and self._rng.random() < self._stop_chance:
            cuts.insert(1, int(self._rng.integers(_LEAST_FIXES - 1, len(place) - _LEAST_FIXES)))
        return [
            Route(seconds[first : last + 1] - seconds[first], place[first : last + 1]) for first, last in pairwise(cuts)
        ]

    def _halted(self, route: Route) -> Route:
        """A route that stands for a while at one of its fixes."""
        at = int(self._rng.integers(len(route.place)))
        step_s = route.seconds[-1] / (len(route.place) - 1)
        fixes = 1 + int(len(route.place) * log_uniform(self._rng, 0.03, 0.3))
        held = np.insert(np.arange(len(route.place)), at, np.full(fixes, at))
        return Route(route.seconds[held] + step_s * (np.arange(len(held)) - held), route.place[held])

    def _stroll(self, beside: Route) -> Route:
        """Another of its trips, shrunk to a slow approach: on foot, through a yard, or in search of parking."""
        seconds, place = self._routes[int(self._rng.integers(len(self._routes)))]
        duration_s = beside.seconds[-1] * log_uniform(self._rng, 0.08, 0.8)
        speed = np.abs(np.diff(beside.place)).sum() / beside.seconds[-1] * log_uniform(self._rng, 0.04, 0.25)
        shrunk = speed * duration_s / (np.abs(np.diff(place)).sum() + 1) * np.exp(2j * math.pi * self._rng.random())
        stroll = Route(seconds * (duration_s / seconds[-1]), place * shrunk)
        return _thinned(stroll, beside.seconds[-1] / len(beside.place))


def _joined(first: Route, second: Route, keep_second: bool = False) -> Route:
    """One route after another. The second is moved so that they meet or, with `keep_second`, the first."""
    gap = second.place[0] - first.place[-1]
    place = np.append(first.place, second.place[1:] - gap)
    if keep_second:
        place += gap
    return Route(np.append(first.seconds, first.seconds[-1] + second.seconds[1:]), place)
