"""From when a ping was due to be sent to when a consumer has its prediction."""

import time
from statistics import median

import numpy as np
import orjson

from benchmarks.rig import fleet

VEHICLES = 20_000
RATES = {2: 12, 1000: 6, 5000: 10}  # pings a second: for how many seconds
LEVELS = ("read_uncommitted", "read_committed")
WARM_UP_S = 1


def paced(site, consumer, records, rate, way=lambda key, number: (key, -1)):
    """Sends on a fixed schedule whatever comes back, so a stall shows in every ping that it delays."""
    producer, topic = site.producer(), site.topic("pings")
    numbers = {(key, b"%d" % round(orjson.loads(value)["ts"] * 1000)): n for n, (key, value) in enumerate(records)}
    producer.list_topics(topic)
    latencies, sent, start = {}, 0, time.monotonic()
    while time.monotonic() - start < len(records) / rate + 1:
        due = min(len(records), int((time.monotonic() - start) * rate) + 1)
        for number, (key, value) in enumerate(records[sent:due], sent):
            producer.produce(topic, value, *way(key, number))
        sent = due
        producer.poll(0)
        received, now = consumer.consume(1000, 0.002), time.monotonic()
        for record in received:
            if not record.error():
                ping_ms = record.value().split(b'"', 6)[5].rpartition(b"-")[2]  # the end of its id
                if (number := numbers.get((record.key(), ping_ms))) is not None:
                    latencies[number] = now - start - number / rate
    assert len(latencies) >= 0.99 * len(records), f"only {len(latencies)} of {len(records)} were answered"
    return 1000 * np.percentile([s for number, s in latencies.items() if number >= WARM_UP_S * rate], [50, 99])


def run(deploy, repeats):
    needed = repeats * len(LEVELS) * sum(rate * seconds for rate, seconds in RATES.items())
    records, done = fleet(VEHICLES, 2 * VEHICLES + needed), 2 * VEHICLES
    results = {(rate, level): [] for rate in RATES for level in LEVELS}
    with deploy() as site:
        site.produce(records[:done])
        site.start()
        site.wait_for_pings(done)
        for _ in range(repeats):
            for rate, level in results:
                count = rate * RATES[rate]
                consumer, _ = site.consumer("predictions", level, from_end=True)
                consumer.consume(10, 0.5)
                results[rate, level].append(paced(site, consumer, records[done : done + count], rate))
                consumer.close()
                done += count
    print(f"\nLatency in ms, medians of {repeats}\npings a second   consumer              p50     p99   each p99")
    for (rate, level), runs in results.items():
        p50, p99 = (median(column) for column in zip(*runs, strict=True))
        print(f"{rate:14,}   {level:17} {p50:7.0f} {p99:7.0f}   {' '.join(f'{p99:.0f}' for _, p99 in runs)}")
