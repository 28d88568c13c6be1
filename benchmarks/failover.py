"""How long after kill -9 of one of two workers its partitions give predictions again.

python -m benchmarks.failover
"""

import time
from collections import Counter

from benchmarks.rig import PARTITIONS, broker
from boundfor.tracks.ping import encode_ping
from tests.deployment import wait_for
from tests.feeds import drive

TRIPS, FIXES = 50_000, 25

if __name__ == "__main__":
    roads = [drive(FIXES + 1, seed=seed) for seed in range(500)]

    def pings(index):
        named = (roads[n % 500][index]._replace(vehicle_id=f"cab-{n}") for n in range(TRIPS))
        return [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in named]

    with broker() as deploy, deploy() as site:
        workers = [site.start(), site.start()]
        wait_for(lambda: all(worker.partitions() == PARTITIONS // 2 for worker in workers), "both workers")
        for index in range(FIXES):
            site.produce(pings(index))
        site.wait_for_pings(TRIPS * FIXES, 600)
        assert site.status("open_trips") == TRIPS
        following, (consumer, _) = pings(FIXES), site.consumer("predictions", from_end=True)
        consumer.consume(10, 1)

        workers[0].process.kill()
        killed, counts, resumed_s = time.monotonic(), Counter(), None
        site.produce(following)
        while counts.total() < TRIPS:
            for record in consumer.consume(1000, 0.05):
                if not record.error():
                    assert b'"points":%d,' % (FIXES + 1) in record.value()
                    counts[record.partition()] += 1
            resumed_s = resumed_s or (len(counts) == PARTITIONS and time.monotonic() - killed)
        print(
            f"every partition answered after {resumed_s:.1f} s, and every trip after {time.monotonic() - killed:.1f} s"
        )
