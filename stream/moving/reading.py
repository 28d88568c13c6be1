"""Reads an app's topics from outside, without fencing its workers or joining their group."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.errors import KafkaError

from boundfor.engine.state import Items
from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.aiokafka_hooks import Reader
from boundfor.stream.kafka.catalog import Catalog, TopicFacts
from boundfor.stream.kafka.connection import Client, connected
from boundfor.stream.kafka.reader import offsets_of, polls_of
from boundfor.stream.kafka.transactions import STEP_TIMEOUT_S
from boundfor.stream.runtime.sharing import gather

_QUICK_PASS_S = 2


@asynccontextmanager
async def reading(client: Client) -> AsyncIterator[Reader]:
    """A reader. Whatever goes wrong with Kafka meanwhile is told in one line."""
    reader = Reader(client, fetch_max_wait_ms=10, max_partition_fetch_bytes=8 << 20)
    try:
        async with connected(reader, client):
            yield reader
    except (KafkaError, TimeoutError) as error:
        cure = "see the ACLs in the docs" if "Authorization" in type(error).__name__ else "repeat the command"
        raise BoundforError(f"Kafka refused a request, or did not answer it ({error!r}): {cure}") from error


@asynccontextmanager
async def requesting(client: Client) -> AsyncIterator[AIOKafkaClient]:
    """A client for the requests that aiokafka has no method for."""
    kafka = AIOKafkaClient(**client)
    try:
        async with asyncio.timeout(STEP_TIMEOUT_S):
            await kafka.bootstrap()
            yield kafka
    finally:
        await kafka.close()


async def existing_topics(client: Client, names: Iterable[str]) -> dict[str, TopicFacts]:
    async with requesting(client) as kafka:
        return await Catalog(names).look(kafka)


async def read_compacted(
    reader: Reader, partition: TopicPartition, prefixes: tuple[bytes, ...] = (b"",)
) -> dict[bytes, bytes]:
    """The values of the keys that have one of these prefixes, as of one commit.

    While it reads, Kafka may compact a record away in favour of one past the end that it is reading to. So it goes on
    to read what has been written meanwhile, until that takes only a moment.
    """
    items: Items = {}
    position = 0
    is_first_pass = True
    while True:
        began = time.monotonic()
        kept = await offsets_of(reader, partition)
        async for records in polls_of(reader, partition, range(max(position, kept.start), kept.stop)):
            gather((record for record in records if record.key and record.key.startswith(prefixes)), items)
        if not is_first_pass and time.monotonic() - began < _QUICK_PASS_S:
            return {key: value for key, value in items.items() if value is not None}
        position = kept.stop
        is_first_pass = False
