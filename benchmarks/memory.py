"""What memory costs a worker, and what sharing it among workers costs in accuracy.

python -m benchmarks.memory cost [--against PATH/TO/boundfor]
python -m benchmarks.memory failover
python -m benchmarks.memory fleet FILE
"""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median

import numpy as np
import orjson
import psutil
from cyclopts import App

from benchmarks.rig import PARTITIONS, Trace, broker, fleet
from boundfor.api.inputs import Inputs
from boundfor.engine.memory.own import OwnMemories
from boundfor.engine.memory.shared import FleetMemory
from boundfor.engine.state import SHARED, PartitionState
from boundfor.models.memory import record
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.replay.simulator import simulate
from boundfor.stream.local.processes import BOUNDFOR
from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.rules import Rules
from tests.deployment import wait_for
from tests.feeds import T0
from tests.traffic import predicted, streets

EAST = 20  # degrees by which the simulated fleet is moved out of Porto, so that memory answers it
COMPLETIONS = (0.1, 0.3, 0.5, 0.7, 0.9)

app = App(help=__doc__)


@app.command
def cost(*, vehicles: int = 20_000, pings: int = 400_000, repeats: int = 3, against: Path | None = None) -> None:
    """CPU time a ping, each vehicle having 200 trips in memory. `against` is another release's command."""
    porto = fleet(vehicles, pings)
    elsewhere = moved(porto)
    costs = defaultdict(list)
    with broker() as deploy:
        for _ in range(repeats):
            costs["memory, 200 trips a vehicle"].append(cost_us(deploy, BOUNDFOR, elsewhere, remembering=True))
            costs["the Porto model"].append(cost_us(deploy, BOUNDFOR, porto, remembering=False))
            if against:
                costs[str(against)].append(cost_us(deploy, (str(against),), porto, remembering=False))
    *_, last = costs.values()
    for name, each in costs.items():
        listed = " ".join(f"{us:.1f}" for us in each)
        print(f"{name}: {median(each):.1f} CPU µs a ping, {median(each) / median(last):.2f} times the last ({listed})")


def cost_us(deploy, command, records, remembering):
    """One worker's CPU time for a ping of a backlog, leaving out its start and its end."""
    with deploy() as site:
        if remembering:
            fill_memory(site, records)
        site.produce(records)
        trace = Trace(site, site.start(command=command).process, 0.95 * len(records))
        spent_us, *_ = trace.cost(len(records) / 5, 0.95 * len(records))
        site.workers[0].process.kill()
        site.delete("trips-changelog")
    return spent_us


@app.command
def failover(*, vehicles: int = 20_000) -> None:
    """A vehicle's size in a worker, and the time from kill -9 of the only worker until a new one has answered all."""
    trips = [trip for trip in islice(simulated_trips(), 1000) if len(trip.ts_ms) > 20]
    pings = (
        Ping(f"cab-{number}", T0 + 15_000 * at, trip.lat.item(at + 10), trip.lon.item(at + 10), "fare")
        for at in range(3)
        for number, trip in zip(range(vehicles), cycle(trips))
    )
    records = [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in pings]
    with broker() as deploy:
        added = resident_bytes(deploy, remembering=records) - resident_bytes(deploy, remembering=[])
        print(f"{added / vehicles / 1000:.1f} kB a vehicle, by the worker's resident size")
        with deploy() as site:
            fill_memory(site, records)
            time_failover(site, before=records[: 2 * vehicles], after=records[2 * vehicles :])


def resident_bytes(deploy, remembering):
    """The size of a worker that has loaded full memories for the vehicles of these records."""
    with deploy() as site:
        if remembering:
            fill_memory(site, remembering, share=False)
        worker = site.start().ready()
        size = psutil.Process(worker.process.pid).memory_info().rss
        worker.process.kill()
        site.delete("trips-changelog")
    return size


def time_failover(site, before, after):
    worker = site.start().ready()
    site.produce(before)
    site.wait_for_pings(len(before), 600)
    consumer, _ = site.consumer("predictions", from_end=True)
    consumer.consume(10, 1)
    worker.process.kill()
    killed = time.monotonic()
    successor = psutil.Process(site.start().process.pid)
    site.produce(after)
    bases = Counter()
    while bases.total() < len(after):
        assert time.monotonic() - killed < 600, bases
        for message in consumer.consume(1000, 0.05):
            if not message.error():
                bases[orjson.loads(message.value())["basis"]] += 1
    taken_s = time.monotonic() - killed
    cpu = successor.cpu_times()
    cpu_s = cpu.user + cpu.system
    print(f"all {len(after):,} answered {taken_s:.1f} s after the kill, in {cpu_s:.1f} CPU-s: {dict(bases)}")


@app.command(name="fleet")
def real_fleet(file: Path, *, trips: int = 5000, rate: int = 5000) -> None:
    """The first trips of a file through two workers, one killed halfway, beside `predict`. `rate` is pings a second."""
    first = sorted(Inputs([file]).trips(), key=lambda trip: trip.ts_ms[0])[:trips]
    pings = [
        Ping(trip.vehicle_id, ts_ms, lat, lon, str(number), end=ts_ms == trip.ts_ms[-1].item())
        for number, trip in enumerate(first)
        for ts_ms, lat, lon in zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True)
    ]
    records = [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in sorted(pings, key=lambda ping: ping.ts_ms)]
    wanted = list(map(orjson.loads, predicted(records)))
    with broker() as deploy, deploy() as site:
        workers = [site.start(), site.start()]
        producer = site.producer()
        wait_for(lambda: all(worker.ready().partitions() == PARTITIONS // 2 for worker in workers), "both workers")
        began = time.monotonic()
        for number, (key, value) in enumerate(records):
            producer.produce(site.topic("pings"), value, key)
            if number == len(records) // 2:
                workers[0].process.kill()
            if not number % 100:
                time.sleep(max(0, began + number / rate - time.monotonic()))
        assert producer.flush(120) == 0
        site.wait_for_pings(len(records), 600)
        got = site.messages("predictions")
    once_each = Counter(message["id"] for message in got) == Counter(message["id"] for message in wanted)
    ours = mean_error_m(got, first)
    theirs = mean_error_m(wanted, first)
    print(f"{len(first):,} trips, {len(got):,} predictions, {'once each' if once_each else 'NOT ONCE EACH'}")
    print(f"mean error {ours:,.1f} m, against {theirs:,.1f} m for predict: {ours / theirs - 1:+.2%}")


def mean_error_m(predictions, trips):
    """Of the latest prediction at each completion of each trip's time."""
    by_trip = defaultdict(list)
    for message in predictions:
        by_trip[int(message["trip_id"])].append(message)
    errors = []
    for number, said in by_trip.items():
        trip = trips[number]
        for completion in COMPLETIONS:
            ts = (trip.ts_ms[0] + completion * (trip.ts_ms[-1] - trip.ts_ms[0])) / 1000
            latest = max(0, bisect_right(said, ts, key=lambda message: message["ts"]) - 1)
            place = said[latest]["destination"]
            errors.append(haversine_m(place["lat"], place["lon"], trip.lat[-1], trip.lon[-1]))
    return fmean(errors)


def moved(records):
    elsewhere = []
    for key, value in records:
        ping = orjson.loads(value)
        ping["lon"] += EAST
        elsewhere.append((key, orjson.dumps(ping)))
    return elsewhere


def simulated_trips():
    pings = simulate(streets(), vehicles=200, seed=1, start_ms=T0)
    return cut_trips((ping._replace(lon=ping.lon + EAST) for ping in pings), Rules(), Counter())


def past_trips(vehicle_id, pool, rng):
    """Records of trips from the pool, made the vehicle's own, and dated about twice a day up to `T0`."""
    trips = pool[rng.integers(len(pool), size=MAX_TRIPS)]
    trips[:, : record.BEGAN] = record.digest(vehicle_id)
    trips[:, record.BEGAN] = T0 // 1000 - record.EPOCH_S - 43_200 * np.arange(MAX_TRIPS + 1, 1, -1)
    trips[:, record.BEGAN] += rng.integers(30_000, size=MAX_TRIPS, dtype=np.int32)
    trips[:, record.KNOWN] = trips[:, record.BEGAN] + trips[:, record.DURATION]
    return list(map(record.as_bytes, trips))


def fill_memory(site, records, share=True):
    """Writes what workers would have after 200 simulated trips by each vehicle, over the last 100 days."""
    pool = record.as_words(list(islice(filter(None, map(record.remember, simulated_trips())), 3000)))
    rng = np.random.default_rng(0)
    now_ms = time.time_ns() // 1_000_000
    producer = site.producer()
    names = sorted({key for key, _ in records})
    shared = FleetMemory(in_use=True)
    shared_each = shared.trips.max_trips // len(names) + 1
    states = [PartitionState(number=number, homes=PARTITIONS) for number in range(PARTITIONS)]
    for kind in ("trips-changelog", "memory"):
        site.create(kind, PARTITIONS, config={"cleanup.policy": "compact"})
    for name in names:
        home = home_of(name, PARTITIONS)
        summaries = past_trips(name.decode(), pool, rng)
        own = OwnMemories()
        own.put(name.decode(), summaries, now_ms, now_ms - T0)
        for key, value in own.write_items():
            producer.produce(site.topic("trips-changelog"), value, key, home)
        if share:
            for summary in summaries[-shared_each:]:
                shared.add(states[home], summary, now_ms)
        producer.poll(0)
    for state in states:
        for key, value in state.outbox[SHARED]:
            producer.produce(site.topic("memory"), value, key, state.number)
    assert producer.flush(600) == 0


if __name__ == "__main__":
    app()
