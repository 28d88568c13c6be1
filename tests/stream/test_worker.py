"""The worker as a process, on real Kafka."""

import time
from collections import Counter

import orjson
import psutil
import pytest
from confluent_kafka import TopicPartition

from boundfor.tracks.ping import encode_ping
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.feeds import drive
from tests.traffic import compare, predicted, run, traffic


def test_another_clients_pings_get_the_predictions_of_predict(site):
    """In every codec, from a transactional producer that also aborts, on a compacted topic made beforehand."""
    records = traffic(6000)
    site.create("pings", 3, config={"cleanup.policy": "compact"})
    for n, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        site.produce(records[n * 1000 : (n + 1) * 1000], **{"compression.type": codec})
    worker = site.start("--log-json", "--trip-when", "meter")
    producer = site.producer(**{"transactional.id": f"{site.name}-source"})
    producer.init_transactions()
    for start in range(5000, len(records), 200):
        for finish in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for key, value in records[start : start + 200]:
                producer.produce(site.topic("pings"), value, key)
            producer.flush()
            finish()
    site.wait_for_pings(len(records))

    sent = site.records("predictions")
    assert compare([value for _, value in sent], predicted(records, "--trip-when", "meter")) == {}
    assert all(key.decode() == orjson.loads(value)["vehicle_id"] for key, value in sent)
    rejects = site.messages("rejects")
    assert len(records) == site.status("pings") == len(sent) + len(rejects) + site.status("thinned")
    assert {m["topic"] for m in rejects if m["value"] == "junk" and m["reason"] == "not_json"} == {site.topic("pings")}
    wait_for(lambda: site.status("lag") == 0, "the lag to pass the last transaction marker")

    assert worker.partitions() == 3
    assert worker.metric("boundfor_pings_total") == len(records)
    assert worker.metric("boundfor_rejects_total") == len(rejects)
    assert worker.metric('boundfor_scored_total{completion="1.0"}') == len(site.values("trips")) > 0
    listening = [c.laddr.ip for c in psutil.Process(worker.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]
    told = worker.get("/metrics")[1]
    assert worker.stop() == 0
    assert {orjson.loads(line)["level"] for line in worker.log.read_text().splitlines()} <= {"info", "warning"}
    assert "sim-" not in told + worker.log.read_text()


def test_pings_without_a_key_are_brought_together(site):
    records = traffic(1500, vehicles=10, dirty=False)
    site.create("pings")
    worker = site.start().ready()
    producer, unconfirmed = site.producer(**{"sticky.partitioning.linger.ms": 0}), set()
    for key, value in records:
        if key in unconfirmed:  # pings on different partitions have an order only if one is sent after the other
            assert producer.flush(60) == 0
            unconfirmed.clear()
        unconfirmed.add(key)
        producer.produce(site.topic("pings"), value)
    assert producer.flush(60) == 0
    site.wait_for_pings(len(records))
    assert compare(site.values("predictions"), predicted(records)) == {}
    assert 0.6 < worker.metric("boundfor_rekeyed_total") / len(records) < 0.9  # a quarter landed at home


def test_from_latest_skips_the_backlog_once_and_silence_ends_the_trip(site):
    old, new = ([(b"cab", encode_ping(ping)) for ping in drive(5, trip=trip)] for trip in ("old", "new"))
    site.create("pings", 1)
    site.produce(old)
    worker = site.start("--from", "latest").ready()
    assert worker.stop() == 0
    site.produce(new)
    site.start("--from", "latest", "--timeout-s", 2)
    (trip,) = wait_for(lambda: site.messages("trips"), "the trip to time out")
    assert (trip["trip_id"], trip["reason"], trip["fixes"], len(site.values("predictions"))) == ("new", "timeout", 5, 5)


def test_offsets_that_were_deleted_unread_are_reported_and_counted(site):
    records = [(b"cab", encode_ping(ping)) for ping in drive(30)]
    site.create("pings", 1)
    site.produce(records[:10])
    first = site.start()
    site.wait_for_pings(10)
    first.stop()
    site.produce(records[10:])
    for deletion in site.admin.delete_records([TopicPartition(site.topic("pings"), 0, 17)]).values():
        deletion.result()
    second = site.start()
    site.wait_for_pings(23)
    assert site.status("lost_offsets") == second.metric("boundfor_lost_offsets_total") == 7
    assert "PINGS LOST" in second.log.read_text()
    assert site.messages("predictions")[-1]["points"] == 30


@pytest.mark.parametrize(
    ("kind", "partitions", "policy", "cure"),
    [
        ("rekeyed", 4, "delete", "--from latest"),
        ("trips-changelog", 4, "delete", "--add-config cleanup.policy=compact"),
        ("predictions", 4, "compact", "--add-config cleanup.policy=delete"),
    ],
)
def test_a_topic_that_is_set_up_wrongly_gets_one_line_on_how_to_mend_it(site, kind, partitions, policy, cure):
    site.create(kind, partitions, config={"cleanup.policy": policy})
    done = run("worker", env=site.env)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, site.topic(kind) in line, cure in line) == (1, True, True)


def test_several_processes_share_the_partitions_and_end_together(site):
    supervisor = site.start("--processes", 2)
    wait_for(lambda: supervisor.partitions() == 2, "the first process to hold half")
    children = psutil.Process(supervisor.process.pid).children()
    assert len(children) == 2
    children[0].kill()
    assert supervisor.process.wait(60) == 1
    assert not any(process.is_running() for process in children)


def test_a_long_outage_ends_the_worker_and_no_trip(tmp_path):
    records = [(b"cab", encode_ping(ping)) for ping in drive(5)]
    with Cluster(tmp_path, 1) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        worker = site.start("--timeout-s", 12, "--stall-timeout-s", 10).ready()
        site.produce(records)
        wait_for(lambda: site.values("predictions"), "predictions")
        cluster.kill(1)
        assert worker.process.wait(60) == 1
        assert "No progress" in worker.log.read_text()
        cluster.start(1)
        site.start("--timeout-s", 12).ready()
        time.sleep(1)
        assert site.values("trips") == []
        assert Counter(m["points"] for m in site.messages("predictions")) == Counter(range(1, 6))
