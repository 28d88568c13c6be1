"""python -m benchmarks.bridges http | registry | feed FILE

http: the HTTP bridge's rate. registry: a worker's CPU for Avro and Protobuf beside JSON. feed: whether a file of
pings, served as GTFS-Realtime through the bridge and a worker, gives the trips that `predict` cuts from it.
"""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from statistics import median

import orjson
import psutil
import requests

from benchmarks.rig import broker, ends, fleet
from benchmarks.throughput import VEHICLES, measure
from boundfor.replay.files import read_fleet
from boundfor.replay.reading import Reading
from boundfor.stream.local.processes import BOUNDFOR
from tests.deployment import wait_for
from tests.servers import serving
from tests.stream.bridges.rig import Bridge, feed_of
from tests.stream.registry.rig import TIME, running_registry
from tests.traffic import run

REPEATS = 3
AVRO = {"vehicle_id": "string", "ts": TIME, "lat": "double", "lon": "double", "trip_id": ["null", "string"]}
AVRO |= {"end": "boolean", "meta": {"type": "map", "values": "string"}}
PROTO = """syntax = "proto3";
message Ping {
  string vehicle_id = 1; int64 ts = 2; double lat = 3; double lon = 4; string trip_id = 5; bool end = 6;
  map<string, string> meta = 7;
}"""


def http(deploy):
    values = [value for _, value in fleet(1000, 100_000, settled=False)]
    with deploy() as site:
        bridge = Bridge(site, "http")
        process = psutil.Process(bridge.process.pid)

        def post(bodies):
            with requests.Session() as session:
                assert all(session.post(bridge.url, body).ok for body in bodies)

        for size, count in ((100, len(values)), (1, 4000)):
            bodies = [b"[%s]" % b",".join(values[at : at + size]) for at in range(0, count, size)]
            for _ in range(REPEATS):
                before, cpu_s, started = sum(ends(site, "pings")), sum(process.cpu_times()[:2]), time.monotonic()
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(post, [bodies[n::4] for n in range(4)]))
                rate, cpu_s = count / (time.monotonic() - started), sum(process.cpu_times()[:2]) - cpu_s
                assert sum(ends(site, "pings")) - before == count
                print(f"lists of {size}: {rate:,.0f} pings a second, {1e6 * cpu_s / count:.0f} CPU µs a ping")


def registry(deploy):
    records, costs = fleet(VEHICLES, 200_000), defaultdict(list)
    messages = [(key, {"end": False, "meta": {}} | orjson.loads(value)) for key, value in records]
    with running_registry() as schemas, deploy() as plain, deploy() as avro, deploy() as protobuf:
        plain.produce(records)
        for source, write in ((avro, schemas.avro(**AVRO)), (protobuf, schemas.protobuf({"ping.proto": PROTO}))):
            source.produce((key, write(each | {"ts": round(each["ts"] * 1000)})) for key, each in messages)
        framed = "--schema-registry", schemas.url
        ways = {"JSON": (plain, ()), "Avro": (avro, framed), "Protobuf": (protobuf, framed)}
        for _ in range(REPEATS):
            for name, (source, options) in ways.items():
                costs[name].append(measure(deploy, source, (*BOUNDFOR, "worker", *options), len(records))[0])
    for name, each in costs.items():
        print(f"{name}: {median(each):.1f} CPU µs a ping, of {', '.join(f'{cost:.1f}' for cost in each)}")


def feed(deploy, path):
    pings, feeds, latest = list(read_fleet([Path(path)], Reading())), [], {}
    for _, group in groupby(
        pings, lambda ping: ping.ts_ms // 30_000
    ):  # every half minute, or as soon as one would be missed
        moved = set()
        for ping in group:
            if ping.vehicle_id in moved:
                feeds.append(feed_of(latest.values()).SerializeToString())
                moved.clear()
            latest[ping.vehicle_id] = ping._replace(meta=None)
            moved.add(ping.vehicle_id)
        feeds.append(feed_of(latest.values()).SerializeToString())

    def trips(values):
        found = map(orjson.loads, values)
        return sorted((t["vehicle_id"], t["trip_id"], t["reason"], t["track"]) for t in found)

    def predicted(source):
        return trips(run("predict", source, "--topic", "gps.trips", "--close", check=True).stdout.splitlines())

    expected, remaining = predicted(path), iter(feeds)
    print(f"{len(pings):,} pings in {len(feeds):,} feeds; the file gives {len(expected):,} trips")
    with deploy() as site, serving(lambda _: (200, next(remaining, feeds[-1]))) as url:
        (saved := site.folder / "feeds").mkdir()
        for number, data in enumerate(feeds):
            (saved / f"{number:06}.pb").write_bytes(data)
        print("as saved feeds, the same:", predicted(saved) == expected)
        worker = site.start()
        Bridge(site, "gtfs-rt", url, "--interval-s", 0.001)
        wait_for(lambda: not remaining.__length_hint__(), "the feeds to be read", 600)
        site.wait_for_pings(len(values := time.sleep(1) or site.values("pings")))
        worker.stop()
        (site.folder / "pings.jsonl").write_bytes(b"\n".join(values))
        print(
            f"through the bridge, {len(values):,} pings, the same:", predicted(site.folder / "pings.jsonl") == expected
        )
        ended = trips(site.values("trips"))
        print(f"the worker has ended {len(ended):,} trips, of which {sum(t in expected for t in ended):,} are the same")


if __name__ == "__main__":
    with broker() as deployer:
        {"http": http, "registry": registry, "feed": feed}[sys.argv[1]](deployer, *sys.argv[2:])
