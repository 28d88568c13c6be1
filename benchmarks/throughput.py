"""boundfor, alone and with each further model, its peers and its floors, each working through the same backlog."""

import sys
import tempfile
import time
from collections import defaultdict
from statistics import median

import orjson

from benchmarks.rig import Trace, fleet
from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle
from boundfor.models.serving import Requests, TripStart
from boundfor.stream.local.processes import BOUNDFOR, child
from tests.bundles import small_bundles

VEHICLES = 20_000
LIMIT_S = 12
MODEL_BATCH = 256
PEER = (sys.executable, "-m")
CONTENDERS = {
    "boundfor": (*BOUNDFOR, "worker"),
    "tutorial Faust": (*PEER, "benchmarks.peers.faust_tutorial", "worker"),
    "Quix, at least once": (*PEER, "benchmarks.peers.quix", "at-least-once"),
    "Quix, exactly once": (*PEER, "benchmarks.peers.quix", "exactly-once"),
    "aiokafka alone": (*PEER, "benchmarks.peers.passthrough"),
}
QUIX = [name for name in CONTENDERS if name.startswith("Quix")]


def measure(deploy, source, command, count):
    """The first fifth of what it gets through is warm-up."""
    with (
        deploy(source) as site,
        tempfile.TemporaryDirectory() as folder,
        (site.folder / f"{site.name}.log").open("wb") as log,
        child(command, grace_s=1, env=site.env | {"PEER_DIR": folder}, stdout=log, stderr=log) as process,
    ):
        trace = Trace(site, process, 0.95 * count, LIMIT_S)
    last = min(trace.done[-1], 0.95 * count)
    return trace.cost(last / 5, last)


def model_alone(records):
    predictor, slots, batches = load_predictor(SHIPPED), {}, []
    for start in range(0, len(records) - MODEL_BATCH, MODEL_BATCH):
        batches.append(requests := Requests())
        for _, value in records[start : start + MODEL_BATCH]:
            ping = orjson.loads(value)
            if ping["trip_id"] not in slots:
                requests.starts[len(requests.slots)] = TripStart(ping["vehicle_id"], round(ping["ts"] * 1000), {})
            requests.slots.append(slots.setdefault(ping["trip_id"], len(slots)))
            requests.tick_counts.append(1)
            requests.lat.append(ping["lat"])
            requests.lon.append(ping["lon"])
    warm = len(batches) // 5
    for number, requests in enumerate(batches):
        if number == warm:
            started = time.process_time()
        predictor.predict(requests)
    cost_us = 1e6 * (time.process_time() - started) / ((len(batches) - warm) * MODEL_BATCH)
    return cost_us, 1e6 / cost_us


def run(deploy, repeats):
    records, results = fleet(VEHICLES, 400_000), defaultdict(list)
    _, *bundles = small_bundles()
    added = {f"with {open_bundle(b).task}": (*BOUNDFOR, "worker", "--model", SHIPPED, "--model", b) for b in bundles}
    with deploy() as source:
        source.produce(records)
        for _ in range(repeats):
            for name, command in (CONTENDERS | added).items():
                results[name].append(measure(deploy, source, command, len(records)))
            results["model alone"].append(model_alone(records[:150_000]))
    costs = {name: median(cost for cost, _ in runs) for name, runs in results.items()}
    print(f"\n{VEHICLES:,} vehicles, medians of {repeats}\n{'':20} CPU µs a ping   pings a second   each run")
    for name, runs in results.items():
        each = " ".join(f"{cost:.1f}" for cost, _ in runs)
        print(f"{name:20} {costs[name]:13.1f} {median(rate for _, rate in runs):16,.0f}   {each}")
    ours = costs["boundfor"]
    rivals = ("tutorial Faust", *QUIX)
    print("pings a CPU-second:", "; ".join(f"{costs[name] / ours:.2f} times {name}" for name in rivals))
    print(f"cost: {ours / (costs['aiokafka alone'] + costs['model alone']):.2f} times the two floors")
    print("; ".join(f"{name}: {costs[name] - ours:+.1f} µs a ping" for name in added))
