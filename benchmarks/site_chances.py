"""Fits `CALIBRATION` for the chances of sites: `python -m benchmarks.site_chances FLEET...`.

It uses the first 2,500 trips of each fleet, without any vehicle's last fifth, which is kept for scoring. The sites are
of four kinds: the commonest ends; every end, visited yet or not; a few ends among many unvisited places;
and the ends of a fleet that only ever goes somewhere new.
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundfor.api.inputs import Inputs
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.sites.chances import CALIBRATION, LEAST, NO_SITE
from boundfor.models.sites.finder import SiteFinder
from boundfor.models.sites.proposing import propose
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Site, Sites

TRIPS = 2500
CUTS = 8  # questions about each
ELSEWHERE = -2  # the site of a trip that ends in none, which no answer names


class Case(NamedTuple):
    name: str
    finder: SiteFinder
    forecast: np.ndarray
    ends: np.ndarray  # for each answer, the site at which its trip ended


class Score(NamedTuple):
    probabilities: np.ndarray  # of the sites named
    right: np.ndarray  # whether each was
    loss: float  # the log loss of a prediction


def earlier_trips(path):
    trips = list(Inputs([path]).trips())
    totals = Counter(trip.vehicle_id for trip in trips)
    counts = Counter()
    kept = []
    for trip in trips:
        counts[trip.vehicle_id] += 1
        if counts[trip.vehicle_id] <= 0.8 * totals[trip.vehicle_id]:
            kept.append(trip)
    return kept[:TRIPS]


def to_new_places(trips):
    """Those that end 1 km from where any of them has ended before, as a courier's do."""
    kept = trips[:1]
    for trip in trips:
        lat, lon = np.array([(earlier.lat[-1], earlier.lon[-1]) for earlier in kept]).T
        if haversine_m(trip.lat[-1], trip.lon[-1], lat, lon).min() > 1000:
            kept.append(trip)
    return [replace(trip, vehicle_id=str(number % 3)) for number, trip in enumerate(kept)]


def ends_of(trips, radius_m):
    return [(end.lat, end.lon) for end in propose(trips, radius_m, least_trips=1)]


def forecast_of(trips, rng):
    predictor = MemoryPredictor(SharedMemory())
    memories = {}
    for trip in trips:
        own = memories.setdefault(trip.vehicle_id, OwnMemory(trip.vehicle_id))
        fixes = packed(trip)
        for stop in rng.integers(len(trip.ts_ms), size=CUTS).tolist():
            predictor.ask(own, fixes, 0, stop + 1)
        if record := remember(trip):
            own.add(record)
            predictor.shared.add(record)
    return predictor.forecast()


def case_of(name, places, radius_m, trips, forecast):
    sites = Sites([Site(str(number), lat, lon, radius_m) for number, (lat, lon) in enumerate(places)])
    ends = [int(sites.at(trip.lat[-1], trip.lon[-1]) or ELSEWHERE) for trip in trips]
    return Case(name, SiteFinder(sites), forecast, np.repeat(ends, CUTS))


def cases_of(fleet, trips, rng):
    """A case for each of the four kinds of sites."""
    every = ends_of(trips, 100)
    decoys = np.array(every)[rng.integers(len(every), size=2000)] + rng.normal(0, 0.02, (2000, 2))
    forecast = forecast_of(trips, rng)
    couriers = to_new_places(trips)
    return [
        case_of(f"{fleet}, common", ends_of(trips, 200)[:30], 200, trips, forecast),
        case_of(f"{fleet}, every", every, 100, trips, forecast),
        case_of(f"{fleet}, few", [*every[::5], *decoys.tolist()], 100, trips, forecast),
        case_of(f"{fleet}, new", ends_of(couriers, 100), 100, couriers, forecast_of(couriers, rng)),
    ]


def score(case, calibration):
    case.finder.calibration = calibration
    chances = case.finder.chances_of(case.forecast)
    named = chances["site"] != NO_SITE
    right = chances["site"] == case.ends[:, None]
    probabilities = chances["probability"].clip(0, 0.999)
    missed = np.count_nonzero((case.ends != ELSEWHERE) & ~right.any(axis=1))
    loss = -np.log(np.where(right, probabilities, 1 - probabilities)[named]).sum() - missed * np.log(LEAST / 2)
    return Score(probabilities[named], right[named], loss / len(case.ends))


def best_calibration(cases):
    """Tries a step either way in each of its numbers, and then a smaller step."""
    best = CALIBRATION
    losses = {}
    for step, axis in product((0.2, 0.1), range(len(best))):
        for change in (-step, 0, step):
            tried = (*best[:axis], round(best[axis] + change, 2), *best[axis + 1 :])
            if tried not in losses:
                losses[tried] = sum(score(case, tried).loss for case in cases)
        best = min(losses, key=losses.get)
    return best


def main(paths):
    rng = np.random.default_rng(0)
    cases = []
    for path in paths:
        cases += cases_of(path.name, earlier_trips(path), rng)
    best = best_calibration(cases)
    print("CALIBRATION =", best)
    for case in cases:
        probabilities, right, loss = score(case, best)
        bins = np.digitize(probabilities, (0.1, 0.3, 0.5, 0.7, 0.9))
        in_bins = [bins == number for number in np.unique(bins)]
        shown = [f"{probabilities[rows].mean():.2f}/{right[rows].mean():.2f}" for rows in in_bins]
        print(f"{case.name}: loss {loss:.3f}; probability/right", *shown)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
