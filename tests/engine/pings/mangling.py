"""Seeded abuse of one vehicle's feed: in its bytes, its fields, its clock and its order."""

import math
import random
from operator import attrgetter

import msgspec
import numpy as np
import orjson

from boundfor.engine.pings.facts import stored_facts
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip_record import read_trip_record
from tests.engine.pings.rig import NOW_MS, Rig
from tests.feeds import drive, park
from tests.traffic import equal

ODD = [None, True, "", "x", "1e999", "٣", -1, 0, 90, 180, -180, 1e308, 2**63, [], {}, "0001-01-01T00:00:00+23:59"]
SHIFTS_S = [0.001, 1, 15, 299, 301, 700, 1801, 7200, 90_000, 700_000, 619_315_200]
FIELDS = ["vehicle_id", "trip_id", "ts", "lat", "lon", "end", "meta", "run", "meter", "_type", "position", "topic"]
FIELDS += ["accuracy", "device_ts"]


def mangled_feed(rng):
    trip, metered = rng.choice(["t", None, None]), rng.random() < 0.3
    timetable = rng.random() < 0.2
    pings = drive(3, seed=rng.random(), trip=trip, at=rng.choice([(41.15, -8.62)] * 4 + [(-17, 179.999), (89.9, 0)]))
    while len(pings) < 200:
        last, count = pings[-1], rng.randint(1, 30)
        trip = rng.choice(["t", "u", "v", None]) if timetable and rng.random() < 0.5 else trip
        start_ms = last.ts_ms + round(1000 * rng.choice([15] * 15 + SHIFTS_S + [-shift for shift in SHIFTS_S]))
        at = (min(89.9, last.lat + rng.choice([0, 0, 0, 0, 0.005, 0.05, -0.05])), last.lon)
        cadence_s = rng.choice([0.1, 1, 15, 15, 15, 60, 301, 900])
        driven = drive(count, seed=rng.random(), cadence_s=cadence_s, start_ms=start_ms, at=at, trip=trip)
        leg = driven if rng.random() < 0.7 else park(last, count, start_ms=start_ms, noise_m=rng.choice([0, 20]))
        engaged = rng.choice([True, True, False, None]) if metered else None
        pings += [ping._replace(engaged=engaged, end=rng.random() < 0.008, trip_id=trip) for ping in leg]

    values, before, rate = [], pings[0], rng.choice([0.02, 0.1, 0.4])
    for ping in pings:
        fault, other = rng.randrange(11) if rng.random() < rate else None, rng.choice(pings)
        if fault == 0:
            ping = ping._replace(ts_ms=ping.ts_ms + round(rng.choice([1000, -1000]) * rng.choice(SHIFTS_S)))
        elif fault == 1:
            ping = ping._replace(lat=other.lat, lon=other.lon)
        elif fault == 2:
            ping = ping._replace(lat=ping.lat + rng.choice([0.01, 0.05, -0.05]), meta={"call_type": "A"})
        elif fault == 7:
            ping = ping._replace(accuracy=rng.choice([5, 150, 1500]), meta={str(rng.random()): "x" * 200})
        elif fault in (8, 9):  # a heartbeat
            said = {"engaged": rng.choice([True, False]) if metered else None, "end": rng.random() < 0.2}
            ping = ping._replace(
                **said, device_ts_ms=rng.choice([None, ping.ts_ms + round(1000 * rng.choice(SHIFTS_S))])
            )
            ping = ping._replace(lat=math.nan, lon=math.nan) if fault == 8 else ping._replace(ts_ms=before.ts_ms)
        elif fault == 10:
            ping = ping._replace(lat=before.lat, lon=before.lon)
        before = ping
        value = encode_ping(other if fault == 3 else ping, "meter")
        if fault == 4:
            value = orjson.dumps(orjson.loads(value) | {rng.choice(FIELDS): rng.choice(ODD)})
        elif fault == 5:
            cut = rng.randrange(len(value))
            value = value[:cut] + rng.randbytes(rng.randrange(3)) + value[cut + rng.randrange(3) :]
        values.insert(max(0, len(values) - (rng.randrange(20) if fault == 6 else 0)), value)
    return [(b"cab", value) for value in values]


def state_of(rig):
    kept, guesses = attrgetter("seen_ms", "start", "origin_ms", "ticks.count", "wait_ms"), rig.state.guesses
    return {
        key: (kept(trip), bytes(trip.track.data), msgspec.to_builtins(stored_facts(trip)), len(guesses[trip]))
        for key, trip in rig.state.fleet.trips.items()
    }


def feeding(rig, steps):
    """Pauses after each batch. Each comes after so much silence."""
    now_ms = NOW_MS
    for batch, silence_ms in steps:
        now_ms += silence_ms
        rig.state.clock.idle(silence_ms, rig.processor.timeout_ms)
        yield rig.feed(batch, now_ms)


def check_mangled_feed(seed, destination=True):
    """Every record is counted once, every trip is well formed, and a restart at any point changes nothing."""
    rng = random.Random(seed)
    records, rules = mangled_feed(rng), Rules(max_fixes=rng.choice([20, 200_000]))
    steps, done, most = [], 0, rng.choice([10, 40]) if destination else rng.choice([1, 1, 5])
    while batch := records[done : done + rng.randint(1, most)]:
        done += len(batch)
        steps.append((batch, rng.choice([0] * 30 + [40_000, 200_000, 1_900_000])))
    whole = Rig(rules=rules, destination=destination)
    states = [state_of(whole) for _ in feeding(whole, steps)]
    restarted = Rig(rules=rules, destination=destination)
    for _, state in zip(feeding(restarted, steps), states, strict=True):
        restarted.checkpoint(rng.choice([0, 600]))
        if rng.random() < 0.7:
            restarted.restart()
            assert state_of(restarted) == state
    for rig in (whole, restarted):
        rig.close()
    assert len(records) == len(whole.sent["predictions"]) + len(whole.sent["rejects"]) + whole.state.counts["thinned"]
    assert (restarted.sent["rejects"], restarted.state.counts) == (whole.sent["rejects"], whole.state.counts)
    for kind in ("predictions", "trips"):
        both = (sorted(rig.messages(kind), key=lambda m: (m["id"], m.get("run", ""))) for rig in (restarted, whole))
        assert all(equal(ours, theirs) for ours, theirs in zip(*both, strict=True))
    for trip in map(read_trip_record, whole.messages("trips")):
        assert trip.ts_ms.size and np.diff(trip.ts_ms).max(initial=0) <= 1500 * rules.timeout_s
    return len(records)
