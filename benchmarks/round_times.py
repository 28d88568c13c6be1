"""The CPU time that timing a plan adds to a ping: `python -m benchmarks.round_times`.

A van drives a round of made-up stops with a ping every 15 s. Its schedule is renewed whenever that is due.
"""

import time

import numpy as np

from boundfor.models.memory.sketch import packed
from boundfor.models.rounds.types import Estimate
from tests.models.test_rounds import DAY_S, DEPOT, TODAY_S, Town

PINGS = 800
CADENCE_S = 15
TOWN_M = 6000  # across
TOLD = Estimate(300.0, 200.0, 500.0)


def remembering(trips_each, places, rng):
    """A town in which each of five vans has made so many trips between the places."""
    town = Town()
    for vehicle in ("van", "a", "b", "c", "d"):
        for number in range(trips_each):
            ts = TODAY_S - DAY_S - number * 3000
            town.learn(town.trip(vehicle, ts, rng.choice(places, 2, replace=False)))
    return town


def microseconds_a_ping(town, stops, told):
    own = town.own.get("van")
    trip = town.trip("van", TODAY_S - 600, [(-3000, 0), DEPOT])
    span = (packed(trip), 0, len(trip.ts_ms))
    fixes = [town.fix(DEPOT, TODAY_S + CADENCE_S * ping) for ping in range(PINGS)]
    schedule = None
    began = time.process_time()
    for fix in fixes:
        fix_ms, _, _ = fix
        if schedule is None or schedule.is_due(fix_ms):
            schedule = town.timer.schedule(own, stops, fix, span)
        town.timer.outlook(own, stops, schedule, 0, fix, span, will_be_told=told is not None).times(told)
    return (time.process_time() - began) / PINGS * 1e6


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    places = rng.uniform(0, TOWN_M, (40, 2))
    print("own trips  stops  with the told network  without (µs a ping)")
    for trips_each in (0, 30, 200):
        town = remembering(trips_each, places, rng)
        town.timer.warm_up()
        for count in (1, 30, 200):
            stops = town.stops(rng.choice(places, count))
            with_told = microseconds_a_ping(town, stops, TOLD)
            print(f"{trips_each:9} {count:6} {with_told:22.0f} {microseconds_a_ping(town, stops, None):8.0f}")
