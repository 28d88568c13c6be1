import asyncio
import socket
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.cli.replay import replay
from boundfor.messages.errors import BoundforError
from boundfor.replay.producer import produce
from boundfor.stream.kafka.provisioning import ensure_pings_topic
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.local.broker import running_broker
from boundfor.stream.local.processes import free_port
from boundfor.tracks.ping import Ping
from boundfor.tracks.wire import Wire
from tests.replay.helpers import PORTO_HEADER, START, porto_row, read, save


@pytest.fixture
def topic():
    return f"pings-{uuid.uuid4().hex}"


def records(kafka, topic):
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": topic, "enable.partition.eof": True})
    unfinished = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, partition, 0) for partition in unfinished])
    found = []
    while unfinished:
        record = consumer.poll(30)
        if record.error():
            assert record.error().code() == KafkaError._PARTITION_EOF
            unfinished.discard(record.partition())
        else:
            found.append(record)
    consumer.close()
    return found


def test_each_replay_sends_exactly_the_files_pings_under_a_run_of_its_own(kafka, topic, tmp_path):
    rows = "".join(porto_row(trip, trip % 7, START - trip * 50, 300) for trip in range(40))
    path = save(tmp_path / "trips.csv", PORTO_HEADER + rows)
    before_ms = int(time.time() * 1000)
    for _ in range(2):
        replay(path, speed="max", kafka=KafkaOptions(brokers=kafka), topics=TopicOptions(pings=topic, partitions=2))
    runs = defaultdict(list)
    partitions = defaultdict(set)
    for record in records(kafka, topic):
        ping = Wire().decode(record.value())
        assert record.key() == ping.vehicle_id.encode()
        assert record.timestamp()[1] >= before_ms
        runs[ping.run].append(ping._replace(run=None))
        partitions[record.key()].add(record.partition())
    assert len(runs) == 2
    for pings in runs.values():
        assert sorted(pings, key=lambda ping: ping.vehicle_id) == sorted(
            read(path)[0], key=lambda ping: ping.vehicle_id
        )

    like_java = Producer({"bootstrap.servers": kafka, "partitioner": "murmur2"})
    chosen = {}
    for key in partitions:
        like_java.produce(topic, b"", key, on_delivery=lambda _, sent: chosen.update({sent.key(): {sent.partition()}}))
    like_java.flush(30)
    assert chosen == partitions


def test_more_than_a_batch_for_one_partition_arrives_whole_and_no_sooner_than_due(kafka, topic):
    client = KafkaOptions(brokers=kafka).client()
    asyncio.run(ensure_pings_topic(client, Topics(pings=topic, partitions=1)))
    pings = [Ping("v" * 200, (START + step) * 1000, 1.0, 2.0, run="old", engaged=True) for step in range(5000)]
    before_ms = int(time.time() * 1000)
    assert asyncio.run(produce([(0.5, pings)], client, topic, run="new", trip_when="meter")) == 5000
    found = records(kafka, topic)
    assert [Wire(trip_when="meter").decode(record.value()) for record in found] == [
        ping._replace(run="new-old") for ping in pings
    ]
    assert found[0].timestamp()[1] >= before_ms + 500


def test_a_replay_that_is_behind_catches_up_in_one_round_trip(kafka, topic):
    client = KafkaOptions(brokers=kafka).client()
    rounds = []
    asyncio.run(ensure_pings_topic(client, Topics(pings=topic, partitions=1)))
    overdue = [(step - 100, [Ping("v", step, 1.0, 2.0)]) for step in range(50)]
    asyncio.run(produce(overdue, client, topic, run="r", delivered=rounds.append))
    assert rounds == [50]


def test_a_simulated_fleet_replays_from_the_command_line(kafka, topic):
    options = f"--simulate 5 --limit 8 --speed max --cadence 5s --quiet --brokers {kafka} --pings-topic {topic}"
    done = subprocess.run([sys.executable, "-m", "boundfor.cli", "replay", *options.split()], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    pings = [Wire().decode(record.value()) for record in records(kafka, topic)]
    assert (len({ping.vehicle_id for ping in pings}), sum(ping.end for ping in pings)) == (5, 8)


def test_a_broker_that_goes_away_ends_the_replay_with_what_was_confirmed(tmp_path, topic):
    port = free_port()
    client = KafkaOptions(brokers=f"127.0.0.1:{port}").client()
    batches = [(0, [Ping("v", 0, 1.0, 2.0)] * 3), (1, [Ping("v", 0, 1.0, 2.0)])]
    with ExitStack() as broker:
        broker.enter_context(running_broker(tmp_path, port))
        asyncio.run(ensure_pings_topic(client, Topics(pings=topic, partitions=1)))
        with pytest.raises(BoundforError, match=r"stopped taking pings .* after 3"):
            asyncio.run(produce(batches, client, topic, run="r", delivered=lambda _: broker.close(), patience_s=5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"speed": speed}, "--speed") for speed in ("0", "-1", "nan", "fast")),
        *(({"cadence": cadence}, "--cadence") for cadence in ("0s", "1ms", "often")),
        ({"simulate": 3}, "either files or --simulate"),
        ({}, "cannot reach Kafka"),
    ],
)
def test_bad_options_and_a_missing_broker_get_one_line(tmp_path, options, message):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        kafka = KafkaOptions(brokers=f"127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(BoundforError, match=message):
            replay(save(tmp_path / "a.csv", PORTO_HEADER), kafka=kafka, **options)
