"""Finds the erasures that a copy of memory has missed, so that moving it brings no vehicle back."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from boundfor.engine.stored.head import Cursor
from boundfor.stream.kafka.aiokafka_hooks import Reader
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.reader import offsets_of, polls_of
from boundfor.stream.moving.reading import existing_topics
from boundfor.tracks.erasure import read_erasure


@dataclass
class Erasures:
    """What a search of some topics of pings has found."""

    vehicles: set[str] = field(default_factory=set)
    cursors: list[Cursor] = field(default_factory=list)  # where it ended
    is_complete: bool = True  # whether Kafka still had all the records after the cursors that it began at


async def find_erasures(
    client: Client, reader: Reader, topics: Collection[str], cursors: Iterable[Cursor], since_ms: int
) -> Erasures:
    """Searches each partition of the topics from its cursor or, if it has none, from a record time."""
    by_partition = {(cursor.topic, cursor.partition): cursor for cursor in cursors}
    found = Erasures()
    for topic, facts in (await existing_topics(client, topics)).items():
        for number in range(facts.partitions):
            partition = TopicPartition(topic, number)
            kept = await offsets_of(reader, partition)
            cursor = by_partition.get(partition)
            if cursor and cursor.topic_id in ("", facts.id):
                start = min((first for first, _ in cursor.waiting), default=cursor.position)
            else:
                first_since = (await reader.offsets_for_times({partition: since_ms}))[partition]
                start = first_since.offset if first_since else kept.stop
            if start < kept.start:
                found.is_complete = False
            async for records in polls_of(reader, partition, range(max(start, kept.start), kept.stop)):
                found.vehicles.update(filter(None, (read_erasure(record.value) for record in records)))
            found.cursors.append(Cursor(topic, number, kept.stop, facts.id, waiting=[]))
    return found
