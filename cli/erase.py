"""`boundfor erase`"""

import asyncio
import sys
import time
from collections.abc import Mapping, Sequence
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
    names = {name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in ids}
    print(asyncio.run(_erase(kafka.client(), topics.topics(), names, only)), file=sys.stderr)


async def _erase(client: Client, topics: Topics, ids: set[str], only: str | None) -> str:
    routes = {who: topics.route(name) for who, name in _INPUTS.items() if only in (None, who)}
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        existing = await admin.list_topics()
        if not (found := {who: route for who, route in routes.items() if route.input in existing}):
            names = " and no ".join(f"{route.input} (--{route.name}-topic)" for route in routes.values())
            raise BoundforError(f"there is no topic {names}, so nothing was erased")
        lines = []
        for who, route in found.items():
            records = [(name.encode(), encode_erasure(name) if who == "vehicles" else None) for name in ids]
            await _send(client, route.input, records)
            holders = {*route.names()} - {route.changelog, topics.memory, topics.status, topics.inbound}
            kept = {name: await topic_setting(admin, name, "retention.ms") for name in sorted(holders & {*existing})}
            compacted = [name for name in (route.changelog, route.shared) if name and name in existing]
            lags = {name: await topic_setting(admin, name, "max.compaction.lag.ms") for name in compacted}
            remains = _remains(route, kept, lags)
            lines.append(f"asked on {route.input} for {len(ids):,} to be erased, as {who}. {remains}")
    return "\n".join([*lines, _UNCHANGED])


async def _send(client: Client, topic: str, records: Sequence[Output]) -> None:
    """To every partition and with one time, so that each parts what came before from what comes after."""
    now_ms = time.time_ns() // 1_000_000
    try:
        async with asyncio.timeout(PATIENCE_S), connected(AIOKafkaProducer(**client, acks="all"), client) as producer:
            numbers = await producer.partitions_for(topic)
            sent = [await producer.send(topic, value, key, n, now_ms) for key, value in records for n in numbers]
            await asyncio.gather(*sent)
    except (KafkaError, TimeoutError) as error:
        raise BoundforError(f"Kafka did not confirm the erasure ({error!r}): repeat the command") from error


def _remains(route: Route, retention_ms: Mapping[str, str | None], lag_ms: Mapping[str, str | None]) -> str:
    def compacted(name: str, usual: str) -> str:
        is_set = int(lag_ms.get(name) or 0) <= COMPACTION_LAG_MS
        return f"  {name}: {usual if is_set else 'until the cluster compacts it, as max.compaction.lag.ms is not set'}"

    lines = [f"  {name}: {_period(ms)}" for name, ms in retention_ms.items()]
    lines.append(f"{compacted(route.changelog, _IN_CHANGELOG[route.name])}, while a worker runs")
    if has_shared := route.shared in lag_ms:
        lines.append(f"{compacted(str(route.shared), 'about 70 minutes')}, marked as deleted so that no worker uses it")
    forgets = "them, and every worker their remembered trips," if has_shared else "them"
    return "\n".join([f"A worker forgets {forgets} as it reads that. What Kafka already holds remains in:", *lines])


def _period(retention_ms: str | None) -> str:
    if retention_ms is None:
        return "for as long as its retention.ms says, which this user may not read"
    if int(retention_ms) < 0:
        return "for ever, as its retention.ms is -1"
    return f"{int(retention_ms) / 86_400_000:.3g} days from when it was written, and then until its segment is deleted"
