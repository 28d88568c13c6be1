"""A seeded fleet of vans that drive delivery rounds on a learned street map, for the demo and tests."""

import heapq
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.replay.addresses import DEPOT, Addresses
from boundfor.replay.simulator import NOISE_M
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.geo.sites import Site
from boundfor.tracks.geo.streets import Floats, StreetMap
from boundfor.tracks.going_to import GivenStop, GoingTo
from boundfor.tracks.ping import Ping

MAX_VANS = 10_000
_DROPS = (4, 8)  # in a round, at least and at most
_NEIGHBOURHOOD = 16  # a round's drops are among this many addresses that are near one another
_DWELLS_S = (60, 120, 180, 240)  # as planned
_LOADING_S = (30, 180)  # from the plan to setting off
_REST_S = 1200  # at the depot, after a round
_TURNAROUND_S = _REST_S + sum(_LOADING_S) / 2  # the whole stay there, as planned
_SLACK_S = 600  # a stop is due this long after its planned time
# How the day differs from the plan.
_LEG_FACTOR = (0.85, 1.2)
_DWELL_FACTOR = (0.8, 1.4)
_HELD_UP_SHARE = 0.06  # of stays
_HELD_UP_S = (900, 1500)
_SKIPPED_SHARE = 0.03  # of drops


def simulate_rounds(
    streets: StreetMap, *, vehicles: int, seed: int, start_ms: int, cadence_s: float = 15, rounds: int | None = None
) -> Iterator[Ping]:
    """Pings in time order, without end unless `rounds` is given. A round's first ping carries its plan."""
    if not 1 <= vehicles <= MAX_VANS:
        raise BoundforError(f"a simulated fleet on rounds has 1 to {MAX_VANS:,} vehicles, not {vehicles:,}")
    rng = _rng_of(seed)
    addresses = Addresses(streets, rng)
    cadence_ms = round(cadence_s * 1000)
    days = []
    for index in range(vehicles):
        van = _Van(f"van-{index + 1:04}", addresses, rng, cadence_ms)
        own_rounds = None if rounds is None else len(range(index, rounds, vehicles))
        days.append(van.drive(start_ms + index * cadence_ms // vehicles, own_rounds))
    return heapq.merge(*days, key=attrgetter("ts_ms"))


def simulated_sites(streets: StreetMap, *, seed: int) -> list[Site]:
    """The depot and the customers at which the vans of this seed call."""
    addresses = Addresses(streets, _rng_of(seed))
    return [
        Site("Depot" if address == DEPOT else f"Customer {address}", *addresses.position(address))
        for address in range(len(addresses.drive_s))
    ]


def _rng_of(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**64)


class _Course(NamedTuple):
    """Where a van really is during a round. It goes straight from each point to the next."""

    after_s: Floats  # [points] since the round began
    points: Floats  # [points, 2] of (lat, lon)


class _Van:
    def __init__(self, vehicle_id: str, addresses: Addresses, rng: np.random.Generator, cadence_ms: int) -> None:
        self._vehicle_id = vehicle_id
        self._addresses = addresses
        self._rng = rng
        self._cadence_ms = cadence_ms

    def drive(self, start_ms: int, rounds: int | None) -> Iterator[Ping]:
        for number in count(1) if rounds is None else range(1, rounds + 1):
            loading_s = self._rng.uniform(*_LOADING_S)
            stops = self._plan(number, start_ms + round(1000 * loading_s))
            going_to: GoingTo | None = GoingTo(tuple(stops.values()), is_list=True)
            reported = self._reported(self._course(stops, loading_s))
            for lat, lon in reported:
                yield Ping(self._vehicle_id, start_ms, float(lat), float(lon), going_to=going_to)
                going_to = None
                start_ms += self._cadence_ms

    def _plan(self, round_number: int, leaves_ms: int) -> dict[int, GivenStop]:
        """A round's stops by address, in order. The last is the depot."""
        stops: dict[int, GivenStop] = {}
        here = DEPOT
        after_s = 0.0
        for number, address in enumerate([*self._drops(), DEPOT], 1):
            after_s += self._addresses.drive_s[here, address]
            lat, lon = self._addresses.position(address)
            due_ms = 1000 * round(leaves_ms / 1000 + after_s + _SLACK_S)
            if address == DEPOT:
                stops[address] = GivenStop(lat=lat, lon=lon, id=f"depot-{round_number}", dwell_s=_TURNAROUND_S)
            else:
                dwell_s = float(self._rng.choice(_DWELLS_S))
                stop_id = f"parcel-{round_number}-{number}"
                stops[address] = GivenStop(lat=lat, lon=lon, due_ms=due_ms, id=stop_id, dwell_s=dwell_s)
                after_s += dwell_s
            here = address
        return stops

    def _drops(self) -> list[int]:
        """Some addresses of one neighbourhood. Each is the nearest, of those left, to the one before."""
        drive_s = self._addresses.drive_s
        customers = np.delete(np.arange(len(drive_s)), DEPOT)
        middle = self._rng.choice(customers)
        neighbourhood = customers[drive_s[middle, customers].argsort()[:_NEIGHBOURHOOD]]
        wanted = self._rng.integers(*_DROPS, endpoint=True)
        left = self._rng.permutation(neighbourhood)[:wanted].tolist()
        order = []
        here = DEPOT
        while left:
            here = left.pop(drive_s[here, left].argmin())
            order.append(here)
        return order

    def _course(self, stops: dict[int, GivenStop], loading_s: float) -> _Course:
        """The round as it is driven: not at the planned pace, and perhaps without some of its drops."""
        depot = np.array([self._addresses.position(DEPOT)])
        times_s = []
        points = []
        here = DEPOT
        now_s = loading_s
        for address, stop in stops.items():
            if address != DEPOT and self._rng.random() < _SKIPPED_SHARE:
                continue
            leg = self._addresses.leg(here, address)
            reached_s = now_s + leg.after_s * self._rng.uniform(*_LEG_FACTOR)
            times_s.append(reached_s)
            points.append(leg.points)
            now_s = reached_s[-1] + (_REST_S if address == DEPOT else self._stay_s(stop))
            here = address
        return _Course(np.concatenate([*times_s, [now_s]]), np.concatenate([*points, depot]))

    def _stay_s(self, stop: GivenStop) -> float:
        stay_s = (stop.dwell_s or 0) * self._rng.uniform(*_DWELL_FACTOR)
        if self._rng.random() < _HELD_UP_SHARE:
            stay_s += self._rng.uniform(*_HELD_UP_S)
        return stay_s

    def _reported(self, course: _Course) -> Floats:
        """[pings, 2] of the latitudes and longitudes that its tracker reports."""
        ticks_s = np.arange(0, course.after_s[-1], self._cadence_ms / 1000)
        lat, lon = course.points.T
        lat = np.interp(ticks_s, course.after_s, lat)
        lon = np.interp(ticks_s, course.after_s, np.unwrap(lon, period=360))
        north, east = self._rng.normal(0, NOISE_M / METRES_PER_DEGREE, (2, len(ticks_s)))
        return np.stack([lat + north, wrap_lon(lon + east / np.cos(np.radians(lat)))], axis=1).round(7)
