"""Measures trips as they are cut: how many, how long, why they ended, and what they did on the way."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from boundfor.tracks.geo.distances import distance_m, haversine_m
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip import Trip

LEAST_HALT_S = 60
_BACK_SHARE = 0.2  # a round trip ends within this share of its furthest distance from its start
_SAMPLED_FIXES = 100_000


class Survey:
    """Counts every trip, and keeps an even sample of them for what takes longer to measure."""

    def __init__(self) -> None:
        self.reasons = Counter[str]()
        self.vehicles: set[str] = set()
        self.durations_s: list[float] = []
        self.lengths_m: list[float] = []
        self.round_trips = 0
        self.with_own_id = 0
        self.sample: list[Trip] = []
        self._stride = 1  # of the trips, every so many is in the sample
        self._sampled_fixes = 0

    def __len__(self) -> int:
        return len(self.durations_s)

    def add(self, trip: Trip) -> None:
        if len(self) % self._stride == 0:
            self._keep(trip)
        self.reasons[trip.reason] += 1
        self.vehicles.add(trip.vehicle_id)
        self.durations_s.append((trip.ts_ms.item(-1) - trip.ts_ms.item(0)) / 1000)
        self.lengths_m.append(float(haversine_m(trip.lat[:-1], trip.lon[:-1], trip.lat[1:], trip.lon[1:]).sum()))
        self.round_trips += is_round_trip(trip)
        self.with_own_id += has_own_id(trip)

    def halts_s(self, radius_m: float) -> list[float]:
        """How long each halt inside the sample's trips lasted."""
        return [halt_s for trip in self.sample for halt_s in _halts_s(trip, radius_m)]

    def _keep(self, trip: Trip) -> None:
        self.sample.append(trip)
        self._sampled_fixes += len(trip.ts_ms)
        if self._sampled_fixes > _SAMPLED_FIXES and len(self.sample) > 1:
            self.sample = self.sample[::2]
            self._stride *= 2
            self._sampled_fixes = sum(len(kept.ts_ms) for kept in self.sample)


def is_round_trip(trip: Trip) -> bool:
    """Whether the trip went somewhere and came back to about where it began."""
    away_m = haversine_m(trip.lat[0], trip.lon[0], trip.lat, trip.lon)
    return bool(away_m[-1] < _BACK_SHARE * np.max(away_m))


def has_own_id(trip: Trip) -> bool:
    """Whether its pings named the trip. Others are named after their vehicle and their start."""
    return trip.trip_id != f"{trip.vehicle_id}-{seconds(trip.ts_ms.item(0))}"


def _halts_s(trip: Trip, radius_m: float) -> Iterator[float]:
    """The spells within `radius_m` of one spot, except those at the trip's start and at its end."""
    times = trip.ts_ms.tolist()
    places = list(zip(trip.lat.tolist(), trip.lon.tolist(), strict=True))
    first = 0
    for number, place in enumerate(places):
        if distance_m(*places[first], *place) > radius_m:
            halt_s = (times[number - 1] - times[first]) / 1000
            if first and halt_s >= LEAST_HALT_S:
                yield halt_s
            first = number
