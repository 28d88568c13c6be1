"""A seeded fleet of cabs on a learned street map, for the demo, tests and load runs."""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.block import BLOCK_PINGS, Block, Owner, nothing_stated
from boundfor.replay.routes import SAMPLE_S, Routes, plan_routes
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, haversine_m, wrap_lon
from boundfor.tracks.geo.streets import StreetMap
from boundfor.tracks.ping import Ping

MAX_VEHICLES = 1_000_000
NOISE_M = 4
PAUSE_S = (45, 180)  # between fares, on top of the drive to the next one
PACE = (0.8, 1.2)  # of a fare, against its route's own
EMPTY_SPEED_M_S = 10
OFFERS = 8  # a free cab takes the nearest of this many fares


def simulate(
    streets: StreetMap, *, vehicles: int, seed: int, start_ms: int, cadence_s: float = 15, trips: int | None = None
) -> Iterator[Ping]:
    """Pings in time order, without end unless `trips` is given. Every cab starts a fare within the first cadence."""
    blocks = simulate_blocks(streets, vehicles, seed, start_ms, round(cadence_s * 1000), trips)
    return chain.from_iterable(block.pings() for block in blocks)


def simulate_blocks(
    streets: StreetMap, vehicles: int, seed: int, start_ms: int, cadence_ms: int, trips: int | None
) -> Iterator[Block]:
    if not 1 <= vehicles <= MAX_VEHICLES:
        raise BoundforError(f"a simulated fleet has 1 to {MAX_VEHICLES:,} vehicles, not {vehicles:,}")
    rng = np.random.default_rng(seed % 2**64)
    return _Cabs(plan_routes(streets, rng), vehicles, rng, trips).drive(start_ms, cadence_ms)


class _Cabs:
    """The whole fleet in arrays. Cabs report in turn, spread evenly over each round of one cadence."""

    def __init__(self, routes: Routes, vehicles: int, rng: np.random.Generator, trips: int | None) -> None:
        self.routes = routes
        self.rng = rng
        self.trips_left = trips
        self.fares = [0] * vehicles  # so far
        self.owner = np.empty(vehicles, object)
        self.route = np.zeros(vehicles, np.int64)
        self.pace = np.ones(vehicles)
        self.starts_ms = np.full(vehicles, np.inf)  # since the fleet set out; never, once the trips have run out
        cabs = np.arange(vehicles)[:trips]
        self._hire(cabs, rng.integers(len(routes.first), size=len(cabs)), np.zeros(len(cabs)))

    def drive(self, start_ms: int, cadence_ms: int) -> Iterator[Block]:
        turn_ms = np.arange(len(self.owner)) * cadence_ms // len(self.owner)
        for now_ms in count(0, cadence_ms):
            if np.isinf(self.starts_ms).all():
                return
            cabs = np.flatnonzero(self.starts_ms <= now_ms)
            first = self.routes.first[self.route[cabs]]
            last = self.routes.last[self.route[cabs]]
            samples_driven = (now_ms - self.starts_ms[cabs]) * self.pace[cabs] / (SAMPLE_S * 1000)
            sample = np.minimum(first + samples_driven, last)
            lat, lon = self._measured(sample, last)
            ts_ms = start_ms + now_ms + turn_ms[cabs]
            block = Block(ts_ms, lat, lon, end=sample == last, owner=self.owner[cabs], stated=nothing_stated(len(cabs)))
            for start in range(0, len(block), BLOCK_PINGS):
                yield block[start : start + BLOCK_PINGS]
            if block.end.any():
                self._next_fares(cabs[block.end], now_ms, cadence_ms)

    def _measured(
        self, sample: NDArray[np.float64], last: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The latitudes and longitudes that trackers report at these fractional rows of the routes."""
        before = sample.astype(np.int64)
        here = self.routes.points[before]
        there = self.routes.points[np.minimum(before + 1, last)]
        lat, lon = (here + (sample - before)[:, None] * (there - here)).T
        north, east = self.rng.normal(0, NOISE_M / METRES_PER_DEGREE, (2, len(lat)))
        return (lat + north).round(7), wrap_lon(lon + east / np.cos(np.radians(lat))).round(7)

    def _next_fares(self, cabs: NDArray[np.int64], now_ms: int, cadence_ms: int) -> None:
        """Has the cabs that have just dropped off each take the nearest of a few fares, after driving to it."""
        self.starts_ms[cabs] = np.inf
        cabs = cabs[: self.trips_left]
        offers = self.rng.integers(len(self.routes.first), size=(OFFERS, len(cabs)))
        here = self.routes.points[self.routes.last[self.route[cabs]]]
        there = self.routes.points[self.routes.first[offers]]
        away_m = haversine_m(here[:, 0], here[:, 1], there[..., 0], there[..., 1])
        pause_ms = 1000 * (away_m.min(axis=0) / EMPTY_SPEED_M_S + self.rng.uniform(*PAUSE_S, len(cabs)))
        nearest = offers[away_m.argmin(axis=0), np.arange(len(cabs))]
        self._hire(cabs, nearest, now_ms + np.ceil(pause_ms / cadence_ms) * cadence_ms)

    def _hire(self, cabs: NDArray[np.int64], routes: NDArray[np.int64], starts_ms: NDArray[np.float64]) -> None:
        """Gives each cab a fare, with a new trip id."""
        self.route[cabs] = routes
        self.starts_ms[cabs] = starts_ms
        self.pace[cabs] = self.rng.uniform(*PACE, len(cabs))
        if self.trips_left is not None:
            self.trips_left -= len(cabs)
        for cab in cabs.tolist():
            self.fares[cab] += 1
            vehicle_id = f"sim-{cab + 1:04}"
            self.owner[cab] = Owner(vehicle_id, trip_id=f"{vehicle_id}-{self.fares[cab]}")
