"""Sends a replay to Kafka: keyed by vehicle or rider, idempotently, and with every delivery awaited."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.partitioner import DefaultPartitioner

from boundfor.messages.errors import BoundforError
from boundfor.replay.pacing import BATCH_PINGS, Due, Event
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.transit.tap import Tap, encode_tap

BATCH_BYTES = 512 * 1024
PATIENCE_S = 30  # an idempotent producer retries for ever, so the deadline is ours


def new_run() -> str:
    return secrets.token_hex(6)


async def produce(
    batches: Iterable[Due[Event]],
    client: dict[str, Any],
    topic: str,
    *,
    run: str,
    trip_when: str | None = None,
    delivered: Callable[[int], None] = lambda pings: None,
    patience_s: float = PATIENCE_S,
) -> int:
    """Sends each batch when it is due, in seconds from now, and returns how many pings the broker confirmed."""
    loop = asyncio.get_running_loop()
    producer = AIOKafkaProducer(**client, enable_idempotence=True, max_batch_size=BATCH_BYTES, linger_ms=0)
    confirmed = 0
    try:
        async with asyncio.timeout(patience_s):
            await producer.start()
            encode = _encoder(sorted(await producer.partitions_for(topic)), run, trip_when)
        started = loop.time()
        for due_s, pings in _catching_up(batches, lambda: loop.time() - started):
            records = encode(pings)
            await asyncio.sleep(started + due_s - loop.time())
            async with asyncio.timeout(patience_s):
                await asyncio.gather(*await _hand_over(producer, topic, records))
            confirmed += len(pings)
            delivered(confirmed)
    except (KafkaError, TimeoutError) as error:
        cause = f"no answer for {patience_s:g} s" if isinstance(error, TimeoutError) else error
        raise BoundforError(f"Kafka stopped taking pings on {topic} after {confirmed:,}: {cause}") from error
    finally:
        await _stop(producer)
    return confirmed


def _catching_up(batches: Iterable[Due[Event]], elapsed_s: Callable[[], float]) -> Iterator[Due[Event]]:
    """Joins batches that are overdue, so that a distant broker's round trip does not set the pace."""
    held_s = 0.0
    held = list[Event]()
    for due_s, pings in batches:
        if held and (due_s > elapsed_s() or len(held) >= BATCH_PINGS):
            yield held_s, held
            held = []
        held_s = due_s
        held += pings
    if held:
        yield held_s, held


Records = dict[int, list[tuple[bytes, bytes]]]  # keys and values by partition


def _encoder(partitions: list[int], run: str, trip_when: str | None) -> Callable[[Sequence[Ping | Tap]], Records]:
    partitioner = DefaultPartitioner()

    @lru_cache(maxsize=1 << 20)
    def route(name: str) -> tuple[bytes, int]:
        key = name.encode()
        return key, partitioner(key, partitions, partitions)

    def encode(pings: Sequence[Ping | Tap]) -> Records:
        records: Records = defaultdict(list)
        for ping in pings:
            key, partition = route(ping[0])
            if isinstance(ping, Tap):
                records[partition].append((key, encode_tap(ping._replace(run=run))))
                continue
            own_run = run if ping[7] is None else f"{run}-{ping[7]}"  # a dump of a topic can hold several runs
            sent = tuple.__new__(Ping, (*ping[:7], own_run, *ping[8:]))
            records[partition].append((key, encode_ping(sent, trip_when)))
        return records

    return encode


async def _hand_over(producer: AIOKafkaProducer, topic: str, records: Records) -> list[Awaitable[object]]:
    """Whole batches: `send` costs several times as much for each record."""
    deliveries = []
    for partition, pairs in records.items():
        batch = producer.create_batch()
        for key, value in pairs:
            if batch.append(key=key, value=value, timestamp=None) is None:
                deliveries.append(await producer.send_batch(batch, topic, partition=partition))
                batch = producer.create_batch()
                batch.append(key=key, value=value, timestamp=None)
        deliveries.append(await producer.send_batch(batch, topic, partition=partition))
    return deliveries


async def _stop(producer: AIOKafkaProducer) -> None:
    """`stop` waits for unsent batches, which with the broker gone is for ever."""
    with suppress(TimeoutError, KafkaError):
        async with asyncio.timeout(2):
            await producer.stop()
    await producer.client.close()
