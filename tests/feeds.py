"""Made-up drives through Porto, and a fleet's view of them."""

import itertools
import math
import random
from collections import Counter

from boundfor.tracks.changes import Ended
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules

T0 = 1_400_000_000_000
DEGREE_M = 111_195
DAY_MS = 86_400_000
PARIS = 48.85, 2.35


def drive(count=40, *, seed=0, cadence_s=15, start_ms=T0, at=(41.15, -8.62), speed=9, vehicle="cab", trip="t"):
    """A winding road, the same for one seed at any cadence."""
    rng = random.Random(seed)
    (lat, lon), heading, corners = at, rng.uniform(0, 6.28), []
    for _ in range(math.ceil(count * cadence_s / 15) + 2):
        corners.append((lat, lon))
        heading += rng.uniform(-0.3, 0.3)
        lat += 15 * speed * math.cos(heading) / DEGREE_M
        lon += 15 * speed * math.sin(heading) / DEGREE_M / math.cos(math.radians(lat))
    pings = []
    for n in range(count):
        ms = round(n * cadence_s * 1000)
        (lat_a, lon_a), (lat_b, lon_b), share = corners[ms // 15_000], corners[ms // 15_000 + 1], ms % 15_000 / 15_000
        lon = (lon_a + share * (lon_b - lon_a) + 180) % 360 - 180
        pings.append(Ping(vehicle, start_ms + ms, lat_a + share * (lat_b - lat_a), lon, trip))
    return pings


def commutes(days, *, vehicles=1, routes=None, start_ms=T0, name="van", ticks=30):
    """In Paris, in time order. Each vehicle drives its own road, or one of so many `routes`, out and back each day."""
    pings = []
    for day, number, back in itertools.product(range(days), range(vehicles), (False, True)):
        road = drive(ticks, seed=number % (routes or vehicles), at=PARIS)[:: -1 if back else 1]
        began_ms, vehicle = start_ms + day * DAY_MS + back * DAY_MS // 3 + number * 1000, f"{name}-{number}"
        pings += [
            Ping(vehicle, began_ms + 15_000 * n, ping.lat, ping.lon, f"{vehicle}-{began_ms}", end=n == ticks - 1)
            for n, ping in enumerate(road)
        ]
    return sorted(pings, key=lambda ping: ping.ts_ms)


def ended(pings):
    return [*pings[:-1], pings[-1]._replace(end=True)]


def park(near, count, *, start_ms, noise_m=20, seed=0, cadence_s=15):
    rng = random.Random(seed)
    return [
        near._replace(
            ts_ms=start_ms + round(n * cadence_s * 1000),
            lat=near.lat + rng.gauss(0, noise_m) / DEGREE_M,
            lon=near.lon + rng.gauss(0, noise_m) / DEGREE_M / math.cos(math.radians(near.lat)),
        )
        for n in range(count)
    ]


def day(pings, *, cadence_s=15, noise_m=5, seed=0):
    """With no trip id, and parked before and after."""
    count, step_ms = max(5, round(900 / cadence_s)), round(cadence_s * 1000)
    how = {"noise_m": noise_m, "cadence_s": cadence_s}
    before = park(pings[0], count, start_ms=pings[0].ts_ms - count * step_ms, seed=seed, **how)
    after = park(pings[-1], count, start_ms=pings[-1].ts_ms + step_ms, seed=seed + 1, **how)
    return [ping._replace(trip_id=None) for ping in (*before, *pings, *after)]


def moved(ping, north_m, east_m=0, **more):
    lon = ping.lon + east_m / DEGREE_M / math.cos(math.radians(ping.lat))
    return ping._replace(lat=ping.lat + north_m / DEGREE_M, lon=lon, **more)


class Seen:
    """Feeds pings to a fleet, and keeps what a model would have been shown."""

    def __init__(self, pings=(), **rules):
        self.fleet = Fleet(Rules(**rules))
        self.outcomes, self.ticks, self.last = [], [], None
        for ping in pings:
            self.add(ping)

    def add(self, ping, now_ms=0):
        outcome = self.fleet.add(ping, now_ms, now_ms)
        if type(outcome) is Update:
            first = min(outcome.changed_from, outcome.ticks - 1)
            assert first <= len(self.ticks)
            self.ticks[first:] = [(round(lat, 7), round(lon, 7)) for lat, lon in zip(*outcome.read(first), strict=True)]
            self.update = outcome
            self.last = (outcome.trip.origin_ms, outcome.fix, [x for tick in self.ticks for x in tick])
            outcome = "prediction"
        self.outcomes.append(outcome)

    @property
    def counts(self):
        return Counter(self.outcomes)

    @property
    def trips(self):
        return [change.trip for change in self.fleet.changes if type(change) is Ended]

    def closed(self):
        self.fleet.close()
        return self.trips

    def agrees_with(self, other):
        (origin, fix, ticks), (other_origin, other_fix, other_ticks) = self.last, other.last
        close = len(ticks) == len(other_ticks) and all(
            abs(a - b) < 3e-7 for a, b in zip(ticks, other_ticks, strict=True)
        )
        return (origin, fix) == (other_origin, other_fix) and close
