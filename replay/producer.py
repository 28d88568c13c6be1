"""Sends a replay to Kafka: keyed by vehicle or rider, idempotently, and with every delivery awaited."""

import asyncio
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
STOP_PATIENCE_S = 2

_RUN = Ping._fields.index("run")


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

    def encode(events: Sequence[Ping | Tap]) -> Records:
        records: Records = defaultdict(list)
        for event in events:
            if isinstance(event, Tap):
                key, partition = route(event.rider_id)
                value = encode_tap(event._replace(run=run))
            else:
                key, partition = route(event.vehicle_id)
                value = encode_ping(_in_run(event, run), trip_when)
            records[partition].append((key, value))
        return records

    return encode


def _in_run(ping: Ping, run: str) -> Ping:
    """The ping under this run. One that it already has stays apart, as a dump of a topic can hold several."""
    fields = list(ping)
    fields[_RUN] = run if ping.run is None else f"{run}-{ping.run}"
    return tuple.__new__(Ping, fields)  # much quicker than `_replace`


async def _hand_over(producer: AIOKafkaProducer, topic: str, records: Records) -> list[Awaitable[object]]:
    """Gives the producer whole batches, as `send` costs several times as much. Returns the deliveries to await."""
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
    """Stops it within a deadline: `stop` waits for unsent batches, which with the broker gone is for ever."""
    with suppress(TimeoutError, KafkaError):
        async with asyncio.timeout(STOP_PATIENCE_S):
            await producer.stop()
    await producer.client.close()
