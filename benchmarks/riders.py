"""A worker's peak memory with many riders, each with a full history: in recovery, and then while they tap.

python -m benchmarks.riders MODEL [--riders 1000000]
"""

import argparse
import random
import time
from pathlib import Path

import psutil

from benchmarks.rig import PARTITIONS, broker
from boundfor.engine.changelog import Changelog
from boundfor.engine.state import PartitionState
from boundfor.engine.taps.store import RiderStore
from boundfor.models.bundle import open_bundle
from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.transit.history import HISTORY_DAYS, MAX_ROWS, Stations
from boundfor.tracks.transit.riders import Riders
from boundfor.tracks.transit.tap import Tap, encode_tap


def rider_id(number):
    return f"{number:016d}"  # as long as a card's number


def write_changelog(site, count, stations, now_s):
    """Writes the changelog that workers would have left. Each rider has a copy of one of 100 histories."""
    rng = random.Random(0)
    some = Riders(HISTORY_DAYS)
    some.stations = Stations(stations)
    for number in range(100):
        for tap in range(2 * MAX_ROWS):
            code = some.stations.code(rng.choice(stations))
            ts = now_s - 10_000 * (2 * MAX_ROWS - tap)
            some.add(rider_id(number), ts, code, entering=tap % 2 == 0, heard_s=now_s, present_s=now_s)
    histories = list(some.held.values())
    producer = site.producer()
    homes = [home_of(rider_id(number).encode(), PARTITIONS) for number in range(count)]
    for partition in range(PARTITIONS):
        some.held = {rider_id(n): histories[n % 100] for n, home in enumerate(homes) if home == partition}
        some.changed.clear()
        for key, value in Changelog(PartitionState(homes=PARTITIONS), RiderStore(some)).checkpoint(RiderStore.round_s):
            producer.produce(site.topic("riders-changelog"), value, key, partition)
        assert producer.flush(300) == 0


def peak_mb(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--riders", type=int, default=1_000_000)
    parser.add_argument("--journeys", type=int, default=100_000, help="made after the recovery")
    options = parser.parse_args()
    stations = open_bundle(options.model).manifest["stations"]
    now_s = int(time.time())
    with broker() as deploy, deploy() as site:
        site.create("taps", PARTITIONS)
        site.create("riders-changelog", PARTITIONS, config={"cleanup.policy": "compact"})
        write_changelog(site, options.riders, stations, now_s)
        worker = site.start("--model", options.model).ready()
        process = psutil.Process(worker.process.pid)
        before_s = sum(process.cpu_times()[:2])
        print(f"started and recovered in {before_s:.0f} CPU s, with a peak of {peak_mb(worker):,.0f} MB", flush=True)

        rng = random.Random(1)
        producer = site.producer(partitioner="murmur2")
        riding = rng.sample(range(options.riders), min(options.journeys, options.riders))
        for ts, entering in ((now_s, True), (now_s + 600, False)):
            for number in riding:
                tap = Tap(rider_id(number), ts * 1000, rng.choice(stations), entering)
                producer.produce(site.topic("taps"), encode_tap(tap), tap.rider_id)
        assert producer.flush(300) == 0
        site.wait_for_pings(2 * len(riding), 900, processor="taps")
        assert (site.status("riders", "taps"), site.status("scored", "taps")) == (options.riders, len(riding))
        assert worker.metric("boundfor_recoveries_total") == 0, "a commit timed out"
        cost_us = 1e6 * (sum(process.cpu_times()[:2]) - before_s) / len(riding)
        print(f"{options.riders:,} riders: {cost_us:.0f} CPU µs a journey, with a peak of {peak_mb(worker):,.0f} MB")


if __name__ == "__main__":
    main()
