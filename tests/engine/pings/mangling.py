"""Seeded abuse of one vehicle's feed: in its bytes, its fields, its clock and its order."""

import math
import random

import numpy as np
import orjson

from boundfor.engine.pings.store import facts_of
from boundfor.tracks.going_to import GivenStop, GoingTo
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip_record import read_trip_record
from tests.engine.pings.rig import NOW_MS, Rig
from tests.feeds import DAY_MS, T0, drive, park
from tests.traffic import equal

ODD = [None, True, "", "x", "1e999", "٣", -1, 0, 90, 180, -180, 1e308, 2**63, [], {}, "0001-01-01T00:00:00+23:59"]
SHIFTS_S = [0.001, 1, 15, 299, 301, 700, 1801, 7200, 90_000, 700_000, 619_315_200]
FIELDS = ["vehicle_id", "trip_id", "ts", "lat", "lon", "end", "meta", "run", "meter", "_type", "position", "topic"]
FIELDS += ["accuracy", "device_ts"]
FAULTS = ["clock", "stale", "frozen", "spike", "coarse", "no fix", "old fix", "copy", "told"]
FAULTS += ["odd field", "garbled", "early"]


def mangled_feed(rng):
    is_metered = rng.random() < 0.3
    pings = odd_day(rng, is_metered)
    rate = rng.choice([0.02, 0.1, 0.4])
    values = []
    before = pings[0]
    for ping in pings:
        fault = rng.choice(FAULTS) if rng.random() < rate else None
        before = spoil_fields(rng, fault, ping, before, rng.choice(pings), is_metered)
        value = spoil_bytes(rng, fault, encode_ping(before, "meter"))
        overtaken = rng.randrange(20) if fault == "early" else 0
        values.insert(max(0, len(values) - overtaken), value)
    return [(b"cab", value) for value in values]


def odd_day(rng, is_metered):
    """Drives and stands at all cadences, with leaps in time and place between them."""
    trip = rng.choice(["t", None, None])
    has_timetable = rng.random() < 0.2
    pings = drive(3, seed=rng.random(), trip=trip, at=rng.choice([(41.15, -8.62)] * 4 + [(-17, 179.999), (89.9, 0)]))
    while len(pings) < 200:
        last = pings[-1]
        count = rng.randint(1, 30)
        trip = rng.choice(["t", "u", "v", None]) if has_timetable and rng.random() < 0.5 else trip
        start_ms = last.ts_ms + round(1000 * rng.choice([15] * 15 + SHIFTS_S + [-shift for shift in SHIFTS_S]))
        at = (min(89.9, last.lat + rng.choice([0, 0, 0, 0, 0.005, 0.05, -0.05])), last.lon)
        cadence_s = rng.choice([0.1, 1, 15, 15, 15, 60, 301, 900])
        driven = drive(count, seed=rng.random(), cadence_s=cadence_s, start_ms=start_ms, at=at, trip=trip)
        leg = driven if rng.random() < 0.7 else park(last, count, start_ms=start_ms, noise_m=rng.choice([0, 20]))
        engaged = rng.choice([True, True, False, None]) if is_metered else None
        pings += [ping._replace(engaged=engaged, end=rng.random() < 0.008, trip_id=trip) for ping in leg]
    return pings


def spoil_fields(rng, fault, ping, before, other, is_metered):
    shift_ms = round(1000 * rng.choice(SHIFTS_S))
    heartbeat = {
        "engaged": rng.choice([True, False]) if is_metered else None,
        "end": rng.random() < 0.2,
        "device_ts_ms": rng.choice([None, ping.ts_ms + shift_ms]),
    }
    changes = {
        "clock": {"ts_ms": ping.ts_ms + rng.choice([shift_ms, -shift_ms])},
        "stale": {"lat": other.lat, "lon": other.lon},
        "frozen": {"lat": before.lat, "lon": before.lon},
        "spike": {"lat": ping.lat + rng.choice([0.01, 0.05, -0.05]), "meta": {"call_type": "A"}},
        "coarse": {"accuracy": rng.choice([5, 150, 1500]), "meta": {str(rng.random()): "x" * 200}},
        "no fix": heartbeat | {"lat": math.nan, "lon": math.nan},
        "old fix": heartbeat | {"ts_ms": before.ts_ms},
        "copy": other._asdict(),
        "told": {
            "going_to": GoingTo((GivenStop(None, other.lat, other.lon, other.ts_ms if other.ts_ms > T0 else None),))
        },
    }
    return ping._replace(**changes.get(fault, {}))


def spoil_bytes(rng, fault, value):
    if fault == "odd field":
        return orjson.dumps(orjson.loads(value) | {rng.choice(FIELDS): rng.choice(ODD)})
    if fault == "garbled":
        cut = rng.randrange(len(value))
        return value[:cut] + rng.randbytes(rng.randrange(3)) + value[cut + rng.randrange(3) :]
    return value


def state_of(rig):
    state = rig.state
    states = {}
    for key, tracker in state.fleet.trackers.items():
        trip = tracker.cutter.trip
        states[key] = (
            (tracker.heard_ms, tracker.cutter.wait_ms, bytes(tracker.track.data)),
            trip and (trip.first, trip.origin_ms, trip.last, trip.ticks),
            facts_of(tracker),
            len(state.guesses[tracker.source]),
        )
    return states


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
    counts = whole.state.counts
    rejects = [message for message in whole.messages("rejects") if message["reason"] != "bad_going_to"]
    assert len(records) == len(whole.sent["predictions"]) + counts["rejects"] + counts["thinned"]
    assert len(rejects) <= counts["rejects"] <= len(whole.sent["rejects"])  # a bad going_to spares its position
    assert (restarted.sent["rejects"], restarted.state.counts) == (whole.sent["rejects"], whole.state.counts)
    for kind in ("predictions", "trips", "events"):
        both = (sorted(rig.messages(kind), key=lambda m: (m["id"], m.get("run", ""))) for rig in (restarted, whole))
        assert all(equal(ours, theirs) for ours, theirs in zip(*both, strict=True))
    for trip in map(read_trip_record, whole.messages("trips")):
        has_id = not trip.trip_id.startswith(f"{trip.vehicle_id}-")  # and so may go on across a gap
        assert trip.ts_ms.size
        assert np.diff(trip.ts_ms).max(initial=0) <= (DAY_MS if has_id else 1500 * rules.timeout_s)
    return len(records)
