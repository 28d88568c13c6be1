"""A vehicle's pings are one stream whatever brings them, on real Kafka."""

import asyncio
import time
from collections import Counter

import psutil
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka.admin import NewPartitions

from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.ping import encode_ping
from tests.feeds import drive
from tests.traffic import compare, predicted, run


def fleet(vehicles, count, start_ms=None):
    """In time order. Each trip ends with its last ping."""
    options = {"start_ms": start_ms} if start_ms else {}
    trips = [drive(count, seed=n, vehicle=f"v{n}", **options) for n in range(vehicles)]
    return [ping._replace(end=step == count - 1) for step in range(count) for ping in (trip[step] for trip in trips)]


def keyed(pings):
    return [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in pings]


def send_as_recorded(site, pings, has_key):
    producer = site.producer(**{"sticky.partitioning.linger.ms": 0})
    for ping in pings:
        key = ping.vehicle_id if has_key(ping) else None
        producer.produce(site.topic("pings"), encode_ping(ping), key, timestamp=ping.ts_ms)
    assert producer.flush(120) == 0


def trip_sizes(site):
    return Counter((trip["reason"], trip["fixes"]) for trip in site.messages("trips"))


def test_partitioners_keys_and_added_partitions_change_nothing_and_outputs_follow_their_key(site):
    records = keyed(fleet(12, 30))
    site.create("predictions", 3)
    site.start().ready()
    ways = [{"partitioner": "consistent_random"}, {"partitioner": "murmur2"}, {"partitioner": "fnv1a"}]
    for step in range(10):
        if step == 5:
            (added,) = site.admin.create_partitions([NewPartitions(site.topic("pings"), 7)]).values()
            added.result()
        some = records[36 * step : 36 * step + 36]
        site.produce([(b"unit-" + key, value) for key, value in some] if step == 7 else some, **ways[step % 3])
    site.wait_for_pings(len(records))
    assert compare(site.values("predictions"), predicted(records)) == {}
    assert trip_sizes(site) == {("end", 30): 12}
    for kind, width in (("predictions", 3), ("trips", 4), ("status", 4)):
        assert all(record.partition() == home_of(record.key(), width) for record in site.consume(kind))


@pytest.mark.parametrize("vehicles", [20, pytest.param(500, marks=pytest.mark.slow)])
def test_a_backlog_without_keys_is_worked_off_in_order(site, vehicles):
    pings = fleet(vehicles, 300, round(time.time() - 5000) * 1000)
    site.create("pings")
    send_as_recorded(site, pings, lambda ping: False)
    site.start()
    site.wait_for_pings(len(pings))
    assert (trip_sizes(site), site.status("predictions")) == ({("end", 300): vehicles}, len(pings))


def test_more_homes_than_commit_at_once_share_connections_and_keep_keyless_pings_in_order(site):
    pings = fleet(30, 20, round(time.time() - 5000) * 1000)
    site.create("pings", 24)
    send_as_recorded(site, pings, lambda ping: False)
    worker = site.start().ready()
    site.wait_for_pings(len(pings))
    assert (trip_sizes(site), site.status("predictions")) == ({("end", 20): 30}, len(pings))
    assert len(psutil.Process(worker.process.pid).net_connections()) < 24


@pytest.mark.slow
def test_an_outage_with_a_few_keyless_vehicles_splits_no_trip(site):
    pings = fleet(300, 240, round(time.time() - 3700) * 1000)
    site.create("pings")
    for first, last in ((0, 300 * 40), (300 * 40, len(pings))):
        send_as_recorded(site, pings[first:last], lambda ping: ping.vehicle_id not in ("v0", "v1"))
        worker = site.start()
        site.wait_for_pings(last)
        assert worker.stop() == 0
    assert trip_sizes(site) == {("end", 240): 300}


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


def test_a_header_that_is_no_text_stops_nothing_and_erasing_a_vehicle_spares_its_later_pings(site, kafka):
    async def send_with_headers(records, codec):
        async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
            batch = producer.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 100_000)
            for number, (key, value) in enumerate(records):
                batch.append(key=key, value=value, timestamp=None, headers=[(Latin1("région"), b"n")] * (number % 2))
            await (await producer.send_batch(batch, site.topic("pings"), partition=1))

    records = keyed(fleet(2, 21))[:40]
    site.create("pings")
    for codec in (0, 1):
        asyncio.run(send_with_headers(records[10 * codec : 10 * codec + 10], codec))
    erased = run("erase", "v0", env=site.env)
    site.produce([*records[20:], (b"v1", None)])
    site.start()
    site.wait_for_pings(41)
    points = {
        name: [m["points"] for m in site.messages("predictions") if m["vehicle_id"] == name] for name in ("v0", "v1")
    }
    assert points == {"v0": [*range(1, 11)] * 2, "v1": [*range(1, 21)]}
    assert ([m["reason"] for m in site.messages("rejects")], site.values("trips")) == (["empty"], [])
    assert f"{site.topic('pings')}: 7 days" in erased.stderr
