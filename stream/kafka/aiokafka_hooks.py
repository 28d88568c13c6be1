"""What aiokafka's public interface lacks. It uses private parts, so the version is pinned exactly."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Any

import aiokafka.consumer.fetcher
import aiokafka.producer.sender
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from boundfor.stream.kafka.connection import Client
from boundfor.stream.runtime.state import Output, Record

_BATCH_BYTES = 900_000


class Reader(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer of committed records that joins no group."""

    def __init__(self, client: Client, **settings: Any) -> None:
        super().__init__(**client, isolation_level="read_committed", auto_offset_reset="earliest", **settings)

    async def stop(self) -> None:
        """With a broker away, aiokafka cancels its own retry, lets that escape, and leaves its connections open."""
        await asyncio.gather(super().stop(), return_exceptions=True)
        await self._client.close()


def _lean_record(_self: object, tp: TopicPartition, record: Any) -> Record:
    return tuple.__new__(Record, (tp[0], tp[1], record.offset, record.timestamp, record.key, record.value))


def tune_aiokafka() -> None:
    """For a worker's process, as it changes every client there."""
    # When a transaction finds its producer's last one still closing, aiokafka would sleep for 20 ms.
    aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003
    # Consumers yield our `Record`, which is cheaper to make than aiokafka's.
    aiokafka.consumer.fetcher.PartitionRecords._consumer_record = _lean_record


def batches(outputs: Sequence[Output]) -> Iterator[BatchBuilder]:
    """For a transactional producer. Appends straight to aiokafka's compiled builder, at a third of the cost."""
    now_ms, done = time.time_ns() // 1_000_000, 0
    headers: list[object] = []
    while done < len(outputs):
        batch, count = BatchBuilder(_BATCH_BYTES, 0, is_transactional=1), 0
        append = batch._builder.append
        for key, value in outputs[done:]:
            if append(count, now_ms, key, value, headers) is None:
                break
            count += 1
        batch._relative_offset = count
        batch.close()
        yield batch
        done += count


async def discard(producer: AIOKafkaProducer) -> None:
    """Closes a producer at once. `stop()` would wait for ever on a broker that is gone."""
    task = producer._sender.sender_task
    while task and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.05)
    producer._closed = True
    await producer.client.close()


async def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> list[TopicPartition]:
    """No partitions if there is no such topic. Asking for it by name could create it, wrongly set up."""
    metadata = await consumer._client.fetch_all_metadata()
    return [TopicPartition(topic, number) for number in metadata.partitions_for_topic(topic) or ()]
