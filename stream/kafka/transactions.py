"""Transactions that hold one partition's outputs, state and offsets.

A commit takes several round trips, during which its producer can send nothing. So two writers take turns: the next
transaction begins at once on the other. Its records go out after the first one's, and it commits only if that one has.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalOperation, KafkaError

from boundfor.engine.changelog import Changelog
from boundfor.engine.state import Output
from boundfor.engine.stored.head import HEAD, ITEM, missing_blocks
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import batches, cancel_fully, enlist, halt, start_on
from boundfor.stream.kafka.clients import RETRY_MS, ClientPool
from boundfor.stream.kafka.topics import Route

STEP_TIMEOUT_S = 15
_TRANSACTION_TIMEOUT_S = 30  # the longest that a dead worker with no successor holds up readers
MARK = b"mark"
_OVERDUE_S = 0.5
# The last two are what aiokafka raises for a write to a transaction that has failed.
WRITE_ERRORS = (KafkaError, OSError, AssertionError, IllegalOperation)


class Writer:
    """One of a home's two transactional producers.

    Its transactional id names the home, not the worker, so starting one fences off every earlier one.
    """

    def __init__(self, producer: AIOKafkaProducer, group: str, changelog: str, number: int) -> None:
        self._producer = producer
        self._group = group
        self._number = number
        self._changelog = TopicPartition(changelog, number)
        self._begun = False
        self._deliveries: list[asyncio.Future[object]] = []
        self._checks: list[asyncio.Future[object]] = []

    @property
    def client(self) -> AIOKafkaClient:
        return self._producer.client

    async def send(self, writes: Mapping[TopicPartition, Sequence[Output]]) -> None:
        """Adds records to the transaction. Readers of uncommitted data see them now."""
        async with asyncio.timeout(STEP_TIMEOUT_S):
            if not self._begun:
                await self._producer.begin_transaction()
                self._begun = True
                enlist(self._producer, self._changelog)
            for (topic, partition), outputs in writes.items():
                for batch in batches(outputs):
                    self._deliveries.append(await self._producer.send_batch(batch, topic, partition=partition))

    def require(self, check: Coroutine[Any, Any, object]) -> None:
        """Starts a check. The transaction commits only if that does not raise."""
        self._checks.append(asyncio.create_task(check))

    def in_flight(self) -> list[asyncio.Future[object]]:
        return [delivery for delivery in self._deliveries if not delivery.done()]

    async def commit(self, checkpoint: Sequence[Output], offsets: Mapping[tuple[str, int], int]) -> None:
        # 1. The state joins the outputs that it led to.
        await self.send({self._changelog: checkpoint})
        async with asyncio.timeout(STEP_TIMEOUT_S):
            # 2. The group's offsets follow, for tools that watch lag. Recovery uses them only if the state is lost.
            await asyncio.gather(*self._checks)  # first, as Kafka takes no offset for a topic that is gone
            if offsets:
                positions = {TopicPartition(*place): offset for place, offset in offsets.items()}
                await self._producer.send_offsets_to_transaction(positions, self._group)
            # 3. Every write must have succeeded: aiokafka would commit after a failed one.
            await asyncio.gather(*self._deliveries)
            # 4. All of it becomes real at once.
            await self._producer.commit_transaction()
        self._begun = False
        self._deliveries = []
        self._checks = []

    async def read_changelog(
        self, consumer: AIOKafkaConsumer, changelog: Changelog, progress: Callable[[], None]
    ) -> None:
        """Fills a state from the home's changelog.

        It reads that twice, first for the head and the items, so that no more than a block is ever in memory.
        """
        head, offsets = await self._read_head_and_items(consumer, changelog, progress)
        blocks = [offsets.get(key) for key in changelog.read_head(head)] if head else []
        if None in blocks:
            raise missing_blocks(self._changelog.topic)
        if blocks:
            consumer.seek(self._changelog, blocks[0])
        unread = set(blocks)
        while unread:
            for record in await _fetch(consumer, progress):
                if record.offset in unread:
                    unread.remove(record.offset)
                    changelog.read_block(record.value)
        changelog.finish_reading()

    async def _read_head_and_items(
        self, consumer: AIOKafkaConsumer, changelog: Changelog, progress: Callable[[], None]
    ) -> tuple[bytes | None, dict[bytes, int]]:
        """Gives the changelog its items. Returns the head, and by key the offset of each block that is not deleted."""
        head = None
        offsets: dict[bytes, int] = {}
        async for records in self.read_all(consumer, self._changelog.topic, progress):
            for record in records:
                if record.key.startswith(ITEM):
                    changelog.read_item(record.key, record.value)
                elif record.key == HEAD:
                    head = record.value
                elif record.value is None:
                    offsets.pop(record.key, None)
                else:
                    offsets[record.key] = record.offset
        return head, offsets

    async def read_all(
        self, consumer: AIOKafkaConsumer, topic: str, progress: Callable[[], None]
    ) -> AsyncIterator[list[ConsumerRecord]]:
        """All that the home's partition of a compacted topic holds."""
        mark = uuid.uuid4().bytes  # reading up to a mark of our own proves that nothing earlier was missed
        async with asyncio.timeout(STEP_TIMEOUT_S), self._producer.transaction():
            await self._producer.send_and_wait(topic, mark, MARK, self._number)
        consumer.assign([TopicPartition(topic, self._number)])
        while True:
            records = await _fetch(consumer, progress)
            before = list(takewhile(lambda record: record.value != mark, records))
            yield before
            if len(before) < len(records):
                return

    def abandon(self) -> None:
        for delivery in self._deliveries + self._checks:
            if not delivery.cancel() and not delivery.cancelled():
                delivery.exception()  # seen, so that asyncio does not report it


async def _fetch(consumer: AIOKafkaConsumer, progress: Callable[[], None]) -> list[ConsumerRecord]:
    polled: dict[TopicPartition, list[ConsumerRecord]] = {}
    async with asyncio.timeout(STEP_TIMEOUT_S):
        while not polled:
            polled = await consumer.getmany(timeout_ms=1000)
    progress()
    return [record for records in polled.values() for record in records]


def raise_if_refused(error: Exception) -> None:
    """Raises for a failure that ACLs have caused, as trying again would not help."""
    if "Authorization" in type(error).__name__:
        raise BoundforError(f"Kafka refused the worker: {error}. See the ACLs in the docs") from error


@asynccontextmanager
async def _fencing_writer(
    client: AIOKafkaClient, app_id: str, route: Route, number: int, side: str, timeout_s: int
) -> AsyncIterator[Writer]:
    """A home's writer. On entry Kafka has aborted whatever an earlier one left open. On exit nothing more commits."""
    producer = AIOKafkaProducer(
        transactional_id=f"{route.writer}-{number}{side}",
        transaction_timeout_ms=timeout_s * 1000,
        retry_backoff_ms=RETRY_MS,
    )
    writer = Writer(producer, app_id, route.changelog, number)
    try:
        async with asyncio.timeout(STEP_TIMEOUT_S):
            await start_on(client, producer)
        yield writer
    finally:
        writer.abandon()
        await halt(producer)


class WriterPair:
    """A home's two writers, which take turns. `writer` is the one whose turn it is."""

    def __init__(self, first: Writer, second: Writer, wake: Callable[[], None]) -> None:
        self.writer = first
        self._other = second
        self._wake = wake
        self.client = first.client
        self._ahead: list[asyncio.Future[object]] = []  # the other writer's outputs that are still on their way
        self._committing: asyncio.Task[None] | None = None
        self._handed_at = 0.0

    async def send(self, writes: Mapping[TopicPartition, Sequence[Output]]) -> None:
        if self._ahead:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                await asyncio.gather(*self._ahead)
            self._ahead = []
        await self.writer.send(writes)

    async def hand_over(
        self, checkpoint: Sequence[Output], offsets: Mapping[tuple[str, int], int], then: Callable[[], None]
    ) -> None:
        """Sets what has been sent to commit in the background, and `then` to be called if it does."""

        async def commit(writer: Writer) -> None:
            try:
                await writer.commit(checkpoint, offsets)
                then()
            finally:
                self._wake()

        await self.settle()
        self._ahead = self.writer.in_flight()
        self._committing = asyncio.create_task(commit(self.writer))
        self.writer, self._other = self._other, self.writer
        self._handed_at = time.monotonic()

    def busy(self) -> bool:
        return bool(self._committing and not self._committing.done())

    def when_idle(self, then: Callable[[], None]) -> None:
        """Calls `then` once no commit is under way, however that has ended."""
        if self._committing and self.busy():
            self._committing.add_done_callback(lambda _: then())
        else:
            then()

    def overdue(self) -> bool:
        return self.busy() and time.monotonic() - self._handed_at > _OVERDUE_S

    async def settle(self) -> None:
        """Waits for the commit that is under way, and raises if it failed."""
        if self._committing:
            await self._committing

    def check(self) -> None:
        """Raises if the last commit has failed."""
        if self._committing and self._committing.done():
            self._committing.result()

    async def abandon(self) -> None:
        task = self._committing
        await cancel_fully(task)
        if task and not task.cancelled():
            task.exception()  # seen, so that asyncio does not report it


@asynccontextmanager
async def fencing_writers(
    clients: ClientPool,
    route: Route,
    number: int,
    wake: Callable[[], None],
    timeout_s: int = _TRANSACTION_TIMEOUT_S,
) -> AsyncIterator[WriterPair]:
    """A home's writers. It fences one side and then the other, and the first must write first.

    So of two workers that each win one side, only one gets past recovery, and it stops at its first hand-over.
    """
    async with (
        clients.borrow(number) as client,
        _fencing_writer(client, clients.app_id, route, number, "a", timeout_s) as first,
        _fencing_writer(client, clients.app_id, route, number, "b", timeout_s) as second,
    ):
        writers = WriterPair(first, second, wake)
        try:
            yield writers
        finally:
            await writers.abandon()
