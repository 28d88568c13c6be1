"""Sends items of memory to their homes, and sees them taken in. `engine.stored.imports_1` has the records' layout."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition

from boundfor.engine.stored.export_1 import Export
from boundfor.engine.stored.head import HEAD, formats_of
from boundfor.engine.stored.imports_1 import DELIVERY_BYTES, TAG, Delivery, Item
from boundfor.engine.stored.migrations import TRIP_FORMATS
from boundfor.engine.stored.snapshot import read_head
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader, discard
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.membership import Occupant, occupant_of
from boundfor.stream.kafka.provisioning import ensure_state_topics
from boundfor.stream.kafka.reader import last_value
from boundfor.stream.kafka.topics import Route, Topics
from boundfor.stream.kafka.transactions import STEP_TIMEOUT_S
from boundfor.stream.moving.erasures import Erasures, find_erasures
from boundfor.stream.moving.reading import reading
from boundfor.stream.runtime.homing import home_of

_ITEM_BYTES = 16  # beside its id and value
_LOOK_AGAIN_S = 0.2
_PATIENCE_S = 60  # with workers that read no further


class Outcome(Enum):
    LEARNED = auto()
    NO_WORKER = auto()
    NOT_READ_YET = auto()


class _Progress(NamedTuple):
    """What a home has committed."""

    position: int  # in the internal topic
    imported: int  # items, in all its life


async def erased_since(client: Client, export: Export, pings_topic: str) -> Erasures:
    """The erasures since an export was made, in the input of its own app and in that of the app that imports it."""
    inputs = {pings_topic, *(cursor.topic for cursor in export.cursors)}
    async with reading(client) as reader:
        return await find_erasures(client, reader, inputs, export.cursors, export.made_ms)


async def import_memory(client: Client, topics: Topics, items: Sequence[Item]) -> Outcome:
    """Sends the items, and waits for as long as running workers are getting on with them."""
    route = topics.route()
    async with reading(client) as reader:
        homes = await ensure_state_topics(client, topics)
        before = [await _progress_of(reader, route, number, homes) for number in range(homes)]
        ends = await _send(client, route.rekeyed, items, homes)
        for number, end in ends.items():
            progress = before[number]
            moved_at = time.monotonic()
            while progress.position < end:
                if await occupant_of(client, topics.app_id) is Occupant.NOBODY:
                    return Outcome.NO_WORKER
                if time.monotonic() - moved_at > _PATIENCE_S:
                    return Outcome.NOT_READ_YET
                latest = await _progress_of(reader, route, number, homes)
                if latest.position > progress.position:
                    moved_at = time.monotonic()
                else:
                    await asyncio.sleep(_LOOK_AGAIN_S)
                progress = latest
            if progress.imported == before[number].imported:
                raise BoundforError(
                    f"the workers of app {topics.app_id} kept none of it. They have --history-days 0, or no model "
                    f"that uses memory, or are of an earlier release: change that, and import again"
                )
    return Outcome.LEARNED


async def _progress_of(reader: Reader, route: Route, number: int, homes: int) -> _Progress:
    value = await last_value(reader, TopicPartition(route.changelog, number), HEAD)
    if value is None:
        return _Progress(0, 0)
    formats_of(value).refuse_if_later(TRIP_FORMATS)
    head = read_head(value, number, homes)
    position = next((cursor.position for cursor in head.cursors if cursor.topic == route.rekeyed), 0)
    return _Progress(position, head.counts.get("imported", 0))


async def _send(client: Client, topic: str, items: Iterable[Item], homes: int) -> dict[int, int]:
    """Returns by home the offset after its last delivery."""
    by_home = defaultdict(list)
    for item in items:
        by_home[home_of(item.vehicle_id.encode(), homes)].append(item)
    ends = {}
    producer = AIOKafkaProducer(**client, enable_idempotence=True)
    try:
        await asyncio.wait_for(producer.start(), STEP_TIMEOUT_S)
        for number, some in by_home.items():
            for delivery in deliveries_of(some):
                async with asyncio.timeout(STEP_TIMEOUT_S):
                    sent = await producer.send_and_wait(topic, delivery.encode(), partition=number)
                ends[number] = sent.offset + 1
    finally:
        await discard(producer)
    return ends


def deliveries_of(items: Iterable[Item]) -> Iterator[Delivery]:
    """The items in order, in deliveries that each fit a Kafka record."""
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += _ITEM_BYTES + len(item.vehicle_id.encode()) + len(item.value)
        if size >= DELIVERY_BYTES:
            yield Delivery(TAG, group)
            group = []
            size = 0
    if group:
        yield Delivery(TAG, group)
