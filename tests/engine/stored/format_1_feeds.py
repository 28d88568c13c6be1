"""The pings behind fleet-format-1.json: release 0.1.0 wrote that changelog after the first half of each feed."""

from boundfor.tracks.ping import encode_ping
from tests.feeds import T0, drive, park

HOUR_MS = 3_600_000


def shifted(pings, ms=0, north=0.0):
    return [ping._replace(ts_ms=ping.ts_ms + ms, lat=ping.lat + north) for ping in pings]


def feeds():
    """By vehicle, the pings before the checkpoint and after it."""
    road, bare = drive(30), drive(30, trip=None)
    metered = [ping._replace(engaged=10 <= n < 25) for n, ping in enumerate(bare)]
    stand = park(bare[0], 20, start_ms=T0 - 300_000)
    fast = [*park(bare[0], 30, start_ms=T0 - 450_000, seed=1), *drive(200, cadence_s=1, trip=None)]
    yield "open", [road[0]._replace(meta={"call_type": "B"}), *road[1:15]], road[15:]
    yield "ended", [*road[:14], road[14]._replace(end=True)], road[10:12]
    yield "spike", [*road[:14], *shifted(road[14:15], north=0.05)], road[15:]
    yield "leap", [*road[:14], *shifted(road[14:15], north=0.05)], shifted(road[15:], north=0.05)
    yield "wrong start", [*shifted(road[:2], north=0.05), *road[2:15]], road[15:]
    yield "ahead", [*road[:14], *shifted(road[14:15], 400_000)], shifted(road[15:], 400_000)
    yield "strays", [*road[:14], *shifted(road[14:16], 30 * 24 * HOUR_MS)], road[16:]
    yield "id again", [*road[:10], *shifted(road[10:15], HOUR_MS)], shifted(road[15:], HOUR_MS)
    yield "hired", metered[:15], metered[15:]
    yield "vacant", metered[:5], metered[5:]
    yield "parked", stand[-6:], bare
    yield "left", [*stand, *bare[:15]], bare[15:]
    yield "fast", fast[:150], fast[150:]
    yield "gap", [*bare[:15], *shifted(bare[15:20], HOUR_MS)], shifted(bare[20:], HOUR_MS)


def halves():
    both = [], []
    for name, *parts in feeds():
        for records, pings in zip(both, parts, strict=True):
            records += [(name.encode(), encode_ping(ping._replace(vehicle_id=name), "meter")) for ping in pings]
    return both
