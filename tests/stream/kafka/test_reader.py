"""Reading parts of one partition, on real Kafka."""

import asyncio

from aiokafka import TopicPartition

from boundfor.stream.kafka.aiokafka_hooks import Reader
from boundfor.stream.kafka.reader import last_value


def test_the_last_committed_value_is_found_behind_other_and_aborted_records(site, kafka):
    site.create("log", 1)
    site.produce([(b"head", b"old"), (b"head", b"new"), *[(b"mark", b"")] * 100], "log")
    producer = site.producer(**{"transactional.id": site.name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(site.topic("log"), b"aborted", b"head")
    producer.flush()
    producer.abort_transaction()

    async def look():
        async with Reader({"bootstrap_servers": [kafka]}, fetch_max_wait_ms=10) as reader:
            return [await last_value(reader, TopicPartition(site.topic("log"), 0), key) for key in (b"head", b"other")]

    assert asyncio.run(look()) == [b"new", None]


def test_a_reader_stops_just_after_a_new_assignment(site, kafka):
    site.create("log", 2)

    async def stops_after(turns):
        reader = Reader({"bootstrap_servers": [kafka]})
        await reader.start()
        reader.assign([TopicPartition(site.topic("log"), 0)])
        await reader.getmany(timeout_ms=50)
        reader.assign([TopicPartition(site.topic("log"), 1)])
        for _ in range(turns):
            await asyncio.sleep(0)
        stopped, _ = await asyncio.wait([asyncio.create_task(reader.stop())], timeout=5)
        return bool(stopped)

    assert all(asyncio.run(stops_after(turns)) for turns in range(6))
