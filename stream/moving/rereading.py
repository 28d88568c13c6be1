"""Sends records that were rejected for their schema to their homes, to be read again, once each.

They go through the app's internal topic, like records that one home passes on to another. So they keep their place and
their time, and the other consumers of the pings do not get them twice. Their envelopes are also the only note of what
has been sent: each is dated by the latest reject that it answers.
"""

import asyncio
import heapq
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from boundfor.engine.rejects import excerpt_of
from boundfor.engine.state import Record
from boundfor.engine.stored.envelopes_1 import FORMAT, Envelope, open_envelope
from boundfor.messages import Reject
from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.stream.kafka.aiokafka_hooks import Reader, discard
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.reader import offsets_of, polls_of
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.kafka.transactions import STEP_TIMEOUT_S
from boundfor.stream.moving.reading import existing_topics, reading
from boundfor.stream.runtime.homing import Forwarder, home_of
from boundfor.stream.runtime.watermarks import Watermarks
from boundfor.tracks.erasure import read_erasure
from boundfor.tracks.wire import SCHEMA_REASONS, Wire

if TYPE_CHECKING:
    from boundfor.stream.registry.schemas import Schemas

_SENDER = -1  # in place of a home
_TRANSACTION_RECORDS = 2000  # few, as an open transaction holds up a home's reading
_ABANDONED_S = 60  # within this time Kafka ends a transaction that a stopped worker has left open
_LOOK_AGAIN_S = 0.2


class _Place(NamedTuple):
    partition: int
    offset: int


class _Rejected(NamedTuple):
    """The latest reject of a record."""

    record_ms: int
    excerpt: str


class _Readable(NamedTuple):
    record: Record
    vehicle_id: str


@dataclass
class Tally:
    """What became of the records that were still to be read again."""

    sent: int = 0
    erased: int = 0
    gone: int = 0  # from Kafka
    unread: Counter[str] = field(default_factory=Counter)  # by reason. A later run tries them again


class _Search:
    """Reads the pings from the first wanted record of each partition, to find those and the erasures after them."""

    def __init__(self, reader: Reader, topic: str, partitions: int, wanted: Mapping[_Place, _Rejected]) -> None:
        self._reader = reader
        self._topic = topic
        self._wanted = wanted
        self._positions: dict[int, int] = {}
        for place in sorted(wanted):
            if place.partition < partitions:
                self._positions.setdefault(place.partition, place.offset)
        self._erased_at: dict[tuple[int, str], int] = {}  # by partition and vehicle: the offset of the last erasure
        self.found: defaultdict[int, list[Record]] = defaultdict(list)  # by partition

    async def read_on(self) -> None:
        """Reads to the present end of each partition."""
        for number, position in self._positions.items():
            partition = TopicPartition(self._topic, number)
            kept = await offsets_of(self._reader, partition)
            async for records in polls_of(self._reader, partition, range(max(position, kept.start), kept.stop)):
                for record in records:
                    self._note(record)
            self._positions[number] = max(position, kept.stop)

    def is_erased(self, each: _Readable) -> bool:
        """Whether its vehicle has been erased since. An erasure is sent to every partition."""
        return self._erased_at.get((each.record.partition, each.vehicle_id), -1) > each.record.offset

    def _note(self, record: Record) -> None:
        rejected = self._wanted.get(_Place(record.partition, record.offset))
        if rejected and rejected.excerpt == excerpt_of(record.value):  # else the topic has been made again
            self.found[record.partition].append(record)
            return
        vehicle_id = read_erasure(record.value)
        if vehicle_id:
            self._erased_at[record.partition, vehicle_id] = record.offset


async def reread_rejects(client: Client, topics: Topics, wire: Wire, schemas: "Schemas") -> Tally:
    """Sends each record that was rejected for its schema, can now be read, and has not been sent since."""
    route = topics.route()
    async with reading(client) as reader:
        existing = await existing_topics(client, [route.input, route.rekeyed, topics.rejects])
        for name in (route.input, route.rekeyed, topics.rejects):
            if name not in existing:
                raise BoundforError(f"there is no topic {name}: give the --app-id and the topics of the workers")
        homes = existing[route.rekeyed].partitions
        async with _fencing_producer(client, f"{topics.app_id}-reread") as producer:
            # 1. Find the rejects that no earlier run has answered.
            answered_ms = await _read_answered(reader, producer, route.rekeyed, homes, route.input)
            rejected = await _read_rejects(reader, topics.rejects, existing[topics.rejects].partitions, route.input)
            wanted = {place: each for place, each in rejected.items() if each.record_ms > answered_ms.get(place, -1)}
            latest_ms = max((each.record_ms for each in wanted.values()), default=0)

            # 2. Find their records, and whose they are.
            search = _Search(reader, route.input, existing[route.input].partitions, wanted)
            await search.read_on()
            records = list(heapq.merge(*search.found.values(), key=lambda record: record.timestamp))
            tally = Tally(gone=len(wanted) - len(records))
            readable = await _identify(records, wire, schemas, tally)

            # 3. Send them in order, but none of a vehicle that has been erased since.
            for start in range(0, len(readable), _TRANSACTION_RECORDS):
                await search.read_on()
                some = readable[start : start + _TRANSACTION_RECORDS]
                allowed = [each for each in some if not search.is_erased(each)]
                await _send(producer, route.rekeyed, _envelopes_of(allowed, homes, latest_ms))
                tally.sent += len(allowed)
                tally.erased += len(some) - len(allowed)
    return tally


@asynccontextmanager
async def _fencing_producer(client: Client, transactional_id: str) -> AsyncIterator[AIOKafkaProducer]:
    """A producer whose start stops any other run, and undoes what that had not committed."""
    producer = AIOKafkaProducer(**client, transactional_id=transactional_id)
    try:
        await asyncio.wait_for(producer.start(), STEP_TIMEOUT_S)
        yield producer
    finally:
        await discard(producer)


async def _read_answered(
    reader: Reader, producer: AIOKafkaProducer, topic: str, homes: int, pings_topic: str
) -> dict[_Place, int]:
    """For each record that an earlier run has sent, the time of the latest reject that it answered."""
    empty = Envelope(FORMAT, _SENDER, sent_ms=0, needed_ms=0, parcels=[], watermarks=None).encode()
    # Reading up to a mark of our own proves that no open transaction hides an earlier run's envelopes.
    marks = await _send(producer, topic, {home: [empty] for home in range(homes)})
    answered_ms: dict[_Place, int] = {}
    for home, mark in marks.items():
        partition = TopicPartition(topic, home)
        async for records in polls_of(reader, partition, await _offsets_past(reader, partition, mark)):
            for record in records:
                envelope = open_envelope(record.key, record.value)
                if envelope and envelope.sender == _SENDER:
                    answered_ms |= dict.fromkeys(_places_in(envelope, pings_topic), envelope.sent_ms)
    return answered_ms


async def _offsets_past(reader: Reader, partition: TopicPartition, offset: int) -> range:
    """A partition's offsets, once every transaction that began before this offset has ended."""
    async with asyncio.timeout(_ABANDONED_S):
        while True:
            kept = await offsets_of(reader, partition)
            if kept.stop > offset:
                return kept
            await asyncio.sleep(_LOOK_AGAIN_S)


def _places_in(envelope: Envelope, topic: str) -> list[_Place]:
    parcels = [parcel for parcel in envelope.parcels if parcel.topic == topic]
    return [_Place(parcel.source, passed.offset) for parcel in parcels for passed in parcel.records]


async def _read_rejects(reader: Reader, topic: str, partitions: int, pings_topic: str) -> dict[_Place, _Rejected]:
    """The pings that were rejected for their schema."""
    rejected: dict[_Place, _Rejected] = {}
    for number in range(partitions):
        partition = TopicPartition(topic, number)
        async for records in polls_of(reader, partition, await offsets_of(reader, partition)):
            for record in records:
                reject = _reject_in(record)
                if reject and reject.topic == pings_topic and reject.reason in SCHEMA_REASONS:
                    place = _Place(reject.partition, reject.offset)
                    this = _Rejected(record.timestamp, reject.value)
                    rejected[place] = max(this, rejected.get(place, this))
    return rejected


def _reject_in(record: Record) -> Reject | None:
    try:
        return msgspec.json.decode(record.value or b"", type=Reject)
    except ValueError:
        return None


async def _identify(records: Iterable[Record], wire: Wire, schemas: "Schemas", tally: Tally) -> list[_Readable]:
    """The records that are now pings. The others are counted."""
    readable = []
    for record in records:
        await schemas.require(record.value)
        try:
            ping = wire.decode(record.value, record.key)
        except UnusableError as error:
            tally.unread[error.reason] += 1
        else:
            readable.append(_Readable(record, ping.vehicle_id))
    return readable


def _envelopes_of(readable: Iterable[_Readable], homes: int, answered_ms: int) -> dict[int, list[bytes | None]]:
    """The envelopes for each home."""
    groups: defaultdict[tuple[int, int], list[Record]] = defaultdict(list)  # by home and source
    for record, vehicle_id in readable:
        groups[home_of(vehicle_id.encode(), homes), record.partition].append(record)
    forwarder = Forwarder(_SENDER, Watermarks(_SENDER, homes=0, sources=[]))  # it has none to tell
    for (home, _), records in groups.items():
        forwarder.add(home, records, time.time_ns() // 1_000_000, live=False)
    outputs = forwarder.take(answered_ms, sites=0, heartbeat=False)
    return {home: [value for _, value in envelopes] for home, envelopes in outputs.items()}


async def _send(producer: AIOKafkaProducer, topic: str, values: Mapping[int, Sequence[bytes | None]]) -> dict[int, int]:
    """Commits the values of each partition together. Returns the offset of the last in each."""
    offsets = {}
    async with asyncio.timeout(STEP_TIMEOUT_S):
        await producer.begin_transaction()
        for number, some in values.items():
            for value in some:
                sent = await producer.send_and_wait(topic, value, partition=number)
                offsets[number] = sent.offset
        await producer.commit_transaction()
    return offsets
