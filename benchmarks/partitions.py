"""What many partitions cost one worker, at rest and under a steady load, and whether it keeps up."""

import time

import psutil

from benchmarks.rig import fleet

COUNTS = (4, 64, 200)
VEHICLES = 2000
RATE = 1000  # pings a second
SPELL_S = 15
SPELLS = 8


def share_of_core(process, work):
    before, start = sum(process.cpu_times()[:2]), time.monotonic()
    result = work()
    return 100 * (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - start), result


def send_steadily(site, worker, records):
    """Returns how many pings had been sent and not yet committed, at the end of each spell."""
    producer, topic, behind, sent, start = site.producer(), site.topic("pings"), [], 0, time.monotonic()
    while len(behind) < SPELLS:
        due = min(len(records), int((time.monotonic() - start) * RATE))
        for key, value in records[sent:due]:
            producer.produce(topic, value, key)
        sent = due
        if sent >= RATE * SPELL_S * (len(behind) + 1):
            behind.append(sent - round(worker.metric("boundfor_pings_total")))
        time.sleep(0.002)
    producer.flush()
    return behind


def measure(deploy, records, count):
    with deploy(partitions=count) as site:
        worker = site.start().ready()
        process = psutil.Process(worker.process.pid)
        time.sleep(8)
        at_rest, _ = share_of_core(process, lambda: time.sleep(SPELL_S))
        loaded, behind = share_of_core(process, lambda: send_steadily(site, worker, records))
        print(
            f"{count:10} {at_rest:9.1f} {loaded:9.1f}   {process.memory_info().rss / 1e6:4.0f}  ", *behind, flush=True
        )


def run(deploy, repeats):
    records = fleet(VEHICLES, RATE * SPELL_S * SPELLS)
    print(f"\n% of a core, in one run\npartitions   at rest {RATE:7,}/s     MB   pings behind, every {SPELL_S} s")
    for count in COUNTS:
        measure(deploy, records, count)
