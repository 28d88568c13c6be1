"""Simulated traffic as topic values, and comparing what comes of it."""

import random
import subprocess
import tempfile
from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path

import orjson

from boundfor.models.bundle import SHIPPED, load_streets
from boundfor.replay.simulator import simulate
from boundfor.stream.local.processes import BOUNDFOR
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.ping import encode_ping
from tests.feeds import T0


@cache
def streets():
    return load_streets(SHIPPED)


def traffic(count, vehicles=30, seed=0, dirty=True):
    """(key, value) pairs. When dirty, some vehicles send no trip id or use a meter, and all trackers misbehave."""
    rng, records, held = random.Random(seed), [], {}
    for ping in islice(simulate(streets(), vehicles=vehicles, seed=seed, start_ms=T0), count):
        key, roll, kind = ping.vehicle_id.encode(), rng.random() if dirty else 1, int(ping.vehicle_id[4:]) % 10
        if dirty and kind < 2:
            ping = ping._replace(trip_id=None, end=False, engaged=not ping.end if kind else None)
        if roll < 0.01:
            ping = ping._replace(lat=ping.lat + 0.05)
        elif roll < 0.015:
            ping = ping._replace(ts_ms=ping.ts_ms + 10**12)
        value = b"junk" if 0.015 <= roll < 0.02 else encode_ping(ping, "meter")
        if 0.02 <= roll < 0.04 and key not in held:
            held[key] = value
            continue
        records += [(key, value)] * (2 if 0.04 <= roll < 0.05 else 1)
        if key in held:
            records.append((key, held.pop(key)))
    return records


def run(*arguments, **options):
    return subprocess.run([*BOUNDFOR, *map(str, arguments)], capture_output=True, text=True, timeout=1200, **options)


def predicted(records, *options):
    """What `boundfor predict --every-ping` makes of the values."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pings.jsonl")
        path.write_bytes(b"".join(value + b"\n" for _, value in records))
        done = run("predict", path, "--every-ping", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.encode().splitlines()


def compare(got, wanted):
    """Counts the messages lost, doubled, unexpected and different. Empty if they are the same."""
    unmatched, seen, faults = {orjson.loads(value)["id"]: value for value in wanted}, set(), Counter()
    assert len(unmatched) == len(wanted) > 0
    for value in got:
        message = orjson.loads(value)
        other = unmatched.pop(message["id"], None)
        if other is None:
            faults["doubled" if message["id"] in seen else "unexpected"] += 1
        elif value != other and not equal(message, orjson.loads(other)):
            faults["different"] += 1
        seen.add(message["id"])
    return faults + Counter(lost=len(unmatched))


def equal(a, b, name=""):
    """Within 1 m, 1 s and 0.001 of probability, ignoring `run`. Ties may swap."""
    if name == "destination" and a and b:
        apart_m = haversine_m(a["lat"], a["lon"], b["lat"], b["lon"])
        return apart_m <= 1 and abs(a["radius_90_m"] - b["radius_90_m"]) <= 1
    if name == "region" and a and b:
        return equal([a], [b], "candidates") and (a["id"] == b["id"] or a["probability"] <= 0.501)
    if name == "candidates" and a and len(a) == len(b):
        name = next(key for key in ("id", "cell", "station") if key in a[0])
        theirs = {other[name]: other["probability"] for other in b}
        return all(
            abs(ours["probability"] - other["probability"]) <= 0.001
            and abs(ours["probability"] - theirs.get(ours[name], b[-1]["probability"])) <= 0.001
            for ours, other in zip(a, b, strict=True)
        )
    if name == "probabilities" and a and b:
        return a.keys() == b.keys() and all(abs(a[mode] - b[mode]) <= 0.001 for mode in a)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() ^ b.keys() <= {"run"} and all(equal(a[key], b[key], key) for key in a.keys() - {"run"})
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(equal(x, y, name) for x, y in zip(a, b, strict=True))
    tolerance = {"eta_s": 1, "eta_80_s": 1, "error_m": 1, "completion": 0.001}.get(name)
    return a == b or (tolerance is not None and None not in (a, b) and abs(a - b) <= tolerance)
