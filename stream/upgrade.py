"""Brings an app's stored state to the current formats, before a worker serves. `engine.stored` has the migrations.

An ordinary start only looks: at each home's head, and at what it has yet to read of the internal topic. If anything
there is out of date, one worker holds the app's group, which keeps all others out, and migrates one home at a time.
Each step fences that home's writers, reads afresh and is one transaction. So after a kill the next worker goes on.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import InconsistentGroupProtocolError, KafkaError
from msgspec.structs import replace

from boundfor.engine.state import Items, Output
from boundfor.engine.stored.envelopes_1 import PLACE_BITS, Envelope
from boundfor.engine.stored.head import HEAD, Cursor, Head, formats_of, missing_blocks
from boundfor.engine.stored.imports_1 import Delivery
from boundfor.engine.stored.migrations import Migrations
from boundfor.engine.stored.rehoming import InternalRecord, Unread, sort_unread
from boundfor.engine.stored.snapshot import Snapshot, blank_head, changes_between, read_head, snapshot_of
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader, partitions_of
from boundfor.stream.kafka.clients import ClientPool
from boundfor.stream.kafka.membership import LEAVING_S, Occupant, holding_group, occupant_of
from boundfor.stream.kafka.reader import group_offsets, last_value, offsets_of, read_span
from boundfor.stream.kafka.topics import Route
from boundfor.stream.kafka.transactions import (
    STEP_TIMEOUT_S,
    WRITE_ERRORS,
    Writer,
    WriterPair,
    fencing_writers,
    raise_if_refused,
)
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.sharing import gather
from boundfor.stream.settings import Settings

log = logging.getLogger(__name__)

_RETRY_S = 1
_TRANSACTION_TIMEOUT_S = 600  # one holds a whole home's state
_SEND_BYTES = 4 << 20  # at a time, as each send has a time limit


async def upgrade(settings: Settings, migrations: Mapping[str, Migrations], progress: Callable[[], None]) -> None:
    """Returns once each named processor's state is current. Raises if it is not, and workers are using it."""
    app_id = settings.topics.app_id
    routes = [_RouteUpgrade(settings, settings.topics.route(name), each, progress) for name, each in migrations.items()]
    patience_s = settings.session_timeout_s + LEAVING_S
    refuse_at = time.monotonic() + patience_s
    while True:
        try:
            occupant = await occupant_of(settings.client, app_id)
            outdated = [route for route in routes if await route.is_needed()]
            if not outdated and occupant is not Occupant.UPGRADE:
                return
            progress()
            if occupant is not Occupant.WORKERS:
                refuse_at = time.monotonic() + patience_s
            elif time.monotonic() > refuse_at:
                raise BoundforError(
                    f"the state of app {app_id} must be migrated from an earlier release, and its group is still in "
                    f"use: stop all its workers first"
                )
            if occupant is Occupant.NOBODY:
                await _migrate(settings, outdated)
                continue
        except InconsistentGroupProtocolError:
            log.info("Another worker is migrating the state")
        except WRITE_ERRORS as error:
            raise_if_refused(error)
            log.warning("The stored state is looked at again after %r", error)
        await asyncio.sleep(_RETRY_S)


async def _migrate(settings: Settings, routes: Sequence["_RouteUpgrade"]) -> None:
    topic = routes[0].route.rekeyed
    async with holding_group(settings.client, settings.topics.app_id, topic, settings.session_timeout_s):
        for route in routes:
            await route.run()


class _Home(NamedTuple):
    """What a look at one home has found."""

    number: int
    head: Head  # a blank one if it has none
    has_head: bool
    is_outdated: bool
    unread: Unread
    unread_offsets: range  # of the internal topic


class _RouteUpgrade:
    """The upgrade of one processor's topics."""

    def __init__(self, settings: Settings, route: Route, migrations: Migrations, progress: Callable[[], None]) -> None:
        self.route = route
        self._settings = settings
        self._migrations = migrations
        self._progress = progress
        self._homes = 0  # how many there are, once a reader has found out

    async def is_needed(self) -> bool:
        async with self._reader() as reader:
            for number in range(self._homes):
                if (await self._look(reader, number)).is_outdated:
                    return True
        return False

    async def run(self) -> None:
        log.info("Migrating %s from an earlier release", self.route.changelog)
        for step in (self._send_strays_home, self._finish):
            await self._settle()
            for number in range(self._homes):
                async with self._fence(number) as writers, self._reader() as reader:
                    await step(writers.writer, reader, await self._look(reader, number))
        log.info("%s has been migrated", self.route.changelog)

    async def _settle(self) -> None:
        """Has Kafka end every home's last transaction, so that all that was committed can be read."""
        for number in range(self._homes):
            async with self._fence(number):
                self._progress()

    async def _send_strays_home(self, writer: Writer, reader: Reader, home: _Home) -> None:
        if home.has_head and self._migrations.has_strays(home.head):
            old = await self._read_snapshot(writer, reader, home)
            new, envelopes = await asyncio.to_thread(
                self._migrations.send_strays_home, old, home.number, lambda name: home_of(name.encode(), self._homes)
            )
            await self._commit(writer, home.number, old, new, envelopes)

    async def _finish(self, writer: Writer, reader: Reader, home: _Home) -> None:
        if not home.is_outdated:
            return
        old = await self._read_snapshot(writer, reader, home)
        new = await asyncio.to_thread(self._migrations.finish, old, home.unread)  # the group's heartbeats go on
        envelopes = {}
        if home.unread.has_leftovers:  # all that is unread is sent again, in its order, and the home skips to that
            new = replace(new, head=self._skip_unread(new.head, home))
            envelopes[home.number] = home.unread.envelopes
        await self._commit(writer, home.number, old, new, envelopes)

    async def _look(self, reader: Reader, number: int) -> _Home:
        value = await last_value(reader, TopicPartition(self.route.changelog, number), HEAD)
        is_old = False
        if value:
            formats_of(value).refuse_if_later(self._migrations.formats)
            is_old = formats_of(value) != self._migrations.formats
            head = read_head(value, number, self._homes)
        else:
            head = blank_head(self._homes, await self._group_cursors(reader, number))
        unread, offsets = await self._read_unread(reader, self._internal_cursor(head, number))
        return _Home(number, head, bool(value), is_old or unread.has_leftovers, unread, offsets)

    async def _group_cursors(self, reader: Reader, number: int) -> list[Cursor]:
        """Where a home without a changelog goes on reading, as in a recovery."""
        if not await offsets_of(reader, TopicPartition(self.route.rekeyed, number)):
            return []  # there is nothing to upgrade, and a new cluster cannot yet answer about groups
        offsets = await group_offsets(self._settings.client, self._settings.topics.app_id)
        return [
            Cursor(topic, partition, offset, topic_id="", waiting=[])
            for (topic, partition), offset in offsets.items()
            if topic in (self.route.input, self.route.rekeyed) and partition % self._homes == number
        ]

    def _internal_cursor(self, head: Head, number: int) -> Cursor:
        unstarted = Cursor(self.route.rekeyed, number, 0, topic_id="", waiting=[])
        return next((cursor for cursor in head.cursors if cursor.topic == self.route.rekeyed), unstarted)

    async def _read_unread(self, reader: Reader, cursor: Cursor) -> tuple[Unread, range]:
        partition = TopicPartition(cursor.topic, cursor.partition)
        kept = await offsets_of(reader, partition)
        if cursor.position > kept.stop:  # the topic has been made again
            cursor = replace(cursor, position=kept.start, waiting=[])
        offsets = range(max(kept.start, _first_due(cursor)), kept.stop)
        records = await read_span(reader, partition, offsets)
        return sort_unread((InternalRecord(each.offset, each.key, each.value) for each in records), cursor), offsets

    def _skip_unread(self, head: Head, home: _Home) -> Head:
        cursor = self._internal_cursor(head, home.number)
        counts = dict(head.counts)
        lost = home.unread_offsets.start - _first_due(cursor)
        if lost > 0:
            name = self.route.name.upper()
            log.error("%s LOST: Kafka deleted %d unread offsets of %s [%d]", name, lost, cursor.topic, home.number)
            counts["lost_offsets"] = counts.get("lost_offsets", 0) + lost
        skipped = replace(cursor, position=home.unread_offsets.stop, topic_id="", waiting=[])
        others = [other for other in head.cursors if other is not cursor]
        return replace(head, cursors=[*others, skipped], counts=counts)

    async def _read_snapshot(self, writer: Writer, reader: Reader, home: _Home) -> Snapshot:
        changelog = await self._read_compacted(writer, reader, self.route.changelog)
        shared = await self._read_compacted(writer, reader, self.route.shared) if self.route.shared else {}
        head = read_head(changelog[HEAD], home.number, self._homes) if HEAD in changelog else home.head
        if not changelog.keys() >= set(head.blocks.record_keys()):
            raise missing_blocks(self.route.changelog)
        return snapshot_of(head, changelog, shared)

    async def _read_compacted(self, writer: Writer, reader: Reader, topic: str) -> dict[bytes, bytes]:
        items: Items = {}
        async for records in writer.read_all(reader, topic, self._progress):
            gather(records, items)
        return {key: value for key, value in items.items() if value is not None}

    async def _commit(
        self,
        writer: Writer,
        number: int,
        old: Snapshot,
        new: Snapshot,
        envelopes: Mapping[int, Sequence[Envelope | Delivery]],
    ) -> None:
        changes = changes_between(old, new)
        writes: dict[TopicPartition, list[Output]] = {}
        for home, some in envelopes.items():
            writes[TopicPartition(self.route.rekeyed, home)] = [(None, envelope.encode()) for envelope in some]
        if self.route.shared:
            writes[TopicPartition(self.route.shared, number)] = [*changes.shared]
        writes[TopicPartition(self.route.changelog, number)] = [*changes.changelog]
        for partition, records in writes.items():
            for portion in _portions(records):
                await writer.send({partition: portion})
                self._progress()
        position = self._internal_cursor(new.head, number).position
        await writer.commit([], {(self.route.rekeyed, number): position})

    def _fence(self, number: int) -> AbstractAsyncContextManager[WriterPair]:
        clients = ClientPool(self._settings.client, self._settings.topics.app_id)
        return fencing_writers(clients, self.route, number, lambda: None, _TRANSACTION_TIMEOUT_S)

    @asynccontextmanager
    async def _reader(self) -> AsyncIterator[Reader]:
        reader = Reader(self._settings.client, fetch_max_wait_ms=10, max_partition_fetch_bytes=8 << 20)
        try:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                await reader.start()
                self._homes = len(await partitions_of(reader, self.route.changelog))
            if not self._homes:  # not every broker hears of a new topic at once
                raise KafkaError(f"there is no topic {self.route.changelog}")
            yield reader
        finally:
            await reader.stop()


def _first_due(cursor: Cursor) -> int:
    """The offset of the first envelope with a record that has yet to reach the state."""
    return min((start >> PLACE_BITS for start, _ in cursor.waiting), default=cursor.position)


def _portions(records: list[Output]) -> Iterator[list[Output]]:
    portion: list[Output] = []
    size = 0
    for key, value in records:
        portion.append((key, value))
        size += len(key or b"") + len(value or b"")
        if size >= _SEND_BYTES:
            yield portion
            portion = []
            size = 0
    yield portion
