"""Whether the worker's cost grows with the number of open trips or with their length, and what each one takes."""

import tracemalloc
from statistics import median

import numpy as np

from benchmarks.rig import Trace, fleet
from boundfor.engine.changelog import Changelog
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import Record
from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.feeds import drive

LONG_TRIPS = 500


def trace(deploy, source, count):
    with deploy(source) as site:
        return Trace(site, site.start().process, 0.97 * count)


def open_trips(deploy, repeats):
    """Each fleet is measured after every trip has begun. Memory is that of 90,000 more trips of five fixes."""
    spans = {10_000: (50_000, 250_000), 100_000: (200_000, 480_000)}
    with deploy() as few, deploy() as many:
        sources, costs, sizes = dict(zip(spans, (few, many), strict=True)), {size: [] for size in spans}, []
        for vehicles, source in sources.items():
            source.produce(fleet(vehicles, round(spans[vehicles][1] * 1.05)))
        for _ in range(repeats):
            traces = {vehicles: trace(deploy, sources[vehicles], spans[vehicles][1] * 1.04) for vehicles in spans}
            for vehicles, span in spans.items():
                costs[vehicles].append(traces[vehicles].cost(*span)[0])
            sizes.append(
                (traces[100_000].rss[-1] - np.interp(50_000, traces[10_000].done, traces[10_000].rss)) / 90_000
            )
    few_us, many_us = (median(runs) for runs in costs.values())
    print(f"\n10,000 open trips: {few_us:.1f} µs a ping; 100,000: {many_us:.1f} µs ({many_us / few_us - 1:+.0%})")
    print(f"memory an open trip of five fixes: {median(sizes):,.0f} bytes")


def long_drives(trips):
    drives = [drive(2200, seed=n, speed=0.5, vehicle=f"cab-{n}") for n in range(trips)]
    return [(ping.vehicle_id.encode(), encode_ping(ping)) for pings in zip(*drives, strict=True) for ping in pings]


def long_trips(deploy, repeats):
    records = long_drives(LONG_TRIPS)
    spans = [(20 * LONG_TRIPS, 220 * LONG_TRIPS), (1900 * LONG_TRIPS, 2100 * LONG_TRIPS)]
    with deploy() as source:
        source.produce(records)
        traces = [trace(deploy, source, len(records)) for _ in range(repeats)]
    early_us, late_us = (median(one.cost(*span)[0] for one in traces) for span in spans)
    print(f"pings 20-220 of a trip: {early_us:.1f} µs; 1,900-2,100: {late_us:.1f} µs ({late_us / early_us - 1:+.0%})")


def further_fixes(trips=50):
    """Counts allocations in the processor, as a worker's fetch buffers vary by more than its fixes take."""
    processor = PingProcessor(load_predictor(SHIPPED), Wire(), Rules())
    state, records, held = processor.new_state(), long_drives(trips), []
    changelog = Changelog(state, processor.store_of(state))
    tracemalloc.start()
    for first in range(0, len(records), 20 * trips):
        processor.process([(state, [Record("", 0, 0, 1, *pair) for pair in records[first : first + 20 * trips]])])
        state.take_outbox()
        changelog.checkpoint(0.1)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    print(f"memory a further fix: {np.polyfit(range(10, len(held)), held[10:], 1)[0] / (20 * trips):.1f} bytes")


def run(deploy, repeats):
    open_trips(deploy, repeats)
    long_trips(deploy, repeats)
    further_fixes()
