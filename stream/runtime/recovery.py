"""Brings a home's state back from its changelog, and works out where it goes on reading."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition

from boundfor.engine.changelog import Changelog
from boundfor.engine.state import Cursor, Items, PartitionState, Shared
from boundfor.engine.stored.envelopes_1 import PLACE_BITS
from boundfor.stream.kafka.catalog import TopicFacts
from boundfor.stream.kafka.reader import group_offsets
from boundfor.stream.kafka.topics import Route
from boundfor.stream.kafka.transactions import STEP_TIMEOUT_S, Writer
from boundfor.stream.runtime.sharing import gather
from boundfor.stream.settings import Settings

log = logging.getLogger(__name__)


class Recovery:
    """One attempt at recovering one home."""

    def __init__(self, settings: Settings, route: Route, topics: Mapping[str, TopicFacts], state: PartitionState):
        self._settings = settings
        self._route = route
        self._topics = topics
        self._state = state
        width = topics[route.input].partitions if route.input in topics else 0
        self._places = [TopicPartition(route.input, number) for number in range(state.number, width, state.homes)]
        self._places.append(TopicPartition(route.rekeyed, state.number))
        self.lost_offsets = 0

    async def run(
        self, writer: Writer, changelog: Changelog, shared: Shared | None, progress: Callable[[], None]
    ) -> list[Cursor]:
        """Fills the state, and returns the cursors of the home's sources and, last, that of its internal topic."""
        consumer = AIOKafkaConsumer(
            **self._settings.client,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=8 << 20,
        )
        try:
            await asyncio.wait_for(consumer.start(), STEP_TIMEOUT_S)
            await writer.read_changelog(consumer, changelog, progress)
            if shared and self._route.shared:
                items: Items = {}
                async for records in writer.read_all(consumer, self._route.shared, progress):
                    gather(records, items)
                shared.take_over(self._state.number, items)
            async with asyncio.timeout(STEP_TIMEOUT_S):
                if changelog.was_empty:
                    await self._take_group_offsets()
                consumer.assign(self._places)
                firsts = await consumer.beginning_offsets(self._places)
                ends = await consumer.end_offsets(self._places)
        finally:
            await consumer.stop()
        known = {cursor.topic for cursor in self._state.cursors}
        from_end = self._settings.start == "latest" and self._route.input not in known
        return [self._cursor(place, range(firsts[place], ends[place]), from_end=from_end) for place in self._places]

    async def _take_group_offsets(self) -> None:
        """Starts an empty changelog at the group's offsets. If it has any, the app must not answer those again."""
        known = await group_offsets(self._settings.client, self._settings.topics.app_id, self._places)
        self._state.cursors = [Cursor(topic, number, offset) for (topic, number), offset in known.items()]
        if self._state.cursors:
            log.error(
                "STATE LOST: %s [%d] is empty, though this app has run before. It goes on from the group's offsets, so "
                "nothing is answered twice. Gone are its open trips, histories and totals, and any records that were "
                "waiting to be put in order.",
                self._route.changelog,
                self._state.number,
            )

    def _cursor(self, place: TopicPartition, kept: range, *, from_end: bool) -> Cursor:
        """The state's cursor for a partition that holds the offsets `kept`, made or mended to fit them."""
        cursors = self._state.cursors
        topic_id = self._topics[place.topic].id
        is_source = place.topic == self._route.input
        cursor = next((cursor for cursor in cursors if (cursor.topic, cursor.partition) == place), None)
        if cursor is None:
            cursor = Cursor(place.topic, place.partition, kept.stop if from_end and is_source else kept.start)
            cursors.append(cursor)
        else:
            _rewind_if_replaced(cursor, topic_id, kept)
        cursor.topic_id = topic_id
        self._skip_deleted(cursor, kept.start, place_bits=0 if is_source else PLACE_BITS)
        return cursor

    def _skip_deleted(self, cursor: Cursor, first: int, place_bits: int) -> None:
        """Moves a cursor past what Kafka has deleted, and reports any of that which had not reached the state."""
        first_due = min((start >> place_bits for start, _ in cursor.waiting), default=cursor.position)
        if first_due < first:
            lost = first - first_due
            name = self._route.name.upper()
            log.error("%s LOST: Kafka deleted %d unread offsets of %s [%d]", name, lost, cursor.topic, cursor.partition)
            self.lost_offsets += lost
            cursor.position = max(cursor.position, first)
        lowest = first << place_bits
        highest = cursor.position << place_bits
        clipped = [(max(start, lowest), min(stop, highest)) for start, stop in cursor.waiting]
        cursor.waiting = [(start, stop) for start, stop in clipped if start < stop]


def _rewind_if_replaced(cursor: Cursor, topic_id: str, kept: range) -> None:
    """Moves a cursor back if its topic has been made again, or has lost its latest records."""
    is_past_end = cursor.position > kept.stop
    is_made_again = cursor.topic_id != topic_id if cursor.topic_id else is_past_end
    if is_made_again:
        log.error("%s [%d] was deleted and made again, so it is read from its start", cursor.topic, cursor.partition)
        cursor.position = kept.start
        cursor.waiting = []
    elif is_past_end:
        log.error(
            "%s [%d] has lost records after offset %d, which were read. It is read from there",
            cursor.topic,
            cursor.partition,
            kept.stop,
        )
        cursor.position = kept.stop
