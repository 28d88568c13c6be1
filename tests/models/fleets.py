"""A small made-up fleet whose cabs drive between a few stands, by default astride the 180th meridian."""

import csv
import json
from collections import Counter

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

TAVEUNI = (-16.8, 180.0)
STANDS_M = np.array([[-2500, -1500], [-2000, 2000], [-400, 300], [900, -2200], [2400, 1700], [2600, -500]])
START_S = 1_700_000_000


def make_trips(count, seed, centre=TAVEUNI, start_s=START_S, vehicle="cab-{}", scale=1):
    rng = np.random.default_rng(seed)
    trips = []
    for number in range(count):
        origin, end = STANDS_M[rng.choice(len(STANDS_M), 2, replace=False)] + rng.normal(0, 60, (2, 2))
        ticks = int(np.hypot(*(end - origin)) / rng.uniform(120, 200)) + 5
        east, north = scale * (np.linspace(origin, end, ticks) + rng.normal(0, 5, (ticks, 2))).T / METRES_PER_DEGREE
        lat = centre[0] + north
        lon = wrap_lon(centre[1] + east / np.cos(np.radians(centre[0])))
        ts_ms = 1000 * (start_s + 401 * number + 15 * np.arange(ticks))
        meta = {"caller": f"caller-{number % 3}"}
        trips.append(Trip(vehicle.format(number % 7), f"trip-{number}", ts_ms, lat.round(6), lon.round(6), meta))
    return trips


def later_trips(count, **options):
    return make_trips(count, seed=1, start_s=START_S + 10**6, **options)


def corpus_of(trips):
    return Corpus.gather(trips, 15, Counter())


def write_csv(path, trips):
    """In the layout of the Porto files."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["TRIP_ID", "TAXI_ID", "TIMESTAMP", "POLYLINE"])
        for trip in trips:
            polyline = json.dumps(np.stack([trip.lon, trip.lat], axis=1).tolist())
            writer.writerow([trip.trip_id, trip.vehicle_id, trip.ts_ms[0] // 1000, polyline])
    return path
