"""The share of a core that a worker takes at each steady load, with the Porto model and with memory, beside Quix."""

import tempfile
import time
from collections import defaultdict
from statistics import median

import psutil

from benchmarks.memory import fill_memory, moved
from benchmarks.rig import ends, fleet
from benchmarks.throughput import CONTENDERS, QUIX
from boundfor.stream.local.processes import child
from tests.deployment import wait_for

VEHICLES = 2000
RATES = {0: 6, 1: 6, 10: 5, 50: 5, 200: 4, 1000: 4, 5000: 4, 20_000: 4}  # pings a second: for how many seconds
WARM_UP = 3 * VEHICLES


def share_of_core(site, process, records, rate):
    """It counts until the last answer, so a share over 100 % means that the worker fell behind."""
    producer, topic, sent = site.producer(), site.topic("pings"), 0
    producer.list_topics(topic)
    answered, before, start = sum(ends(site, "predictions")), sum(process.cpu_times()[:2]), time.monotonic()
    while (elapsed := time.monotonic() - start) < RATES[rate]:
        due = min(len(records), int(elapsed * rate) + 1)
        for key, value in records[sent:due]:
            producer.produce(topic, value, key)
        sent = due
        time.sleep(0.001)
    producer.flush()
    wait_for(lambda: sum(ends(site, "predictions")) >= answered + 0.98 * sent, "the answers")
    return 100 * (sum(process.cpu_times()[:2]) - before) / RATES[rate]


def run(deploy, repeats):
    porto = fleet(VEHICLES, WARM_UP + repeats * sum(rate * seconds for rate, seconds in RATES.items()))
    runs = {"Porto model": ("boundfor", porto), "memory": ("boundfor", moved(porto))}
    runs |= {name: (name, porto) for name in QUIX}
    results = defaultdict(list)
    for name, (contender, records) in runs.items():
        with deploy() as site, tempfile.TemporaryDirectory() as folder:
            if records is not porto:
                fill_memory(site, records)
            site.produce(records[:WARM_UP])
            log = site.enter_context((site.folder / f"{site.name}.log").open("wb"))
            env, done = site.env | {"PEER_DIR": folder}, WARM_UP
            with child(CONTENDERS[contender], grace_s=1, env=env, stdout=log, stderr=log) as started:
                wait_for(lambda site=site: sum(ends(site, "predictions")) >= 0.98 * WARM_UP, "the first answers")
                time.sleep(2)
                for rate in [*RATES] * repeats:
                    some, done = records[done : done + rate * RATES[rate]], done + rate * RATES[rate]
                    results[rate, name].append(share_of_core(site, psutil.Process(started.pid), some, rate))
                    time.sleep(1)
    print(f"\n% of a core, medians of {repeats}\npings a second", *(f"{name:>20}" for name in runs))
    for rate in RATES:
        print(f"{rate:14,}", *(f"{median(results[rate, name]):20.1f}" for name in runs))
