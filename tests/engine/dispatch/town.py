"""A made-up town, and vehicles whose days in it are scripted. A spot is metres east and north, as a complex number."""

import math
import random
from pathlib import Path

import orjson

from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.sites import Site, Sites
from tests.engine.pings.rig import NOW_MS, Rig
from tests.feeds import DEGREE_M, PARIS, T0

YARD = 0j
BAKERY = 3000 + 0j
SCHOOL = 3000 + 3000j
CLINIC = 3000j
SPOTS = {"yard": YARD, "bakery": BAKERY, "school": SCHOOL, "clinic": CLINIC}
DAWN_S = T0 // 1000


def position(spot):
    lat, lon = PARIS
    east_degrees = spot.real / DEGREE_M / math.cos(math.radians(lat))
    return {"lat": round(lat + spot.imag / DEGREE_M, 7), "lon": round(lon + east_degrees, 7)}


def sites_at(spots, radius_m=100):
    return SiteFinder(Sites([Site(name, **position(spot), radius_m=radius_m) for name, spot in spots.items()]))


def stop(where, **more):
    """A site's name or a spot, as `going_to` has it."""
    return ({"site": where} if isinstance(where, str) else position(where)) | more


class Day:
    """The records of one vehicle. `fields` go on each of its pings."""

    def __init__(self, name="van", *, every_s=15, noise_m=3, seed=0, **fields):
        self.name = name
        self.every_s = every_s
        self.noise_m = noise_m
        self.fields = fields
        self.spot = YARD
        self.now_s = DAWN_S
        self.records = []
        self._rng = random.Random(seed)

    def say(self, **fields):
        message = {"vehicle_id": self.name, "ts": self.now_s, **fields}
        self.records.append((self.name.encode(), orjson.dumps(message)))
        return self

    def ping(self, **more):
        self.now_s += self.every_s
        noise = complex(self._rng.gauss(0, self.noise_m), self._rng.gauss(0, self.noise_m))
        return self.say(**position(self.spot + noise), **self.fields, **more)

    def wait(self, seconds):
        for _ in range(seconds // self.every_s):
            self.ping()
        return self

    def go(self, *spots, m_s=10):
        for spot in spots:
            steps = math.ceil(abs(spot - self.spot) / (m_s * self.every_s))
            for left in range(steps, 0, -1):
                self.spot += (spot - self.spot) / left
                self.ping()
        return self

    def sleep(self, seconds, moving=0j):
        self.now_s += seconds
        self.spot += moving
        return self

    def having(self, **fields):
        self.fields = fields
        return self

    def plan(self, *stops, **more):
        return self.say(going_to=[each if isinstance(each, dict) else stop(each) for each in stops], **more)


class Office(Rig):
    """A worker that has the town's sites."""

    def __init__(self, finder=None, **more):
        self.site_file = SiteFile(Path("unused"), lambda _: finder or sites_at(SPOTS))
        super().__init__(destination=False, anywhere=ANYWHERE, sites=self.site_file, **more)

    def hear(self, day):
        """Takes the day's records so far."""
        self.feed(day.records)
        day.records = []
        return self

    def hear_nothing(self, seconds):
        for _ in range(seconds // 30):
            self.state.clock.idle(30_000, self.processor.timeout_ms)
            self.feed([], NOW_MS)
        return self

    def events(self, *kinds):
        return [event for event in self.messages("events") if event["type"] in kinds]

    def story(self, *kinds):
        """By default the departures, arrivals and so on, each as its type and its stop or site."""
        events = self.events(*(kinds or ("departed", "arrived", "skipped", "lost")))
        return [f"{event['type']} {event['stop'] or event['site'] or '-'}" for event in events]

    def reached(self):
        return [event["stop"] or event["site"] for event in self.events("arrived")]

    def ahead(self):
        return [each["id"] or each["site"] for each in self.messages("stops")[-1]["stops"]]


def parked(**more):
    return Day(**more).wait(600)


def heard(day, **more):
    return Office(**more).hear(day)
