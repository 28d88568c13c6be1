"""Reads a topic without joining a group, and without seeing what a failed worker wrote."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from boundfor.engine.state import Record
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader, partitions_of
from boundfor.stream.kafka.connection import Client, connected

_STALL_S = 60
_WAIT_MS = 250
_POLL_RECORDS = 5000
_ANSWER_S = 15  # for each request about one partition
_FIRST_LOOK = 8  # offsets


async def follow(client: Client, topic: str, *, from_start: bool, to_end: bool) -> AsyncGenerator[list[bytes], None]:
    """Yields values a poll at a time, and an empty list a few times a second while there are none."""
    consumer = Reader(client, fetch_max_wait_ms=200)
    async with connected(consumer, client):
        partitions = await partitions_of(consumer, topic)
        if not partitions and to_end:
            raise BoundforError(f"there is no topic {topic}: check the name, or start `boundfor worker` first")
        while not partitions:
            from_start = True  # all that it will hold is new
            yield []
            await asyncio.sleep(_WAIT_MS / 1000)
            partitions = await partitions_of(consumer, topic)
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        if not from_start:
            for partition, end in ends.items():
                consumer.seek(partition, end)
        heard_at = time.monotonic()
        while not (to_end and await _has_reached(consumer, ends)):
            polled = await consumer.getmany(timeout_ms=_WAIT_MS, max_records=_POLL_RECORDS)
            if polled:
                heard_at = time.monotonic()
            elif to_end and time.monotonic() - heard_at > _STALL_S:
                raise BoundforError(f"Kafka stopped answering before the end of {topic}")
            yield _values_in(polled)


async def _has_reached(reader: Reader, ends: Mapping[TopicPartition, int]) -> bool:
    return all([await reader.position(partition) >= end for partition, end in ends.items()])


def _values_in(polled: Mapping[TopicPartition, Sequence[Record]]) -> list[bytes]:
    return [record.value for records in polled.values() for record in records if record.value]


def read_to_end(client: Client, topic: str) -> Iterator[bytes]:
    """All that the topic holds now."""
    polls = follow(client, topic, from_start=True, to_end=True)

    async def poll() -> list[bytes] | None:
        return await anext(polls, None)

    with asyncio.Runner() as runner:
        while True:
            values = runner.run(poll())
            if values is None:
                return
            yield from values


async def offsets_of(reader: Reader, partition: TopicPartition) -> range:
    """The offsets that a partition holds, up to its first open transaction."""
    async with asyncio.timeout(_ANSWER_S):
        reader.assign([partition])
        firsts = await reader.beginning_offsets([partition])
        ends = await reader.end_offsets([partition])
    return range(firsts[partition], ends[partition])


async def read_span(reader: Reader, partition: TopicPartition, offsets: range) -> list[Record]:
    """The committed records at some of a partition's `offsets_of`."""
    return [record async for records in polls_of(reader, partition, offsets) for record in records]


async def polls_of(reader: Reader, partition: TopicPartition, offsets: range) -> AsyncIterator[list[Record]]:
    """The same as `read_span`, a poll at a time."""
    reader.assign([partition])
    reader.seek(partition, offsets.start)
    position = offsets.start
    while position < offsets.stop:
        records: list[Record] = []
        async with asyncio.timeout(_ANSWER_S):
            while await reader.position(partition) == position:
                polled = await reader.getmany(timeout_ms=20)
                records += [record for record in polled.get(partition, ()) if record.offset < offsets.stop]
            position = await reader.position(partition)
        yield records


async def last_value(reader: Reader, partition: TopicPartition, key: bytes) -> bytes | None:
    """The latest committed value of a key. It reads back from the end, so is quick for a key that is written often."""
    unsearched = await offsets_of(reader, partition)
    count = _FIRST_LOOK
    while unsearched:
        for record in reversed(await read_span(reader, partition, unsearched[-count:])):
            if record.key == key:
                return record.value
        unsearched = unsearched[:-count]
        count *= 2
    return None


async def group_offsets(
    client: Client, group: str, partitions: Sequence[TopicPartition] | None = None
) -> dict[TopicPartition, int]:
    """The offsets that a group has committed, in these partitions or in all."""
    admin = AIOKafkaAdminClient(**client)
    try:
        async with asyncio.timeout(_ANSWER_S):
            await admin.start()
            offsets = await admin.list_consumer_group_offsets(group, partitions=partitions)
    finally:
        await admin.close()
    return {partition: found.offset for partition, found in offsets.items() if found.offset >= 0}
