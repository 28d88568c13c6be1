"""Keeps a worker's copy of a processor's shared state up to date with what the other workers have committed."""

import asyncio
import logging
from collections.abc import Iterable

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from boundfor.engine.state import Items, Record, Shared
from boundfor.stream.kafka.aiokafka_hooks import Reader, partitions_of
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.transactions import MARK, STEP_TIMEOUT_S, raise_if_refused
from boundfor.stream.runtime.isolation import Isolation

log = logging.getLogger(__name__)

_WAIT_MS = 500
_LOADING_WAIT_MS = 50
_RECORDS_AT_ONCE = 1000  # between these the worker's own partitions go on
_RETRY_S = 2


class SharedReader:
    """Follows the partitions of the shared topic that other workers write."""

    def __init__(self, client: Client, topic: str, isolation: Isolation) -> None:
        self._client = client
        self._topic = topic
        self._isolation = isolation
        self.caught_up = False

    async def run(self) -> None:
        while True:
            consumer = Reader(self._client, fetch_max_wait_ms=4 * _WAIT_MS, max_partition_fetch_bytes=4 << 20)
            try:
                await asyncio.wait_for(consumer.start(), STEP_TIMEOUT_S)
                while True:
                    await self._follow(consumer)
            except (KafkaError, OSError) as error:
                raise_if_refused(error)
                log.warning("%s is read again after %r", self._topic, error)
            finally:
                await consumer.stop()
            await asyncio.sleep(_RETRY_S)

    async def _follow(self, consumer: Reader) -> None:
        """Reads the other workers' partitions from their start, and on, until this worker's own ones change.

        A partition is taken only once it has been read to its end. Before that it may hold what was erased later.
        """
        processor = self._isolation.processor  # which is built anew, with an empty copy, after it has raised
        shared = processor.shared
        assert shared
        turns = shared.turns
        ends = await self._assign_others(consumer, shared)
        loading: dict[TopicPartition, Items] = {partition: {} for partition in ends}
        while True:
            self.caught_up = not loading
            polled = await _poll(consumer, _LOADING_WAIT_MS if loading else _WAIT_MS)
            async with asyncio.timeout(STEP_TIMEOUT_S):
                loaded = [each for each in loading if await consumer.position(each) >= ends[each]]
            if processor is not self._isolation.processor or turns != shared.turns:
                return
            for partition, records in polled.items():
                if partition in loading:
                    gather(records, loading[partition])
                else:
                    shared.update(partition.partition, _changes_in(records))
            for partition in loaded:
                shared.replace(partition.partition, loading.pop(partition))
            await asyncio.sleep(0)

    async def _assign_others(self, consumer: Reader, shared: Shared) -> dict[TopicPartition, int]:
        """Has the consumer read the partitions that this worker does not write, and returns where each ends."""
        async with asyncio.timeout(STEP_TIMEOUT_S):
            partitions = await partitions_of(consumer, self._topic)
            if not partitions:
                raise KafkaError(f"there is no topic {self._topic}")
            others = [each for each in partitions if each.partition not in shared.written]
            consumer.assign(others)
            return dict(await consumer.end_offsets(others)) if others else {}


async def _poll(consumer: Reader, wait_ms: int) -> dict[TopicPartition, list[Record]]:
    if consumer.assignment():
        return dict(await consumer.getmany(timeout_ms=wait_ms, max_records=_RECORDS_AT_ONCE))
    await asyncio.sleep(wait_ms / 1000)
    return {}


def _changes_in(records: Iterable[Record]) -> Items:
    return {record.key: record.value for record in records if record.key and record.key != MARK}


def gather(records: Iterable[Record], items: Items) -> None:
    """Adds records to the items, compacting as Kafka would."""
    for record in records:
        items.pop(record.key or b"", None)
        if record.key and record.key != MARK and record.value is not None:
            items[record.key] = record.value
