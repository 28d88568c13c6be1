"""`boundfor erase`"""

import asyncio
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.engine.state import Output
from boundfor.messages.errors import BoundforError
from boundfor.replay.producer import PATIENCE_S
from boundfor.stream.kafka.connection import Client, connected
from boundfor.stream.kafka.provisioning import COMPACTION_LAG_MS, topic_setting
from boundfor.stream.kafka.topics import Route, Topics
from boundfor.tracks.erasure import encode_erasure
from boundfor.tracks.values import MAX_ID_LENGTH

_INPUTS = {"riders": "taps", "vehicles": "pings"}
_UNCHANGED = "Models that were trained on their data, and your consumers' copies, are not changed."
_DAY_MS = 86_400_000
_IN_CHANGELOG = {"pings": "about 80 minutes", "taps": "about three hours"}  # two rounds, and then compaction


def erase(
    *ids: str,
    only: Literal["vehicles", "riders"] | None = None,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Have the workers forget all that these vehicles or riders have sent so far. This cannot be undone.

    Parameters
    ----------
    ids
        Exactly as in the pings or taps.
    only
        For an id that is both a vehicle's and a rider's. By default, both are erased.
    """
    if not ids or not all(0 < len(name) <= MAX_ID_LENGTH for name in ids):
        raise BoundforError(f"give the id of each vehicle or rider to erase, of 1 to {MAX_ID_LENGTH} characters")
    # Bytes that are not text get the spelling that a worker gives them.
    names = {name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in ids}
    print(asyncio.run(_erase(kafka.client(), topics.topics(), names, only)), file=sys.stderr)


async def _erase(client: Client, topics: Topics, ids: set[str], only: str | None) -> str:
    """Asks for the erasures, and returns what to tell the user."""
    routes = {who: topics.route(name) for who, name in _INPUTS.items() if only in (None, who)}
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        existing = set(await admin.list_topics())
        found = {who: route for who, route in routes.items() if route.input in existing}
        if not found:
            names = " and no ".join(f"{route.input} (--{route.name}-topic)" for route in routes.values())
            raise BoundforError(f"there is no topic {names}, so nothing was erased")
        lines = []
        for who, route in found.items():
            await _send(client, route.input, [_erasure(name, who) for name in ids])
            retention_ms = await _settings(admin, _expiring(route, topics), existing, "retention.ms")
            lag_ms = await _settings(admin, [route.changelog, route.shared], existing, "max.compaction.lag.ms")
            remains = _remains(route, retention_ms, lag_ms)
            lines.append(f"asked on {route.input} for {len(ids):,} to be erased, as {who}. {remains}")
    return "\n".join([*lines, _UNCHANGED])


def _erasure(name: str, who: str) -> Output:
    """The record that erases a vehicle, or the tombstone that erases a rider."""
    return name.encode(), encode_erasure(name) if who == "vehicles" else None


def _expiring(route: Route, topics: Topics) -> list[str]:
    """The topics that hold a vehicle's or a rider's records until their retention ends."""
    return sorted(set(route.names()) - {route.changelog, topics.memory, topics.status, topics.inbound})


async def _settings(
    admin: AIOKafkaAdminClient, names: Iterable[str | None], existing: set[str], setting: str
) -> dict[str, str | None]:
    """One setting of each of these topics that exists."""
    return {name: await topic_setting(admin, name, setting) for name in names if name and name in existing}


async def _send(client: Client, topic: str, records: Sequence[Output]) -> None:
    """Sends the records to every partition with one time, so that each parts what came before from what follows."""
    now_ms = time.time_ns() // 1_000_000
    try:
        async with asyncio.timeout(PATIENCE_S), connected(AIOKafkaProducer(**client, acks="all"), client) as producer:
            partitions = await producer.partitions_for(topic)
            sent = [
                await producer.send(topic, value, key, partition, timestamp_ms=now_ms)
                for key, value in records
                for partition in partitions
            ]
            await asyncio.gather(*sent)
    except (KafkaError, TimeoutError) as error:
        raise BoundforError(f"Kafka did not confirm the erasure ({error!r}): repeat the command") from error


def _remains(route: Route, retention_ms: Mapping[str, str | None], lag_ms: Mapping[str, str | None]) -> str:
    """Tells how long each topic goes on holding what was erased."""

    def compacted(name: str, usual: str) -> str:
        is_set = int(lag_ms.get(name) or 0) <= COMPACTION_LAG_MS
        return f"  {name}: {usual if is_set else 'until the cluster compacts it, as max.compaction.lag.ms is not set'}"

    lines = [f"  {name}: {_period(ms)}" for name, ms in retention_ms.items()]
    lines.append(f"{compacted(route.changelog, _IN_CHANGELOG[route.name])}, while a worker runs")
    has_shared = route.shared in lag_ms
    if has_shared:
        lines.append(f"{compacted(str(route.shared), 'about 70 minutes')}, marked as deleted so that no worker uses it")
    forgets = "them, and every worker their remembered trips," if has_shared else "them"
    return "\n".join([f"A worker forgets {forgets} as it reads that. What Kafka already holds remains in:", *lines])


def _period(retention_ms: str | None) -> str:
    if retention_ms is None:
        return "for as long as its retention.ms says, which this user may not read"
    if int(retention_ms) < 0:
        return "for ever, as its retention.ms is -1"
    return f"{int(retention_ms) / _DAY_MS:.3g} days from when it was written, and then until its segment is deleted"
