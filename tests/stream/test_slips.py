"""Operators' slips, on real Kafka."""

import asyncio
import sys
import time

import pytest

from boundfor.stream.kafka.provisioning import ensure_topics
from boundfor.stream.kafka.reader import read_to_end
from boundfor.stream.kafka.topics import Topics
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.stream.test_homing import fleet, keyed
from tests.traffic import run

SOON = ("--session-timeout-s", 6)


def pings(run_name, vehicles):
    return keyed(ping._replace(run=run_name, trip_id=run_name) for ping in fleet(vehicles, 10))


def answered_once_each(site, count):
    wait_for(lambda: len(site.values("predictions")) >= count, f"{count} predictions")
    wait_for(lambda: site.status("lag") == 0, "the worker to catch up")
    ids = [message["id"] for message in site.messages("predictions")]
    return len(ids) == len(set(ids)) == count


def test_a_pings_topic_that_is_made_again_is_read_from_its_start_and_never_made_by_the_worker(site):
    worker = site.start().ready()
    site.produce(pings("a", 5))
    assert answered_once_each(site, 50)
    site.delete("pings")  # under a running worker
    wait_for(lambda: "There is no topic" in worker.log.read_text(), "the worker to miss its topic")
    assert worker.stop() == 0
    worker = site.start().ready()
    assert site.topic("pings") not in site.admin.list_topics().topics
    site.create("pings", 2)
    site.produce(pings("b", 10))
    assert answered_once_each(site, 150)

    with worker.paused():  # so that it never sees the topic gone, or shorter than before
        site.delete("pings")
        site.create("pings", 2)
        site.produce(pings("c", 40))
    assert answered_once_each(site, 550)


def test_neither_another_pings_topic_and_back_nor_a_deleted_changelog_repeats_anything(site):
    for kind in ("pings", "other"):
        site.create(kind)
    for count, (kind, name) in enumerate([("pings", "a"), ("other", "b"), ("pings", "c"), ("pings", "d")], 1):
        if name == "d":
            site.delete("trips-changelog")
        site.produce(pings(name, 5), kind)
        worker = site.start("--pings-topic", site.topic(kind)).ready()
        assert answered_once_each(site, 50 * count)
        assert (worker.stop(), "STATE LOST" in worker.log.read_text()) == (0, name == "d")

    site.delete("trips-changelog")
    site.admin.delete_consumer_groups([site.name])[site.name].result()
    done = run("worker", env=site.env)
    assert (done.returncode, "--from latest" in done.stderr) == (1, True)


def test_a_worker_with_other_settings_and_an_app_with_the_same_outputs_are_refused(site):
    first = site.start().ready()
    other = site.start(*SOON, "--pings-topic", site.topic("staging"), "--stop-s", 60)
    twin = site.start(*SOON, "--app-id", f"{site.name}-twin")
    assert (other.process.wait(60), twin.process.wait(60)) == (1, 1)
    assert f"--pings-topic is {site.topic('pings')} there and {site.topic('staging')} here" in other.log.read_text()
    assert "--stop-s is the default there and 60 here" in other.log.read_text()
    assert f"app {site.name} is already writing to " in twin.log.read_text()
    assert site.topic("predictions") in twin.log.read_text()
    assert site.topic("staging") not in site.admin.list_topics().topics
    assert first.log.read_text().count("Serving partitions") == 1

    unchecked = (
        "from boundfor.cli import main, worker; import asyncio; worker.check_terms = lambda *_: asyncio.sleep(0)"
    )
    racer = site.start("--stop-s", 60, command=(sys.executable, "-c", f"{unchecked}; main.main()"))
    assert (racer.process.wait(60), "--stop-s is the default there" in racer.log.read_text()) == (1, True)

    assert first.stop() == 0
    site.start("--stop-s", 60).ready()


def test_a_first_start_with_a_broker_down_still_makes_three_copies(tmp_path):
    with Cluster(tmp_path, 3) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        cluster.stop(3)
        wait_for(lambda: len(site.admin.list_topics(timeout=30).brokers) == 2, "the broker to be missed")
        asyncio.run(ensure_topics({"bootstrap_servers": cluster.brokers.split(",")[:1]}, Topics()))
        topics = [topic for name, topic in site.admin.list_topics(timeout=30).topics.items() if name[0] != "_"]
        assert {len(part.replicas) for topic in topics for part in topic.partitions.values()} == {3}


@pytest.mark.slow
def test_a_marker_that_compaction_has_emptied_is_read_past(tmp_path):
    def has_empty_marker():
        """A batch of 61 bytes is a header alone, and bit 5 of its attributes marks it as control."""
        for segment in tmp_path.glob(f"kafka-1/data/{site.topic('state')}-0/*.log"):
            data = segment.read_bytes()
            while data:
                size = 12 + int.from_bytes(data[8:12])
                if size == 61 and data[22] & 0x20:
                    return True
                data = data[size:]
        return False

    with Cluster(tmp_path, 1) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        eager = {"segment.ms": "100", "delete.retention.ms": "100", "min.cleanable.dirty.ratio": "0"}
        site.create("state", 1, config={"cleanup.policy": "compact"} | eager)
        producer = site.producer(**{"transactional.id": "refused"})
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(site.topic("state"), b"never", b"head")
        producer.flush()
        # Fencing writes a marker of a new epoch, which has no data. Only such a marker is kept, empty.
        site.producer(**{"transactional.id": "refused"}).init_transactions()
        wait_for(lambda: time.sleep(0.3) or site.produce([(b"head", b"kept")], "state") or has_empty_marker(), "Kafka")
        assert set(read_to_end({"bootstrap_servers": [cluster.brokers]}, site.topic("state"))) == {b"kept"}
