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

import numpy as np

from boundfor.api.inputs import Inputs
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.sites.chances import CALIBRATION, LEAST
from boundfor.models.sites.finder import SiteFinder
from boundfor.models.sites.proposing import propose
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Site, Sites

TRIPS, CUTS = 2500, 8


def earlier_trips(path):
    trips, counts, kept = list(Inputs([path]).trips()), Counter(), []
    totals = Counter(trip.vehicle_id for trip in trips)
    for trip in trips:
        counts[trip.vehicle_id] += 1
        if counts[trip.vehicle_id] <= 0.8 * totals[trip.vehicle_id]:
            kept.append(trip)
    return kept[:TRIPS]


def to_new_places(trips):
    """Those that end 1 km from where any of them has ended before, as a courier's do."""
    kept = trips[:1]
    for trip in trips:
        if haversine_m(trip.lat[-1], trip.lon[-1], *np.array([(t.lat[-1], t.lon[-1]) for t in kept]).T).min() > 1000:
            kept.append(trip)
    return [replace(trip, vehicle_id=str(number % 3)) for number, trip in enumerate(kept)]


def cases(trips, rng, only=None):
    """For each kind of sites: its finder, the answers, and the site at which each trip ended."""
    every = [end[:2] for end in propose(trips, 100, 1)]
    decoys = np.array(every)[rng.integers(len(every), size=2000)] + rng.normal(0, 0.02, (2000, 2))
    kinds = {"common": ([end[:2] for end in propose(trips, 200, 1)[:30]], 200), "every": (every, 100)}
    kinds["few"] = [*every[::5], *decoys.tolist()], 100
    kinds = {only: kinds["every"]} if only else kinds
    finders = [SiteFinder(Sites([Site(str(n), *at, m) for n, at in enumerate(places)])) for places, m in kinds.values()]
    predictor, memories = MemoryPredictor(SharedMemory()), {}
    for trip in trips:
        own, fixes = memories.setdefault(trip.vehicle_id, OwnMemory(trip.vehicle_id)), packed(trip)
        for stop in rng.integers(len(trip.ts_ms), size=CUTS).tolist():
            predictor.ask(own, fixes, 0, stop + 1)
        if record := remember(trip):
            own.add(record)
            predictor.shared.add(record)
    answers = predictor.answers()
    for kind, finder in zip(kinds, finders, strict=True):
        ends = np.repeat([int(finder.sites.at(trip.lat[-1], trip.lon[-1]) or -2) for trip in trips], CUTS)
        yield kind, finder, answers, ends


def named(case, calibration):
    """The probabilities of the sites named, whether each was right, and the log loss of a prediction."""
    _, finder, answers, ends = case
    finder.calibration = calibration
    chances = finder.of_memory(answers)
    listed, right, p = chances["site"] >= 0, chances["site"] == ends[:, None], chances["probability"].clip(0, 0.999)
    missed = np.count_nonzero((ends >= 0) & ~right.any(1))
    loss = -np.log(np.where(right, p, 1 - p)[listed]).sum() - missed * np.log(LEAST / 2)
    return p[listed], right[listed], loss / len(ends)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    fleets = {path: earlier_trips(Path(path)) for path in sys.argv[1:]}
    found = [(path, case) for path, trips in fleets.items() for case in cases(trips, rng)]
    found += [(path, case) for path, trips in fleets.items() for case in cases(to_new_places(trips), rng, "new")]
    best, losses = CALIBRATION, {}
    for step, axis in product((0.2, 0.1), range(3)):
        tried = [tuple(round(x + sign * step * (n == axis), 2) for n, x in enumerate(best)) for sign in (-1, 0, 1)]
        losses |= {each: sum(named(case, each)[2] for _, case in found) for each in tried if each not in losses}
        best = min(losses, key=losses.get)
    print("CALIBRATION =", best)
    for path, case in found:
        p, right, loss = named(case, best)
        bins = np.digitize(p, (0.1, 0.3, 0.5, 0.7, 0.9))
        shown = (f"{p[bins == n].mean():.2f}/{right[bins == n].mean():.2f}" for n in np.unique(bins))
        print(f"{Path(path).name}, {case[0]}: loss {loss:.3f}; probability/right", *shown)
