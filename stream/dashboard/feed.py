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
_MAX_BEHIND = 4 * MAX_BACKLOG  # records: further behind than this, it is quicker to start over
_TICK_S = 1
_LOADING_TICK_S = 0.25
_RETRY_S = 1

Offsets = dict[TopicPartition, int]


class Feed:
    """Holds the current board, and says how fresh it is."""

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
        """Reads the output topics for ever.

        After any failure, or any change in the topics, it fills a new board from their recent messages.
        """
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
                await asyncio.sleep(_RETRY_S)

    async def _follow(self, consumer: AIOKafkaConsumer, board: Board) -> None:
        """Fills `board`, shows it once it has caught up, and returns when it is time to start over."""
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            partitions: list[TopicPartition] = []
            for topic in board.readers:
                partitions += await partitions_of(consumer, topic)
            history_ends = await self._rewind(consumer, partitions) if partitions else {}
        reading = asyncio.create_task(_read(consumer, board, history_ends))  # a task, so no check below can delay it
        try:
            while True:
                await asyncio.wait([reading], timeout=_TICK_S if self.board is board else _LOADING_TICK_S)
                if reading.done():
                    return reading.result()  # it ends only by raising
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    positions = {partition: await consumer.position(partition) for partition in partitions}
                    if await _must_start_over(consumer, set(board.readers), positions):
                        return None
                if all(positions[partition] >= end for partition, end in history_ends.items()):
                    board.tick(time.time())
                    self.board = board
                    self._reading = "live"
                    self.trouble = ""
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
            offsets = dict(ends)
            for partition, first in found.items():
                if first:
                    offsets[partition] = min(ends[partition], first.offset)
            if sum(ends.values()) - sum(offsets.values()) <= MAX_BACKLOG:
                starts = offsets
                break
            back_s /= 2
        for partition, offset in starts.items():
            consumer.seek(partition, offset)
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


async def _read(consumer: AIOKafkaConsumer, board: Board, history_ends: Offsets) -> None:
    """Gives the board every record, for ever. Those before `history_ends` were written before we began."""
    while not history_ends:  # none of the topics exists yet
        await asyncio.sleep(_TICK_S)
    while True:
        polled = await consumer.getmany(timeout_ms=1000, max_records=2000)
        now = time.time()
        for partition, records in polled.items():
            for record in records:
                # Old records are dated by the worker's clock, and new ones by ours, in case the two differ.
                written = record.timestamp / 1000
                at = min(now, written) if record.offset < history_ends[partition] else now
                board.add(partition.topic, record.value, at, record.key, written)
        await asyncio.sleep(0)  # lets the web server answer requests


async def _must_start_over(consumer: AIOKafkaConsumer, topics: set[str], positions: Offsets) -> bool:
    """Whether a topic was created, deleted or given more partitions, or the reader has fallen far behind."""
    existing = topics & await consumer.topics()
    if existing != {partition.topic for partition in positions}:
        return True
    ends = await consumer.end_offsets(list(positions))
    for topic in topics:
        numbers = consumer.partitions_for_topic(topic) or ()
        if any(TopicPartition(topic, number) not in ends for number in numbers):
            return True
    behind = [ends[partition] - position for partition, position in positions.items()]
    was_made_again = min(behind, default=0) < 0
    return was_made_again or sum(behind) > _MAX_BEHIND
