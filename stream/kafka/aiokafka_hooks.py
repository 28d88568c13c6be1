"""What aiokafka's public interface lacks. It uses private parts, so the version is pinned exactly."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import aiokafka.client
import aiokafka.conn
import aiokafka.consumer.fetcher
import aiokafka.producer.sender
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import CorruptRecordException, KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import _DefaultRecordBatchPy, _DefaultRecordPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint_py as decode_varint

from boundfor.engine.state import Output, Record
from boundfor.stream.kafka.connection import Client

_BATCH_BYTES = 900_000
_FETCH_BYTES = 50 << 20
_PARTITION_BYTES = 1 << 20
_ANSWER_S = 0.05  # beyond its wait. A fetch that takes longer is left for the next poll
_LOG_IN_AGAIN_AT = 0.6  # of a session's life
_OFFSET_BYTES = 8
_LOG_OVERHEAD = 12  # a batch begins with its first offset and its length


class Reader(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer of committed records, which joins no group unless it is given one."""

    def __init__(self, client: Client, **settings: Any) -> None:
        super().__init__(**client, isolation_level="read_committed", auto_offset_reset="earliest", **settings)

    async def stop(self) -> None:
        """Closes it whatever it was doing.

        Just after a new assignment, aiokafka's fetcher swallows one cancellation, and closing would wait for ever.
        With a broker away, aiokafka cancels its own retry, lets that escape, and leaves its connections open.
        """
        if self._fetcher:
            await cancel_fully(self._fetcher._fetch_task)
        await asyncio.gather(super().stop(), return_exceptions=True)
        await self._client.close()


class OnDemandConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer that fetches only when it is asked to. `getmany` then gives what has been fetched.

    aiokafka's own fetches ahead. In a live feed that brings a few records, which hold up all that come after them.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._fetches: dict[int, asyncio.Task[bool]] = {}  # the latest, by broker

    async def start(self) -> None:
        await super().start()
        await cancel_fully(self._fetcher._fetch_task)

    async def stop(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        await super().stop()

    async def fetch(self, assignment: Any, positions: Mapping[TopicPartition, int], wait_ms: int) -> None:
        """Asks each broker once. With no wait it returns once all have answered, and otherwise once any has."""
        unfetched = {tp: offset for tp, offset in positions.items() if tp not in self._fetcher._records}
        if len(unfetched) < len(positions):
            wait_ms = 0
        earlier = {node: fetch for node, fetch in self._fetches.items() if not fetch.done()}
        begun = {}
        for node, topics in self.by_leader(unfetched).items():
            if node not in earlier:
                request = FetchRequest(wait_ms, 1, _FETCH_BYTES, READ_COMMITTED, list(topics.items()))
                begun[node] = asyncio.create_task(self._fetcher._proc_fetch_request(assignment, node, request))
        ended = [fetch for fetch in self._fetches.values() if fetch.done()]
        self._fetches = earlier | begun
        for fetch in ended:
            fetch.result()  # it raises only what is unexpected
        awaited = self._fetches if wait_ms else begun
        if awaited:
            until = asyncio.FIRST_COMPLETED if wait_ms else asyncio.ALL_COMPLETED
            await asyncio.wait(awaited.values(), timeout=wait_ms / 1000 + _ANSWER_S, return_when=until)
        else:
            await asyncio.sleep(wait_ms / 1000)

    def by_leader(self, positions: Mapping[TopicPartition, int]) -> dict[int, dict[str, list[tuple[int, int, int]]]]:
        """What to ask each broker for, by topic. A partition without a leader is left out, and looked up."""
        wanted: dict[int, dict[str, list[tuple[int, int, int]]]] = defaultdict(lambda: defaultdict(list))
        for tp, offset in positions.items():
            leader = self._client.cluster.leader_for_partition(tp)
            if leader is None or leader < 0:
                self._client.force_metadata_update()
            else:
                wanted[leader][tp.topic].append((tp.partition, offset, _PARTITION_BYTES))
        return wanted


def tune_aiokafka() -> None:
    """Makes aiokafka quicker. Call it only in a worker's process, as it changes every client there."""
    # When a transaction finds its producer's last one still closing, aiokafka would sleep for 20 ms.
    aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.003
    # Consumers yield our `Record`, which is cheaper to make than aiokafka's.
    PartitionRecords._consumer_record = _lean_record


def _lean_record(_self: object, tp: TopicPartition, record: Any) -> Record:
    return Record(tp.topic, tp.partition, record.offset, record.timestamp or 0, record.key, record.value)


class _Batches:
    """A fetch's record batches, which can be read again."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        compiled = MemoryRecords(data)
        self.has_next = compiled.has_next
        self.next_batch = compiled.next_batch
        self.size_in_bytes = compiled.size_in_bytes

    def ignore_headers(self, from_offset: int) -> None:
        """Begins again at this offset, with batches that do not read their records' headers."""
        batches = deque[Any]()
        start = 0
        while True:
            length = int.from_bytes(self.data[start + _OFFSET_BYTES : start + _LOG_OVERHEAD])
            end = start + _LOG_OVERHEAD + length
            if end > len(self.data):
                break
            batch = _HeaderlessBatch(self.data[start:end])
            if batch.next_offset > from_offset:
                batches.append(batch)
            start = end
        self.has_next = batches.__len__
        self.next_batch = batches.popleft


class _HeaderlessBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _pos: int

    def _read_msg(self) -> Any:
        data = self._buffer
        length, at = decode_varint(data, self._pos)
        self._pos = at + length
        ts_delta, at = decode_varint(data, at + 1)
        offset_delta, at = decode_varint(data, at)
        key, at = _read_sized(data, at)
        value, _ = _read_sized(data, at)
        ts_ms = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else self.first_timestamp + ts_delta
        return _DefaultRecordPy(self.base_offset + offset_delta, ts_ms, self.timestamp_type, key, value, [])


def _read_sized(data: bytearray, at: int) -> tuple[bytes | None, int]:
    """A record's key or value, and where it ends."""
    size, at = decode_varint(data, at)
    if size < 0:
        return None, at
    return bytes(data[at : at + size]), at + size


class _Records(PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Iterator[Any]:
        """Reads past a header whose name is no text. Kafka takes any bytes there, and aiokafka would raise for ever."""
        try:
            yield from super()._unpack_records()
        except (UnicodeDecodeError, CorruptRecordException):
            self._records.ignore_headers(self.next_fetch_offset)
            yield from super()._unpack_records()

    def _contains_abort_marker(self, next_batch: Any) -> bool:
        """Whether a batch aborts a transaction. Compaction can leave a marker's batch empty (KAFKA-7467)."""
        marker = next(next_batch, None)
        return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


class _Connection(aiokafka.conn.AIOKafkaConnection):  # type: ignore[misc]
    """Logs in again before its SASL session ends (KIP-368). The broker would hang up, and so fail a transaction."""

    _log_in_at = math.inf
    _logging_in: asyncio.Task[None] | None = None

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if type(request) is SaslAuthenticateRequest:
            return self.authenticate(request)
        if (self._logging_in or time.monotonic() > self._log_in_at) and type(request) is not SaslHandShakeRequest:
            return self.send_after_login(request, expect_response)
        return super().send(request, expect_response)

    def close(self, reason: Any = None, exc: Any = None) -> Any:
        """Closes at once. Kafka does not always answer TLS's closing message, for which the loop would wait 30 s."""
        if self._writer and self._ssl_context:
            self._writer.transport.abort()
        return super().close(reason, exc)

    async def authenticate(self, request: Any) -> Any:
        response = await super().send(request)
        life_s = getattr(response, "session_lifetime_ms", 0) / 1000 or math.inf
        self._log_in_at = time.monotonic() + _LOG_IN_AGAIN_AT * life_s
        return response

    async def send_after_login(self, request: Any, expect_response: bool) -> Any:
        self._logging_in = self._logging_in or asyncio.create_task(self.log_in())
        await asyncio.shield(self._logging_in)
        return await super().send(request, expect_response)

    async def log_in(self) -> None:
        """Logs in again. If that fails it closes the connection, so that each request fails in the usual way."""
        try:
            await self._do_sasl_handshake()
        except (KafkaError, OSError):
            self.close()
        self._logging_in = None


# Every client of ours gets these: it reads past such batches, stays logged in, and never has a broker create a topic
# by asking for it.
aiokafka.conn.AIOKafkaConnection = _Connection
aiokafka.consumer.fetcher.MemoryRecords = _Batches
aiokafka.consumer.fetcher.PartitionRecords = _Records
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def batches(outputs: Sequence[Output]) -> Iterator[BatchBuilder]:
    """Batches for a transactional producer. It appends straight to the compiled builder, at a third of the cost."""
    now_ms = time.time_ns() // 1_000_000
    done = 0
    headers: list[object] = []
    while done < len(outputs):
        batch = BatchBuilder(_BATCH_BYTES, 0, is_transactional=1)
        count = 0
        append = batch._builder.append
        for key, value in outputs[done:]:
            if append(count, now_ms, key, value, headers) is None:
                break
            count += 1
        batch._relative_offset = count
        batch.close()
        yield batch
        done += count


def enlist(producer: AIOKafkaProducer, partition: TopicPartition) -> None:
    """Adds a partition to the transaction with the next others, so that writing to it later takes no extra request."""
    producer._txn_manager.maybe_add_partition_to_txn(partition)


async def cancel_fully(task: asyncio.Task[Any] | None) -> None:
    """Cancels a task until it ends, as aiokafka can swallow a cancellation."""
    while task and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.05)


async def start_on(client: AIOKafkaClient, producer: AIOKafkaProducer) -> None:
    """Starts a producer on a client that is already started, in place of its own."""
    producer.client = client
    producer._metadata = client.cluster
    producer._message_accumulator._cluster = client.cluster
    producer._sender.client = client
    await producer._sender.start()


async def halt(producer: AIOKafkaProducer) -> None:
    """Stops a producer at once, and leaves its client open. `stop()` would wait for ever on a broker that is gone."""
    await cancel_fully(producer._sender.sender_task)
    producer._closed = True


async def discard(producer: AIOKafkaProducer) -> None:
    """Stops a producer at once, and closes its client."""
    await halt(producer)
    await producer.client.close()


async def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> list[TopicPartition]:
    """A topic's partitions, or none if it does not exist. Asking for it by name could create it, wrongly set up."""
    metadata = await consumer._client.fetch_all_metadata()
    return [TopicPartition(topic, number) for number in metadata.partitions_for_topic(topic) or ()]
