"""Creating the topics that are missing, and checking those that are not."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    InvalidRequestError,
    NoError,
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
_REPORT_DAYS = 1  # for which statuses and inbound forecasts are kept
_SHORTEST_SEGMENT_MS = 60_000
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


class _Answer(NamedTuple):
    """Kafka's answer to creating a topic with some settings."""

    code: int
    message: str | None
    settings: dict[str, str]

    def is_refusal(self) -> bool:
        return self.code in _REFUSALS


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


async def ensure_state_topics(client: Client, topics: Topics) -> int:
    """Creates what an app's first worker would, but for the outputs and the fleet's memory. Returns its homes."""
    route = replace(topics.route(), outputs={}, shared=None)
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        await _ensure_route(admin, topics, route, len(client["bootstrap_servers"]))
        return await _width(admin, route.changelog)


async def _ensure_route(admin: Any, topics: Topics, route: Route, brokers: int) -> None:
    """Creates those of one processor's topics that are missing, and checks them all."""
    homes = await _count_homes(admin, topics, route, brokers)
    kept = _kept(topics.retention_days)
    reports = (topics.status, topics.inbound)
    wanted = {route.changelog: _CHANGELOG, route.rekeyed: kept}
    if route.shared:
        wanted[route.shared] = _SHARED
    for name in route.outputs.values():
        wanted[name] = _kept(min(_REPORT_DAYS, topics.retention_days)) if name in reports else kept
    widths = {name: await _ensure(admin, topics, name, homes, config, brokers) for name, config in wanted.items()}
    _check_widths(route, widths, homes)
    for name, config in wanted.items():
        if name not in reports:
            await _check_policy(admin, name, config["cleanup.policy"])


async def _count_homes(admin: Any, topics: Topics, route: Route, brokers: int) -> int:
    """How many homes the app has: as many as its internal topics have partitions, or at first its input.

    Only an app's first start creates its input. If that is missing later, someone is making it again.
    """
    existing = await admin.list_topics()
    internal = [name for name in (route.changelog, route.rekeyed) if name in existing]
    if internal == [route.rekeyed]:
        await _check_offsets_remain(admin, topics.app_id, route)
    if internal != [route.changelog, route.rekeyed]:
        width = await _ensure(admin, topics, route.input, topics.partitions, _kept(topics.retention_days), brokers)
        if not internal:
            return width
    return await _width(admin, internal[0])


def _check_widths(route: Route, widths: dict[str, int], homes: int) -> None:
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


async def _check_offsets_remain(admin: Any, app_id: str, route: Route) -> None:
    offsets = await admin.list_consumer_group_offsets(app_id)
    if not any(place.topic == route.rekeyed and found.offset >= 0 for place, found in offsets.items()):
        raise BoundforError(
            f"{route.changelog} and the offsets of group {app_id} are both gone, so nothing says what has been "
            f"answered. Delete {route.rekeyed} too, then start with --from latest to skip what {route.input} holds, "
            f"or without it to answer all of that again"
        )


def _kept(days: float) -> dict[str, str]:
    """The settings that keep records for so long. Kafka deletes whole segments only, so these must close sooner."""
    retention_ms = round(days * _DAY_MS)
    segment_ms = max(_SHORTEST_SEGMENT_MS, min(_DAY_MS, retention_ms // 4))
    return {"cleanup.policy": "delete", "retention.ms": str(retention_ms), "segment.ms": str(segment_ms)}


async def _ensure(admin: Any, topics: Topics, name: str, partitions: int, config: dict[str, str], brokers: int) -> int:
    """Creates a topic if it is missing, and returns its partitions. `brokers` is how many the user has named."""
    if name in await admin.list_topics():  # asking for a missing topic by name could create it, wrongly set up
        return await _width(admin, name)
    # Kafka counts a broker that is down, and only says so by accepting a topic that needs it.
    choices = [topics.replication] if topics.replication else range(_REPLICAS, 0, -1)
    for replicas in choices:
        in_sync = replicas // 2 + 1 if replicas > 2 else 1
        config = config | {"min.insync.replicas": str(in_sync)}
        answer = await _create(admin, name, partitions, replicas, config)
        if answer.code != InvalidReplicationFactorError.errno:
            break
    if answer.code == NoError.errno:
        _warn_of_refused_settings(name, config, answer)
        if not topics.replication and replicas < _REPLICAS and max(replicas, brokers) > 1:
            log.warning(
                "Topic %s has only %d of %d copies, as Kafka knows of no more brokers", name, replicas, _REPLICAS
            )
    elif answer.code != TopicAlreadyExistsError.errno:
        raise _cannot_create(name, partitions, answer)
    return await _width(admin, name)


def _warn_of_refused_settings(name: str, wanted: dict[str, str], answer: _Answer) -> None:
    refused = [f"{setting}, so {_OPTIONAL[setting]}" for setting in wanted if setting not in answer.settings]
    if refused:
        log.warning("The cluster refused settings of topic %s: %s", name, "; ".join(refused))


def _cannot_create(name: str, partitions: int, answer: _Answer) -> BoundforError:
    settings = " ".join(f"--config {setting}={value}" for setting, value in answer.settings.items())
    cure = (
        "change --retention-days, --partitions or --replication to suit the cluster, or " if answer.is_refusal() else ""
    )
    return BoundforError(
        f"cannot create topic {name} ({answer.message or for_code(answer.code).__name__}); {cure}have it created "
        f"with: kafka-topics.sh --create --topic {name} --partitions {partitions} {settings}"
    )


async def _create(admin: Any, name: str, partitions: int, replicas: int, config: dict[str, str]) -> _Answer:
    """Creates a topic, with as many of the optional settings as the cluster takes."""

    async def ask(settings: dict[str, str], *, validate_only: bool = False) -> _Answer:
        topic = NewTopic(name, partitions, replicas, topic_configs=settings)
        response = await admin.create_topics([topic], validate_only=validate_only)
        _, code, message = response.topic_errors[0]
        return _Answer(code, message, settings)

    answer = await ask(config)
    if not answer.is_refusal():
        return answer
    essential = {setting: value for setting, value in config.items() if setting not in _OPTIONAL}
    taken = essential
    for setting, value in config.items():
        if setting in _OPTIONAL:
            trial = await ask(taken | {setting: value}, validate_only=True)
            if not trial.is_refusal():
                taken = trial.settings
    answer = await ask(taken)
    return await ask(essential) if answer.is_refusal() else answer  # not every cluster applies its rules to a trial


async def _width(admin: Any, name: str) -> int:
    """How many partitions a topic has. It waits for one that has just been created."""
    for _ in range(CONNECT_TIMEOUT_S * 10):
        if name in await admin.list_topics():
            found = (await admin.describe_topics([name]))[0]["partitions"]
            if found:
                return len(found)
        await asyncio.sleep(0.1)
    raise BoundforError(f"cannot see topic {name}: allow this user to describe it")


async def topic_setting(admin: Any, name: str, setting: str) -> str | None:
    """The value of one of a topic's settings, or None if this user may not read it."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name, {setting: ""})])
    code, _, _, _, entries = response.resources[0]
    if code or not entries:
        return None
    _, value, *_ = entries[0]
    return str(value)


async def _check_policy(admin: Any, name: str, wanted: str) -> None:
    found = await topic_setting(admin, name, "cleanup.policy")
    if found is None:
        raise BoundforError(f"cannot check topic {name}: allow DescribeConfigs on it")
    if found != wanted:
        raise BoundforError(
            f"topic {name} has cleanup.policy={found}, which would lose records; mend it with: kafka-configs.sh "
            f"--alter --entity-type topics --entity-name {name} --add-config cleanup.policy={wanted}"
        )
