"""Sends pings and taps through real Kafka while things break, and checks the outcome against `boundfor predict`.

python -m tests.faults.suite --pings 1000000 --faults 58
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import orjson
import psutil
import torch

from boundfor.api.answering import Answers
from boundfor.api.dispatching import SiteSettings
from boundfor.api.inputs import Inputs
from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.stored.head import ITEM
from boundfor.models.memory.record import digest
from boundfor.tracks.erasure import encode_erasure, read_erasure
from boundfor.tracks.going_to import read_going_to
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import encode_ping
from tests.bundles import small_bundles
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.faults.feeder import Feeder
from tests.feeds import commutes, drive
from tests.traffic import compare, predicted, traffic
from tests.transit import commuters

COMPARED = ("predictions", "trips", "modes", "next_cells", "events", "stops")
STEPS = ("after predictions", "after changelog", "after offsets", "during commit", "after commit")
STEPS += ("after memory", "after events", "after changelog of taps", "after commit of taps")
VANS = 14
COMPACTING = {
    "cleanup.policy": "compact",
    "segment.ms": 4000,
    "delete.retention.ms": 1000,
    "min.cleanable.dirty.ratio": 0.2,
    "max.compaction.lag.ms": 20_000,  # a large changelog with little traffic may never reach that ratio
}


class Chaos:
    """Each fault starts with two workers at work, and shows that it really struck."""

    def __init__(self, cluster, site, rng, env, options):
        self.cluster, self.site, self.rng, self.env, self.options = cluster, site, rng, env, options
        self.workers = []
        self.records, self.poison = [], 0  # what faults have sent

    def join(self, fault=None):
        armed = self.site.folder / f"fault-{len(self.site.workers)}"
        if fault:
            armed.write_text(fault)
        command = (sys.executable, "-m", "tests.faults.faulty")
        env = self.env | {"FAULT_FILE": str(armed)}
        worker = self.site.start("--session-timeout-s", 6, *self.options, command=command, env=env)
        worker.armed = armed
        self.workers.append(worker)
        return worker

    def settle(self):
        self.workers = [worker for worker in self.workers if worker.process.poll() is None]
        while len(self.workers) < 2:
            self.join()
        wait_for(lambda: all(w.ready().partitions() == 2 for w in self.workers), "two workers to share the work")

    def spring(self, fault):
        worker = self.rng.choice(self.workers)
        worker.armed.write_text(fault)
        wait_for(lambda: not worker.armed.exists(), fault)
        return worker

    def kill_at(self, step):
        assert self.spring(f"KILL {step}").process.wait(30) == -signal.SIGKILL

    def kill_at_random(self):
        time.sleep(self.rng.uniform(0, 1))
        worker = self.rng.choice(self.workers)
        worker.process.kill()
        worker.process.wait()

    def pause(self, step=None):
        zombie = self.spring(f"STOP {step}") if step else self.rng.choice(self.workers)
        zombie.process.send_signal(signal.SIGSTOP)
        (other,) = (worker for worker in self.workers if worker is not zombie)
        wait_for(lambda: other.partitions() == 4, "the other worker to take over")
        assert psutil.Process(zombie.process.pid).status() == psutil.STATUS_STOPPED
        zombie.process.send_signal(signal.SIGCONT)
        wait_for(lambda: other.partitions() == 2, "the paused worker to come back")

    def leave(self):
        assert self.rng.choice(self.workers).stop() == 0

    def move_away_and_back(self):
        visitor = self.join()
        wait_for(lambda: visitor.metric("boundfor_pings_total"), "a third worker to do some work")
        assert visitor.stop() == 0

    def rebalance_during_recovery(self):
        leaver, recovering = self.workers[0], self.join("slow recovery")
        slow = recovering.armed.with_suffix(".slow")
        wait_for(slow.exists, "a recovery")
        assert leaver.stop() == 0
        wait_for(lambda: recovering.log.read_text().count("Serving partitions") > 1, "a rebalance")
        slow.unlink()

    def refuse_write(self, kind):
        before = {worker: worker.metric("boundfor_recoveries_total") for worker in self.workers}
        worker = self.spring(f"refuse {kind}")
        wait_for(lambda: worker.metric("boundfor_recoveries_total") > before[worker], "the failure to be noticed")

    def break_model(self):
        assert self.spring("model breaks for good").process.wait(30) == 1

    def upset_model(self):
        worker = self.spring("model raises once")
        wait_for(lambda: "tried again" in worker.log.read_text(), "the records to be tried again")
        assert worker.process.poll() is None

    def send_poison(self):
        def rejected():
            return sum(worker.metric('boundfor_rejects_total{reason="internal_error"}') for worker in self.workers)

        before, self.poison = rejected(), self.poison + 1
        (ping,) = drive(1, vehicle=f"poison-{self.poison}")
        self.site.produce([(self.rng.choice([None, ping.vehicle_id]), encode_ping(ping))])
        wait_for(lambda: rejected() > before, "the poison to be rejected")

    def upload_buffer(self):
        """Hours into a trip, a truck is back in signal: two live pings, and then all that it has stored."""
        name = f"truck-{len(self.records)}"
        pings = drive(4 * 3600, cadence_s=1, speed=4, vehicle=name, trip=self.rng.choice([None, "haul"]))
        pings = [*pings[:-1600:15], pings[-31], pings[-16], *pings[-1500:-31], pings[-1]._replace(end=True)]
        self.records += (records := [(name.encode(), encode_ping(ping)) for ping in pings])
        self.site.produce(records)
        self.kill_at_random()

    def kill_after_compaction(self):
        def heads():
            kept = self.site.consume("trips-changelog", "read_uncommitted")
            return min(record.offset() for record in kept if (record.key(), record.partition()) == (b"head", 0))

        self.refuse_write("changelog")
        first = heads()
        wait_for(lambda: time.sleep(1) or heads() > first, "the changelog to be compacted")
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def restart_brokers(self):
        self.cluster.kill(*self.cluster.nodes)
        self.cluster.start(*self.cluster.nodes)

    def change_leader(self, kill):
        def leader():
            return self.site.admin.list_topics(timeout=30).topics[topic].partitions[0].leader

        topic = self.site.topic(self.rng.choice(["pings", "predictions", "trips-changelog"]))
        wait_for(lambda: leader() > 0, "a leader")
        former = leader()
        (self.cluster.kill if kill else self.cluster.stop)(former)
        wait_for(lambda: leader() not in (former, -1), "another leader")
        self.cluster.start(former)


FAULTS = {
    **{f"kill -9 {step}": partial(Chaos.kill_at, step=step) for step in STEPS},
    "kill -9 at random": Chaos.kill_at_random,
    "pause at random": Chaos.pause,
    "pause before commit": partial(Chaos.pause, step="after offsets"),
    "SIGTERM": Chaos.leave,
    "partition away and back": Chaos.move_away_and_back,
    "rebalance during recovery": Chaos.rebalance_during_recovery,
    "failed output write": partial(Chaos.refuse_write, kind="predictions"),
    "failed event write": partial(Chaos.refuse_write, kind="events"),
    "failed mode write": partial(Chaos.refuse_write, kind="modes"),
    "failed exit-station write": partial(Chaos.refuse_write, kind="exit_stations"),
    "failed memory write": partial(Chaos.refuse_write, kind="memory"),
    "failed changelog write": partial(Chaos.refuse_write, kind="changelog"),
    "exception in the model, once": Chaos.upset_model,
    "exception in the model, for good": Chaos.break_model,
    "poison record": Chaos.send_poison,
    "upload of a buffer": Chaos.upload_buffer,
    "all workers killed after compaction": Chaos.kill_after_compaction,
    "all brokers killed": Chaos.restart_brokers,
    "leader killed": partial(Chaos.change_leader, kill=True),
    "leader stopped": partial(Chaos.change_leader, kill=False),
}


def in_its_town(ping):
    return ping._replace(lon=ping.lon + 3 * int(ping.vehicle_id[4:]))


def write_sites(path):
    """Both ends of each van's road."""
    ends = (in_its_town(ping) for ping in commutes(1, vehicles=VANS, ticks=10) if ping.end)
    rows = (f"{p.vehicle_id} {'AB'[n // VANS]},{p.lat},{p.lon}\n" for n, p in enumerate(ends))
    path.write_text("name,lat,lon\n" + "".join(rows))
    return path


def commuting(count):
    """Records of vans that memory answers, and of destinations and erasures among them.

    Each van has a town to itself. The fleet's memory is kept all the same, but its answers can be compared.
    """
    days, records = max(3, count // (VANS * 2 * 10)), []
    rng = random.Random(0)
    for number, ping in enumerate(map(in_its_town, commutes(days, vehicles=VANS, ticks=10)), 1):
        site, near = f"{ping.vehicle_id} {rng.choice('AB')}", {"lat": ping.lat + 0.01, "lon": ping.lon}
        going_to = rng.choice([{"site": site}, {"site": site, "due_ts": ping.ts_ms}, near, None])
        if rng.random() < 0.4:  # a plan, with a stop that it will pass and one that it will leave out
            here = {"id": number, "lat": ping.lat, "lon": ping.lon, "pass": True}
            going_to = [here, near | {"id": f"near {number}"}, {"site": site, "dwell_s": 60}]
        if rng.random() < 0.04:  # a dispatch system's own message
            going_to = going_to if rng.random() < 0.9 else {"site": "unknown"}
            order = {"vehicle_id": ping.vehicle_id, "ts": ping.ts_ms - 1000, "going_to": going_to}
            records.append((ping.vehicle_id.encode(), orjson.dumps(order)))
        elif rng.random() < 0.04:
            ping = ping._replace(going_to=read_going_to(going_to))
        records += keyed([ping])
        if number % (VANS * days * 3 + 1) == 0:
            records.append((ping.vehicle_id.encode(), encode_erasure(ping.vehicle_id)))
    for van in range(VANS):  # or their stops would be timed again in the silence after the feed
        order = {"vehicle_id": f"van-{van}", "ts": ping.ts_ms + 60_000, "going_to": None}
        records.append((order["vehicle_id"].encode(), orjson.dumps(order)))
    return records


def without_quiet_arrivals(events, expected):
    """Leaves out the arrivals of trips that were open when the feed ended, which only the silence since can give."""
    known = {orjson.loads(value)["id"] for value in expected["events"]}
    ended = {(trip["vehicle_id"], trip["trip_id"]) for trip in map(orjson.loads, expected["trips"])}

    def is_quiet(event):
        is_open = (event["vehicle_id"], event["trip_id"]) not in ended
        return event["type"] == "arrived" and is_open and event["id"] not in known

    return [value for value in events if not is_quiet(orjson.loads(value))]


def of_others(events, vehicles):
    return [value for value in events if orjson.loads(value)["vehicle_id"] not in vehicles]


def remembered(changelog, shared):
    """The vans' trips in either topic, without the times at which the workers heard of them."""
    vans = {digest(f"van-{number}").tobytes() for number in range(VANS)}
    own = {(key, value[17:]) for key, value in changelog.items() if key.startswith(ITEM) and b"-van-" in key}
    return own | {(key, value[9:]) for key, value in shared.items() if key[:8] in vans}


def undisturbed_outputs(folder, records):
    """What `boundfor predict --every-ping` gives for each topic, all in one pass."""
    path, outputs = folder / "pings.jsonl", defaultdict(list)
    path.write_bytes(b"".join(value + b"\n" for _, value in records))
    inputs, sites = Inputs([path], trip_when="meter"), SiteSettings(sites=folder / "sites.csv")
    answers = Answers(inputs, small_bundles(), None, (), Keeping(), sites)
    encoder = Encoder()
    for batch in answers.batches(close=False):
        for kind in (*COMPARED, "rejects"):
            outputs[kind] += [value for _, value in encoder.records(batch, kind)]
    return outputs


def run_suite(folder, pings, faults, *, seed=0, brokers=3, break_commit_order=False):
    """Returns what is wrong with the outputs: nothing, if the guarantee held."""
    records = traffic(pings, vehicles=max(30, pings // 200), seed=seed)
    vans = commuting(min(pings // 5, 25_000))
    placed = [(number / len(some), record) for some in (records, vans) for number, record in enumerate(some)]
    records = [record for _, record in sorted(placed, key=lambda pair: pair[0])]
    options = ["--trip-when", "meter", *(word for bundle in small_bundles() for word in ("--model", bundle))]
    options += ["--sites", write_sites(folder / "sites.csv")]
    taps = commuters.dirty_feed(pings // 200, seed)
    exit_model = ["--model", commuters.train(folder)]
    with Cluster(folder, brokers) as cluster, Deployment(cluster.brokers, folder) as site:
        env = {"BREAK_COMMIT_ORDER": "1"} if break_commit_order else {}
        chaos = Chaos(cluster, site, random.Random(seed), env, options + exit_model)
        for changelog in ("trips-changelog", "riders-changelog", "memory"):
            site.create(changelog, replication=brokers, config=COMPACTING | {"min.insync.replicas": brokers // 2 + 1})
        chaos.settle()
        feeder = Feeder(site, records, taps, len(faults))
        chaos.records += feeder.introduce_strays()
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feeder.run)
            try:
                for number, name in enumerate(faults, 1):
                    started = time.monotonic()
                    feeder.allowed += feeder.share
                    time.sleep(0.3)
                    FAULTS[name](chaos)
                    chaos.settle()
                    print(f"{number:3} {name}: {time.monotonic() - started:.0f} s, {feeder.sent:,} sent", flush=True)
            finally:
                feeder.allowed = 2 * len(records)
            feeding.result()
        records = records + chaos.records
        sent = len(records) + chaos.poison - sum(bool(read_erasure(value)) for _, value in vans)
        expected = undisturbed_outputs(folder, records)
        site.wait_for_pings(sent, 600)
        with suppress(AssertionError):  # a few trips await a silence after their end. Any that never come are lost
            wait_for(lambda: time.sleep(1) or site.status("trips") >= len(expected["trips"]), "the last trips", 200)
        memory = remembered(site.compacted("trips-changelog"), site.compacted("memory"))
        site.wait_for_pings(len(taps), 600, source="taps")
        outputs = {kind: site.values(kind) for kind in (*COMPARED, "rejects")}
        counted = {name: site.status(name) for name in ("pings", *outputs, "thinned")}
        counted["rejects"] += site.status("rejects", "taps")
        exits = site.values("exit_stations")
        taps_miscounted = abs(site.status("taps", "taps") - len(taps)) + abs(
            site.status("predictions", "taps") - len(exits)
        )
    print(f"{len(records):,} pings and {len(taps):,} taps through {len(faults)} faults: {counted}")

    wrong = Counter()
    event_ids = [orjson.loads(value)["id"] for value in outputs["events"]]
    wrong["event ids repeated"] = len(event_ids) - len(set(event_ids))
    quiet = feeder.once_quiet  # a silence gives events by the wall clock, which `predict` has not
    print(f"{len(quiet)} of {len(feeder.heard_at):,} vehicles fell quiet for a while, so their events are not compared")
    compared = outputs | {"events": of_others(without_quiet_arrivals(outputs["events"], expected), quiet)}
    expected["events"] = of_others(expected["events"], quiet)
    for kind in COMPARED:
        found = compare(compared[kind], expected[kind])
        wrong.update({f"{kind} {how}": count for how, count in found.items()})
        if found:  # to look into
            (folder / f"{kind}.written.jsonl").write_bytes(b"\n".join(compared[kind]))
            (folder / f"{kind}.expected.jsonl").write_bytes(b"\n".join(expected[kind]))
    wrong["exit stations different"] = len(commuters.differences(exits, predicted(taps, *exit_model)))
    undisturbed = Rig().feed(vans)
    undisturbed.checkpoint()
    assert memory and any(b'"basis":"memory"' in value for value in outputs["predictions"])
    assert any(b'"basis":"told"' in value for value in outputs["predictions"])
    kinds = {orjson.loads(value)["type"] for value in outputs["events"]}
    assert kinds >= {"departed", "approaching", "withdrawn", "late", "arrived"}
    assert any(b'"stop":"' in value for value in outputs["events"])
    wrong["memory different"] = len(memory ^ remembered(undisturbed.changelog, undisturbed.shared))
    wrong["taps miscounted"] = taps_miscounted
    rejects = [outputs["rejects"], expected["rejects"]]
    rejects[1] += predicted(taps, *exit_model, "--topic", "gps.rejects")
    got, wanted = (Counter((m["reason"], m["value"]) for m in map(orjson.loads, values)) for values in rejects)
    poison = Counter({reject: count for reject, count in got.items() if reject[0] == "internal_error"})
    got, wrong["poison miscounted"] = got - poison, abs(poison.total() - chaos.poison)
    wrong["rejects different"] = (got - wanted).total() + (wanted - got).total()
    wrong["miscounted"] = abs(counted["pings"] - sent)
    wrong["miscounted"] += sum(abs(counted[k] - len(outputs[k])) for k in outputs)
    return +wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pings", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=2 * len(FAULTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--break-commit-order", action="store_true", help="shows that the suite can fail")
    args = parser.parse_args()
    torch.set_num_threads(1)
    plan = ([*FAULTS] * args.faults)[: args.faults]
    random.Random(args.seed).shuffle(plan)
    work = Path(tempfile.mkdtemp(prefix="faults-"))
    verdict = run_suite(work, args.pings, plan, seed=args.seed, break_commit_order=args.break_commit_order)
    if verdict:
        print(f"{dict(verdict)}: the logs and the outputs are in {work}")
    else:
        print("none lost, none doubled, none different")
        shutil.rmtree(work)
    sys.exit(bool(verdict))
