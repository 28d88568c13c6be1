"""How well trips are found in a stream with no trip ids: real trips, with parked drift before and after.

python -m benchmarks.cutting PORTO.csv
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from boundfor.replay.files import read_fleet
from boundfor.replay.reading import Reading
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.rules import Rules
from tests.feeds import park

PARKED_PINGS, MIN_LENGTH_M, TOLERANCE_M = 60, 500, 200

if __name__ == "__main__":
    recorded, outcomes = defaultdict(list), Counter()
    for ping in read_fleet([Path(sys.argv[1])], Reading()):
        recorded[ping.trip_id].append(ping._replace(trip_id=None, end=False))
    for seed, pings in enumerate(recorded.values()):
        lat, lon = [ping.lat for ping in pings], [ping.lon for ping in pings]
        if haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:]).sum() <= MIN_LENGTH_M:
            continue
        before = park(pings[0], PARKED_PINGS, start_ms=pings[0].ts_ms - PARKED_PINGS * 15_000, seed=2 * seed)
        after = park(pings[-1], PARKED_PINGS, start_ms=pings[-1].ts_ms + 15_000, seed=2 * seed + 1)
        trips = list(cut_trips([*before, *pings, *after], Rules(), Counter()))
        if len(trips) != 1:
            outcomes["split" if trips else "missed"] += 1
            continue
        off_m = max(haversine_m(trips[0].lat[end], trips[0].lon[end], lat[end], lon[end]) for end in (0, -1))
        outcomes["right" if off_m <= TOLERANCE_M else "an end is off"] += 1
    print(f"{outcomes.total():,} trips:", {name: f"{n / outcomes.total():.1%}" for name, n in outcomes.most_common()})
