"""The worker's consumer fetches only when it is asked to, on real Kafka."""

import asyncio

from aiokafka import TopicPartition

from boundfor.stream.kafka.aiokafka_hooks import OnDemandConsumer


def test_a_poll_brings_all_that_came_since_the_last_and_not_only_the_first_record(site, kafka):
    async def scenario():
        async with OnDemandConsumer(bootstrap_servers=kafka) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, 0)
            assignment = consumer._subscription.subscription.assignment
            for count in (1, 3, 2):
                for _ in range(count):
                    await asyncio.to_thread(site.produce, [(b"cab", b"ping")])
                records = []
                while not records:
                    await consumer.fetch(assignment, {partition: await consumer.position(partition)}, 200)
                    records = (await consumer.getmany()).get(partition)
                yield [record.offset for record in records]

    async def polls():
        return [offsets async for offsets in scenario()]

    site.create("pings", 1)
    partition = TopicPartition(site.topic("pings"), 0)
    assert asyncio.run(asyncio.wait_for(polls(), 60)) == [[0], [1, 2, 3], [4, 5]]
