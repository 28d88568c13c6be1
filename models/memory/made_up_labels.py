"""Gives training trips labels of every worth, so that the network learns to tell the useful from the useless."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from boundfor.models.memory.variations import DAY_S, log_uniform
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

USEFUL = ("~place", "~zone", "~route", "~job")
USELESS = ("~few", "~some", "~many", "~most", "~vehicle", "~day", "~origin")
# Shares of the questions that are asked with:
_REAL = 0.42  # the labels that the trip came with, or some of them
_USEFUL = 0.08
_USELESS = 0.25
_ANOTHER_TRIPS = 0.1  # of those with a useful label: one that is wrong this time
_REAL_FIELD_KEPT = 0.7
_CELL_ROWS = 100_003

Values = NDArray[np.int64]  # of a field, for each trip


def with_made_up_labels(trips: Sequence[Trip], rng: np.random.Generator) -> list[Trip]:
    """The trips, each with a value for every field in USEFUL and USELESS."""
    origins = _places(trips, 0)
    ends = _places(trips, -1)
    span = np.median(np.abs(ends - origins)) + 100
    vehicles = np.unique([trip.vehicle_id for trip in trips], return_inverse=True)[1]
    route_cell = span * log_uniform(rng, 0.05, 0.4)
    fields = {
        "~place": _spoiled(_cells(ends, span * log_uniform(rng, 0.03, 0.2)), vehicles, rng),
        "~zone": _spoiled(_cells(ends, span * log_uniform(rng, 0.2, 1.5)), vehicles, rng),
        "~route": _spoiled(_cells(origins, route_cell) * _cells(ends, route_cell), vehicles, rng),  # either way
        "~job": _spoiled(_cells(ends, span * 0.2) % rng.integers(2, 12), vehicles, rng),
        "~few": rng.integers(int(log_uniform(rng, 1, 8)), size=len(trips)),
        "~some": rng.integers(int(log_uniform(rng, 8, 60)), size=len(trips)),
        "~many": rng.integers(int(log_uniform(rng, 60, 500)), size=len(trips)),
        "~most": rng.integers(int(log_uniform(rng, 0.05, 0.7) * len(trips)) + 1, size=len(trips)),
        "~vehicle": vehicles % rng.integers(2, 500),
        "~day": np.array([trip.ts_ms[0] // 1000 // DAY_S for trip in trips]),
        "~origin": _cells(origins, route_cell),
    }
    rows = np.column_stack(list(fields.values())).astype(str).tolist()
    return [
        replace(trip, meta=trip.meta | dict(zip(fields, row, strict=True)))
        for trip, row in zip(trips, rows, strict=True)
    ]


def some_labels(trip: Trip, fleet: Sequence[Trip], rng: np.random.Generator) -> dict[str, str]:
    """The fields with which to ask about a trip. Memory then acts as if the `fleet` had no others."""
    real, useful, useless, wrong = rng.random(4)
    meta = {}
    if real < _REAL:
        names = [name for name in trip.meta if name not in USEFUL and name not in USELESS]
        meta = {name: trip.meta[name] for name in names if rng.random() < _REAL_FIELD_KEPT}
    if useful < _USEFUL:
        name = USEFUL[rng.integers(len(USEFUL))]
        source = fleet[int(rng.integers(len(fleet)))] if wrong < _ANOTHER_TRIPS else trip
        meta[name] = source.meta[name]
    if useless < _USELESS:
        meta |= useless_labels(trip, rng)
    return meta


def useless_labels(trip: Trip, rng: np.random.Generator) -> dict[str, str]:
    """A few of a trip's made-up fields that say nothing of where it ends."""
    names = [USELESS[number] for number in rng.integers(len(USELESS), size=rng.integers(1, 5))]
    return {name: trip.meta[name] for name in names}


def _places(trips: Sequence[Trip], fix: int) -> NDArray[np.complex128]:
    """One fix of each trip, in metres east and north of where the first trip began."""
    first = trips[0]
    east = wrap_lon(np.array([trip.lon[fix] for trip in trips]) - first.lon[0]) * math.cos(math.radians(first.lat[0]))
    north = np.array([trip.lat[fix] for trip in trips]) - first.lat[0]
    return np.asarray((east + 1j * north) * METRES_PER_DEGREE)


def _cells(places: NDArray[np.complex128], width_m: float) -> Values:
    """The number of each place's cell in a grid."""
    columns = np.floor(places.real / width_m).astype(np.int64)
    rows = np.floor(places.imag / width_m).astype(np.int64)
    return np.asarray((columns + _CELL_ROWS) * _CELL_ROWS + rows)


def _spoiled(values: Values, vehicles: Values, rng: np.random.Generator) -> Values:
    """A field that is at times left as it was on the vehicle's last trip, and at times simply wrong."""
    spoiled = values.copy()
    order = vehicles.argsort(kind="stable")
    is_stale = rng.random(len(values) - 1) < 0.5 * rng.random() ** 2
    spoiled[order[1:][is_stale]] = values[order[:-1][is_stale]]
    is_wrong = rng.random(len(values)) < 0.3 * rng.random() ** 2
    spoiled[is_wrong] = rng.choice(values, int(is_wrong.sum()))
    return spoiled
