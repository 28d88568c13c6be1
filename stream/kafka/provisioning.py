"""Creating the topics that are missing, and checking those that are not."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)

from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.connection import CONNECT_TIMEOUT_S, Client, connected
from boundfor.stream.kafka.topics import Route, Topics

log = logging.getLogger(__name__)

_DAY_MS = 86_400_000
_REPLICAS = 3
COMPACTION_LAG_MS = 3_600_000
_CHANGELOG = {
    "cleanup.policy": "compact",
    # Compaction skips the open segment, so short ones keep recovery quick and remove finished trips soon.
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "max.compaction.lag.ms": str(COMPACTION_LAG_MS),
    "delete.retention.ms": "3600000",
}
_SHARED = _CHANGELOG | {"segment.bytes": str(8 << 20)}
_REFUSALS = (InvalidConfigurationError.errno, InvalidRequestError.errno, PolicyViolationError.errno)
_OPTIONAL = {  # settings that a managed cluster may refuse, and what follows from going without each
    "segment.ms": "old positions stay until the cluster closes their segment, which by Kafka's default takes a week",
    "segment.bytes": "a worker may take longer to recover",
    "max.compaction.lag.ms": "deleted and erased trips stay until the cluster compacts it, with no time limit",
    "delete.retention.ms": "the keys of deleted records stay for as long as the cluster chooses",
    "min.insync.replicas": "the cluster chooses how many copies a write needs",
}


async def has_topic(client: Client, name: str) -> bool:
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        return name in await admin.list_topics()


async def ensure_pings_topic(client: Client, topics: Topics, processor: str = "pings") -> None:
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        name = topics.route(processor).input
        kept = _kept(topics.retention_days)
        await _ensure(admin, topics, name, topics.partitions, kept, len(client["bootstrap_servers"]))


async def ensure_topics(client: Client, topics: Topics, processors: Sequence[str] = ("pings",)) -> None:
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        for processor in processors:
            await _ensure_route(admin, topics, topics.route(processor), len(client["bootstrap_servers"]))


async def _ensure_route(admin: Any, topics: Topics, route: Route, brokers: int) -> None:
    """Only an app's first start creates its input. If that is missing later, someone is making it again."""
    kept = _kept(topics.retention_days)
    reports = (topics.status, topics.inbound)
    existing = await admin.list_topics()
    internal = [name for name in (route.changelog, route.rekeyed) if name in existing]
    if internal == [route.rekeyed]:
        await _check_offsets_remain(admin, topics.app_id, route)
    homes = 0
    if len(internal) < 2:
        homes = await _ensure(admin, topics, route.input, topics.partitions, kept, brokers)
    homes = await _width(admin, internal[0]) if internal else homes
    wanted = {route.changelog: _CHANGELOG, route.rekeyed: kept} | ({route.shared: _SHARED} if route.shared else {})
    for name in route.outputs.values():
        wanted[name] = _kept(min(1, topics.retention_days)) if name in reports else kept
    widths = {name: await _ensure(admin, topics, name, homes, config, brokers) for name, config in wanted.items()}
    if widths[route.rekeyed] != widths[route.changelog]:
        raise BoundforError(
            f"{route.changelog} has {widths[route.changelog]} partitions but {route.rekeyed} has "
            f"{widths[route.rekeyed]}, and they must match: start with a new --app-id and --from latest, which drops "
            f"the state; or, if no worker has run yet, create them again"
        )
    if route.shared and widths[route.shared] != homes:
        raise BoundforError(
            f"{route.shared} has {widths[route.shared]} partitions, and needs {homes} like {route.changelog}: stop the "
            f"workers and delete it. Each vehicle keeps its own memory, and the fleet's fills again"
        )
    for name, config in wanted.items():
        if name not in reports:
            await _check_policy(admin, name, config["cleanup.policy"])


async def _check_offsets_remain(admin: Any, app_id: str, route: Route) -> None:
    offsets = await admin.list_consumer_group_offsets(app_id)
    if not any(place.topic == route.rekeyed and found.offset >= 0 for place, found in offsets.items()):
        raise BoundforError(
            f"{route.changelog} and the offsets of group {app_id} are both gone, so nothing says what has been "
            f"answered. Delete {route.rekeyed} too, then start with --from latest to skip what {route.input} holds, "
            f"or without it to answer all of that again"
        )


def _kept(days: float) -> dict[str, str]:
    # Kafka deletes whole segments only, so they must close well within the retention time.
    retention_ms = round(days * _DAY_MS)
    segment_ms = max(60_000, min(_DAY_MS, retention_ms // 4))
    return {"cleanup.policy": "delete", "retention.ms": str(retention_ms), "segment.ms": str(segment_ms)}


async def _ensure(admin: Any, topics: Topics, name: str, partitions: int, config: dict[str, str], brokers: int) -> int:
    """Returns its number of partitions. `brokers` is how many the user has named."""
    if name in await admin.list_topics():  # asking for a missing topic by name could create it, wrongly set up
        return await _width(admin, name)
    # Kafka counts a broker that is down, and only says so by accepting a topic that needs it.
    for replicas in [topics.replication] if topics.replication else range(_REPLICAS, 0, -1):
        config = config | {"min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1)}
        code, message, config_used = await _create(admin, name, partitions, replicas, config)
        if code != InvalidReplicationFactorError.errno:
            break
    if code not in (0, TopicAlreadyExistsError.errno):
        settings = " ".join(f"--config {setting}={value}" for setting, value in config_used.items())
        cure = "change --retention-days, --partitions or --replication to suit the cluster, or " * (code in _REFUSALS)
        raise BoundforError(
            f"cannot create topic {name} ({message or for_code(code).__name__}); {cure}have it created with: "
            f"kafka-topics.sh --create --topic {name} --partitions {partitions} {settings}"
        )
    if not code and (refused := [f"{each}, so {_OPTIONAL[each]}" for each in config if each not in config_used]):
        log.warning("The cluster refused settings of topic %s: %s", name, "; ".join(refused))
    if not code and not topics.replication and replicas < _REPLICAS and max(replicas, brokers) > 1:
        log.warning("Topic %s has only %d of %d copies, as Kafka knows of no more brokers", name, replicas, _REPLICAS)
    return await _width(admin, name)


async def _create(
    admin: Any, name: str, partitions: int, replicas: int, config: dict[str, str]
) -> tuple[int, str | None, dict[str, str]]:
    """With as many of the optional settings as the cluster takes. Returns its answer, and the settings last tried."""

    async def ask(settings: dict[str, str], validate_only: bool = False) -> tuple[int, str | None, dict[str, str]]:
        topic = NewTopic(name, partitions, replicas, topic_configs=settings)
        _, code, message = (await admin.create_topics([topic], validate_only=validate_only)).topic_errors[0]
        return code, message, settings

    if (answer := await ask(config))[0] not in _REFUSALS:
        return answer
    taken = essential = {setting: value for setting, value in config.items() if setting not in _OPTIONAL}
    for setting in (setting for setting in config if setting in _OPTIONAL):
        if (await ask(more := taken | {setting: config[setting]}, validate_only=True))[0] not in _REFUSALS:
            taken = more
    answer = await ask(taken)
    return await ask(essential) if answer[0] in _REFUSALS else answer  # not every cluster applies its rules to a trial


async def _width(admin: Any, name: str) -> int:
    for _ in range(CONNECT_TIMEOUT_S * 10):
        if name in await admin.list_topics():
            found = (await admin.describe_topics([name]))[0]["partitions"]
            if found:
                return len(found)
        await asyncio.sleep(0.1)
    raise BoundforError(f"cannot see topic {name}: allow this user to describe it")


async def topic_setting(admin: Any, name: str, setting: str) -> str | None:
    """None if this user may not read it."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name, {setting: ""})])
    code, _, _, _, entries = response.resources[0]
    return None if code or not entries else str(entries[0][1])


async def _check_policy(admin: Any, name: str, wanted: str) -> None:
    if (found := await topic_setting(admin, name, "cleanup.policy")) is None:
        raise BoundforError(f"cannot check topic {name}: allow DescribeConfigs on it")
    if found != wanted:
        raise BoundforError(
            f"topic {name} has cleanup.policy={found}, which would lose records; mend it with: kafka-configs.sh "
            f"--alter --entity-type topics --entity-name {name} --add-config cleanup.policy={wanted}"
        )
