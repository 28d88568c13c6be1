"""A worker's memory, minute by minute, while trips start, end and are abandoned.

python -m benchmarks.soak [MINUTES]
"""

import sys
import time
import zlib

import psutil

from benchmarks.rig import broker
from boundfor.replay.simulator import simulate
from boundfor.tracks.ping import encode_ping
from tests.feeds import T0
from tests.traffic import streets

VEHICLES, SPEED = 1000, 15

if __name__ == "__main__":
    minutes = int(sys.argv[1]) if sys.argv[1:] else 20
    with broker() as deploy, deploy() as site:
        worker = site.start("--timeout-s", 1800 // SPEED).ready()  # the default, on the fleet's faster clock
        producer, started, minute = site.producer(), time.monotonic(), 0
        for ping in simulate(streets(), vehicles=VEHICLES, seed=0, start_ms=T0):
            if (early_s := (ping.ts_ms - T0) / 1000 / SPEED - (time.monotonic() - started)) > 0:
                producer.poll(0)
                time.sleep(early_s + 0.2)
            abandoned = zlib.crc32(ping.trip_id.encode()) % 5 == 0
            value = encode_ping(ping._replace(end=False) if abandoned else ping)
            producer.produce(site.topic("pings"), value, ping.vehicle_id)
            if time.monotonic() - started > 60 * (minute + 1):
                minute += 1
                megabytes = psutil.Process(worker.process.pid).memory_info().rss / 1e6
                counts = (f"{worker.metric(f'boundfor_{name}'):,.0f} {name}" for name in ("pings_total", "trips_total"))
                print(f"minute {minute}: {megabytes:.1f} MB,", *counts, flush=True)
                if minute == minutes:
                    break
        producer.flush()
