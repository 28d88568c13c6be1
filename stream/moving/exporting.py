"""Reads all that an app remembers of its vehicles, as it will be once its workers have read what awaits them."""

import time
from typing import NamedTuple

from aiokafka import TopicPartition

from boundfor.engine.memory.moving import items_of_home
from boundfor.engine.stored.envelopes_1 import PLACE_BITS
from boundfor.engine.stored.export_1 import Export
from boundfor.engine.stored.head import HEAD, ITEM, Cursor, formats_of
from boundfor.engine.stored.imports_1 import Delivery, Item
from boundfor.engine.stored.migrations import TRIP_FORMATS, current_items, current_memory
from boundfor.engine.stored.rehoming import InternalRecord, sort_unread
from boundfor.engine.stored.snapshot import Memory, decode_head
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.reader import offsets_of, polls_of
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.moving.erasures import find_erasures
from boundfor.stream.moving.reading import existing_topics, read_compacted, reading
from boundfor.tracks.erasure import read_erasure


class _Stored(NamedTuple):
    """One home, as of one commit."""

    items: list[Item]
    cursors: list[Cursor]


class _Awaiting(NamedTuple):
    """What a home has yet to read of the internal topic."""

    items: list[Item]
    erased: set[str]


async def export_memory(client: Client, topics: Topics) -> Export:
    route = topics.route()
    async with reading(client) as reader:
        existing = await existing_topics(client, [route.changelog, route.rekeyed, topics.memory])
        widths = {name: facts.partitions for name, facts in existing.items()}
        if route.changelog not in widths:
            raise BoundforError(f"there is no topic {route.changelog}, so no app remembers vehicles: check --app-id")
        homes = widths[route.changelog]
        made_ms = time.time_ns() // 1_000_000
        # 1. What each home has committed. This comes first, so that whatever is not in it is found further on.
        items: list[Item] = []
        cursors: list[Cursor] = []
        for number in range(homes):
            stored = await _read_home(reader, topics, number, homes, shares=number < widths.get(topics.memory, 0))
            items += stored.items
            cursors += stored.cursors
        # 2. The imports and erasures that are on their way to a home.
        erased: set[str] = set()
        for number in range(widths.get(route.rekeyed, 0)):
            awaiting = await _read_awaiting(reader, _cursor_of(cursors, route.rekeyed, number))
            items += awaiting.items
            erased |= awaiting.erased
        # 3. The erasures that no worker has read yet.
        inputs = {cursor.topic for cursor in cursors} - {route.rekeyed}
        unread = await find_erasures(client, reader, inputs or [route.input], cursors, since_ms=0)
    erased |= unread.vehicles
    return Export(topics.app_id, made_ms, unread.cursors, [item for item in items if item.vehicle_id not in erased])


async def _read_home(reader: Reader, topics: Topics, number: int, homes: int, *, shares: bool) -> _Stored:
    own = await read_compacted(reader, TopicPartition(topics.route().changelog, number), prefixes=(HEAD, ITEM))
    value = own.pop(HEAD, None)
    if value is None:
        return _Stored([], [])
    formats_of(value).refuse_if_later(TRIP_FORMATS)
    head = decode_head(value, number, homes)  # an app whose topics were widened by mistake can still be saved
    shared = await read_compacted(reader, TopicPartition(topics.memory, number)) if shares else {}
    return _Stored(items_of_home(current_memory(Memory(own, shared), head.memory)), head.cursors)


def _cursor_of(cursors: list[Cursor], topic: str, number: int) -> Cursor:
    unstarted = Cursor(topic, number, 0, topic_id="", waiting=[])
    return next((cursor for cursor in cursors if (cursor.topic, cursor.partition) == (topic, number)), unstarted)


async def _read_awaiting(reader: Reader, cursor: Cursor) -> _Awaiting:
    partition = TopicPartition(cursor.topic, cursor.partition)
    kept = await offsets_of(reader, partition)
    start = min((place >> PLACE_BITS for place, _ in cursor.waiting), default=cursor.position)
    awaiting = _Awaiting([], set())
    async for records in polls_of(reader, partition, range(max(start, kept.start), kept.stop)):
        unread = sort_unread((InternalRecord(each.offset, each.key, each.value) for each in records), cursor)
        for envelope in unread.envelopes:
            if isinstance(envelope, Delivery):
                awaiting.items.extend(current_items(envelope.items))
                continue
            for parcel in envelope.parcels:
                awaiting.erased.update(filter(None, (read_erasure(passed.value) for passed in parcel.records)))
    return awaiting
