"""The topics: their names, and creating and checking them."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from boundfor.models.tasks import topics_of
from boundfor.stream.kafka.connection import CONNECT_TIMEOUT_S, Client, connected
from boundfor.tracks.errors import BoundforError

_DAY_MS = 86_400_000
_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_CHANGELOG = {
    "cleanup.policy": "compact",
    # Compaction skips the open segment, so short ones keep recovery quick and remove finished trips soon.
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "max.compaction.lag.ms": "3600000",
    "delete.retention.ms": "3600000",
}


@dataclass(frozen=True)
class Route:
    """The topics of one processor."""

    input: str
    rekeyed: str
    changelog: str
    outputs: dict[str, str]  # by kind
    writer: str  # begins its transactional ids


# Default names by kind. Each kind is a field of `Topics`, and has an option such as --next-cells-topic.
_OF_PINGS = {"predictions": "gps.predictions", "trips": "gps.trips", "rejects": "gps.rejects", "status": "gps.status"}
_OF_PINGS |= topics_of("pings") | {"inbound": "gps.inbound"}
DEFAULT_TOPICS = {"pings": "gps.pings", **_OF_PINGS, "taps": "transit.taps", **topics_of("taps")}
_Names: Any = make_dataclass(
    "_Names", [(kind, str, name) for kind, name in DEFAULT_TOPICS.items()], frozen=True, kw_only=True
)


@dataclass(frozen=True, kw_only=True)
class Topics(_Names):  # type: ignore[misc]
    app_id: str = "boundfor"
    partitions: int = 4
    replication: int | None = None  # by default three, or as many brokers as there are
    retention_days: float = 7

    def __post_init__(self) -> None:
        names = [getattr(self, kind) for kind in DEFAULT_TOPICS]
        for name in (*names, self.app_id):
            if not _NAME.fullmatch(name):
                raise BoundforError(f"{name!r} cannot name a topic or an app: use letters, digits, '.', '_' and '-'")
        if len(set(names)) < len(names):
            raise BoundforError("each topic needs a name of its own")

    def route(self, processor: str = "pings") -> Route:
        if processor == "taps":
            outputs = {kind: getattr(self, kind) for kind in (*topics_of("taps"), "rejects", "status")}
            internal = f"{self.app_id}-rekeyed-taps", f"{self.app_id}-riders-changelog"
            return Route(self.taps, *internal, outputs, f"{self.app_id}:taps")  # no app id has a colon
        outputs = {kind: getattr(self, kind) for kind in _OF_PINGS}
        return Route(self.pings, f"{self.app_id}-rekeyed", f"{self.app_id}-trips-changelog", outputs, self.app_id)


async def ensure_pings_topic(client: Client, topics: Topics, processor: str = "pings") -> None:
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        await _ensure(admin, topics, topics.route(processor).input, topics.partitions, _kept(topics.retention_days))


async def ensure_topics(client: Client, topics: Topics, processors: Sequence[str] = ("pings",)) -> dict[str, int]:
    """Creates what the worker needs and is missing, checks the rest, and returns each topic's partition count."""
    counts: dict[str, int] = {}
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        for processor in processors:
            counts |= await _ensure_route(admin, topics, topics.route(processor))
    return counts


async def _ensure_route(admin: Any, topics: Topics, route: Route) -> dict[str, int]:
    kept, reports = _kept(topics.retention_days), (topics.status, topics.inbound)
    count = await _ensure(admin, topics, route.input, topics.partitions, kept)
    wanted = {
        name: _kept(min(1, topics.retention_days)) if name in reports else kept for name in route.outputs.values()
    }
    wanted |= {route.rekeyed: kept, route.changelog: _CHANGELOG}
    counts = {name: await _ensure(admin, topics, name, count, config) for name, config in wanted.items()}
    for name in (route.changelog, route.rekeyed):
        if counts[name] != count:
            raise BoundforError(
                f"{name} has {counts[name]} partitions but {route.input} has {count}, and they must match: "
                f"stop the workers and start them with a new --app-id and --from latest, which drops their "
                f"state; or, if no worker has run yet, delete {name} and create it with {count}"
            )
    for name, config in wanted.items():
        if name not in reports:
            await _check_policy(admin, name, config["cleanup.policy"])
    return {route.input: count, **counts}


def _kept(days: float) -> dict[str, str]:
    # Kafka deletes whole segments only, so they must close well within the retention time.
    retention_ms = round(days * _DAY_MS)
    segment_ms = max(60_000, min(_DAY_MS, retention_ms // 4))
    return {"cleanup.policy": "delete", "retention.ms": str(retention_ms), "segment.ms": str(segment_ms)}


async def _ensure(admin: Any, topics: Topics, name: str, partitions: int, config: dict[str, str]) -> int:
    if name not in await admin.list_topics():  # asking for a missing topic by name could create it, wrongly set up
        replication = topics.replication or min(3, len((await admin.describe_cluster())["brokers"]))
        config = config | {"min.insync.replicas": str(replication // 2 + 1 if replication > 2 else 1)}
        response = await admin.create_topics([NewTopic(name, partitions, replication, topic_configs=config)])
        _, code, message = response.topic_errors[0]
        if code not in (0, TopicAlreadyExistsError.errno):
            settings = " ".join(f"--config {setting}={value}" for setting, value in config.items())
            raise BoundforError(
                f"cannot create topic {name} ({message or for_code(code).__name__}); have it created with: "
                f"kafka-topics.sh --create --topic {name} --partitions {partitions} {settings}"
            )
    for _ in range(CONNECT_TIMEOUT_S * 10):
        if name in await admin.list_topics():
            found = (await admin.describe_topics([name]))[0]["partitions"]
            if found:
                return len(found)
        await asyncio.sleep(0.1)
    raise BoundforError(f"cannot see topic {name}: allow this user to describe it")


async def _check_policy(admin: Any, name: str, wanted: str) -> None:
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name, {"cleanup.policy": ""})])
    code, _, _, _, entries = response.resources[0]
    if code:
        raise BoundforError(f"cannot check topic {name} ({for_code(code).__name__}): allow DescribeConfigs on it")
    if (found := entries[0][1]) != wanted:
        raise BoundforError(
            f"topic {name} has cleanup.policy={found}, which would lose records; mend it with: kafka-configs.sh "
            f"--alter --entity-type topics --entity-name {name} --add-config cleanup.policy={wanted}"
        )
