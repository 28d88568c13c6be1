"""What the benchmarks share: a broker, a simulated fleet, and watching a process work through a topic."""

import platform
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from boundfor.replay.simulator import simulate
from boundfor.stream.local.broker import HOST, running_broker
from boundfor.stream.local.processes import free_port
from boundfor.tracks.ping import encode_ping
from tests.deployment import Deployment
from tests.feeds import T0
from tests.traffic import streets

PARTITIONS = 4
SETTLING_PINGS = 30  # all simulated cabs set off together; after this many pings each, trips end at a steady rate


@contextmanager
def broker():
    """Yields a function that makes a deployment with its topics in place."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, running_broker(Path(folder, "kafka"), port):
        print(f"{platform.processor() or platform.machine()}, {psutil.cpu_count()} cores", flush=True)

        @contextmanager
        def deploy(pings_of=None, partitions=PARTITIONS):
            with Deployment(f"{HOST}:{port}", Path(folder)) as site:
                site.partitioner = "murmur2"  # pings land at home
                made = ["predictions", "trips", "rejects", *([] if pings_of else ["pings"])]
                for kind in made:
                    site.create(kind, partitions)
                if pings_of:
                    site.env["BOUNDFOR_PINGS_TOPIC"] = pings_of.topic("pings")
                yield site

        yield deploy


def fleet(vehicles, count, settled=True):
    """(key, value) pairs in time order, so that consecutive pings are of different trips."""
    skip = SETTLING_PINGS * vehicles if settled else 0
    pings = islice(simulate(streets(), vehicles=vehicles, seed=0, start_ms=T0), skip, skip + count)
    return [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in pings]


def ends(site, kind):
    """Each partition's last offset. Transaction markers count too: fewer than one in 500 when saturated."""
    asked = {TopicPartition(site.topic(kind), number): OffsetSpec.latest() for number in range(PARTITIONS)}
    answers = site.admin.list_offsets(asked, isolation_level=IsolationLevel.READ_UNCOMMITTED)
    return [answer.result().offset for answer in answers.values()]


class Trace:
    """Samples a process as it writes predictions, until it has written enough or has had its time."""

    def __init__(self, site, process, until, limit_s=600):
        watched, rows, started = psutil.Process(process.pid), [], None
        while not rows or (rows[-1][0] < until and not (started and time.monotonic() - started > limit_s)):
            assert process.poll() is None, f"it exited: see the logs in {site.folder}"
            time.sleep(0.1)
            done = sum(ends(site, "predictions"))
            rows.append((done, sum(watched.cpu_times()[:2]), time.monotonic(), watched.memory_info().rss))
            started = started or (done and time.monotonic())
        rows = np.array(rows)
        self.done, self.cpu_s, self.wall_s, self.rss = rows[np.unique(rows[:, 0], return_index=True)[1]].T

    def between(self, first, last, column):
        return float(np.diff(np.interp([first, last], self.done, column))[0])

    def cost(self, first, last):
        """CPU µs a ping, and pings a second, between two counts."""
        count = last - first
        return 1e6 * self.between(first, last, self.cpu_s) / count, count / self.between(first, last, self.wall_s)
