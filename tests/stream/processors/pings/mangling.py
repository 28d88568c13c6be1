"""Seeded abuse of one vehicle's feed: in its bytes, its fields, its clock and its order."""

import random
from operator import attrgetter, itemgetter

import orjson

from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip_record import read_trip_record
from tests.feeds import drive, park
from tests.stream.processors.pings.rig import Rig
from tests.traffic import equal

ODD = [None, True, "", "x", "1e999", "٣", -1, 0, 90, 180, -180, 1e308, 2**63, [], {}, "0001-01-01T00:00:00+23:59"]
SHIFTS_S = [0.001, 1, 15, 299, 301, 700, 1801, 7200, 90_000, 700_000, 619_315_200]
FIELDS = ["vehicle_id", "trip_id", "ts", "lat", "lon", "end", "meta", "run", "meter", "_type", "position", "topic"]


def mangled_feed(rng):
    trip, metered = rng.choice(["t", None, None]), rng.random() < 0.3
    pings = drive(3, seed=rng.random(), trip=trip, at=rng.choice([(41.15, -8.62)] * 4 + [(-17, 179.999), (89.9, 0)]))
    while len(pings) < 200:
        last, count = pings[-1], rng.randint(1, 30)
        start_ms = last.ts_ms + round(1000 * rng.choice([15] * 15 + SHIFTS_S + [-shift for shift in SHIFTS_S]))
        at = (min(89.9, last.lat + rng.choice([0, 0, 0, 0, 0.005, 0.05, -0.05])), last.lon)
        cadence_s = rng.choice([1, 15, 15, 60])
        driven = drive(count, seed=rng.random(), cadence_s=cadence_s, start_ms=start_ms, at=at, trip=trip)
        leg = driven if rng.random() < 0.7 else park(last, count, start_ms=start_ms, noise_m=rng.choice([0, 20]))
        engaged = rng.choice([True, True, False, None]) if metered else None
        pings += [ping._replace(engaged=engaged, end=rng.random() < 0.003) for ping in leg]

    values, rate = [], rng.choice([0.02, 0.1, 0.4])
    for ping in pings:
        fault, other = rng.randrange(7) if rng.random() < rate else None, rng.choice(pings)
        if fault == 0:
            ping = ping._replace(ts_ms=ping.ts_ms + round(rng.choice([1000, -1000]) * rng.choice(SHIFTS_S)))
        elif fault == 1:
            ping = ping._replace(lat=other.lat, lon=other.lon)
        elif fault == 2:
            ping = ping._replace(lat=ping.lat + rng.choice([0.01, 0.05, -0.05]), meta={"call_type": "A"})
        value = encode_ping(other if fault == 3 else ping, "meter")
        if fault == 4:
            value = orjson.dumps(orjson.loads(value) | {rng.choice(FIELDS): rng.choice(ODD)})
        elif fault == 5:
            cut = rng.randrange(len(value))
            value = value[:cut] + rng.randbytes(rng.randrange(3)) + value[cut + rng.randrange(3) :]
        values.insert(max(0, len(values) - (rng.randrange(20) if fault == 6 else 0)), value)
    return [(b"cab", value) for value in values]


def state_of(rig):
    kept = attrgetter(
        *("floor_ms", "closed", "meta", "offs", "strays", "seen_ms", "start", "origin_ms", "ticks"),
        *("track.data", "track.last", "track.doubts", "track.breaks"),
    )
    return {key: (kept(trip), rig.state.guesses[trip].data) for key, trip in rig.state.fleet.trips.items()}


def check_mangled_feed(seed):
    """Every record is counted once, every trip is well formed, and a restart changes nothing."""
    rng = random.Random(seed)
    records, rules = mangled_feed(rng), Rules(max_fixes=rng.choice([20, 200_000]))
    whole, restarted = Rig(rules=rules).feed(records), Rig(rules=rules)
    for start in range(0, len(records), 10):
        restarted.feed(records[start : start + 10]).checkpoint(0)
        if start % 40 == 30:
            before = state_of(restarted)
            restarted.restart()
            assert state_of(restarted) == before
    for rig in (whole, restarted):
        rig.processor.close(rig.state)
    assert len(records) == len(whole.sent["predictions"]) + len(whole.sent["rejects"]) + whole.state.counts["thinned"]
    assert (restarted.sent["rejects"], restarted.state.counts) == (whole.sent["rejects"], whole.state.counts)
    for kind in ("predictions", "trips"):
        both = (sorted(rig.messages(kind), key=itemgetter("id")) for rig in (restarted, whole))
        assert all(equal(ours, theirs) for ours, theirs in zip(*both, strict=True))
    assert all(read_trip_record(message).ts_ms.size for message in whole.messages("trips"))
    return len(records)
