"""Keeps a board up to date from Kafka. It joins no group and writes nothing."""

import asyncio
import logging
import time

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError

from boundfor.messages.errors import BoundforError
from boundfor.stream.dashboard.answers import FeedState
from boundfor.stream.dashboard.board import Board
from boundfor.stream.kafka.aiokafka_hooks import Reader, partitions_of
from boundfor.stream.kafka.connection import CONNECT_TIMEOUT_S, Client, connected
from boundfor.stream.kafka.topics import Topics

log = logging.getLogger(__name__)

MAX_BACKLOG = 100_000  # records: a second or two of reading
_TICK_S = 1

Offsets = dict[TopicPartition, int]


class Feed:
    def __init__(self, client: Client, topics: Topics, timeout_s: float) -> None:
        self._client = client
        self._topics = topics
        self._timeout_s = timeout_s
        self.board = Board(topics, timeout_s)
        self._reading: FeedState = "loading"
        self.trouble = ""

    @property
    def state(self) -> FeedState:
        return "no_worker" if self._reading == "live" and not self.board.has_worker else self._reading

    async def run(self) -> None:
        """After any failure, or any change in the topics, it fills a new board from their recent messages."""
        while True:
            consumer = Reader(self._client, fetch_max_wait_ms=100, metadata_max_age_ms=10_000)
            try:
                async with connected(consumer, self._client):
                    await self._follow(consumer, Board(self._topics, self._timeout_s))
            except (BoundforError, KafkaError, OSError) as error:
                trouble = _in_words(error)
                if trouble != self.trouble:
                    log.warning("%s (%s). Trying again", trouble, type(error.__cause__ or error).__name__)
                self._reading = "no_kafka"
                self.trouble = trouble
                await asyncio.sleep(1)

    async def _follow(self, consumer: AIOKafkaConsumer, board: Board) -> None:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            partitions = [tp for topic in board.readers for tp in await partitions_of(consumer, topic)]
            history = await self._rewind(consumer, partitions) if partitions else {}
        reading = asyncio.create_task(_read(consumer, board, history))  # a task, so the checks below cannot delay it
        try:
            while not (await asyncio.wait([reading], timeout=_TICK_S if self.board is board else _TICK_S / 4))[0]:
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    positions = {tp: await consumer.position(tp) for tp in partitions}
                    if await _must_start_over(consumer, set(board.readers), positions):
                        return
                if all(positions[tp] >= end for tp, end in history.items()):
                    board.tick(time.time())
                    self.board = board
                    self._reading = "live"
                    self.trouble = ""
            reading.result()
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    async def _rewind(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> Offsets:
        """Seeks every partition to the same past time, with at most MAX_BACKLOG records to read. Returns their ends."""
        consumer.assign(partitions)
        ends: Offsets = await consumer.end_offsets(partitions)
        starts = ends
        back_s = self._timeout_s
        while back_s >= 1:
            since_ms = max(0, round((time.time() - back_s) * 1000))
            found = await consumer.offsets_for_times(dict.fromkeys(partitions, since_ms))
            offsets = {tp: min(end, found[tp].offset) if found[tp] else end for tp, end in ends.items()}
            if sum(ends.values()) - sum(offsets.values()) <= MAX_BACKLOG:
                starts = offsets
                break
            back_s /= 2
        for tp, offset in starts.items():
            consumer.seek(tp, offset)
        return ends


def _in_words(error: Exception) -> str:
    if isinstance(error, BoundforError):
        return str(error)
    if isinstance(error, TopicAuthorizationFailedError):
        return "Kafka does not let this login read the output topics: give it Read on them"
    if isinstance(error, UnknownTopicOrPartitionError):
        return "one of the output topics has gone from Kafka"
    if isinstance(error, OSError) or getattr(error, "retriable", False):
        return "Kafka has stopped answering: check that its brokers are running"
    return "Kafka refused a request: the dashboard's log names the error"


async def _read(consumer: AIOKafkaConsumer, board: Board, history: Offsets) -> None:
    while True:
        polled = await consumer.getmany(timeout_ms=1000, max_records=2000) if history else {}
        now = time.time()
        for tp, records in polled.items():
            for record in records:
                # Old records are dated by the worker's clock, and new ones by ours, in case the two differ.
                written = record.timestamp / 1000
                at = min(now, written) if record.offset < history[tp] else now
                board.add(tp.topic, record.value, at, record.key, written)
        await asyncio.sleep(0 if history else _TICK_S)  # lets the web server answer requests


async def _must_start_over(consumer: AIOKafkaConsumer, topics: set[str], positions: Offsets) -> bool:
    """Whether a topic was created, deleted or given more partitions, or the reader has fallen far behind."""
    if topics & await consumer.topics() != {tp.topic for tp in positions}:
        return True
    ends = await consumer.end_offsets(list(positions))
    behind = [ends[tp] - position for tp, position in positions.items()]
    widened = any(TopicPartition(t, n) not in ends for t in topics for n in consumer.partitions_for_topic(t) or ())
    return widened or min(behind, default=0) < 0 or sum(behind) > 4 * MAX_BACKLOG
