"""The cost and latency of pings that land on their vehicle's home partition, and of those that do not."""

import os
import shlex
from collections import defaultdict
from statistics import median

from benchmarks.latency import paced
from benchmarks.rig import PARTITIONS, fleet
from benchmarks.throughput import VEHICLES, measure
from boundfor.stream.local.processes import BOUNDFOR
from boundfor.stream.runtime.homing import home_of

WAYS = {  # the key and the partition that each gives a vehicle's ping
    "at home": lambda key, number: (key, home_of(key, PARTITIONS)),
    "away": lambda key, number: (key, (home_of(key, PARTITIONS) + 1) % PARTITIONS),
    "keyless": lambda key, number: (None, number % PARTITIONS),
}
RATES = {2: 10, 1000: 6}  # pings a second: for how many seconds


def contenders():
    """$BESIDE names another boundfor, such as an earlier release's, to measure in the same run."""
    ours = [(name, way, BOUNDFOR) for name, way in WAYS.items()]
    beside = os.environ.get("BESIDE")
    return [*ours, ("beside", WAYS["at home"], shlex.split(beside))] if beside else ours


def send(site, records, way):
    producer = site.producer()
    for number, (key, value) in enumerate(records):
        key, partition = way(key, number)
        producer.produce(site.topic("pings"), value, key, partition)
    assert producer.flush(120) == 0


def run(deploy, repeats):
    records, results = fleet(VEHICLES, 400_000), defaultdict(list)
    for _ in range(repeats):
        for name, way, command in contenders():
            with deploy() as source:
                send(source, records, way)
                cost, rate = measure(deploy, source, (*command, "worker"), len(records))
            with deploy() as site:
                send(site, records[: (done := VEHICLES)], way)
                site.start(command=command)
                site.wait_for_pings(done)
                latencies = []
                for pace, seconds in RATES.items():
                    consumer, _ = site.consumer("predictions", from_end=True)
                    consumer.consume(10, 0.5)
                    latencies += list(paced(site, consumer, records[done : (done := done + pace * seconds)], pace, way))
                    consumer.close()
            results[name].append([cost, rate, *latencies])
    print(f"\nMedians of {repeats}. Committed latency in ms, p50 and p99, at {' and '.join(map(str, RATES))} a second")
    print(f"{'':8} CPU µs a ping   pings a second")
    for name, runs in results.items():
        cost, rate, *latencies = map(median, zip(*runs, strict=True))
        each = " ".join(f"{run[0]:.1f}" for run in runs)
        print(f"{name:8} {cost:13.1f} {rate:16,.0f}", *(f"{ms:6.0f}" for ms in latencies), f"  each cost: {each}")
