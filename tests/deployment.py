"""Workers on real Kafka, seen from outside through another client: confluent-kafka."""

import os
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager

import orjson
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from boundfor.stream.local.processes import BOUNDFOR, child, free_port

TOPICS = (
    "pings",
    "predictions",
    "trips",
    "rejects",
    "status",
    "modes",
    "next_cells",
    "inbound",
    "events",
    "stops",
    "taps",
    "exit_stations",
)


def wait_for(condition, what, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


class Worker:
    def __init__(self, process, port, log):
        self.process, self.port, self.log = process, port, log

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name):
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))

    def partitions(self):
        return len(self.homes())

    def homes(self):
        return set(map(int, re.findall(r'\nboundfor_open_trips{partition="(\d+)"', self.get("/metrics")[1])))

    def ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.get("/readyz")[0] == 200

        wait_for(is_ready, f"the worker that logs to {self.log}")
        return self

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Deployment(ExitStack):
    """Has an app id and topics of its own, so that many can share a broker."""

    partitioner = "consistent_random"  # librdkafka's own, by which most pings land away from home

    def __init__(self, brokers, folder, client=None):
        super().__init__()
        self.name, self.folder, self.workers = f"app-{uuid.uuid4().hex[:8]}", folder, []
        self.client = {"bootstrap.servers": brokers, "log_level": 2, **(client or {})}
        self.admin = AdminClient(self.client)
        self.env = os.environ | {"BOUNDFOR_BROKERS": brokers, "BOUNDFOR_APP_ID": self.name}
        self.env |= {f"BOUNDFOR_{kind.upper()}_TOPIC": self.topic(kind) for kind in TOPICS}

    def topic(self, kind):
        return f"{self.name}-{kind}"

    def create(self, kind, partitions=4, replication=1, config=None):
        (created,) = self.admin.create_topics(
            [NewTopic(self.topic(kind), partitions, replication, config=config or {})]
        ).values()
        created.result()

    def delete(self, kind):
        (deleted,) = self.admin.delete_topics([self.topic(kind)]).values()
        deleted.result()
        wait_for(lambda: self.topic(kind) not in self.admin.list_topics(timeout=10).topics, "the topic to go")

    def start(self, *options, command=BOUNDFOR, env=None):
        port, log = free_port(), self.folder / f"{self.name}-worker-{len(self.workers)}.log"
        arguments = [*command, "worker", "--http-port", str(port), *map(str, options)]
        with log.open("wb") as file:
            started = child(arguments, grace_s=10, env=self.env | (env or {}), stdout=file, stderr=subprocess.STDOUT)
            self.workers.append(Worker(self.enter_context(started), port, log))
        return self.workers[-1]

    def producer(self, **settings):
        usual = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "partitioner": self.partitioner}
        return Producer(self.client | usual | settings)

    def produce(self, records, kind="pings", **settings):
        producer, failures = self.producer(**settings), []
        for key, value in records:
            producer.produce(self.topic(kind), value, key, on_delivery=lambda error, _: failures.append(error))
        assert producer.flush(120) == 0
        assert not any(failures)

    def consumer(self, kind, isolation="read_committed", from_end=False):
        consumer = Consumer(
            self.client
            | {"group.id": "unused", "enable.auto.commit": False, "isolation.level": isolation}
            | {"enable.partition.eof": True, "fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10}
        )
        numbers = list(consumer.list_topics(self.topic(kind), 30).topics[self.topic(kind)].partitions)
        offset = OFFSET_END if from_end else OFFSET_BEGINNING
        consumer.assign([TopicPartition(self.topic(kind), number, offset) for number in numbers])
        return consumer, set(numbers)

    def records(self, kind, isolation="read_committed"):
        return [(record.key(), record.value()) for record in self.consume(kind, isolation)]

    def consume(self, kind, isolation="read_committed"):
        consumer, unfinished = self.consumer(kind, isolation)
        records = []
        while unfinished:
            for record in consumer.consume(10_000, 0.05):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition())
        consumer.close()
        return records

    def compacted(self, kind):
        return {key: value for key, value in dict(self.records(kind)).items() if value and key != b"mark"}

    def values(self, kind, isolation="read_committed"):
        return [value for _, value in self.records(kind, isolation)]

    def messages(self, kind):
        return [orjson.loads(value) for value in self.values(kind)]

    def status(self, name, source="pings"):
        """The sum over partitions of the latest figure."""
        try:
            if self.topic("status") not in self.admin.list_topics(timeout=10).topics:
                return 0
            latest = {
                message["partition"]: message for message in self.messages("status") if message["input"] == source
            }
        except KafkaException:
            return 0
        return sum(message[name] or 0 for message in latest.values())

    def wait_for_pings(self, count, timeout_s=120, source="pings"):
        wait_for(
            lambda: time.sleep(0.4) or self.status(source, source) >= count,
            f"{count} {source} in {self.folder}",
            timeout_s,
        )
