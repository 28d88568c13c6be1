"""What a plan adds to the CPU time of a ping, in the processor alone: `python -m benchmarks.plans`.

Vans drive at 15 s with no plan, or with so many stops ahead, and memory answers. Every output is encoded.
"""

import time

from boundfor.api.runner import Runner
from boundfor.engine.build import open_bundles
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.tracks.going_to import GivenStop, GoingTo
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.feeds import DAY_MS, PARIS, T0, drive, ended

VANS = 100
PINGS = 160  # of each van, on each day
PINGS_A_LEG = 20
BATCH = 2000
OUTPUTS = ("predictions", "events", "stops")


def day_of(day, stops=0, *, passing=False):
    """The values of one day, in time order. With stops, each van reaches one every five minutes."""
    pings = []
    for van in range(VANS):
        road = drive(PINGS + PINGS_A_LEG * stops, seed=van % 20, at=PARIS, vehicle=f"van {van}", trip=str(day))
        ahead = road[PINGS_A_LEG::PINGS_A_LEG][:stops]
        plan = tuple(GivenStop(None, p.lat, p.lon, id=f"order {n}", passing=passing) for n, p in enumerate(ahead))
        own = ended(halting(road) if stops and not passing else road[:PINGS])
        if plan:
            own[0] = own[0]._replace(going_to=GoingTo(plan, is_list=True))
        pings += [ping._replace(ts_ms=T0 + day * DAY_MS + 15_000 * n + 100 * van) for n, ping in enumerate(own)]
    return [encode_ping(ping) for ping in sorted(pings, key=lambda ping: ping.ts_ms)]


def halting(road):
    """The road's first pings, with three more at each stop."""
    pings = []
    for number, ping in enumerate(road[:PINGS]):
        is_stop = number > 0 and number % PINGS_A_LEG == 0
        pings += [ping._replace(lat=ping.lat + n * 1e-6) for n in range(4 if is_stop else 1)]
    return pings[:PINGS]


def new_runner():
    return Runner(open_bundles([ANYWHERE]), of_taps=False, wire=Wire(), rules=Rules(), keeping=Keeping())


def answer(runner, values):
    """Returns the CPU seconds that it took."""
    began = time.process_time()
    for batch in runner.run(values):
        for kind in OUTPUTS:
            runner.json_of(batch, kind)
    return time.process_time() - began


def main():
    cases = {
        "no plan": day_of(3),
        "30 stops": day_of(3, 30),
        "200 stops": day_of(3, 200),
        "30 stops to pass": day_of(3, 30, passing=True),
        "200 stops to pass": day_of(3, 200, passing=True),
    }
    history = day_of(1) + day_of(2, 2)  # which also warms everything up
    runners = {name: new_runner() for name in cases}
    for runner in runners.values():
        answer(runner, history)
    spent_s = dict.fromkeys(cases, 0.0)
    for first in range(0, VANS * PINGS, BATCH):  # they take turns, so a busy machine slows all alike
        for name, values in cases.items():
            spent_s[name] += answer(runners[name], values[first : first + BATCH])
    for name, seconds in spent_s.items():
        print(f"{name}: {1e6 * seconds / (VANS * PINGS):.1f} µs a ping, {seconds / spent_s['no plan']:.2f} times")


if __name__ == "__main__":
    main()
