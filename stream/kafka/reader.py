"""Reads a topic without joining a group, and without seeing what a failed worker wrote."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator

from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader, partitions_of
from boundfor.stream.kafka.connection import Client, connected

_STALL_S = 60


async def follow(client: Client, topic: str, *, from_start: bool, to_end: bool) -> AsyncGenerator[list[bytes], None]:
    """Yields values a poll at a time, and an empty list a few times a second while there are none."""
    consumer = Reader(client, fetch_max_wait_ms=200)
    async with connected(consumer, client):
        while not (partitions := await partitions_of(consumer, topic)):
            if to_end:
                raise BoundforError(f"there is no topic {topic}: check the name, or start `boundfor worker` first")
            from_start = True  # all that it will hold is new
            yield []
            await asyncio.sleep(0.25)
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        if not from_start:
            for partition, end in ends.items():
                consumer.seek(partition, end)
        heard = time.monotonic()
        while not to_end or any([await consumer.position(partition) < end for partition, end in ends.items()]):
            polled = await consumer.getmany(timeout_ms=250, max_records=5000)
            if polled:
                heard = time.monotonic()
            elif to_end and time.monotonic() - heard > _STALL_S:
                raise BoundforError(f"Kafka stopped answering before the end of {topic}")
            yield [record.value for records in polled.values() for record in records if record.value]


def read_to_end(client: Client, topic: str) -> Iterator[bytes]:
    """All that the topic holds now."""
    polls = follow(client, topic, from_start=True, to_end=True)

    async def poll() -> list[bytes] | None:
        return await anext(polls, None)

    with asyncio.Runner() as runner:
        while (values := runner.run(poll())) is not None:
            yield from values
