"""A few vehicles and sites in a city that no model was trained on."""

import csv
import time
from functools import cache

from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive

HERE = 30.27, -97.74
MARKUP = '<img src=x onerror="document.title=1"><b>a/b</b> {%2F?#&}'
BAKERY, DEPOT = "<i>Miller's</i> / Café & <img src=y>", "Depot North"
SITES = {BAKERY: (30.285, -97.72), DEPOT: (30.25, -97.77)}


def write_sites(path):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("name", "lat", "lon"), *((name, *place) for name, place in SITES.items())])
    return path


def fare(vehicle, count=6, ago_s=0, **options):
    """Its last ping is from `ago_s` ago."""
    start_ms = 1000 * (round(time.time()) - ago_s - 15 * (count - 1))
    return drive(count, vehicle=vehicle, start_ms=start_ms, **{"at": HERE} | options)


@cache
def _sample():
    return Rig().feed(keyed(drive(6, at=HERE))).messages("predictions")[-1]


def bound(vehicle, site, eta_s, probability=0.9, **fields):
    """A prediction of this moment, with figures that a test can choose."""
    lat, lon = SITES[site]
    known = _sample() | {
        "vehicle_id": vehicle,
        "ts": time.time(),
        "eta_s": eta_s,
        "eta_80_s": [max(0, eta_s - 30), eta_s + 60],
    }
    known |= {"destination": {"lat": lat, "lon": lon, "radius_90_m": 300}}
    return known | {"sites": [{"name": site, "probability": probability, "eta_s": eta_s}]} | fields


def event(vehicle, kind, site, **fields):
    known = {"schema": 1, "id": f"{vehicle}-{kind}", "vehicle_id": vehicle, "trip_id": "t", "type": kind, "site": site}
    return known | {"ts": time.time(), "lat": HERE[0], "lon": HERE[1]} | fields


def stop(name, site, arrives_ts, due_ts=None, place=None):
    lat, lon = place or SITES[site]
    times = {"due_ts": due_ts, "arrives_ts": arrives_ts, "arrives_80_ts": [arrives_ts - 300, arrives_ts + 600]}
    return {"id": name, "site": site, "lat": lat, "lon": lon} | times


def plan(vehicle, *stops, **fields):
    """A message of gps.stops, for a ping of this moment."""
    now = time.time()
    seen = {"ts": now, "seen_ts": now, "lat": HERE[0], "lon": HERE[1]}
    return {"schema": 1, "id": "i", "vehicle_id": vehicle, "stops": stops} | seen | fields


def reject(reason, value, topic="gps.pings"):
    return {"schema": 1, "id": "i", "reason": reason, "topic": topic, "partition": 0, "offset": 1, "value": value}
